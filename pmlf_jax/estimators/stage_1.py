"""Stage 1: one face extractor, aligned with the clips' descriptions (PMLF, section 4.2)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from pmlf_jax.config import Config, LossConfig
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Batch, ClipLoader, Descriptions
from pmlf_jax.model.backbones import Extractor
from pmlf_jax.model.clips import clip_tokens
from pmlf_jax.model.losses import contrastive_loss
from pmlf_jax.model.steps import Steps
from psych_core.data.splits import Fold
from psych_core.dropout import Key
from psych_core.runtime.devices import compute_dtype
from psych_core.training.method import Constants, Method, Params, Run, State
from psych_core.training.parameters import initial_values, shapes_of


def make_extractor(config: Config) -> Extractor:
    """The network that every modality and task has a copy of."""
    return Extractor(config.model.backbone, config.size, compute_dtype(config.precision))


def extractor_shapes(extractor: Extractor, features: int) -> PyTree:
    """The shapes of an extractor's parameters, for patches of `features` numbers."""
    zeros: Any = np.zeros((1, 4), np.int32)
    return shapes_of(extractor.init, np.zeros((1, 4, features), np.float32), Steps(zeros == 0, zeros, zeros))


def description_standardiser(descriptions: Descriptions, clips: Bool[np.ndarray, "clips"]) -> Constants:
    """The mean and SD of the distinct descriptions of `clips`. Their embeddings are alike until standardised."""
    rows = np.setdiff1d(descriptions.of_clip[clips], 0)
    vectors = descriptions.vectors[rows if len(rows) else [0]]
    return {"mean": vectors.mean(0), "deviation": np.where(vectors.std(0) > 1e-6, vectors.std(0), np.float32(1))}


def alignment_loss(
    faces: Float[Array, "clips width"],
    seen: Bool[Array, "clips"],
    batch: Batch,
    params: Params,
    constants: Constants,
    config: LossConfig,
) -> Float[Array, ""]:
    """Eq. 1 between each face clip and its description, which a learned projection brings to the same width."""
    vectors = batch.description_vectors.reshape(len(faces), -1)
    standard = (vectors - constants["descriptions"]["mean"][None]) / constants["descriptions"]["deviation"][None]
    identity = batch.description.ravel()
    projected = standard @ params["description_kernel"]
    return contrastive_loss(faces, projected, seen & (identity > 0), config.temperature, config.form, identity)


class Pretraining:
    """The method and loader of stage 1, whose rows are clips."""

    def __init__(
        self, recordings: Recordings, descriptions: Descriptions, owner: Int[np.ndarray, "clips"], config: Config
    ) -> None:
        self._recordings, self._descriptions, self._owner, self._config = (recordings, descriptions, owner, config)
        self._extractor = make_extractor(config)
        self._shapes = {
            "face": extractor_shapes(self._extractor, recordings.moments["face"].mean.shape[1]),
            "description_kernel": np.empty((descriptions.vectors.shape[1], config.size.width)),
        }
        no_labels = np.zeros((len(owner), 1))
        self.loader = ClipLoader(
            recordings.faces_alone(), no_labels, descriptions, config.pretrain.batch_size, 1, config.data.memory_gb
        )
        # Stage 1 has no dev rows, so nothing is predicted or scored.
        self.method = Method(self._init, self._loss, lambda *_: {}, lambda *_: 0.0)

    def run(self, name: str, fold: Fold, tasks: Bool[np.ndarray, "tasks"]) -> Run:
        """A run on the described clips of `tasks` that belong to the fold's training examples."""
        recordings = self._recordings
        clips = np.isin(self._owner, fold.train) & tasks[recordings.task] & (self._descriptions.of_clip > 0)
        constants = {
            "face": recordings.moments["face"].standardiser(recordings.of(fold.train) & tasks[recordings.task]),
            "descriptions": description_standardiser(self._descriptions, clips),
        }
        return Run(name, Fold(fold.seed, fold.index, np.flatnonzero(clips)), constants)

    def _init(self, run: Run) -> tuple[Params, State]:
        return initial_values(self._shapes, run.fold), {}

    def _loss(self, params: Params, state: State, batch: Batch, key: Key, constants: Constants) -> tuple[Array, Any]:
        inputs = batch.packed["face"], constants["face"], batch.task.size, key, jnp.ones(1, bool)
        faces, seen = clip_tokens(self._extractor, params["face"], *inputs)
        return alignment_loss(faces, seen, batch, params, constants, self._config.loss), (state, {})
