"""Transformer parts that the encoders and both methods share, with PyTorch's conventions."""

from collections.abc import Callable
from typing import Any, NamedTuple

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
    """Marks a value for `recomputed` to keep."""
    return checkpoint_name(x, "kept_for_backward")


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the backward pass compute a loop's body again, except for the values that are `kept_for_backward`."""
    return jax.checkpoint(
        function, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names("kept_for_backward")
    )


class Standardiser(NamedTuple):
    """Each feature's mean and SD in the training data."""

    mean: Float[Any, "features"]
    deviation: Float[Any, "features"]

    @classmethod
    def of(cls, mean: Float[np.ndarray, "features"], deviation: Float[np.ndarray, "features"]) -> "Standardiser":
        """A feature that does not vary is only centred."""
        return cls(mean.astype(np.float32), np.where(deviation > 1e-6, deviation, 1).astype(np.float32))

    def __call__(self, x: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        return (x - jnp.broadcast_to(self.mean, x.shape)) / jnp.broadcast_to(self.deviation, x.shape)


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The exact GELU, not Flax's tanh approximation."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def product(x: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "*batch outputs"]:
    """`x @ kernel`.

    On a CPU, XLA uses bfloat16 instructions only for a product summed in float32, and it spares the kernel's
    gradient a transposed copy only if the product is of two matrices.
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
    """A linear layer in `dtype`. Its kernel starts as PyTorch's does, and with a `bias` of None it has none."""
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
    """LayerNorm with PyTorch's epsilon and two-pass variance."""
    return nn.LayerNorm(
        epsilon, dtype, bias_init=initializers.zeros, scale_init=initializers.ones, use_fast_variance=False, name=name
    )


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    """The position code of Vaswani et al. (2017): sines in even features, cosines in odd ones."""
    feature = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (feature // 2 * 2 / width)
    return np.where(feature % 2 == 0, np.sin(angle), np.cos(angle)).astype(np.float32)


def masked_mean(
    x: Float[Array, "*batch steps width"], mask: Bool[Array, "*batch steps"]
) -> Float[Array, "*batch width"]:
    """The mean over the steps in `mask`; zero where there is none."""
    total = jnp.where(mask[..., None], x, 0).sum(-2, dtype=jnp.float32)
    return total / jnp.maximum(mask.sum(-1, keepdims=True), 1)


def segment_mean(
    x: Float[Array, "rows steps width"], segment: Int[Array, "rows steps"], count: int
) -> Float[Array, "rows segments width"]:
    """The mean of each packed sequence in each row. Steps of segment -1 are padding."""
    member = segment[:, None, :] == jnp.arange(count)[None, :, None]
    total = jnp.matmul(member.astype(x.dtype), x, preferred_element_type=jnp.float32)
    return total / jnp.maximum(member.sum(-1, keepdims=True), 1)


class Attention(nn.Module):
    """Multi-head attention from `x` to `context`.

    A `segment` says that steps attend within their own segments, as `mask` does, and allows a fused kernel. The
    caller must then see to it that each device has whole rows, as `shard_map` does. `bias` is added to the logits.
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
    """Scaled dot-product attention."""
    queries, keys, values = (part.swapaxes(1, 2) for part in (query, key, value))
    logits = jnp.einsum("rhqd,rhkd->rhqk", queries * queries.shape[-1] ** -0.5, keys).astype(jnp.float32)
    if bias is not None:
        logits += bias
    # A finite floor keeps a query with no key at all, which is padding, free of NaN.
    logits += jnp.where(mask[:, None], 0, -1e30)
    # The softmax's division comes after the product, where the array is small, and so does its gradient.
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits).max(-1, keepdims=True))
    attended = jnp.einsum("rhqk,rhkd->rhqd", dropout(weights.astype(value.dtype)), values)
    return (attended / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


class TransformerLayer(nn.Module):
    """A post-norm layer. With `context` other than `x` it is cross-attention.

    `as_pytorch` starts it as `TransformerEncoderLayer` starts, with random biases and Xavier's projections.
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
            start = initializers.random_bias(x.shape[-1]) if self.as_pytorch else initializers.zeros
            return dense(features, name, self.dtype, bias=start)(x)

        attention = Attention(self.heads, self.dropout, self.dtype, self.as_pytorch, name="attention")
        attended = attention(x, context, mask, key, segment, bias)
        x = layer_norm("attention_norm", self.dtype, self.epsilon)(x + Dropout(self.dropout)(attended, key))
        hidden = self.activation(linear(self.hidden, "expand", x))
        change = linear(x.shape[-1], "contract", Dropout(self.dropout)(hidden, key))
        return layer_norm("output_norm", self.dtype, self.epsilon)(x + Dropout(self.dropout)(change, key))


class PreNormLayer(nn.Module):
    """A self-attention layer that normalises each branch's input, for inference."""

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
