"""The decoder of the Llama, Mistral and Qwen families, without its head: rotary positions, RMSNorm and SwiGLU."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from psych_core.encoders.models.tokens import PackedTokens, TextModel
from psych_core.encoders.models.weights import Arrays, in_each_layer, tree, without_prefix
from psych_core.encoders.shapes import DecoderShape
from psych_core.nn import initializers
from psych_core.nn.layers import attend, dense

_LAYER = {
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value", "output")},
    **{name: f"mlp.{name}_proj" for name in ("gate", "up", "down")},
    "attention_norm": "input_layernorm",
    "output_norm": "post_attention_layernorm",
}
_HEAD_NORMS = {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}


def rotated(
    x: Float[Array, "rows tokens heads depth"], angle: Float[Array, "rows tokens pairs"]
) -> Float[Array, "rows tokens heads depth"]:
    """Applies rotary position embeddings (Su et al., 2021) to `x`.

    Each feature in the first half of a head is paired with the corresponding feature in the second half.
    """
    cos, sin = jnp.cos(angle)[:, :, None], jnp.sin(angle)[:, :, None]
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x.dtype)


class _Layer(nn.Module):
    """A pre-norm decoder layer, with grouped-query attention and a SwiGLU feed-forward block."""

    shape: DecoderShape
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows tokens width"],
        angle: Float[Array, "rows tokens pairs"],
        mask: Bool[Array, "rows tokens tokens"],
    ) -> Float[Array, "rows tokens width"]:
        shape, depth = self.shape, 2 * angle.shape[-1]

        def norm(name: str, x: Array) -> Array:
            return nn.RMSNorm(shape.rms_norm_eps, self.dtype, name=name)(x)

        def linear(name: str, features: int, x: Array) -> Array:
            return dense(features, name, self.dtype, bias=initializers.zeros if name in shape.biased else None)(x)

        def heads(name: str, count: int, x: Array) -> Array:
            projected = linear(name, count * depth, x).reshape(*x.shape[:2], count, depth)
            if name != "value":
                projected = rotated(norm(f"{name}_norm", projected) if shape.head_norms else projected, angle)
            return projected.repeat(shape.num_attention_heads // count, 2)

        normed = norm("attention_norm", x)
        query = heads("query", shape.num_attention_heads, normed)
        key, value = (heads(name, shape.num_key_value_heads, normed) for name in ("key", "value"))
        x += linear("output", shape.hidden_size, attend(query, key, value, mask).reshape(*x.shape[:2], -1))
        normed = norm("output_norm", x)
        gate, up = (linear(name, shape.intermediate_size, normed) for name in ("gate", "up"))
        return x + linear("down", shape.hidden_size, jax.nn.silu(gate) * up)


class Decoder(TextModel):
    """Embeds each packed text with causal layers, in which only the last token sees the whole text."""

    @nn.compact
    def __call__(self, packed: PackedTokens) -> Float[Array, "rows slots width"]:
        shape = self.shape
        x = nn.Embed(shape.vocab_size, shape.hidden_size, name="words")(packed.token)
        angle = packed.position[:, :, None] * np.array(shape.frequencies, np.float32)[None, None]
        mask = packed.earlier_in_text()
        for index in range(shape.num_hidden_layers):
            x = _Layer(shape, self.dtype, name=f"layer_{index}")(x, angle, mask)
        return self.pooled(nn.RMSNorm(shape.rms_norm_eps, self.dtype, name="final_norm")(x), packed)


def params_of(shape: DecoderShape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `Decoder`."""
    stored = without_prefix(arrays, "model.")
    modules = in_each_layer(_LAYER | _HEAD_NORMS if shape.head_norms else _LAYER, "layers", shape.num_hidden_layers)
    return tree(stored, modules | {"final_norm": "norm"}, {"words/embedding": stored["embed_tokens.weight"]})
