"""Reads what format 1 stored of a run. Each method's `estimators/format_1.py` knows its own models."""

from typing import Any, NamedTuple

import numpy as np
import optax

from psych_core.training.steps import TrainState

_PACING = ("counts", "errors", "pace", "weights")  # Only MTSP had state. These are its arrays, in stored order.


class Model(NamedTuple):
    """A finished run. `knobs` were its constants, and `extras` what had been fitted besides the network."""

    params: dict[str, Any]
    state: dict[str, Any]
    knobs: dict[str, Any]
    outputs: dict[str, Any]
    extras: dict[str, Any]


def checkpoint(arrays: list[np.ndarray], start: TrainState) -> TrainState:
    """From the latest parameters and state, the best ones, Adam's count and moments, and the gradient."""
    *weights, count, mu, nu, gradient = arrays
    params, *pacing = weights[: len(weights) // 2]
    best_params = weights[len(weights) // 2]
    state = start.state._replace(**dict(zip(_PACING, pacing, strict=True))) if pacing else start.state
    fresh: Any = start.optimiser
    optimiser = fresh._replace(count=count, inner_state=optax.tree.set(fresh.inner_state, count=count, mu=mu, nu=nu))
    return TrainState(params, state, optimiser, gradient, best_params)
