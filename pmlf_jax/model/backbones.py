"""The temporal backbones, which work on rows of packed clips. To add one, list its layers in `BACKBONES`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from pmlf_jax.config import BackboneSize
from pmlf_jax.model.mamba import MambaLayer
from pmlf_jax.model.steps import Steps
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import TransformerLayer, dense, kept_for_backward, layer_norm, product, recomputed, sinusoids
from psych_core.runtime.devices import backend

_NARROW = 32

Sequences = Float[Array, "rows steps width"]
Layers = Callable[["Extractor", Sequences, Steps, Key], Sequences]


class Convolution(nn.Module):
    """A convolution over three steps that never reads across the edge of a clip.

    Its kernel is that of a linear layer on the previous, the current and the next step, concatenated.
    """

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Sequences, steps: Steps) -> Sequences:
        width = x.shape[-1]
        kernel = self.param("kernel", initializers.fan_in(), (3 * width, width)).astype(self.dtype)
        bias = self.param("bias", initializers.zeros, (width,)).astype(self.dtype)
        taps = [steps.neighbour(x, back) for back in (1, 0, -1)]
        # One matrix product is faster than three, except on narrow arrays, which XLA concatenates an element at a time.
        if width > _NARROW:
            taps = [jnp.concatenate(taps, -1)]
        products = map(product, taps, jnp.split(kernel, len(taps)))
        return kept_for_backward(functools.reduce(jnp.add, products)) + bias[None, None]


class ResidualBlock(nn.Module):
    """A ResNet block of two convolutions and a shortcut (He et al., 2016), with LayerNorm in place of BatchNorm."""

    dropout: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Sequences, steps: Steps, key: Key) -> Sequences:
        def convolve(x: Sequences, name: str) -> Sequences:
            return layer_norm(f"{name}_norm", self.dtype)(Convolution(self.dtype, name=name)(x, steps))

        hidden = Dropout(self.dropout)(jax.nn.relu(convolve(x, "first")), key)
        return jax.nn.relu(x + convolve(hidden, "second"))


class _Scope(nn.Module):
    """Calls a function inside a Flax module, so that the function can create submodules."""

    @nn.compact
    def __call__(self, function: Callable[..., Sequences], *inputs: Any) -> Sequences:
        return function(*inputs)


def stack_layers(params: dict[str, Any], axis: int = 0) -> dict[str, Any]:
    """Returns an extractor's parameters with numbered layers stacked: `block_0`, `block_1` and so on become `block`.

    Parameters that are already stacked are returned as they are.
    """
    stacked = {name: subtree for name, subtree in params.items() if not name[-1].isdigit()}
    for name in (name.removesuffix("_0") for name in params if name.endswith("_0")):
        layers = [params[f"{name}_{index}"] for index in range(len(params)) if f"{name}_{index}" in params]
        stacked[name] = jax.tree.map(lambda *leaves: jnp.stack(leaves, axis), *layers)
    return stacked


def repeated(
    owner: nn.Module, name: str, count: int, layer: Callable[[str, Sequences, Key], Sequences], x: Sequences, key: Key
) -> Sequences:
    """Applies `count` layers in sequence, whose parameters `owner` holds as `name_0`, `name_1` and so on.

    The layers run in a `lax.scan`, so only one is compiled. To save memory, the backward pass recomputes everything but
    the outputs of the linear layers.
    """
    if owner.is_initializing():
        for index in range(count):
            x = layer(f"{name}_{index}", x, key)
        return x

    def apply(x: Sequences, inputs: tuple[Any, Key]) -> tuple[Any, None]:
        params, key = inputs
        return _Scope(parent=None).apply({"params": {f"{name}_0": params}}, layer, f"{name}_0", x, key), None

    keys = None if key is None else key + np.arange(count, dtype=np.uint32)
    inputs = stack_layers(dict(owner.variables["params"]))[name], keys
    # For wide layers on a CPU, the loop's copies cost more time than compiling every layer does.
    unroll = backend() == "cpu" and x.shape[-1] > _NARROW
    return jax.lax.scan(recomputed(apply), x, inputs, unroll=unroll)[0]


def _resnet(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    """Applies the extractor's residual blocks."""

    def block(name: str, x: Sequences, key: Key) -> Sequences:
        return ResidualBlock(owner.size.dropout, owner.dtype, name=name)(x, steps, key)

    return repeated(owner, "block", owner.size.blocks, block, x, key)


def _transformer(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    """Adds sinusoidal positions and applies Transformer layers, in which a step attends only within its clip."""
    size = owner.size
    x += jnp.asarray(sinusoids(x.shape[1], size.width), owner.dtype)[steps.position]
    segment = jnp.where(steps.mask, steps.segment, -1)

    def layer(name: str, x: Sequences, key: Key) -> Sequences:
        module = TransformerLayer(size.heads, 4 * size.width, size.dropout, dtype=owner.dtype, name=name)
        return module(x, x, segment[:, :, None] == segment[:, None, :], key, segment)

    return repeated(owner, "layer", size.layers, layer, x, key)


def _mamba(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    """Applies the extractor's bidirectional Mamba layers, and then a LayerNorm."""

    def layer(name: str, x: Sequences, key: Key) -> Sequences:
        return MambaLayer(owner.size.dropout, owner.dtype, name=name)(x, steps, key)

    return layer_norm("mamba_norm", owner.dtype)(repeated(owner, "mamba", owner.size.layers, layer, x, key))


BACKBONES: dict[str, Sequence[Layers]] = {
    "resnet": [_resnet],
    "transformer": [_transformer],
    "resnet_transformer": [_resnet, _transformer],
    "mamba": [_mamba],
}


class Extractor(nn.Module):
    """Encodes each step of packed clips with a linear layer and a temporal backbone.

    Neither padding nor a neighbouring clip affects a clip's steps.

    Attributes:
        backbone: A key of `BACKBONES`.
        size: The backbone's width, depth and dropout.
        dtype: The type that the layers compute in.
        pools_sd: Whether a clip's token reflects the SD of its steps as well as their mean.
    """

    backbone: str
    size: BackboneSize
    dtype: DTypeLike = jnp.float32
    pools_sd: bool = False

    @nn.compact
    def __call__(self, patches: Float[Array, "rows steps features"], steps: Steps, key: Key = None) -> Sequences:
        x = dense(self.size.width, "stem", self.dtype)(patches)
        for layers in BACKBONES[self.backbone]:
            x = layers(self, x, steps, key)
        return x
