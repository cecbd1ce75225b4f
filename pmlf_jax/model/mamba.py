"""Mamba (Gu and Dao, 2023), run in both directions as in DepMamba (Ye et al., 2025)."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from pmlf_jax.model.steps import Steps
from psych_core import initializers
from psych_core.dropout import Dropout, Key
from psych_core.layers import dense, layer_norm

STATE, KERNEL = 16, 4
_CHUNK = 16


def selective_scan(
    x: Float[Array, "rows steps channels"],
    delta: Float[Array, "rows steps channels"],
    a: Float[Array, "state channels"],
    b: Float[Array, "rows steps state"],
    c: Float[Array, "rows steps state"],
    restart: Bool[Array, "rows steps"],
    parallel: bool = False,
) -> Float[Array, "rows steps channels"]:
    """h = exp(delta a) h + delta b x and y = c h, where h starts from zero at each `restart`.

    Only the state between chunks is kept for the backward pass. Within a chunk the steps run one after another,
    which suits a CPU, or with `parallel` as an associative scan, which suits an accelerator.
    """
    rows, length, channels = x.shape
    size = min(_CHUNK, length)

    def terms(x: Array, delta: Array, b: Array, restart: Array) -> tuple[Array, Array]:
        decay = jnp.exp(delta[..., None, :] * jnp.broadcast_to(a, (*delta.shape[:-1], *a.shape)))
        return jnp.where(restart[..., None, None], 0, decay), b[..., None] * (delta * x)[..., None, :]

    def step(h: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        decay, drive = terms(*inputs[:-1])
        h = decay * h + drive
        return h, (inputs[-1][..., None] * h).sum(-2)

    @jax.checkpoint
    def chunk(h: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        if not parallel:
            return jax.lax.scan(jax.checkpoint(step), h, inputs)
        decay, drive = jax.lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), terms(*inputs[:-1]))
        states = decay * h[None] + drive
        return states[-1], (inputs[-1][..., None] * states).sum(-2)

    def chunked(array: Array) -> Array:
        padded = jnp.pad(array.swapaxes(0, 1), [(0, -length % size)] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(-1, size, *padded.shape[1:])

    inputs = tuple(map(chunked, (x, delta, b, restart, c)))
    _, y = jax.lax.scan(chunk, jnp.zeros((rows, *a.shape), jnp.float32), inputs)
    return y.reshape(-1, rows, channels)[:length].swapaxes(0, 1)


class Direction(nn.Module):
    """A causal convolution and a selective scan, left to right. A masked step leaves the state as it is."""

    @nn.compact
    def __call__(self, x: Float[Array, "rows steps channels"], steps: Steps) -> Float[Array, "rows steps channels"]:
        channels = x.shape[-1]
        rank = math.ceil(channels / 32)
        taps = self.param("conv_kernel", initializers.fan_in(), (KERNEL, channels))
        bias = self.param("conv_bias", initializers.zeros, (channels,))
        x = jax.nn.silu(sum((steps.neighbour(x, k) * taps[k][None, None] for k in range(KERNEL)), bias[None, None]))

        low_rank, b, c = jnp.split(dense(rank + 2 * STATE, "select", bias=None)(x), [rank, rank + STATE], -1)
        # Mamba's starting values are constants here, and the parameters are changes to them.
        first_delta = np.log(np.expm1(np.geomspace(1e-3, 1e-1, channels, dtype=np.float32)))[None, None]
        delta = jax.nn.softplus(dense(channels, "delta")(low_rank) + first_delta) * steps.mask[..., None]
        change = self.param("log_rate_change", initializers.zeros, (STATE, channels))
        a = -jnp.arange(1.0, STATE + 1)[:, None] * jnp.exp(change)
        skip = self.param("skip_scale", initializers.ones, (channels,))

        restart = steps.segment != jnp.roll(steps.segment, 1, 1)
        return selective_scan(x, delta, a, b, c, restart, jax.default_backend() != "cpu") + skip[None, None] * x


class MambaLayer(nn.Module):
    """Pre-norm and residual. The two directions share the projections in and out, and are averaged."""

    dropout: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "rows steps width"], steps: Steps, key: Key) -> Float[Array, "rows steps width"]:
        width = x.shape[-1]
        inner, gate = jnp.split(dense(4 * width, "expand", self.dtype)(layer_norm("norm", self.dtype)(x)), 2, -1)
        inner = inner.astype(jnp.float32)
        forward = Direction(name="forward")(inner, steps)
        backward = jnp.flip(Direction(name="backward")(jnp.flip(inner, 1), steps.reversed()), 1)
        mixed = ((forward + backward) / 2).astype(self.dtype) * jax.nn.silu(gate)
        return x + Dropout(self.dropout)(dense(width, "contract", self.dtype)(mixed), key)
