"""The pure steps of one run, which `Cohort` compiles."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from psych_core.config import TrainConfig
from psych_core.nn.dropout import Key
from psych_core.runtime.devices import products_in
from psych_core.training.method import BatchLoader, Logs, Method, MicroBatch, Params, Start


class TrainState(NamedTuple):
    """Everything that one training step hands to the next.

    Attributes:
        params: The parameters, flattened into one vector.
        state: The method's values that change without gradients.
        optimiser: The optimiser's state, which includes its learning rate.
        gradient: The sum of the gradients of the current batch's micro-batches so far.
        best_params: The parameters at the end of the best epoch so far.
    """

    params: Float[Any, "*lanes parameters"]
    state: PyTree
    optimiser: optax.OptState
    gradient: Float[Any, "*lanes parameters"]
    best_params: Float[Any, "*lanes parameters"]


def clipped_adamw(learning_rate: Any, weight_decay: Any, clip_norm: Any) -> optax.GradientTransformation:
    """Returns an optimiser that clips the gradient's global norm and then applies AdamW as PyTorch does."""
    return optax.chain(optax.clip_by_global_norm(clip_norm), optax.adamw(learning_rate, weight_decay=weight_decay))


class Flattener:
    """Converts between a parameter tree and one vector, so that the optimiser is one kernel and not one per array."""

    def __init__(self, tree: Params) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._shapes = [leaf.shape for leaf in leaves]
        self._ends = np.cumsum([leaf.size for leaf in leaves])

    def flatten(self, tree: Params) -> Float[np.ndarray, "parameters"]:
        """Returns the arrays of a tree on the host, laid end to end in one float32 vector."""
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float32)

    def unflatten(self, vector: Float[Any, "parameters"]) -> Params:
        """Returns the parameter tree for a flat vector, which may be on the host or traced."""
        split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split
        pieces = split(vector, self._ends[:-1])
        leaves = [piece.reshape(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return jax.tree.unflatten(self._structure, leaves)


class Steps:
    """Combines a method's functions with a loader and the optimiser, into the steps that train one run.

    The optimiser's hyperparameters are part of each run's state.
    """

    def __init__(self, method: Method, loader: BatchLoader, config: TrainConfig, params: Params) -> None:
        self._method = method
        self._gather = loader.gather
        self._config = config
        self.flattener = Flattener(params)

    def start(self, start: Start) -> TrainState:
        """Returns a run's training state before its first step, on the host."""
        params = self.flattener.flatten(start.params)
        optimiser = jax.device_get(_optimiser(start.rates or self._config).init(params))
        return TrainState(params, start.state, optimiser, np.zeros_like(params), params)

    def loss(
        self,
        params: Float[Array, "parameters"],
        state: PyTree,
        constants: PyTree,
        tables: PyTree,
        micro_batch: MicroBatch,
        key: Key,
    ) -> tuple[Float[Array, ""], tuple[PyTree, Logs]]:
        """Returns the method's loss on a micro-batch, with its next state and its logs."""
        batch = self._gather(tables, micro_batch)
        with products_in(self._method.dtype):
            return self._method.loss(self.flattener.unflatten(params), state, constants, batch, key)

    def accumulate(
        self, run: TrainState, constants: PyTree, tables: PyTree, micro_batch: MicroBatch, key: Key
    ) -> tuple[TrainState, Logs]:
        """Adds a micro-batch's gradient to the run's gradient for the batch, and returns the run and its logs."""
        with_gradient = jax.value_and_grad(self.loss, has_aux=True)
        (loss, (state, logs)), gradient = with_gradient(run.params, run.state, constants, tables, micro_batch, key)
        return run._replace(state=state, gradient=run.gradient + gradient), {"loss": loss, **logs}

    def update(self, run: TrainState, rate: Float[Array, ""], active: Bool[Array, ""]) -> TrainState:
        """Takes an optimiser step with the accumulated gradient at the learning rate `rate`, and clears the gradient.

        Adam moves even on a zero gradient, so a run that is not `active` keeps its parameters and optimiser state.
        """
        optimiser = optax.tree.set(run.optimiser, learning_rate=rate)
        change, optimiser = _optimiser(self._config).update(run.gradient, optimiser, run.params)
        params = optax.apply_updates(run.params, change)
        return run._replace(
            params=jnp.where(active, params, run.params),
            optimiser=optax.tree.where(active, optimiser, run.optimiser),
            gradient=jnp.zeros_like(run.gradient),
        )

    def end_epoch(
        self, run: TrainState, constants: PyTree, epoch: Int[Array, ""], improved: Bool[Array, ""]
    ) -> TrainState:
        """Keeps the parameters as the best if the epoch `improved`, and advances the method's state by an epoch."""
        return run._replace(
            state=self._method.end_epoch(run.state, constants, epoch),
            best_params=jnp.where(improved, run.params, run.best_params),
        )

    def predict(
        self, params: Float[Array, "parameters"], constants: PyTree, tables: PyTree, micro_batch: MicroBatch
    ) -> PyTree:
        """Returns the method's outputs for a micro-batch."""
        with products_in(self._method.dtype):
            return self._method.predict(self.flattener.unflatten(params), constants, self._gather(tables, micro_batch))


def _optimiser(config: TrainConfig) -> optax.GradientTransformation:
    """Returns clipped AdamW with its hyperparameters held in its state, so that they can differ between runs."""
    return optax.inject_hyperparams(clipped_adamw)(config.learning_rate, config.weight_decay, config.clip_norm)
