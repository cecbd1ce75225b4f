"""Stage 2: trains `Pmlf` with the classification and the contrastive losses (PMLF, section 4.3)."""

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
from psych_core.nn.standardiser import Standardiser
from psych_core.training.method import Logs, Method, Params, Start


class LossWeights(NamedTuple):
    """The weight of each loss, and of each class in the classification loss."""

    contrastive: Float[Any, ""]
    guidance: Float[Any, ""]
    classes: Float[Any, "classes"]


class Constants(NamedTuple):
    """The values that stay fixed while a run of stage 2 trains.

    Attributes:
        standardisers: The mean and SD of each modality's features in the training clips.
        switches: What the run's variant sees and uses.
        loss_weights: The weights of the losses and of the classes.
        offsets: What is added to each example's logits in training. They belong to one corpus, so they are not stored.
    """

    standardisers: dict[str, Standardiser]
    switches: Switches
    loss_weights: LossWeights
    offsets: Float[Any, "examples outputs"] | None = None


class Outputs(NamedTuple):
    """The network's logits in each view (see `views`), and the classifier's input when nothing is hidden."""

    logits: Float[Any, "examples views classes"]
    features: Float[Any, "examples features"]


def views(modalities: int, tasks: int) -> Bool[np.ndarray, "views modalities tasks"]:
    """Returns masks of the modalities and tasks that each of an example's predictions may see.

    The first view sees everything. The next ones each hide one modality, and the last ones each hide one task.
    """
    hidden = np.eye(1 + modalities + tasks, dtype=bool)[:, 1:]
    return ~(hidden[:, :modalities, None] | hidden[:, None, modalities:])


class Classification:
    """Wraps `Pmlf` as the method and the loader that the trainer needs for stage 2.

    Args:
        recordings: The features of every clip.
        tasks: The names of the corpus's tasks.
        targets_of: Returns the targets under a config, which a run may have changed.
        config: The experiment.
        descriptions: The embeddings of the clips' descriptions, which only the guidance loss uses.
        pretrained: Returns the stage 1 parameters that a run starts from, or None.
        offsets: Returns what is added to the logits in training. See `Readout.offsets`.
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
        self._offsets: dict[str, np.ndarray] = {}  # The keys are the runs' names.
        self._config = config
        self._descriptions = descriptions if config.loss.guidance else None
        self._pretrained = pretrained
        self._modalities = list(recordings.moments)
        self._module = Pmlf(make_extractor(config), len(tasks), targets.outputs, config.model.modality_dropout)
        sizes = config.train.batch_size, config.audio_stride, config.data.memory_gb, config.tight_packing
        self.loader = ClipLoader(recordings, targets.table, self._descriptions, *sizes)
        self.method = Method(self._init, self._loss, self._predict, self._score, dtype=self._module.extractor.dtype)

    def _init(self, run: Run) -> Start:
        """Returns a run's initial parameters and constants. Each task's face extractor is a copy of stage 1's."""
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        for name, pretrained in (self._pretrained(run) or {}).items():
            if name in params:
                params[name] = jax.tree.map(
                    lambda drawn, learned: np.broadcast_to(learned, drawn.shape), params[name], pretrained
                )
        config = self._config.replace(run.changes)
        # With a zero classifier, the model starts as the linear model, or at the training mean.
        if config.model.linear_path or config.scale:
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
        """The shape and the initialiser of each of the network's parameters."""
        sizes = self._recordings.widths, self._config.audio_stride, self._descriptions
        return initializers.declarations(lambda key: self._module.init(key, one_clip(*sizes)))

    def _constants(self, variant: Variant, run: Run, config: Config) -> Constants:
        """Returns a variant's switches and loss weights, and the standardisers of the training clips that it sees."""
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
        """Returns the sum of the classification, contrastive and guidance losses, and logs each term."""
        config, weights = self._config.loss, constants.loss_weights
        inputs = batch.clips, constants.standardisers, constants.switches, key
        classified: Any = self._module.apply({"params": params}, *inputs)
        fused, has_modality = classified.fused, classified.present.any(-1)
        assert constants.offsets is not None
        logits = fused.logits + constants.offsets[batch.example]
        terms = {"classification": self._targets.loss(logits, batch.labels, weights.classes)}
        modality_index = {name: index for index, name in enumerate(self._modalities)}
        for name in ("face", "text"):
            if name in modality_index and "audio" in modality_index:
                first, second = modality_index[name], modality_index["audio"]
                pair = (
                    fused.aligned[:, first],
                    fused.aligned[:, second],
                    has_modality[:, first] & has_modality[:, second],
                )
                terms[f"{name}_audio"] = weights.contrastive * contrastive_loss(*pair, config.temperature, config.form)
        if classified.aligned:
            terms["guidance"] = weights.guidance * alignment_loss(classified.aligned, batch.description, config)
        return jnp.sum(jnp.array(list(terms.values()))), (state, terms)

    def _predict(self, params: Params, constants: Constants, batch: Batch) -> Outputs:
        """Returns a batch's logits in every view, without the offsets, and the classifier's input."""
        every_view = views(len(self._modalities), self._recordings.tasks)
        inputs = batch.clips, constants.standardisers, constants.switches, None, every_view
        classified: Any = self._module.apply({"params": params}, *inputs)
        return Outputs(classified.fused.logits, classified.fused.features[:, 0])

    def _score(self, dev: Outputs, run: Run) -> float:
        """Returns the dev score by which the best epoch is chosen. Lower is better."""
        targets = self._targets_of(self._config.replace(run.changes)) if run.changes else self._targets
        return targets.dev_score(dev.logits[:, 0] + self._offsets[run.name][run.fold.dev], run.fold.dev)
