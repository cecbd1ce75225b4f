"""The decoder of the Llama, Mistral and Qwen families, without its head: rotary positions, RMSNorm and SwiGLU."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from psych_core.encoders.models.tokens import PackedTokens, TextModel
from psych_core.encoders.models.weights import Arrays, in_each_layer, sizes, tree, without_prefix
from psych_core.nn import initializers
from psych_core.nn.layers import attend, dense

_LAYER = {
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value", "output")},
    **{name: f"mlp.{name}_proj" for name in ("gate", "up", "down")},
    "attention_norm": "input_layernorm",
    "output_norm": "post_attention_layernorm",
}
_HEAD_NORMS = {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}
_BIASED = ("query", "key", "value")


class DecoderShape(NamedTuple):
    """A decoder's sizes, under the names that its `config.json` uses, and the options that set its family apart."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    num_key_value_heads: int
    frequencies: tuple[float, ...]  # Each pair of a head's features rotates at one of these frequencies.
    rms_norm_eps: float = 1e-6
    biased: tuple[str, ...] = ()  # These linear layers have a bias.
    head_norms: bool = False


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


def shape_of(config: dict[str, Any]) -> DecoderShape | None:
    """Returns a decoder's sizes, or None if its form is not supported.

    A model that brings its own code, or is marked as not causal, is not supported, since it may compute anything.
    """
    kind, heads = config["model_type"], config["num_attention_heads"]
    frequencies = _frequencies(config, config.get("head_dim") or config["hidden_size"] // heads)
    is_custom = "auto_map" in config or not config.get("is_causal", True) or config.get("use_bidirectional_attention")
    if frequencies is None or is_custom or config.get("hidden_act", "silu") != "silu":
        return None
    biased: tuple[str, ...] = _BIASED if kind == "qwen2" else ()
    if config.get("attention_bias"):
        biased = (*_BIASED, "output")
    if config.get("mlp_bias"):
        biased = (*biased, "gate", "up", "down")
    longest = config["max_position_embeddings"]
    if config.get("use_sliding_window", kind == "mistral"):  # A text that fits the window never meets its edge.
        longest = min(longest, config.get("sliding_window") or longest)
    family_options = {"frequencies": tuple(frequencies.tolist()), "biased": biased, "head_norms": kind == "qwen3"}
    return sizes(
        DecoderShape, {"num_key_value_heads": heads} | config | family_options | {"max_position_embeddings": longest}
    )


def _frequencies(config: dict[str, Any], depth: int) -> Float[np.ndarray, "pairs"] | None:
    """Returns the frequencies of the rotary positions, or None if their scaling is not supported.

    Llama 3 lowers the low frequencies, leaves the high ones unchanged, and blends the two in between.
    """
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    base = rope.get("rope_theta", config.get("rope_theta", 10_000))
    frequencies = 1 / np.float32(base) ** (np.arange(0, depth, 2, dtype=np.float32) / depth)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
        return frequencies * np.interp(
            turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1]
        )
    return frequencies if kind == "default" else None


def params_of(shape: DecoderShape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `Decoder`."""
    stored = without_prefix(arrays, "model.")
    modules = in_each_layer(_LAYER | _HEAD_NORMS if shape.head_norms else _LAYER, "layers", shape.num_hidden_layers)
    return tree(stored, modules | {"final_norm": "norm"}, {"words/embedding": stored["embed_tokens.weight"]})
