"""The pure steps of one run, which `Cohort` compiles."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from psych_core.config import TrainConfig
from psych_core.dropout import Key
from psych_core.training.method import BatchLoader, Constants, Method, MicroBatch, Outputs, Params, State
from psych_core.training.parameters import Flattener


class Weights(NamedTuple):
    """All that a prediction depends on, besides the constants."""

    params: Float[Array, "parameters"]
    state: State


class TrainState(NamedTuple):
    """All that one step hands to the next."""

    now: Weights
    best: Weights
    moments: optax.ScaleByAdamState
    gradient: Float[Array, "parameters"]


class Steps:
    """A method's functions, joined with a loader and AdamW."""

    def __init__(self, method: Method, loader: BatchLoader, config: TrainConfig, params: Params) -> None:
        self._method, self._gather, self._config = method, loader.gather, config
        self.flattener = Flattener(params)

    def start(self, params: Params, state: State) -> TrainState:
        """The carry before the first step, on the host."""
        vector: Any = self.flattener.flatten(params)
        zeros: Any = np.zeros_like(vector)
        weights = Weights(vector, state)
        return TrainState(weights, weights, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros), zeros)

    def loss(
        self,
        params: Float[Array, "parameters"],
        state: State,
        constants: Constants,
        tables: PyTree,
        part: MicroBatch,
        key: Key,
    ) -> tuple[Float[Array, ""], tuple[State, dict[str, Array]]]:
        """The method's loss on a part."""
        return self._method.loss(self.flattener.unflatten(params), state, self._gather(tables, part), key, constants)

    def accumulate(
        self, carry: TrainState, constants: Constants, tables: PyTree, part: MicroBatch, key: Key
    ) -> tuple[TrainState, dict[str, Array]]:
        """Adds a part's gradient to its batch's."""
        with_gradient = jax.value_and_grad(self.loss, has_aux=True)
        (loss, (state, logs)), gradient = with_gradient(*carry.now, constants, tables, part, key)
        carry = carry._replace(now=carry.now._replace(state=state), gradient=carry.gradient + gradient)
        return carry, {"loss": loss, **logs}

    def update(self, carry: TrainState, rate: Float[Array, ""], active: Bool[Array, ""]) -> TrainState:
        """Takes the batch's step. Adam moves even on a zero gradient, so a run with no batch keeps its carry."""
        clipped, _ = optax.clip_by_global_norm(self._config.clip_norm).update(carry.gradient, optax.EmptyState())
        direction, moments = optax.scale_by_adam().update(clipped, carry.moments)
        params = carry.now.params - rate * (direction + self._config.weight_decay * carry.now.params)
        params, moments = _select(active, (params, moments), (carry.now.params, carry.moments))
        return TrainState(carry.now._replace(params=params), carry.best, moments, jnp.zeros_like(params))

    def end_epoch(
        self, carry: TrainState, constants: Constants, epoch: Int[Array, ""], improved: Bool[Array, ""]
    ) -> TrainState:
        """Keeps the weights if they are the best so far, and lets the method move its state on."""
        now = carry.now._replace(state=self._method.end_epoch(carry.now.state, epoch, constants))
        return carry._replace(now=now, best=_select(improved, carry.now, carry.best))

    def predict(self, weights: Weights, constants: Constants, tables: PyTree, part: MicroBatch) -> Outputs:
        """The method's outputs for a part."""
        params = self.flattener.unflatten(weights.params)
        return self._method.predict(params, weights.state, self._gather(tables, part), constants)


def _select(condition: Bool[Array, ""], chosen: PyTree, other: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)
