"""The input and the pooling that the text architectures share."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from psych_core.nn.layers import segment_mean


class PackedTokens(NamedTuple):
    """Tokenised texts, packed several to a row.

    Attributes:
        token: Each token's id.
        position: Each token's position in its text.
        segment: The slot in the row of each token's text, or -1 for padding.
        first: The column at which each slot's text starts.
    """

    token: Int[Array, "rows tokens"]
    position: Int[Array, "rows tokens"]
    segment: Int[Array, "rows tokens"]
    first: Int[Array, "rows slots"]

    def same_text(self) -> Bool[Array, "rows tokens tokens"]:
        """Returns the attention mask that lets each token attend to every token of its own text."""
        return self.segment[:, :, None] == self.segment[:, None, :]

    def earlier_in_text(self) -> Bool[Array, "rows tokens tokens"]:
        """Returns the causal mask that lets each token attend to itself and the earlier tokens of its own text."""
        return self.same_text() & (self.position[:, :, None] >= self.position[:, None, :])


class TextModel(nn.Module):
    """The base class of models that map `PackedTokens` to a vector for each slot of each row.

    The pooling ignores the first `skipped` tokens of each text.
    """

    shape: Any
    pooling: str
    dtype: DTypeLike = jnp.float32
    skipped: int = 0

    @nn.nowrap
    def pooled(self, x: Float[Array, "rows tokens width"], packed: PackedTokens) -> Float[Array, "rows slots width"]:
        """Pools each text's token vectors into one: their `mean`, the first (`cls`) or the `last`."""
        slots = packed.first.shape[1]
        if self.pooling == "mean":
            return segment_mean(x, jnp.where(packed.position >= self.skipped, packed.segment, -1), slots)
        chosen = packed.first + self.skipped
        if self.pooling == "last":
            lengths = (packed.segment[:, None, :] == jnp.arange(slots)[None, :, None]).sum(-1)
            chosen = packed.first + jnp.maximum(lengths - 1, 0)
        return jnp.take_along_axis(x, chosen[:, :, None], 1).astype(jnp.float32)
