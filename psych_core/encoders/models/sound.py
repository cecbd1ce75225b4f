"""The input, base class and convolution that the speech architectures share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from psych_core.nn.layers import dense


def most_slots(steps: int) -> int:
    """Returns how many windows a row of that many steps may hold."""
    return max(steps // 64, 1)


class PackedSound(NamedTuple):
    """Windows of sound, packed several to a row. Each step has the same number of `inputs`: mel frames or samples."""

    inputs: Float[Any, "rows steps stride channels"]
    position: Int[Any, "rows steps"]
    slot: Int[Any, "rows steps"]  # A window's slot also holds the gap after it. Padding has -1.
    length: Int[Any, "rows steps"]  # This is the number of inputs in the step's window.

    def among_first(self, count: Int[Any, "rows steps"], per_step: int) -> Bool[Array, "rows frames"]:
        """Returns whether each frame is among the first `count` of its window, at `per_step` frames a step."""
        frame = self.position[:, :, None] * per_step + np.arange(per_step)[None, None]
        return (frame < count[:, :, None]).reshape(len(frame), -1)


class SpeechModel(nn.Module):
    """The base class of models that map `PackedSound` to the mean output of the chosen `layers` at each step.

    Layer 0 stands for the input of the first Transformer layer.
    """

    shape: Any
    layers: tuple[int, ...]
    dtype: DTypeLike = jnp.float32

    @nn.nowrap
    def inputs(self, samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "inputs channels"]:
        """Returns the model's input for one window of 16 kHz sound."""
        raise NotImplementedError

    @nn.nowrap
    def steps(self, inputs: Any) -> Any:
        """Returns how many output steps the model gives for that many inputs."""
        raise NotImplementedError

    @nn.nowrap
    def averaged(self, outputs: Sequence[Float[Array, "rows steps width"]]) -> Float[Array, "rows steps width"]:
        """Returns the mean of the chosen layers' outputs. The compiler drops the layers after the last chosen one."""
        first, *others = (outputs[layer].astype(jnp.float32) for layer in self.layers)
        return sum(others, first) / len(self.layers)


def convolve(
    x: Float[Array, "rows frames inputs"], features: int, size: int, stride: int, left: int, name: str, dtype: DTypeLike
) -> Float[Array, "rows outputs features"]:
    """Applies a one-dimensional convolution with kernel size `size`, computed as one matrix product.

    Each row is padded with `left` zeros at its start, and at its end with as many as the last step needs.
    """
    frames = x.shape[1]
    padded = jnp.pad(x.astype(dtype), ((0, 0), (left, size), (0, 0)))
    taps = [padded[:, tap : tap + frames : stride] for tap in range(size)]
    return dense(features, name, dtype)(jnp.concatenate(taps, -1))


def as_linear(params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Reshapes a convolution's parameters for the linear layer in `convolve`. A missing bias becomes zeros."""
    features = params["kernel"].shape[-1]
    return {
        "kernel": params["kernel"].reshape(-1, features),
        "bias": params.get("bias", np.zeros(features, np.float32)),
    }
