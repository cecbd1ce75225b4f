"""The variant `evidence` on embedded interviews, ready for the trainer."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree
from sklearn.preprocessing import normalize

from mtsp_jax.config import Config, Variant
from mtsp_jax.data.scale import Scale
from mtsp_jax.estimators.attention_ridge import AttentionRidge, Model
from mtsp_jax.estimators.batches import Batch, InterviewLoader, padded_table
from mtsp_jax.estimators.objective import filled_fractions, make_method, switches
from mtsp_jax.estimators.paper import Embedded
from mtsp_jax.model.evidence import Evidence
from mtsp_jax.model.graph import task_edges
from mtsp_jax.model.losses import as_labels
from mtsp_jax.model.network import PackedTurns
from mtsp_jax.model.ordinal import steps_of, towards_medians
from psych_core.data.splits import Fold
from psych_core.dropout import Key
from psych_core.training.method import Constants, Outputs, Params, Run, Trained
from psych_core.training.parameters import initial_values, shapes_of


class EvidenceLearner:
    """A run's knob `start` is the closed-form prediction for every interview.

    For the rows that it was fitted on, that is the prediction with their person left out. The network thus learns
    from, and is stopped on, errors like those that it will meet.
    """

    def __init__(
        self,
        data: Embedded,
        texts: Sequence[str],
        descriptions: Sequence[Float[np.ndarray, "_ features"]],
        people: Sequence[str],
        scale: Scale,
        config: Config,
    ) -> None:
        self._data, self._people, self._scale, self._config = data, np.array(people), scale, config
        own, vectors = config.evidence, normalize(data.vectors)
        self._queries = normalize([normalize(found).mean(0) for found in descriptions]).astype(np.float32)
        self._labels = as_labels(data.scores, data.totals, scale)
        self._model = Evidence(own, task_edges(scale))
        self._starts: dict[str, Model] = {}
        self.reading = AttentionRidge(vectors, texts, data.turns, self._queries, own)
        epochs = min(config.train.epochs, own.epochs)
        self.train_config = dataclasses.replace(config.train, epochs=epochs, learning_rate=own.learning_rate)
        self.loader = InterviewLoader(vectors, data.turns, self._labels, config.train.batch_size)
        method = make_method(self._forward, self._init, self._labels, scale, config, epochs)
        self.method = method._replace(predict=self._predict, finish=lambda _, run: self._starts.pop(run.name))

    def runs(self, variants: Sequence[str], fold: Fold, suffix: str = "") -> list[Run]:
        """Fits a fold's start."""
        own, scale = self._config.evidence, self._scale
        rows = np.concatenate([fold.train, fold.dev]) if own.fit_dev else fold.train
        targets = filled_fractions(self._labels, rows)
        model, left_out = self.reading.fit(rows, targets, self._people[rows], scale.span)
        start = self.reading.predict(model)
        start[rows] = left_out
        variant = Variant(graph=own.graph, prior=own.prior, self_paced=own.self_paced)
        constants = switches(variant, self._data.scores[fold.train], scale, self._config) | {
            "start": padded_table(start.astype(np.float32)),
            "mean": targets.mean(0).astype(np.float32),
            "steps": steps_of(targets, scale.span),
        }
        run = Run(variants[0] + suffix, fold, constants)
        self._starts[run.name] = model
        return [run]

    def adopt(self, trained: Trained) -> Trained:
        """A model trained on another corpus, with its start for this one."""
        start = padded_table(self.reading.predict(trained.extras).astype(np.float32))
        return dataclasses.replace(trained, constants=trained.constants | {"start": start})

    def _forward(
        self, params: Params, batch: Batch, constants: Constants, key: Key
    ) -> tuple[Outputs, dict[str, Array]]:
        inputs = batch.turns, self._queries, constants["start"][batch.example], constants["mean"], key
        found: Any = self._model.apply({"params": params}, *inputs)
        return found

    def _predict(self, params: Params, _: Any, batch: Batch, constants: Constants) -> Outputs:
        outputs, span = self._forward(params, batch, constants, None)[0], jnp.asarray(self._scale.span)
        fraction = outputs["fraction"].reshape(-1, len(span)).clip(0, 1)
        if self._config.evidence.ordinal:
            fraction = towards_medians(fraction, constants["steps"], span)
        return outputs | {"fraction": fraction.reshape(outputs["fraction"].shape)}

    @functools.cached_property
    def _shapes(self) -> PyTree:
        zeros: Any = np.zeros((1, 2), np.int32)
        turns, mean = PackedTurns(self._queries[None, [0, 0]], zeros, zeros), self._queries[:, 0]
        return shapes_of(self._model.init, turns, self._queries, mean[None, None], mean)

    def _init(self, run: Run) -> Params:
        return initial_values(self._shapes, run.fold)
