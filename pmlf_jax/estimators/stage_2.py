"""Stage 2: `Pmlf` under the classification and the contrastive losses (PMLF, section 4.3)."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pmlf_jax.config import Config, LossConfig
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Batch, ClipLoader, Descriptions
from pmlf_jax.estimators.stage_1 import alignment_loss, make_extractor, one_clip
from pmlf_jax.estimators.variants import Variant, variant_of
from pmlf_jax.model.losses import classification_loss, contrastive_loss
from pmlf_jax.model.network import Pmlf, Switches
from pmlf_jax.report.metrics import selection_score
from psych_core import initializers
from psych_core.data.splits import Run
from psych_core.dropout import Key
from psych_core.layers import Standardiser
from psych_core.training.method import Logs, Method, Params, Start


class LossWeights(NamedTuple):
    """The weight of each loss, and of each class in the classification loss."""

    contrastive: Float[Any, ""]
    guidance: Float[Any, ""]
    classes: Float[Any, "classes"]


class Constants(NamedTuple):
    """A run's variant, and the statistics of its training clips by modality."""

    standardisers: dict[str, Standardiser]
    switches: Switches
    loss_weights: LossWeights


class Outputs(NamedTuple):
    """The logits of each of `views`, and the classifier's features when nothing is hidden."""

    logits: Float[Any, "examples views classes"]
    features: Float[Any, "examples features"]


def views(modalities: int, tasks: int) -> Bool[np.ndarray, "views modalities tasks"]:
    """What each prediction sees: everything, then all but each modality, then all but each task."""
    hidden = np.eye(1 + modalities + tasks, dtype=bool)[:, 1:]
    return ~(hidden[:, :modalities, None] | hidden[:, None, modalities:])


class Classification:
    """`Pmlf` as a method and a loader for the trainer. `pretrained` gives a run's stage 1 parameters, if any."""

    def __init__(
        self,
        recordings: Recordings,
        tasks: tuple[str, ...],
        labels: Bool[np.ndarray, "examples classes"],
        multi_label: bool,
        config: Config,
        descriptions: Descriptions | None = None,
        pretrained: Callable[[Run], Params | None] = lambda run: None,
    ) -> None:
        self._recordings = recordings
        self._tasks = tasks
        self._labels = labels
        self._multi_label = multi_label
        self._config = config
        self._descriptions = descriptions if config.loss.guidance else None
        self._pretrained = pretrained
        self._modalities = list(recordings.moments)
        self._module = Pmlf(make_extractor(config), len(tasks), labels.shape[1], config.model.modality_dropout)
        sizes = config.train.batch_size, config.audio_stride, config.data.memory_gb
        self.loader = ClipLoader(recordings, labels, self._descriptions, *sizes)
        self.method = Method(self._init, self._loss, self._predict, self._score, dtype=self._module.extractor.dtype)

    def _init(self, run: Run) -> Start:
        """Each task's face extractor starts as a copy of stage 1's."""
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        for name, pretrained in (self._pretrained(run) or {}).items():
            if name in params:
                params[name] = jax.tree.map(lambda own, p: np.broadcast_to(p, own.shape), params[name], pretrained)
        config = self._config.replace(run.changes)
        return Start(params, (), self._constants(variant_of(run.variant, self._tasks), run, config.loss), config.train)

    @functools.cached_property
    def _declarations(self) -> Params:
        sizes = self._recordings.widths, self._config.audio_stride, self._descriptions
        return initializers.declarations(lambda key: self._module.init(key, one_clip(*sizes)))

    def _constants(self, variant: Variant, run: Run, loss: LossConfig) -> Constants:
        recordings = self._recordings
        keeps = variant.keeps(self._tasks)
        clips = recordings.of(run.fold.train) & keeps[:, recordings.task].any(0)
        standardisers = {name: moments.standardiser(clips) for name, moments in recordings.moments.items()}
        if self._descriptions:
            standardisers["descriptions"] = self._descriptions.standardiser(clips)
        switches = Switches(
            keeps=keeps[[MODALITIES.index(modality) for modality in self._modalities]],
            task_as_known=np.arange(recordings.tasks, dtype=np.int32) * variant.paradigm,
            cross_attention=np.bool_(variant.cross_attention),
        )
        count = self._labels[run.fold.train].sum(0)
        weights = LossWeights(
            contrastive=np.float32(loss.contrastive_weight if variant.contrastive else 0),
            guidance=np.float32(loss.guidance if variant.pretrain else 0),
            classes=(count.mean() / count.clip(1) if loss.class_weights else np.ones(len(count))).astype(np.float32),
        )
        return Constants(standardisers, switches, weights)

    def _loss(
        self, params: Params, state: tuple[()], constants: Constants, batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[tuple[()], Logs]]:
        config, weights = self._config.loss, constants.loss_weights
        inputs = batch.clips, constants.standardisers, constants.switches, key
        found: Any = self._module.apply({"params": params}, *inputs)
        fused, has = found.fused, found.present.any(-1)
        terms = {"classification": classification_loss(fused.logits, batch.labels, weights.classes, self._multi_label)}
        place = {name: index for index, name in enumerate(self._modalities)}
        for name in ("face", "text"):
            if name in place and "audio" in place:
                first, second = place[name], place["audio"]
                pair = fused.aligned[:, first], fused.aligned[:, second], has[:, first] & has[:, second]
                terms[f"{name}_audio"] = weights.contrastive * contrastive_loss(*pair, config.temperature, config.form)
        if found.aligned:
            terms["guidance"] = weights.guidance * alignment_loss(found.aligned, batch.description, config)
        return jnp.sum(jnp.array(list(terms.values()))), (state, terms)

    def _predict(self, params: Params, constants: Constants, batch: Batch) -> Outputs:
        every_view = views(len(self._modalities), self._recordings.tasks)
        inputs = batch.clips, constants.standardisers, constants.switches, None, every_view
        found: Any = self._module.apply({"params": params}, *inputs)
        return Outputs(found.fused.logits, found.fused.features[:, 0])

    def _score(self, dev: Outputs, run: Run) -> float:
        return selection_score(dev.logits[:, 0], self._labels[run.fold.dev], self._multi_label)
