"""Task-level self-paced learning (MTSP, section 3.3.3)."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mtsp_jax.config import LossConfig


def pace_at(epoch: Int[Array, ""], epochs: int, config: LossConfig) -> Float[Array, ""]:
    """Lambda, which grows linearly over the epochs."""
    return config.first_pace + epoch / epochs * (config.last_pace - config.first_pace)


def self_paced_weights(item_loss: Float[Array, "items"], pace: Float[Array, ""]) -> Float[Array, "items"]:
    """Weights items by how far their loss is under the pace (Eq. 2)."""
    return jnp.maximum(1.0 - item_loss / pace, 0.0)


def next_weights(item_loss: Float[Array, "items"], pace: Float[Array, ""], form: str) -> Float[Array, "items"]:
    """Eq. 2, or its logarithmic form. If that excludes every item, the easiest quarter is trained.

    An item that no training row has comes with an infinite loss.
    """
    scaled = (jnp.log1p(item_loss), jnp.log1p(pace)) if form == "log" else (item_loss, pace)
    weights = self_paced_weights(*scaled)
    easiest = jnp.argsort(jnp.argsort(item_loss)) < max(len(item_loss) // 4, 1)
    return jnp.where(weights.any(), weights, easiest)
