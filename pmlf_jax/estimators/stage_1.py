"""Stage 1: one face extractor, aligned with the clips' descriptions (PMLF, section 4.2)."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pmlf_jax.config import Config, LossConfig
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Batch, ClipLoader, Descriptions
from pmlf_jax.model.backbones import Extractor
from pmlf_jax.model.clips import PackedClips
from pmlf_jax.model.losses import contrastive_loss
from pmlf_jax.model.network import Aligned, Clips, FaceAlignment
from psych_core.data.splits import Fold, Run
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.networks import fit_networks
from psych_core.estimators.store import ModelStore
from psych_core.nn import initializers
from psych_core.nn.dropout import Key
from psych_core.nn.standardiser import Standardiser
from psych_core.runtime.devices import compute_dtype
from psych_core.training.method import Logs, Method, Params, Start
from psych_core.training.trainer import Trainer


def make_extractor(config: Config) -> Extractor:
    """Returns the config's feature extractor, of which each modality, and each task's faces, have a copy."""
    return Extractor(config.model.backbone, config.size, compute_dtype(config.precision), config.model.pool_sd)


def one_clip(widths: dict[str, int], audio_stride: int, descriptions: Descriptions | None) -> Clips:
    """Returns a dummy batch of one short clip, from which a module's `init` learns the shapes of its inputs."""
    task = jnp.zeros((1, 1), int)
    packed = {}
    for name, width in widths.items():
        stride = audio_stride if name == "audio" else 1
        packed[name] = PackedClips.padded(jnp.zeros((1, 1, 4 * stride, width)), task, stride)
    return Clips(packed, task, jnp.zeros((1, 1, descriptions.vectors.shape[1])) if descriptions else None)


def alignment_loss(aligned: Aligned, description: Int[Array, "examples clips"], config: LossConfig) -> Float[Array, ""]:
    """Returns the contrastive loss (Eq. 1) between each face clip and its description.

    `description` numbers each clip's description, with 0 for none. Clips that share a description are not each other's
    negatives.
    """
    identity = description.ravel()
    paired = aligned.seen & (identity > 0)
    return contrastive_loss(aligned.faces, aligned.descriptions, paired, config.temperature, config.form, identity)


class Pretraining:
    """Trains stage 1, by wrapping `FaceAlignment` as the method and the loader that the trainer needs.

    Its rows are clips rather than examples. `owner` gives the example that each clip belongs to.
    """

    def __init__(
        self, recordings: Recordings, descriptions: Descriptions, owner: Int[np.ndarray, "clips"], config: Config
    ) -> None:
        self._recordings = recordings
        self._descriptions = descriptions
        self._owner = owner
        self._config = config
        self._module = FaceAlignment(make_extractor(config))
        self._standardisers: dict[str, dict[str, Standardiser]] = {}  # The keys are the runs' names.
        no_labels = np.zeros((len(owner), 1))
        self.loader = ClipLoader(
            recordings.faces_alone(),
            no_labels,
            descriptions,
            config.pretrain.batch_size,
            1,
            config.data.memory_gb,
            config.tight_packing,
        )
        # Stage 1 has no dev rows, so nothing is predicted or scored.
        self.method = Method(self._init, self._loss, lambda *_: (), lambda *_: 0.0, dtype=self._module.extractor.dtype)

    def run(self, example_run: Run, tasks: Bool[np.ndarray, "tasks"]) -> Run:
        """Converts a run on examples into a run of stage 1, and records the run's standardisers.

        Its training rows are the training examples' clips that have a description and belong to one of `tasks`.
        """
        recordings, fold = self._recordings, example_run.fold
        in_tasks = tasks[recordings.task]
        clips = np.isin(self._owner, fold.train) & in_tasks & (self._descriptions.of_clip > 0)
        self._standardisers[example_run.name] = {
            "face": recordings.moments["face"].standardiser(recordings.of(fold.train) & in_tasks),
            "descriptions": self._descriptions.standardiser(clips),
        }
        return dataclasses.replace(example_run, fold=Fold(fold.seed, fold.index, np.flatnonzero(clips)))

    def fit(self, store: ModelStore, runs: Sequence[Run]) -> Iterator[tuple[Run, Fitted]]:
        """Trains runs that `run` made, and yields each with the parameters of its `FaceAlignment`."""
        trainer = Trainer(self.method, self.loader, self._config.pretrain, self._config.lanes)
        return fit_networks(trainer, runs, store, lambda run, trained: Fitted(trained.params), "Stage 1")

    def _init(self, run: Run) -> Start:
        """Returns a run's initial parameters, its standardisers and its training settings."""
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        return Start(params, (), self._standardisers[run.name], self._config.replace(run.changes).pretrain)

    @functools.cached_property
    def _declarations(self) -> Params:
        """The shape and the initialiser of each of the network's parameters."""
        widths = {"face": self._recordings.widths["face"]}
        return initializers.declarations(
            lambda key: self._module.init(key, one_clip(widths, 1, self._descriptions), {})
        )

    def _loss(
        self, params: Params, state: tuple[()], standardisers: dict[str, Standardiser], batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[tuple[()], Logs]]:
        """Returns the loss that aligns a batch's faces with their descriptions, with the unchanged state."""
        aligned: Any = self._module.apply({"params": params}, batch.clips, standardisers, key)
        return alignment_loss(aligned, batch.description, self._config.loss), (state, {})
