"""What the trainer needs to train the variant `evidence`'s network, and what is stored of it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Embedded
from mtsp_jax.estimators.attention_ridge import AttentionRidge, RidgeModel
from mtsp_jax.estimators.batches import Batch, InterviewLoader, padded_table
from mtsp_jax.estimators.objective import Objective, Switches
from mtsp_jax.estimators.variants import Variant
from mtsp_jax.model.edges import task_edges
from mtsp_jax.model.evidence import Correction
from mtsp_jax.model.network import PackedTurns, Scored
from psych_core.config import TrainConfig
from psych_core.data.scales.labels import as_labels, filled_fractions
from psych_core.data.scales.scale import Scale
from psych_core.data.splits import Run
from psych_core.estimators.ordinal import OrdinalSteps, steps_of, towards_medians
from psych_core.nn import initializers
from psych_core.nn.dropout import Key
from psych_core.training.method import Method, Params, Start
from psych_core.training.predictor import Predictor


class Constants(NamedTuple):
    """The values that the correction network uses in a run but does not learn.

    Attributes:
        switches: Which of the paper's parts the run uses.
        mean: Each item's mean, as a fraction of its range, over the rows that the ridge was fitted on.
        steps: The distribution of those rows' scores, for the ordinal head.
        start: The ridge's prediction for every interview of one corpus, and therefore not stored. For a row that the
            ridge was fitted on, it is made with that row's person left out. The network is thus trained and stopped on
            errors like those that it will meet on new people.
    """

    switches: Switches
    mean: Float[Any, "items"]
    steps: OrdinalSteps
    start: Float[Any, "interviews items"] | None = None


class EvidenceModel(NamedTuple):
    """The stored model of one run: its ridge regression, and its correction network's parameters and constants."""

    ridge: RidgeModel
    params: Params
    constants: Constants


class EvidenceNetwork:
    """Provides the trainer with the `method` and `loader` that train `Correction` on embedded interviews."""

    def __init__(
        self,
        data: Embedded,
        texts: Sequence[str],
        queries: Float[np.ndarray, "items features"],
        people: np.ndarray,
        scale: Scale,
        config: Config,
    ) -> None:
        self._config = config
        self._data = data
        self._queries = queries
        self._people = people
        self._span = scale.span
        self._labels = as_labels(data.scores, data.totals, scale)
        self._module = Correction(config.evidence, task_edges(scale))
        self.train_config = _train_config(config)
        objective = self._objective = Objective(self._forward, self._labels, scale, config.loss, self.train_config)

        vectors = normalize(data.vectors)
        self.ridge = AttentionRidge(vectors, texts, data.turns, queries, config.evidence)
        # The ridge model of each run that has started is held under the run's name.
        self.ridges: dict[str, tuple[RidgeModel, Constants]] = {}
        self.loader = InterviewLoader(
            vectors, data.turns, self._labels, config.train.batch_size, is_tight=config.tight_packing
        )
        self.method = Method(self._init, objective.loss, self._predict, objective.total_mae, objective.end_epoch)

    @functools.cached_property
    def predictor(self) -> Predictor:
        """The predictor that applies trained networks to these interviews."""
        return Predictor(self.method, self.loader, self.train_config.batch_size)

    def _init(self, run: Run) -> Start:
        """Fits a run's ridge if that is not yet done, and returns the state from which its network is trained."""
        config = self._config.replace(run.changes)
        objective = self._objective.under(config.loss)
        if run.name not in self.ridges:
            self.ridges[run.name] = self._fit_ridge(run, objective)
        params = initializers.draw(self._declarations, [run.fold.seed, run.fold.index])
        return Start(params, objective.start(), self.ridges[run.name][1], _train_config(config))

    def _fit_ridge(self, run: Run, objective: Objective) -> tuple[RidgeModel, Constants]:
        """Fits a run's ridge regression, and returns it with the constants that the correction network needs."""
        settings, fold = self._config.evidence, run.fold
        rows = fold.train_and_dev if settings.fit_dev else fold.train
        targets = filled_fractions(self._labels, rows)
        ridge, left_out = self.ridge.fit(rows, targets, self._people[rows], self._span)
        start = self.ridge.predict(ridge)
        start[rows] = left_out
        variant = Variant(graph=settings.graph, prior=settings.prior, self_paced=settings.self_paced)
        return ridge, Constants(
            switches=objective.switches(variant, self._data.scores[fold.train]),
            mean=targets.mean(0).astype(np.float32),
            steps=steps_of(targets, self._span),
            start=padded_table(start.astype(np.float32)),
        )

    @functools.cached_property
    def _declarations(self) -> Params:
        """The declarations of the network's parameters, from which each run draws its initial values."""

        def init(key: Any, queries: Any, mean: Any) -> Any:
            turns = PackedTurns.padded(queries[None], np.ones((1, len(queries)), bool))
            return self._module.init(key, turns, queries, mean[None, None], mean)

        return initializers.declarations(init, self._queries, self._queries[:, 0])

    def _forward(self, params: Params, constants: Constants, batch: Batch, key: Key) -> Scored:
        """Runs the network on a batch of interviews, starting from the ridge regression's scores for them."""
        assert constants.start is not None
        inputs = batch.turns, self._queries, constants.start[batch.example], constants.mean, key
        scored: Any = self._module.apply({"params": params}, *inputs)
        return scored

    def _predict(self, params: Params, constants: Constants, batch: Batch) -> Scored:
        """Scores a batch without dropout, clips the scores to their range, and applies the ordinal head if enabled."""
        scored = self._forward(params, constants, batch, None)
        fraction = scored.fraction.reshape(-1, len(self._span)).clip(0, 1)
        if self._config.evidence.ordinal:
            fraction = towards_medians(fraction, constants.steps, self._span)
        return scored._replace(fraction=fraction.reshape(scored.fraction.shape), edge_weights=None)


def _train_config(config: Config) -> TrainConfig:
    """Returns the training settings with the learning rate and the limit on epochs of the variant `evidence`."""
    epochs = min(config.train.epochs, config.evidence.epochs)
    return dataclasses.replace(config.train, epochs=epochs, learning_rate=config.evidence.learning_rate)
