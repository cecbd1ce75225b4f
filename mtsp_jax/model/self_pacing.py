"""Task-level self-paced learning (MTSP, section 3.3.3)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_NEWEST_BATCH = 0.1  # The newest batch has this weight in the running loss.


class PaceSchedule(NamedTuple):
    """The schedule of the pace lambda, which grows linearly from `first` and reaches `last` after `epochs`."""

    first: Float[Any, ""]
    last: Float[Any, ""]
    epochs: Float[Any, ""]

    def at(self, epoch: Int[Array, ""] | int) -> Float[Any, ""]:
        """Returns the pace in an epoch. Epochs are counted from 0."""
        return self.first + epoch / self.epochs * (self.last - self.first)


class Pacing(NamedTuple):
    """The state of self-paced learning in one run.

    Attributes:
        weights: The current weight of each item.
        pace: This epoch's pace.
        schedule: How the pace grows.
        errors: Each item's summed squared error in this epoch, which decides the next epoch's weights.
        counts: The number of scores in each of those sums.
        running_loss: Each item's moving average loss, which replaces the sums if every batch updates the weights.
    """

    weights: Float[Any, "items"]
    pace: Float[Any, ""]
    schedule: PaceSchedule
    errors: Float[Any, "items"]
    counts: Float[Any, "items"]
    running_loss: Float[Any, "items"]

    @classmethod
    def start(cls, items: int, first: float, last: float, epochs: int) -> "Pacing":
        """Returns the state for the first epoch, in which all items have the weight 1."""
        zeros = np.zeros(items, np.float32)
        schedule = PaceSchedule(np.float32(first), np.float32(last), np.float32(epochs))
        return cls(zeros + 1, schedule.first, schedule, zeros, zeros, zeros + np.inf)


def self_paced_weights(item_loss: Float[Array, "items"], pace: Float[Array, ""]) -> Float[Array, "items"]:
    """Weights items by how far their loss is under the pace (Eq. 2)."""
    return jnp.maximum(1.0 - item_loss / pace, 0.0)


def next_weights(
    item_loss: Float[Array, "items"], pace: Float[Array, ""], form: str, strict: bool = False
) -> Float[Array, "items"]:
    """Returns the items' self-paced weights by Eq. 2, or by its logarithmic form if `form` is `log`.

    If Eq. 2 excludes every item, the easiest quarter of the items get the weight 1 instead. With `strict`, that happens
    whenever the weights sum to less than that quarter's would. An item that no training interview has is passed in with
    an infinite loss.
    """
    scaled = (jnp.log1p(item_loss), jnp.log1p(pace)) if form == "log" else (item_loss, pace)
    weights = self_paced_weights(*scaled)
    easiest = jnp.argsort(jnp.argsort(item_loss)) < max(len(item_loss) // 4, 1)
    enough = weights.sum() >= easiest.sum() if strict else weights.any()
    return jnp.where(enough, weights, easiest)


def running_loss(before: Float[Array, "items"], batch: Float[Array, "items"]) -> Float[Array, "items"]:
    """Updates each item's exponential moving average with a batch's loss. An infinite loss stands for unknown."""
    average = jnp.where(jnp.isinf(before), batch, before + _NEWEST_BATCH * (batch - before))
    return jnp.where(jnp.isinf(batch), before, average)
