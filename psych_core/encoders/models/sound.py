"""What every speech architecture takes, and how its layers become one sequence of frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from psych_core.nn.layers import dense

STEPS_PER_SECOND = 50


def most_slots(steps: int) -> int:
    """How many windows a row of that length may hold."""
    return max(steps // 64, 1)


class PackedSound(NamedTuple):
    """Several windows of sound to a row. Each step has the same number of `inputs`: mel frames, or samples."""

    inputs: Float[Any, "rows steps stride channels"]
    position: Int[Any, "rows steps"]
    slot: Int[Any, "rows steps"]  # A window's slot also holds the gap after it. Padding has -1.
    length: Int[Any, "rows steps"]  # How many inputs the step's window has.

    def among_first(self, count: Int[Any, "rows steps"], per_step: int) -> Bool[Array, "rows frames"]:
        """At `per_step` frames a step: whether each frame is among the first `count` of its window."""
        frame = self.position[:, :, None] * per_step + np.arange(per_step)[None, None]
        return (frame < count[:, :, None]).reshape(len(frame), -1)


class SpeechModel(nn.Module):
    """From `PackedSound` to the mean of some `layers`' outputs at each step. Layer 0 is the first layer's input."""

    shape: Any
    layers: tuple[int, ...]
    dtype: DTypeLike = jnp.float32

    @nn.nowrap
    def inputs(self, samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "inputs channels"]:
        """What the model takes of one window of 16 kHz sound."""
        raise NotImplementedError

    @nn.nowrap
    def steps(self, inputs: Any) -> Any:
        """How many steps come of that many inputs."""
        raise NotImplementedError

    @nn.nowrap
    def averaged(self, outputs: Sequence[Float[Array, "rows steps width"]]) -> Float[Array, "rows steps width"]:
        """The chosen layers' mean. The compiler drops the layers after the last of them."""
        first, *others = (outputs[layer].astype(jnp.float32) for layer in self.layers)
        return sum(others, first) / len(self.layers)


def convolve(
    x: Float[Array, "rows frames inputs"], features: int, size: int, stride: int, left: int, name: str, dtype: DTypeLike
) -> Float[Array, "rows outputs features"]:
    """A convolution as one product, with `left` zeros before the row and as many after it as the last step needs."""
    frames = x.shape[1]
    padded = jnp.pad(x.astype(dtype), ((0, 0), (left, size), (0, 0)))
    taps = [padded[:, tap : tap + frames : stride] for tap in range(size)]
    return dense(features, name, dtype)(jnp.concatenate(taps, -1))


def as_linear(params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A convolution's parameters as `convolve` takes them."""
    features = params["kernel"].shape[-1]
    return {
        "kernel": params["kernel"].reshape(-1, features),
        "bias": params.get("bias", np.zeros(features, np.float32)),
    }
