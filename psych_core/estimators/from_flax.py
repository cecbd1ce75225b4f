"""A user's Flax module as an `Estimator`."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from psych_core.config import ExperimentConfig
from psych_core.data.splits import Rows, Run
from psych_core.errors import require
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.networks import fit_networks
from psych_core.estimators.store import ModelStore
from psych_core.estimators.tabular import ONE_CLASS, SCORES, Features, OnFeatures, Shares, Tabular, standardiser_of
from psych_core.nn.dropout import Key
from psych_core.nn.packing import unroll
from psych_core.training.method import BatchPlan, Logs, Method, MicroBatch, Params, Start, Trained
from psych_core.training.trainer import Trainer


class FromFlax(OnFeatures):
    """Trained under the config's `train`, and stopped on the dev loss.

    A module that takes `train` gets a dropout key.
    """

    def __init__(self, module: nn.Module, table: Tabular, config: ExperimentConfig) -> None:
        super().__init__(table)
        self._module = module
        self._config = config

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """All runs are one cohort."""
        features, widths = self._table.features(corpus)
        kind = self._table.kind(corpus)

        def init(run: Run) -> Start:
            """A run's targets are among its constants, since filling in a missing item depends on the fold."""
            learned = self._table.targets(corpus, run.fold.train)
            targets = np.zeros((1 + len(features), learned.shape[1]), np.float32)
            targets[1 + run.fold.train] = learned
            key = jax.random.fold_in(jax.random.key(run.fold.seed), run.fold.index)
            x = jnp.zeros((1, features.shape[1]))
            logits, variables = self._module.init_with_output(key, x, **self._mode(False))
            shape = f"(examples, {learned.shape[1]})"
            require(jnp.shape(logits) == (1, learned.shape[1]), f"variants: {run.variant} must give {shape} logits.")
            require(set(variables) == {"params"}, f"variants: {run.variant} must have parameters, and no other state.")
            return Start(jax.device_get(variables["params"]), (), (standardiser_of(features[run.fold.train]), targets))

        def predict(params: Params, constants: Any, batch: Any, key: Key = None) -> Float[Array, "places outputs"]:
            return self._logits(params, jnp.nan_to_num(constants[0](batch[0])), key)

        def loss(params: Params, state: Any, constants: Any, batch: Any, key: Key) -> tuple[Array, tuple[Any, Logs]]:
            _, example, share = batch
            each = _losses(predict(params, constants, batch, key), constants[1][example], kind)
            return share * jnp.where(example > 0, each, 0).sum(), (state, {})

        def score(logits: Any, run: Run) -> float:
            return float(_losses(logits, self._table.targets(corpus, run.fold.dev), kind).mean())

        loader = _TableLoader(features, self._config.train.batch_size)
        trainer = Trainer(Method(init, loss, predict, score), loader, self._config.train, self._config.lanes)

        def finish(run: Run, trained: Trained) -> Fitted:
            return Fitted({"widths": widths, "standardiser": trained.constants[0], "own": trained.params})

        return fit_networks(trainer, runs, store, finish)

    def _shares(self, own: Any, x: Features, corpus: Any) -> Shares:
        squash = jax.nn.softmax if self._table.kind(corpus) == ONE_CLASS else jax.nn.sigmoid
        return np.array(squash(jax.jit(functools.partial(self._logits, key=None))(own, x)), float)

    def _logits(self, params: Params, x: Any, key: Key) -> Any:
        rngs = {} if key is None else {"dropout": jax.random.key(key)}
        return self._module.apply({"params": params}, x, rngs=rngs, **self._mode(key is not None))

    def _mode(self, train: bool) -> dict[str, Any]:
        return {"train": train} if "train" in inspect.signature(self._module.__call__).parameters else {}


class _TableLoader:
    """A batch is its examples' features, their rows plus 1, and each one's share of the loss."""

    streams = False

    def __init__(self, features: Features, batch_size: int) -> None:
        self.tables = np.pad(features, ((1, 0), (0, 0))).astype(np.float32)
        self._size = min(batch_size, len(features))

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        return BatchPlan(MicroBatch(example, (1 / sizes).astype(np.float32), ()), np.arange(len(batches)))

    def gather(self, tables: Any, micro_batch: MicroBatch) -> Any:
        return tables[micro_batch.example], micro_batch.example, micro_batch.share


def _losses(logits: Any, targets: Any, kind: str) -> Any:
    if kind == SCORES:
        return jnp.square(jax.nn.sigmoid(logits) - targets).mean(-1)
    if kind == ONE_CLASS:
        return optax.softmax_cross_entropy(logits, targets)
    return optax.sigmoid_binary_cross_entropy(logits, targets).sum(-1)
