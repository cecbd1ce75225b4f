"""Transformer parts that the encoders and both methods share, with PyTorch's conventions."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from psych_core.nn import initializers
from psych_core.nn.attention import can_fuse, fused_attention
from psych_core.nn.dropout import Dropout, Key
from psych_core.runtime.devices import backend

Bias = Float[Array, "#rows heads queries keys"] | None


def kept_for_backward(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Marks a value to be stored for the backward pass, even inside a function that is `recomputed`."""
    return checkpoint_name(x, "kept_for_backward")


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a loop's body so that the backward pass computes it again, except for values `kept_for_backward`."""
    return jax.checkpoint(
        function, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names("kept_for_backward")
    )


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Computes the exact GELU, not the tanh approximation that Flax uses by default."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def product(x: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "*batch outputs"]:
    """Computes `x @ kernel` in the form that is fastest on this backend.

    On a CPU, XLA uses bfloat16 instructions only for a product that is summed in float32. It also avoids a transposed
    copy for the kernel's gradient only if both operands are matrices.
    """
    if backend() != "cpu":
        return jnp.dot(x, kernel)
    flat = jnp.dot(x.reshape(-1, x.shape[-1]), kernel, preferred_element_type=jnp.float32)
    return flat.astype(x.dtype).reshape(*x.shape[:-1], -1)


def dense(
    features: int,
    name: str,
    dtype: DTypeLike = jnp.float32,
    kernel: initializers.Initializer | None = None,
    bias: initializers.Initializer | None = initializers.zeros,
) -> nn.Dense:
    """Returns a linear layer that computes in `dtype`.

    Args:
        features: The number of outputs.
        name: The layer's name in the parameter tree.
        dtype: The type of the computation.
        kernel: The kernel's initialiser. By default it is PyTorch's.
        bias: The bias's initialiser, or None for a layer without a bias.
    """
    return nn.Dense(
        features,
        use_bias=bias is not None,
        dtype=dtype,
        kernel_init=kernel or initializers.fan_in(),
        bias_init=bias or initializers.zeros,
        dot_general=lambda x, kernel, axes, precision: kept_for_backward(product(x, kernel)),
        name=name,
    )


def layer_norm(name: str, dtype: DTypeLike, epsilon: float = 1e-5) -> nn.LayerNorm:
    """Returns a LayerNorm with PyTorch's default epsilon and two-pass variance."""
    return nn.LayerNorm(
        epsilon, dtype, bias_init=initializers.zeros, scale_init=initializers.ones, use_fast_variance=False, name=name
    )


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    """Returns the position encoding of Vaswani et al. (2017), with sines in even features and cosines in odd ones."""
    feature = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (feature // 2 * 2 / width)
    return np.where(feature % 2 == 0, np.sin(angle), np.cos(angle)).astype(np.float32)


def masked_mean(
    x: Float[Array, "*batch steps width"], mask: Bool[Array, "*batch steps"]
) -> Float[Array, "*batch width"]:
    """Returns the mean of `x` over the steps where `mask` is true, or zero if there are none."""
    total = jnp.where(mask[..., None], x, 0).sum(-2, dtype=jnp.float32)
    return total / jnp.maximum(mask.sum(-1, keepdims=True), 1)


def segment_mean(
    x: Float[Array, "rows steps width"], segment: Int[Array, "rows steps"], count: int
) -> Float[Array, "rows segments width"]:
    """Returns the mean of each of the `count` packed sequences in each row. Steps of segment -1 are padding."""
    member = segment[:, None, :] == jnp.arange(count)[None, :, None]
    total = jnp.matmul(member.astype(x.dtype), x, preferred_element_type=jnp.float32)
    return total / jnp.maximum(member.sum(-1, keepdims=True), 1)


class Attention(nn.Module):
    """Multi-head attention from `x` to `context`.

    In a call, `key` is the dropout key and `bias` is added to the logits. Passing `segment` states that `mask` lets
    each step attend just within its own segment, which allows a fused kernel. The caller must then make sure that each
    device has whole rows, as `shard_map` does.

    Attributes:
        heads: The number of attention heads.
        dropout: The dropout rate of the attention weights.
        dtype: The type of the computation.
        as_pytorch: Whether the query, key and value kernels start from Xavier's distribution, as in PyTorch.
    """

    heads: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    as_pytorch: bool = False

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows queries width"],
        context: Float[Array, "rows keys width"],
        mask: Bool[Array, "rows #queries keys"],
        key: Key = None,
        segment: Int[Array, "rows keys"] | None = None,
        bias: Bias = None,
    ) -> Float[Array, "rows queries width"]:
        width = x.shape[-1]
        kernel = initializers.xavier(width, 3 * width) if self.as_pytorch else None

        def split_heads(name: str, source: Array) -> Float[Array, "rows steps heads depth"]:
            return dense(width, name, self.dtype, kernel)(source).reshape(*source.shape[:2], self.heads, -1)

        heads = split_heads("query", x), split_heads("key", context), split_heads("value", context)
        if segment is not None and key is None and bias is None and can_fuse(self.dtype, width // self.heads):
            attended = fused_attention(*heads, segment)
        else:
            attended = attend(*heads, mask, bias, lambda weights: Dropout(self.dropout)(weights, key))
        return dense(width, "output", self.dtype)(attended.reshape(x.shape))


def attend(
    query: Float[Array, "rows queries heads depth"],
    key: Float[Array, "rows keys heads depth"],
    value: Float[Array, "rows keys heads depth"],
    mask: Bool[Array, "rows #queries keys"],
    bias: Bias = None,
    dropout: Callable[[Array], Array] = lambda weights: weights,
) -> Float[Array, "rows queries heads depth"]:
    """Computes scaled dot-product attention. `bias` is added to the logits, and `dropout` applied to the weights."""
    queries, keys, values = (part.swapaxes(1, 2) for part in (query, key, value))
    logits = jnp.einsum("rhqd,rhkd->rhqk", queries * queries.shape[-1] ** -0.5, keys).astype(jnp.float32)
    if bias is not None:
        logits += bias
    # The mask's value is finite, so that a padding query, which has no key to attend to, does not give NaN.
    logits += jnp.where(mask[:, None], 0, -1e30)
    # The softmax is normalised after the product with the values, so the division and its gradient use a small array.
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits).max(-1, keepdims=True))
    attended = jnp.einsum("rhqk,rhkd->rhqd", dropout(weights.astype(value.dtype)), values)
    return (attended / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


class TransformerLayer(nn.Module):
    """A post-norm Transformer layer. With a `context` other than `x`, its attention is cross-attention.

    `hidden` is the width of the feed-forward block. With `as_pytorch`, the layer is initialised like PyTorch's
    `TransformerEncoderLayer`, with random biases and Xavier's distribution for the attention's projections.
    """

    heads: int
    hidden: int
    dropout: float = 0.0
    activation: Callable[[Array], Array] = jax.nn.relu
    epsilon: float = 1e-5
    dtype: DTypeLike = jnp.float32
    as_pytorch: bool = False

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows queries width"],
        context: Float[Array, "rows keys width"],
        mask: Bool[Array, "rows #queries keys"],
        key: Key = None,
        segment: Int[Array, "rows keys"] | None = None,
        bias: Bias = None,
    ) -> Float[Array, "rows queries width"]:
        def linear(features: int, name: str, x: Array) -> Array:
            bias_init = initializers.random_bias(x.shape[-1]) if self.as_pytorch else initializers.zeros
            return dense(features, name, self.dtype, bias=bias_init)(x)

        attention = Attention(self.heads, self.dropout, self.dtype, self.as_pytorch, name="attention")
        attended = attention(x, context, mask, key, segment, bias)
        x = layer_norm("attention_norm", self.dtype, self.epsilon)(x + Dropout(self.dropout)(attended, key))
        hidden = self.activation(linear(self.hidden, "expand", x))
        feed_forward = linear(x.shape[-1], "contract", Dropout(self.dropout)(hidden, key))
        return layer_norm("output_norm", self.dtype, self.epsilon)(x + Dropout(self.dropout)(feed_forward, key))


class PreNormLayer(nn.Module):
    """A pre-norm Transformer layer with self-attention. It has no dropout, since it is only used for inference."""

    heads: int
    hidden: int
    activation: Callable[[Array], Array] = gelu
    epsilon: float = 1e-5
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows steps width"],
        mask: Bool[Array, "rows steps steps"],
        segment: Int[Array, "rows steps"] | None = None,
    ) -> Float[Array, "rows steps width"]:
        normed = layer_norm("attention_norm", self.dtype, self.epsilon)(x)
        x += Attention(self.heads, dtype=self.dtype, name="attention")(normed, normed, mask, segment=segment)
        normed = layer_norm("output_norm", self.dtype, self.epsilon)(x)
        hidden = self.activation(dense(self.hidden, "expand", self.dtype)(normed))
        return x + dense(x.shape[-1], "contract", self.dtype)(hidden)
