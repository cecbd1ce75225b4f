"""The paper's model on embedded interviews, ready for the trainer."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int, PyTree

from mtsp_jax.config import VARIANTS, Config
from mtsp_jax.data.scale import Scale
from mtsp_jax.estimators.batches import Batch, InterviewLoader
from mtsp_jax.estimators.objective import make_method, mean_fractions, switches
from mtsp_jax.model.graph import task_edges
from mtsp_jax.model.losses import as_labels
from mtsp_jax.model.network import Mtsp, PackedTurns
from psych_core.data.splits import Fold, Rows
from psych_core.dropout import Key
from psych_core.runtime.devices import compute_dtype
from psych_core.training.method import Constants, Outputs, Params, Run, Trained
from psych_core.training.parameters import initial_values, shapes_of

_HEAD_START = 0.1  # Small head weights start every prediction near the training mean.


class Embedded(NamedTuple):
    """Interviews whose turns are rows of `vectors`, with their scores in the scale's units."""

    vectors: Float[np.ndarray, "texts features"]
    turns: Sequence[Int[np.ndarray, "_"]]
    scores: Float[np.ndarray, "interviews items"]
    totals: Float[np.ndarray, "interviews"]

    def standardiser(self, rows: Rows) -> Constants:
        """The mean and SD of each feature over the turns of `rows`."""
        count = np.bincount(np.concatenate([self.turns[row] for row in rows]), minlength=len(self.vectors))
        share = (count / count.sum()).astype(np.float32)
        mean = share @ self.vectors
        deviation = np.sqrt(share @ np.square(self.vectors - mean))
        return {"mean": mean, "deviation": np.where(deviation > 1e-6, deviation, 1).astype(np.float32)}


class PaperLearner:
    """One method and one loader for all of the paper's variants."""

    def __init__(self, data: Embedded, scale: Scale, config: Config) -> None:
        self._data, self._scale, self._config = data, scale, config
        self._labels = as_labels(data.scores, data.totals, scale)
        self._model = Mtsp(config.model, config.graph, task_edges(scale), compute_dtype(config.precision))
        self.train_config = config.train
        self.loader = InterviewLoader(data.vectors, data.turns, self._labels, config.train.batch_size)
        self.method = make_method(self._forward, self._init, self._labels, scale, config, config.train.epochs)

    def runs(self, variants: Sequence[str], fold: Fold, suffix: str = "") -> list[Run]:
        """A run of each variant on a fold."""
        statistics, scores = self._data.standardiser(fold.train), self._data.scores[fold.train]
        return [
            Run(name + suffix, fold, statistics | switches(VARIANTS[name], scores, self._scale, self._config))
            for name in variants
        ]

    def adopt(self, trained: Trained) -> Trained:
        """A model trained on another corpus, ready for this one."""
        return trained

    def _forward(
        self, params: Params, batch: Batch, constants: Constants, key: Key
    ) -> tuple[Outputs, dict[str, Array]]:
        embedding = (batch.turns.embedding - constants["mean"][None, None]) / constants["deviation"][None, None]
        inputs = batch.turns._replace(embedding=embedding), batch.example.shape[1], constants["graph"], key
        found: Any = self._model.apply({"params": params}, *inputs)
        return found

    @functools.cached_property
    def _shapes(self) -> PyTree:
        def init(key: Any, embedding: Array, zeros: Array) -> Any:
            return self._model.init(key, PackedTurns(embedding, zeros, zeros), 1, np.float32(1))

        return shapes_of(init, self._data.vectors[None, :1], np.zeros((1, 1), np.int32))

    def _init(self, run: Run) -> Params:
        params = initial_values(self._shapes, run.fold)
        mean = mean_fractions(self._labels, run.fold.train, by_item=bool(run.constants["items"]))
        bias = scipy.special.logit(mean.clip(0.01, 0.99)).astype(np.float32)
        return params | {"head_kernel": params["head_kernel"] * _HEAD_START, "head_bias": bias}
