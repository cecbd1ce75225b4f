"""Tracks which clip each step of a packed row belongs to."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped


class Steps(NamedTuple):
    """Describes the steps of rows in which several clips lie end to end.

    Attributes:
        mask: Whether the step is usable. It is false for padding and for failed frames.
        segment: A number that the steps of one clip share within a row.
        position: The step's position in its clip.
    """

    mask: Bool[Array, "*rows steps"]
    segment: Int[Array, "*rows steps"]
    position: Int[Array, "*rows steps"]

    def reversed(self) -> "Steps":
        """Returns the steps with each row read from right to left, which reverses every clip in it."""
        return Steps(*(jnp.flip(part, 1) for part in self))

    def neighbour(self, x: Float[Array, "rows steps width"], back: int) -> Float[Array, "rows steps width"]:
        """Returns `x` from `back` steps earlier, or 0 where that step is masked, in another clip or off the row."""
        source = np.arange(x.shape[1]) - back
        on_row = (source >= 0) & (source < x.shape[1])
        same_clip = _rolled(jnp.where(self.mask, self.segment, -2), back) == self.segment
        return jnp.where((same_clip & on_row[None])[..., None], _rolled(x, back), 0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _rolled(x: Shaped[Array, "rows steps *width"], by: int) -> Shaped[Array, "rows steps *width"]:
    """Rolls `x` along its steps like `jnp.roll`, using a gather in both the forward and the backward pass.

    On a CPU, a gather is faster than padding, concatenating or scattering.
    """
    return jnp.take(x, np.roll(np.arange(x.shape[1]), by), 1, mode="clip") if by else x


_rolled.defvjp(lambda x, by: (_rolled(x, by), None), lambda by, _, gradient: (_rolled(gradient, -by),))
