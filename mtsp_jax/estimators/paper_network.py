"""What the trainer needs to train the paper's network, and what is stored of it."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Embedded
from mtsp_jax.estimators.batches import Batch, InterviewLoader
from mtsp_jax.estimators.objective import Objective, Switches
from mtsp_jax.estimators.variants import VARIANTS
from mtsp_jax.model.edges import task_edges
from mtsp_jax.model.network import Mtsp, PackedTurns, Scored
from psych_core.data.scales.labels import as_labels, mean_fractions
from psych_core.data.scales.scale import Scale
from psych_core.data.splits import Rows, Run
from psych_core.nn import initializers
from psych_core.nn.dropout import Key
from psych_core.nn.standardiser import Standardiser
from psych_core.runtime.devices import compute_dtype
from psych_core.training.method import Method, Params, Start


class Constants(NamedTuple):
    """The values that a run does not learn: its variant's switches, and the statistics that standardise turns."""

    switches: Switches
    standardiser: Standardiser


class PaperModel(NamedTuple):
    """The stored model of one run: its network's parameters and constants."""

    params: Params
    constants: Constants


class PaperNetwork:
    """Provides the trainer with the `method` and `loader` that train `Mtsp` on embedded interviews."""

    def __init__(self, data: Embedded, scale: Scale, config: Config) -> None:
        self._data = data
        self._config = config
        self._labels = as_labels(data.scores, data.totals, scale)
        self._module = Mtsp(config.model, config.graph, task_edges(scale), compute_dtype(config.precision))
        objective = self._objective = Objective(self._forward, self._labels, scale, config.loss, config.train)
        whole_batches = config.loss.pace_update == "batch"
        self.loader = InterviewLoader(
            data.vectors, data.turns, self._labels, config.train.batch_size, whole_batches, config.tight_packing
        )
        self.method = Method(
            self._init, objective.loss, self._predict, objective.total_mae, objective.end_epoch, self._module.dtype
        )

    def _init(self, run: Run) -> Start:
        """Returns a run's initial parameters, self-pacing state, constants and training settings."""
        config = self._config.replace(run.changes)
        variant, train = VARIANTS[run.variant], run.fold.train
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        if config.model.start == "mean":
            mean = mean_fractions(self._labels, train, by_item=variant.items).clip(0.01, 0.99)
            bias = scipy.special.logit(mean) if config.model.output == "sigmoid" else mean
            params["head_bias"] = bias.astype(np.float32)
        objective = self._objective.under(config.loss)
        constants = Constants(objective.switches(variant, self._data.scores[train]), self._standardiser(train))
        return Start(params, objective.start(), constants, config.train)

    @functools.cached_property
    def _declarations(self) -> Params:
        """The declarations of the network's parameters, from which each run draws its initial values."""

        def init(key: Any, embedding: Any) -> Any:
            return self._module.init(key, PackedTurns.padded(embedding, np.ones((1, 1), bool)))

        return initializers.declarations(init, self._data.vectors[None, :1])

    def _standardiser(self, rows: Rows) -> Standardiser:
        """Returns a standardiser fitted to the turns of `rows`, or a neutral one if `model.standardise` is off."""
        vectors = self._data.vectors
        if not self._config.model.standardise:
            return Standardiser.of(np.zeros(vectors.shape[1]), np.ones(vectors.shape[1]))
        count = np.bincount(np.concatenate([self._data.turns[row] for row in rows]), minlength=len(vectors))
        share = (count / count.sum()).astype(np.float32)
        mean = share @ vectors
        return Standardiser.of(mean, np.sqrt(share @ np.square(vectors - mean)))

    def _forward(self, params: Params, constants: Constants, batch: Batch, key: Key) -> Scored:
        """Standardises the embeddings of a batch of interviews, and runs the network on them."""
        turns = batch.turns._replace(embedding=constants.standardiser(batch.turns.embedding))
        slots = batch.example.shape[1]
        scored: Any = self._module.apply({"params": params}, turns, slots, constants.switches.graph, key)
        return scored

    def _predict(self, params: Params, constants: Constants, batch: Batch) -> Scored:
        return self._forward(params, constants, batch, None)._replace(edge_weights=None)
