"""Wraps a user's Flax module as an `Estimator`."""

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
    """Trains a Flax module on cached features, with the config's `train` and early stopping on the dev loss.

    The module gets a dropout key in training. It is also passed `train`, if its `__call__` has that argument.
    """

    def __init__(self, module: nn.Module, table: Tabular, config: ExperimentConfig) -> None:
        super().__init__(table)
        self._module = module
        self._config = config

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Trains all the runs together as one cohort, and yields each run with its model."""
        features, widths = self._table.features(corpus)
        kind = self._table.kind(corpus)

        def init(run: Run) -> Start:
            """Returns a run's initial parameters, with the feature standardiser and the targets as its constants.

            The targets are stored for each run, because how a missing item is filled in depends on the fold.
            """
            train_targets = self._table.targets(corpus, run.fold.train)
            targets = np.zeros((1 + len(features), train_targets.shape[1]), np.float32)
            targets[1 + run.fold.train] = train_targets
            key = jax.random.fold_in(jax.random.key(run.fold.seed), run.fold.index)
            x = jnp.zeros((1, features.shape[1]))
            logits, variables = self._module.init_with_output(key, x, **self._mode(False))
            shape = f"(examples, {train_targets.shape[1]})"
            require(
                jnp.shape(logits) == (1, train_targets.shape[1]), f"variants: {run.variant} must give {shape} logits."
            )
            require(set(variables) == {"params"}, f"variants: {run.variant} must have parameters, and no other state.")
            return Start(jax.device_get(variables["params"]), (), (standardiser_of(features[run.fold.train]), targets))

        def predict(params: Params, constants: Any, batch: Any, key: Key = None) -> Float[Array, "places outputs"]:
            """Standardises a batch's features and returns the module's logits."""
            return self._logits(params, jnp.nan_to_num(constants[0](batch[0])), key)

        def loss(params: Params, state: Any, constants: Any, batch: Any, key: Key) -> tuple[Array, tuple[Any, Logs]]:
            """Returns the batch's mean loss, in which padding (example 0) does not count."""
            _, example, share = batch
            losses = _losses(predict(params, constants, batch, key), constants[1][example], kind)
            return share * jnp.where(example > 0, losses, 0).sum(), (state, {})

        def score(logits: Any, run: Run) -> float:
            """Returns the mean loss of the logits for the run's development examples."""
            return float(_losses(logits, self._table.targets(corpus, run.fold.dev), kind).mean())

        loader = _TableLoader(features, self._config.train.batch_size)
        trainer = Trainer(Method(init, loss, predict, score), loader, self._config.train, self._config.lanes)

        def finish(run: Run, trained: Trained) -> Fitted:
            # "own" is the name under which run folders store the user's model, so it must not change.
            return Fitted({"widths": widths, "standardiser": trained.constants[0], "own": trained.params})

        return fit_networks(trainer, runs, store, finish)

    def _shares(self, stored_model: Any, x: Features, corpus: Any) -> Shares:
        """Applies the module with the stored parameters, and returns the softmax or sigmoid of its logits."""
        activation = jax.nn.softmax if self._table.kind(corpus) == ONE_CLASS else jax.nn.sigmoid
        return np.array(activation(jax.jit(functools.partial(self._logits, key=None))(stored_model, x)), float)

    def _logits(self, params: Params, x: Any, key: Key) -> Any:
        """Applies the module to features: in training mode with a dropout `key`, and else in evaluation mode."""
        rngs = {} if key is None else {"dropout": jax.random.key(key)}
        return self._module.apply({"params": params}, x, rngs=rngs, **self._mode(key is not None))

    def _mode(self, train: bool) -> dict[str, Any]:
        """Returns the keyword argument `train` if the module accepts it, and else no arguments."""
        return {"train": train} if "train" in inspect.signature(self._module.__call__).parameters else {}


class _TableLoader:
    """Gives the trainer batches from a table of features.

    A batch holds the examples' features, their row numbers plus 1 (0 is padding), and each one's share of the loss.
    """

    streams = False

    def __init__(self, features: Features, batch_size: int) -> None:
        self.tables = np.pad(features, ((1, 0), (0, 0))).astype(np.float32)
        self._size = min(batch_size, len(features))

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Pads the batches of row numbers to one size, and makes each a single micro-batch."""
        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        return BatchPlan(MicroBatch(example, (1 / sizes).astype(np.float32), ()), np.arange(len(batches)))

    def gather(self, tables: Any, micro_batch: MicroBatch) -> Any:
        """Returns a micro-batch's features, example numbers and share of the loss."""
        return tables[micro_batch.example], micro_batch.example, micro_batch.share


def _losses(logits: Any, targets: Any, kind: str) -> Any:
    """Returns each example's loss: squared error for scores, and cross-entropy for one or several classes."""
    if kind == SCORES:
        return jnp.square(jax.nn.sigmoid(logits) - targets).mean(-1)
    if kind == ONE_CLASS:
        return optax.softmax_cross_entropy(logits, targets)
    return optax.sigmoid_binary_cross_entropy(logits, targets).sum(-1)
