"""MulT, the Multimodal Transformer (Tsai et al., ACL 2019), for any number of streams on one time axis."""

import functools
import itertools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key, fold_in
from psych_core.nn.layers import attend, dense, layer_norm

_FEWEST_MEMORY_LAYERS = 3

Hidden = Float[Array, "rows steps width"]


def positions(steps: int, width: int) -> Float[np.ndarray, "steps width"]:
    """Returns MulT's sinusoidal position embeddings.

    Unlike `layers.sinusoids`, they count positions from 1, end at the rate 1e-4, and put all sines before the cosines.
    """
    angle = np.arange(1, steps + 1)[:, None] * np.geomspace(1, 1e-4, width // 2)[None]
    return np.hstack([np.sin(angle), np.cos(angle), np.zeros((steps, width % 2))]).astype(np.float32)


def _linear(features: int, name: str, x: Array) -> Array:
    """Applies a linear layer with Xavier initialisation."""
    return dense(features, name, kernel=initializers.xavier(x.shape[-1], features))(x)


class Layer(nn.Module):
    """A pre-norm Transformer layer in which `x` attends to the keys and values in `source`, or to itself without one.

    The queries, keys and values share one LayerNorm.
    """

    heads: int
    dropout: float

    @nn.compact
    def __call__(
        self, x: Hidden, source: tuple[Hidden, Hidden] | None, visible: Bool[Array, "rows steps steps"], key: Key
    ) -> Hidden:
        width = x.shape[-1]
        norm = layer_norm("attention_norm", jnp.float32)

        def split_heads(name: str, sequence: Array) -> Float[Array, "rows steps heads depth"]:
            projected = dense(width, name, kernel=initializers.xavier(width, 3 * width))(norm(sequence))
            return projected.reshape(*x.shape[:2], self.heads, -1)

        keys, values = source or (x, x)
        heads = split_heads("query", x), split_heads("key", keys), split_heads("value", values)
        attended = attend(*heads, visible, dropout=functools.partial(Dropout(self.dropout), key=key))
        change = _linear(width, "output", attended.reshape(x.shape))
        x += Dropout(self.dropout)(jnp.where(visible.any(-1, keepdims=True), change, 0), key)

        hidden = jax.nn.relu(_linear(4 * width, "expand", layer_norm("output_norm", jnp.float32)(x)))
        change = _linear(width, "contract", Dropout(self.dropout)(hidden, key))
        return x + Dropout(self.dropout)(change, key)


class Transformer(nn.Module):
    """A stack of layers that each attend to the same `source`, or to their own input if there is none.

    The attention is causal: a step sees only the steps in `mask` that are no later than itself.
    """

    layers: int
    heads: int
    dropout: float

    @nn.compact
    def __call__(self, x: Hidden, source: Hidden | None, mask: Bool[Array, "rows steps"], key: Key) -> Hidden:
        _, steps, width = x.shape

        def embedded(sequence: Array) -> Array:
            return Dropout(self.dropout)(width**0.5 * sequence + positions(steps, width)[None], key)

        x = embedded(x)
        keys_and_values = None if source is None else (embedded(source), embedded(source))
        visible = mask[:, None, :] & np.tri(steps, dtype=bool)[None]
        for index in range(self.layers):
            x = Layer(self.heads, self.dropout, name=f"layer_{index}")(x, keys_and_values, visible, key)
        return layer_norm("norm", jnp.float32)(x)


class Mult(nn.Module):
    """The MulT network, which returns each row's logits.

    Each stream attends to every other stream, and then applies self-attention to what it has gathered. The logits are
    computed from each stream's last usable step.
    """

    width: int
    outputs: int
    layers: int = 5
    heads: int = 5
    dropout: float = 0.1

    @nn.compact
    def __call__(
        self, streams: Sequence[Float[Array, "rows steps _"]], mask: Bool[Array, "streams rows steps"], key: Key = None
    ) -> Float[Array, "rows outputs"]:
        count, rows, steps = mask.shape
        x = jnp.stack(
            [dense(self.width, f"project_{index}", bias=None)(stream) for index, stream in enumerate(streams)]
        )
        x = jnp.where(mask[..., None], x, 0)
        if count > 1:
            target, source = np.array(list(itertools.permutations(range(count), 2))).T
            crossed = self._transformers("crossmodal", self.layers, x[target], x[source], mask[source], key)
            by_target = crossed.reshape(count, count - 1, rows, steps, self.width)
            x = jnp.moveaxis(by_target, 1, 3).reshape(count, rows, steps, -1)
        x = self._transformers("memory", max(self.layers, _FEWEST_MEMORY_LAYERS), x, None, mask, key)

        is_last = mask & (mask.cumsum(-1) == mask.sum(-1, keepdims=True))
        last = jnp.concatenate(list(jnp.where(is_last[..., None], x, 0).sum(2)), -1)
        width = last.shape[-1]
        bias = initializers.random_bias(width)
        hidden = jax.nn.relu(dense(width, "expand", bias=bias)(last))
        return dense(self.outputs, "output", bias=bias)(last + dense(width, "contract", bias=bias)(hidden))

    def _transformers(self, name: str, layers: int, x: Array, source: Array | None, mask: Array, key: Key) -> Array:
        """Applies a separate `Transformer` to each entry of the first axis. They are stacked to compile as one."""
        keys = None if key is None else fold_in(key, jnp.arange(len(x)))
        stacked = nn.vmap(Transformer, {"params": 0}, {"params": True})
        return stacked(layers, self.heads, self.dropout, name=name)(x, source, mask, keys)
