"""Temporal backbones over packed rows. To add one, give `BACKBONES` its list of layers."""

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
    """Over three steps. The kernel is that of a linear layer on the step before, this one and the next."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Sequences, steps: Steps) -> Sequences:
        width = x.shape[-1]
        kernel = self.param("kernel", initializers.fan_in(), (3 * width, width)).astype(self.dtype)
        bias = self.param("bias", initializers.zeros, (width,)).astype(self.dtype)
        taps = [steps.neighbour(x, back) for back in (1, 0, -1)]
        if width > _NARROW:  # One product is faster than three, but XLA joins narrow arrays an element at a time.
            taps = [jnp.concatenate(taps, -1)]
        products = map(product, taps, jnp.split(kernel, len(taps)))
        return kept_for_backward(functools.reduce(jnp.add, products)) + bias[None, None]


class ResidualBlock(nn.Module):
    """Two convolutions and a shortcut (He et al., 2016), with LayerNorm for BatchNorm."""

    dropout: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Sequences, steps: Steps, key: Key) -> Sequences:
        def convolve(x: Sequences, name: str) -> Sequences:
            return layer_norm(f"{name}_norm", self.dtype)(Convolution(self.dtype, name=name)(x, steps))

        hidden = Dropout(self.dropout)(jax.nn.relu(convolve(x, "first")), key)
        return jax.nn.relu(x + convolve(hidden, "second"))


class _Scope(nn.Module):
    """Gives a function a place to make modules in."""

    @nn.compact
    def __call__(self, function: Callable[..., Sequences], *inputs: Any) -> Sequences:
        return function(*inputs)


def stack_layers(params: dict[str, Any], axis: int = 0) -> dict[str, Any]:
    """An extractor's parameters with `block_0`, `block_1` and so on stacked as `block`. It takes either form."""
    stacked = {name: own for name, own in params.items() if not name[-1].isdigit()}
    for name in (name.removesuffix("_0") for name in params if name.endswith("_0")):
        layers = [params[f"{name}_{index}"] for index in range(len(params)) if f"{name}_{index}" in params]
        stacked[name] = jax.tree.map(lambda *each: jnp.stack(each, axis), *layers)
    return stacked


def repeated(
    owner: nn.Module, name: str, count: int, layer: Callable[[str, Sequences, Key], Sequences], x: Sequences, key: Key
) -> Sequences:
    """Applies `layer` under the names `name_0`, `name_1` and so on.

    It is a loop, so only one layer is compiled. The backward pass computes all but the linear layers again.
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
    unroll = backend() == "cpu" and x.shape[-1] > _NARROW  # There the loop's copies cost more than compiling does.
    return jax.lax.scan(recomputed(apply), x, inputs, unroll=unroll)[0]


def _resnet(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    def block(name: str, x: Sequences, key: Key) -> Sequences:
        return ResidualBlock(owner.size.dropout, owner.dtype, name=name)(x, steps, key)

    return repeated(owner, "block", owner.size.blocks, block, x, key)


def _transformer(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    size = owner.size
    x += jnp.asarray(sinusoids(x.shape[1], size.width), owner.dtype)[steps.position]
    segment = jnp.where(steps.mask, steps.segment, -1)

    def layer(name: str, x: Sequences, key: Key) -> Sequences:
        module = TransformerLayer(size.heads, 4 * size.width, size.dropout, dtype=owner.dtype, name=name)
        return module(x, x, segment[:, :, None] == segment[:, None, :], key, segment)

    return repeated(owner, "layer", size.layers, layer, x, key)


def _mamba(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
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
    """A linear stem and a backbone. Neither padding nor a neighbouring clip reaches a clip's steps."""

    backbone: str
    size: BackboneSize
    dtype: DTypeLike = jnp.float32
    pools_sd: bool = False  # Whether a clip's token has its steps' spread as well as their mean.

    @nn.compact
    def __call__(self, patches: Float[Array, "rows steps features"], steps: Steps, key: Key = None) -> Sequences:
        x = dense(self.size.width, "stem", self.dtype)(patches)
        for layers in BACKBONES[self.backbone]:
            x = layers(self, x, steps, key)
        return x
