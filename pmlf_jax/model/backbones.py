"""Temporal backbones over packed rows. To add one, give `BACKBONES` its list of layers."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from pmlf_jax.config import BackboneSize
from pmlf_jax.model.mamba import MambaLayer
from pmlf_jax.model.steps import Steps
from psych_core.dropout import Dropout, Key
from psych_core.layers import TransformerLayer, dense, layer_norm, sinusoids

Sequences = Float[Array, "rows steps width"]
Layers = Callable[["Extractor", Sequences, Steps, Key], Sequences]


class ResidualBlock(nn.Module):
    """Two convolutions of three steps and a shortcut (He et al., 2016), with LayerNorm for BatchNorm."""

    dropout: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Sequences, steps: Steps, key: Key) -> Sequences:
        def convolve(x: Sequences, name: str) -> Sequences:
            taps = jnp.concatenate([steps.neighbour(x, back) for back in (1, 0, -1)], -1)
            return layer_norm(f"{name}_norm", self.dtype)(dense(x.shape[-1], name, self.dtype)(taps))

        hidden = Dropout(self.dropout)(jax.nn.relu(convolve(x, "first")), key)
        return jax.nn.relu(x + convolve(hidden, "second"))


def _resnet(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    for index in range(owner.size.blocks):
        x = ResidualBlock(owner.size.dropout, owner.dtype, name=f"block_{index}")(x, steps, key)
    return x


def _transformer(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    size = owner.size
    x += jnp.asarray(sinusoids(x.shape[1], size.width), owner.dtype)[steps.position]
    same_clip = (steps.segment[:, :, None] == steps.segment[:, None, :]) & steps.mask[:, None, :]
    for index in range(size.layers):
        layer = TransformerLayer(size.heads, 4 * size.width, size.dropout, dtype=owner.dtype, name=f"layer_{index}")
        x = layer(x, x, same_clip, key)
    return x


def _mamba(owner: "Extractor", x: Sequences, steps: Steps, key: Key) -> Sequences:
    for index in range(owner.size.layers):
        x = MambaLayer(owner.size.dropout, owner.dtype, name=f"mamba_{index}")(x, steps, key)
    return layer_norm("mamba_norm", owner.dtype)(x)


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

    @nn.compact
    def __call__(self, patches: Float[Array, "rows steps features"], steps: Steps, key: Key = None) -> Sequences:
        x = dense(self.size.width, "stem", self.dtype)(patches)
        for layers in BACKBONES[self.backbone]:
            x = layers(self, x, steps, key)
        return x
