"""Task-level self-paced learning (MTSP, section 3.3.3)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_NEWEST_BATCH = 0.1  # Its share of a running loss.


class PaceSchedule(NamedTuple):
    """Lambda grows linearly from `first`, and reaches `last` after `epochs`."""

    first: Float[Any, ""]
    last: Float[Any, ""]
    epochs: Float[Any, ""]

    def at(self, epoch: Int[Array, ""] | int) -> Float[Any, ""]:
        """The pace in an epoch, counted from 0."""
        return self.first + epoch / self.epochs * (self.last - self.first)


class Pacing(NamedTuple):
    """A run's state: this epoch's item weights and pace, and the sums that decide the next epoch's weights."""

    weights: Float[Any, "items"]
    pace: Float[Any, ""]
    schedule: PaceSchedule
    errors: Float[Any, "items"]
    counts: Float[Any, "items"]
    running_loss: Float[Any, "items"]  # Takes the place of the sums where every batch updates the weights.

    @classmethod
    def start(cls, items: int, first: float, last: float, epochs: int) -> "Pacing":
        """The first epoch weights all items alike."""
        zeros = np.zeros(items, np.float32)
        schedule = PaceSchedule(np.float32(first), np.float32(last), np.float32(epochs))
        return cls(zeros + 1, schedule.first, schedule, zeros, zeros, zeros + np.inf)


def self_paced_weights(item_loss: Float[Array, "items"], pace: Float[Array, ""]) -> Float[Array, "items"]:
    """Weights items by how far their loss is under the pace (Eq. 2)."""
    return jnp.maximum(1.0 - item_loss / pace, 0.0)


def next_weights(
    item_loss: Float[Array, "items"], pace: Float[Array, ""], form: str, strict: bool = False
) -> Float[Array, "items"]:
    """Eq. 2, or its logarithmic form. An item that no training row has comes with an infinite loss.

    The easiest quarter of the items is trained if Eq. 2 excludes them all or, if `strict`, gives less weight than that.
    """
    scaled = (jnp.log1p(item_loss), jnp.log1p(pace)) if form == "log" else (item_loss, pace)
    weights = self_paced_weights(*scaled)
    easiest = jnp.argsort(jnp.argsort(item_loss)) < max(len(item_loss) // 4, 1)
    enough = weights.sum() >= easiest.sum() if strict else weights.any()
    return jnp.where(enough, weights, easiest)


def running_loss(before: Float[Array, "items"], batch: Float[Array, "items"]) -> Float[Array, "items"]:
    """An exponential moving average, in which an infinite loss is an unknown one."""
    average = jnp.where(jnp.isinf(before), batch, before + _NEWEST_BATCH * (batch - before))
    return jnp.where(jnp.isinf(batch), before, average)
