"""What every text architecture takes, and how it makes one vector of each text."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from psych_core.nn.layers import segment_mean


class PackedTokens(NamedTuple):
    """Several texts to a row. `segment` is a token's slot in its row, or -1 for padding."""

    token: Int[Array, "rows tokens"]
    position: Int[Array, "rows tokens"]
    segment: Int[Array, "rows tokens"]
    first: Int[Array, "rows slots"]

    def same_text(self) -> Bool[Array, "rows tokens tokens"]:
        """Which tokens each may attend to."""
        return self.segment[:, :, None] == self.segment[:, None, :]

    def earlier_in_text(self) -> Bool[Array, "rows tokens tokens"]:
        """The same for a causal model."""
        return self.same_text() & (self.position[:, :, None] >= self.position[:, None, :])


class TextModel(nn.Module):
    """From `PackedTokens` to a vector for each slot of each row. Pooling ignores a text's first `skipped` tokens."""

    shape: Any
    pooling: str
    dtype: DTypeLike = jnp.float32
    skipped: int = 0

    @nn.nowrap
    def pooled(self, x: Float[Array, "rows tokens width"], packed: PackedTokens) -> Float[Array, "rows slots width"]:
        """Each text's `mean`, its first token (`cls`) or its `last`."""
        slots = packed.first.shape[1]
        if self.pooling == "mean":
            return segment_mean(x, jnp.where(packed.position >= self.skipped, packed.segment, -1), slots)
        chosen = packed.first + self.skipped
        if self.pooling == "last":
            lengths = (packed.segment[:, None, :] == jnp.arange(slots)[None, :, None]).sum(-1)
            chosen = packed.first + jnp.maximum(lengths - 1, 0)
        return jnp.take_along_axis(x, chosen[:, :, None], 1).astype(jnp.float32)
