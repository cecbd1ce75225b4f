"""DepMamba (Ye, Zhang and Shan, arXiv:2409.15936), for any number of streams on one time axis."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key, fold_in
from psych_core.nn.layers import dense, layer_norm, masked_mean
from psych_core.nn.standardiser import Standardiser

STATE, EXPANSION, CAUSAL_KERNEL, BLOCK_KERNEL = 12, 4, 4, 3

Mask = Bool[Array, "rows steps"]
Hidden = Float[Array, "rows steps width"]
Rates = Float[Array, "2 state channels"]  # These are the state matrices A of the two directions.
Statistics = dict[str, Float[Any, "_ 2 _"]]  # Each level has a mean and an SD for each stream's BatchNorm.


def _step_bias(random: Any, shape: initializers.Shape) -> Any:
    """Draws a bias whose softplus is log-uniform between 0.001 and 0.1, as in Mamba (Gu and Dao, 2023)."""
    step = 1e-3 * 100 ** random.random(shape, np.float32)
    library: Any = np if isinstance(step, np.ndarray) else jnp
    return library.log(library.expm1(step))


def _log_rates(random: Any, shape: initializers.Shape) -> Any:
    """Returns the initial value of log(-A), in which the states decay at the rates 1, 2, ..., `STATE`."""
    return np.broadcast_to(np.log(np.arange(1, STATE + 1, dtype=np.float32))[:, None], shape)


def _linear(features: int, name: str, x: Array) -> Array:
    """Applies a linear layer without a bias.

    The initialiser's bound is explicit, because `fan_in` would count the axis of stacked streams among the inputs.
    """
    return dense(features, name, kernel=initializers.uniform(x.shape[-1] ** -0.5), bias=None)(x)


def _windows(x: Hidden, before: int, after: int) -> list[Hidden]:
    """Returns the shifted, zero-padded copy of `x` that each tap of a convolution reads, the earliest first."""
    padded = jnp.pad(x, ((0, 0), (before, after), (0, 0)))
    return [padded[:, tap : tap + x.shape[1]] for tap in range(before + after + 1)]


def batch_statistics(x: Hidden, mask: Mask) -> Float[Array, "2 width"]:
    """Returns each channel's mean and SD over the steps in `mask`, or 0 and 1 if the mask is empty."""
    steps, step_mask = x.reshape(-1, x.shape[-1]), mask.ravel()
    mean = masked_mean(steps, step_mask)
    variance = masked_mean(jnp.square(steps - mean[None]), step_mask)
    return jnp.stack([mean, jnp.where(step_mask.any(), jnp.sqrt(variance + 1e-5), 1)])


def short_scan(
    x: Hidden,
    delta: Hidden,
    a: Float[Array, "state width"],
    b: Float[Array, "rows steps state"],
    c: Float[Array, "rows steps state"],
) -> Hidden:
    """Runs Mamba's recurrence h = exp(delta a) h + delta b x over short sequences, and returns y = c h at each step.

    Unlike `selective_scan`, it keeps every step's state for the backward pass. On stacked streams on a CPU, it takes
    half as long.
    """

    def step(h: Array, step_inputs: list[Array]) -> tuple[Array, Array]:
        x, delta, b, c = step_inputs
        h = jnp.exp(delta[:, None] * a[None]) * h + b[..., None] * (delta * x)[:, None]
        return h, jnp.einsum("rs,rsw->rw", c, h)

    by_step = [sequence.swapaxes(0, 1) for sequence in (x, delta, b, c)]
    _, y = jax.lax.scan(jax.checkpoint(step), jnp.zeros((len(x), *a.shape)), by_step)
    return y.swapaxes(0, 1)


class Scan(nn.Module):
    """One direction of a Mamba layer. A masked step leaves the state as it is."""

    @nn.compact
    def __call__(self, x: Hidden, mask: Mask, a: Float[Array, "state width"]) -> Hidden:
        channels = x.shape[-1]
        rank = math.ceil(channels / EXPANSION / 16)
        taps = self.param("conv_kernel", initializers.uniform(CAUSAL_KERNEL**-0.5), (CAUSAL_KERNEL, channels))
        bias = self.param("conv_bias", initializers.random_bias(CAUSAL_KERNEL), (channels,))
        windows = _windows(x, CAUSAL_KERNEL - 1, 0)
        x = jax.nn.silu(sum((window * taps[tap][None, None] for tap, window in enumerate(windows)), bias[None, None]))

        low_rank, b, c = jnp.split(_linear(rank + 2 * STATE, "select", x), [rank, rank + STATE], -1)
        to_delta = dense(
            channels, "delta", kernel=initializers.uniform(rank**-0.5), bias=initializers.declare(_step_bias)
        )
        delta = jax.nn.softplus(to_delta(low_rank)) * mask[..., None]
        skip = self.param("skip_scale", initializers.ones, (channels,))
        return short_scan(x, delta, a, b, c) + skip[None, None] * x


class Block(nn.Module):
    """A residual convolution for local context, followed by a residual bidirectional Mamba for long-range context.

    It also returns the statistics that its BatchNorm used: `statistics` if they are passed, and otherwise the batch's.
    """

    dropout: float

    @nn.compact
    def __call__(
        self, x: Hidden, mask: Mask, rates: Rates, key: Key, statistics: Float[Array, "2 width"] | None
    ) -> tuple[Hidden, Float[Array, "2 width"]]:
        width = x.shape[-1]
        x = jnp.where(mask[..., None], x, 0)
        initializer = initializers.xavier(BLOCK_KERNEL * width, BLOCK_KERNEL * width)
        windows = _windows(x, BLOCK_KERNEL // 2, BLOCK_KERNEL // 2)
        near = dense(width, "conv", kernel=initializer, bias=None)(jnp.concatenate(windows, -1))
        if statistics is None:
            statistics = batch_statistics(near, mask)
        scale = self.param("conv_scale", initializers.ones, (width,))
        bias = self.param("conv_bias", initializers.zeros, (width,))
        near = Standardiser(*statistics)(near) * scale[None, None] + bias[None, None]
        x = jnp.where(mask[..., None], x + Dropout(self.dropout)(jax.nn.relu(near), key), 0)

        inner, gate = jnp.split(_linear(2 * EXPANSION * width, "expand", x), 2, -1)
        forward = Scan(name="forward")(inner, mask, rates[0])
        backward = jnp.flip(Scan(name="backward")(jnp.flip(inner, 1), jnp.flip(mask, 1), rates[1]), 1)
        far = _linear(width, "contract", (forward + backward) / 2 * jax.nn.silu(gate))
        return jnp.where(mask[..., None], x + layer_norm("norm", jnp.float32, 1e-6)(far), 0), statistics


class Level(nn.Module):
    """Applies a `Block` to each stream. The streams share the state matrices, and nothing else."""

    dropout: float

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "streams rows steps width"],
        mask: Bool[Array, "streams rows steps"],
        key: Key,
        statistics: Float[Array, "streams 2 width"] | None,
    ) -> tuple[Float[Array, "streams rows steps width"], Float[Array, "streams 2 width"]]:
        log_rates = self.param("log_rates", initializers.declare(_log_rates), (2, STATE, EXPANSION * x.shape[-1]))
        rates = -jnp.exp(log_rates)
        if len(x) == 1:
            stream_statistics = None if statistics is None else statistics[0]
            y, used_statistics = Block(self.dropout, name="block")(x[0], mask[0], rates, key, stream_statistics)
            return y[None], used_statistics[None]
        keys = None if key is None else fold_in(key, jnp.arange(len(x)))
        blocks = nn.vmap(Block, {"params": 0}, {"params": True}, in_axes=(0, 0, None, 0, 0))
        return blocks(self.dropout, name="blocks")(x, mask, rates, keys, statistics)


class DepMamba(nn.Module):
    """The DepMamba network, which models each stream separately and then all of them jointly.

    It returns each row's logits and the statistics that BatchNorm used: `statistics` if they are passed, and otherwise
    the batch's.
    """

    width: int
    outputs: int
    dropout: float = 0.1

    @nn.compact
    def __call__(
        self,
        streams: Sequence[Float[Array, "rows steps _"]],
        mask: Bool[Array, "streams rows steps"],
        key: Key = None,
        statistics: Statistics | None = None,
    ) -> tuple[Float[Array, "rows outputs"], Statistics]:
        projected = []
        for index, stream in enumerate(streams):
            initializer = initializers.xavier(stream.shape[-1], self.width)
            projected.append(dense(self.width, f"project_{index}", kernel=initializer, bias=None)(stream))
        by_level = statistics or {}
        x, stream_statistics = Level(self.dropout, name="streams")(
            jnp.stack(projected), mask, key, by_level.get("streams")
        )
        joined, present = jnp.concatenate(list(x), -1), mask.any(0)
        x, joint_statistics = Level(self.dropout, name="joint")(joined[None], present[None], key, by_level.get("joint"))
        output = dense(self.outputs, "output", bias=initializers.random_bias(x.shape[-1]))
        return output(masked_mean(x[0], present)), {"streams": stream_statistics, "joint": joint_statistics}
