"""The ordinal head: moves expected item scores towards their medians, and keeps their total.

Absolute error is least at an item's median, while the best total is the sum of the means. Taking every item at
one shared quantile, chosen so that they add up to that total, serves both.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from etils import epy
from jaxtyping import Float

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp

_MOST_STEPS = 10
_SOFTNESS = 0.25
_ROUNDS = 26


class OrdinalSteps(NamedTuple):
    """The steps into which each item's range is divided.

    Attributes:
        height: The size of each step as a fraction of the range, or 0 for padding.
        log_odds: The log-odds that a training interview's score reaches each step.
    """

    height: Float[Any, "items steps"]
    log_odds: Float[Any, "items steps"]


def steps_of(fractions: Float[np.ndarray, "rows items"], span: Float[np.ndarray, "items"]) -> OrdinalSteps:
    """Divides each item's range into steps, and estimates from the training scores how often each is reached."""
    count = np.where(span % 1 == 0, np.minimum(span, _MOST_STEPS), _MOST_STEPS)[:, None]
    step = np.arange(count.max())
    reached = (fractions[:, :, None] > (step + 0.5) / count).sum(0)
    log_odds = scipy.special.logit((reached + 0.5) / (len(fractions) + 1))
    return OrdinalSteps(((step < count) / count).astype(np.float32), log_odds.astype(np.float32))


def towards_medians(
    expected: Float[Any, "rows items"],
    steps: OrdinalSteps,
    span: Float[Any, "items"],
    total: Float[Any, "rows"] | None = None,
) -> Float[Any, "rows items"]:
    """Moves expected item scores towards their medians, while keeping each interview's total or reaching `total`.

    Scores are fractions of each item's range, as NumPy or JAX arrays. Under proportional odds, an item's distribution
    is taken to be its training distribution, shifted to have the expected mean.
    """
    sigmoid = scipy.special.expit if isinstance(expected, np.ndarray) else jax.nn.sigmoid

    def fraction(log_odds: Any) -> Any:
        return (sigmoid(log_odds) * steps.height[None]).sum(-1)

    def at_quantile(shift: Any) -> Any:
        return fraction((log_odds + shift[:, None, None]) / _SOFTNESS)

    expected = expected.clip(0.01, 0.99)
    shift = _solve(lambda shift: fraction(steps.log_odds[None] + shift[..., None]), expected)
    log_odds = steps.log_odds[None] + shift[..., None]
    total = (expected * span[None]).sum(1) if total is None else total
    return at_quantile(_solve(lambda shift: (at_quantile(shift) * span[None]).sum(1), total))


def _solve(rising: Callable[[Any], Any], target: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """Returns the point at which an increasing function equals `target`, found by bisection on (-32, 32)."""

    def halve(round: Any, x: Any) -> Any:
        return x + (32.0 * (rising(x) < target) - 16.0) * 0.5**round

    if isinstance(target, np.ndarray):
        return functools.reduce(lambda x, round: halve(round, x), range(_ROUNDS), np.zeros(target.shape))
    return jax.lax.fori_loop(0, _ROUNDS, halve, jnp.zeros_like(target))
