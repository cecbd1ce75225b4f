"""Stage 2: `Pmlf` under the classification and the contrastive losses (PMLF, section 4.3)."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Batch, ClipLoader, Descriptions
from pmlf_jax.estimators.stage_1 import alignment_loss, make_extractor, one_clip
from pmlf_jax.estimators.targets import Targets
from pmlf_jax.estimators.variants import Variant, variant_of
from pmlf_jax.model.losses import contrastive_loss
from pmlf_jax.model.network import Pmlf, Switches
from psych_core.data.splits import Fold, Run
from psych_core.nn import initializers
from psych_core.nn.dropout import Key
from psych_core.nn.layers import Standardiser
from psych_core.training.method import Logs, Method, Params, Start


class LossWeights(NamedTuple):
    """The weight of each loss, and of each class in the classification loss."""

    contrastive: Float[Any, ""]
    guidance: Float[Any, ""]
    classes: Float[Any, "classes"]


class Constants(NamedTuple):
    """A run's variant, and the statistics of its training clips by modality.

    `offsets` are added to each example's logits in training. They are of one corpus, and so are not stored.
    """

    standardisers: dict[str, Standardiser]
    switches: Switches
    loss_weights: LossWeights
    offsets: Float[Any, "examples outputs"] | None = None


class Outputs(NamedTuple):
    """The logits of each of `views`, and the classifier's features when nothing is hidden."""

    logits: Float[Any, "examples views classes"]
    features: Float[Any, "examples features"]


def views(modalities: int, tasks: int) -> Bool[np.ndarray, "views modalities tasks"]:
    """What each prediction sees: everything, then all but each modality, then all but each task."""
    hidden = np.eye(1 + modalities + tasks, dtype=bool)[:, 1:]
    return ~(hidden[:, :modalities, None] | hidden[:, None, modalities:])


class Classification:
    """`Pmlf` as a method and a loader for the trainer.
    `pretrained` gives a run's stage 1 parameters, if any, and `offsets` is `Readout.offsets`.
    """

    def __init__(
        self,
        recordings: Recordings,
        tasks: tuple[str, ...],
        targets_of: Callable[[Config], Targets],
        config: Config,
        descriptions: Descriptions | None = None,
        pretrained: Callable[[Run], Params | None] = lambda run: None,
        offsets: Callable[[Any, Fold, bool], np.ndarray] | None = None,
    ) -> None:
        self._recordings = recordings
        self._tasks = tasks
        self._targets_of = targets_of
        self._targets = targets = targets_of(config)
        self._offsets_for = offsets
        self._offsets: dict[str, np.ndarray] = {}  # By run.
        self._config = config
        self._descriptions = descriptions if config.loss.guidance else None
        self._pretrained = pretrained
        self._modalities = list(recordings.moments)
        self._module = Pmlf(make_extractor(config), len(tasks), targets.outputs, config.model.modality_dropout)
        sizes = config.train.batch_size, config.audio_stride, config.data.memory_gb
        self.loader = ClipLoader(recordings, targets.table, self._descriptions, *sizes)
        self.method = Method(self._init, self._loss, self._predict, self._score, dtype=self._module.extractor.dtype)

    def _init(self, run: Run) -> Start:
        """Each task's face extractor starts as a copy of stage 1's."""
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        for name, pretrained in (self._pretrained(run) or {}).items():
            if name in params:
                params[name] = jax.tree.map(lambda own, p: np.broadcast_to(p, own.shape), params[name], pretrained)
        config = self._config.replace(run.changes)
        if config.model.linear_path or config.scale:  # It starts as the linear model, or at the mean.
            params["fusion"]["classifier"]["kernel"] = np.zeros_like(params["fusion"]["classifier"]["kernel"])
        constants = self._constants(variant_of(run.variant, self._tasks), run, config)
        offsets = np.zeros((self._recordings.examples, self._targets.outputs))
        if self._offsets_for:
            offsets = self._offsets_for(constants.switches.keeps, run.fold, config.loss.class_weights)
        self._offsets[run.name] = offsets
        return Start(
            params, (), constants._replace(offsets=np.pad(offsets, ((1, 0), (0, 0))).astype(np.float32)), config.train
        )

    @functools.cached_property
    def _declarations(self) -> Params:
        sizes = self._recordings.widths, self._config.audio_stride, self._descriptions
        return initializers.declarations(lambda key: self._module.init(key, one_clip(*sizes)))

    def _constants(self, variant: Variant, run: Run, config: Config) -> Constants:
        recordings, loss = self._recordings, config.loss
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
        weights = LossWeights(
            contrastive=np.float32(loss.contrastive_weight if variant.contrastive else 0),
            guidance=np.float32(loss.guidance if variant.pretrain else 0),
            classes=self._targets_of(config).class_weights(run.fold.train),
        )
        return Constants(standardisers, switches, weights)

    def _loss(
        self, params: Params, state: tuple[()], constants: Constants, batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[tuple[()], Logs]]:
        config, weights = self._config.loss, constants.loss_weights
        inputs = batch.clips, constants.standardisers, constants.switches, key
        found: Any = self._module.apply({"params": params}, *inputs)
        fused, has = found.fused, found.present.any(-1)
        assert constants.offsets is not None
        logits = fused.logits + constants.offsets[batch.example]
        terms = {"classification": self._targets.loss(logits, batch.labels, weights.classes)}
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
        targets = self._targets_of(self._config.replace(run.changes)) if run.changes else self._targets
        return targets.dev_score(dev.logits[:, 0] + self._offsets[run.name][run.fold.dev], run.fold.dev)
