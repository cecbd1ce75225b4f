"""Where each step of a packed row belongs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Steps(NamedTuple):
    """Several clips lie end to end in a row. `mask` is false for padding and for failed frames."""

    mask: Bool[Array, "rows steps"]
    segment: Int[Array, "rows steps"]
    position: Int[Array, "rows steps"]

    def reversed(self) -> "Steps":
        """The rows read from right to left, which reverses each clip within its own length."""
        return Steps(*(jnp.flip(part, 1) for part in self))

    def neighbour(self, x: Float[Array, "rows steps width"], back: int) -> Float[Array, "rows steps width"]:
        """`x` at `back` steps earlier; zero where that step is masked, in another clip, or off the row."""

        def shifted(array: Array, fill: int) -> Array:
            edges = [(back, -back, 0) if axis == 1 else (0, 0, 0) for axis in range(array.ndim)]
            return jax.lax.pad(array, jnp.array(fill, array.dtype), edges)

        if abs(back) >= x.shape[1]:
            return jnp.zeros_like(x)
        same_clip = shifted(jnp.where(self.mask, self.segment, -2), -2) == self.segment
        return jnp.where(same_clip[..., None], shifted(x, 0), 0)
