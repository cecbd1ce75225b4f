"""Mamba (Gu and Dao, 2023), run in both directions as in DepMamba (Ye et al., 2025)."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from pmlf_jax.model.selective_scan import selective_scan
from pmlf_jax.model.steps import Steps
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import dense, layer_norm

STATE, KERNEL = 16, 4
# A layer is a product of several projections. With Mamba's usual initialisation that product is near zero, so a clip's
# mean hardly depends on the order of its frames, and a small corpus is memorised first. These initialisers therefore
# give larger weights, open gates, and steps ten times as long.
_KEEPS_VARIANCE = initializers.fan_in(3**0.5)
_SELECTS = initializers.fan_in(2 * 3**0.5)
_LONGER_STEPS = initializers.declare(lambda random, shape: np.full(shape, math.log(10), np.float32))


class Direction(nn.Module):
    """One direction of a Mamba layer: a causal convolution and a selective scan, from left to right.

    A masked step leaves the state as it is, and the state restarts with each clip.
    """

    @nn.compact
    def __call__(self, x: Float[Array, "rows steps channels"], steps: Steps) -> Float[Array, "rows steps channels"]:
        channels = x.shape[-1]
        rank = math.ceil(channels / 32)
        taps = self.param("conv_kernel", _KEEPS_VARIANCE, (KERNEL, channels))
        bias = self.param("conv_bias", initializers.zeros, (channels,))
        x = jax.nn.silu(sum((steps.neighbour(x, k) * taps[k][None, None] for k in range(KERNEL)), bias[None, None]))

        selected = dense(rank + 2 * STATE, "select", kernel=_SELECTS, bias=None)(x)
        low_rank, b, c = jnp.split(selected, [rank, rank + STATE], -1)
        # Mamba's starting values are constants here, and the parameters are changes to them.
        first_delta = np.log(np.expm1(np.geomspace(1e-3, 1e-1, channels, dtype=np.float32)))[None, None]
        delta = jax.nn.softplus(dense(channels, "delta", bias=_LONGER_STEPS)(low_rank) + first_delta)
        delta *= steps.mask[..., None]
        change = self.param("log_rate_change", initializers.zeros, (STATE, channels))
        a = -jnp.arange(1.0, STATE + 1)[:, None] * jnp.exp(change)
        skip = self.param("skip_scale", initializers.ones, (channels,))

        restart = steps.segment != jnp.roll(steps.segment, 1, 1)
        return selective_scan(x, delta, a, b, c, restart) + skip[None, None] * x


class MambaLayer(nn.Module):
    """A bidirectional Mamba layer, with a LayerNorm before it and a residual connection around it.

    The two directions share the input and output projections, and their outputs are averaged.
    """

    dropout: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "rows steps width"], steps: Steps, key: Key) -> Float[Array, "rows steps width"]:
        width = x.shape[-1]
        normed = layer_norm("norm", self.dtype)(x)
        expanded = dense(4 * width, "expand", self.dtype, _KEEPS_VARIANCE, initializers.ones)(normed)
        inner, gate = jnp.split(expanded, 2, -1)
        inner = inner.astype(jnp.float32)
        forward = Direction(name="forward")(inner, steps)
        backward = jnp.flip(Direction(name="backward")(jnp.flip(inner, 1), steps.reversed()), 1)
        mixed = ((forward + backward) / 2).astype(self.dtype) * jax.nn.silu(gate)
        return x + Dropout(self.dropout)(dense(width, "contract", self.dtype, _KEEPS_VARIANCE)(mixed), key)
