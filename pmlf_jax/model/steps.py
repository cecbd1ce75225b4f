"""Where each step of a packed row belongs."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped


class Steps(NamedTuple):
    """Several clips lie end to end in a row. `mask` is false for padding and for failed frames."""

    mask: Bool[Array, "*rows steps"]
    segment: Int[Array, "*rows steps"]
    position: Int[Array, "*rows steps"]

    def reversed(self) -> "Steps":
        """The rows read from right to left, which reverses each clip within its own length."""
        return Steps(*(jnp.flip(part, 1) for part in self))

    def neighbour(self, x: Float[Array, "rows steps width"], back: int) -> Float[Array, "rows steps width"]:
        """`x` at `back` steps earlier; zero where that step is masked, in another clip, or off the row."""
        source = np.arange(x.shape[1]) - back
        on_row = (source >= 0) & (source < x.shape[1])
        same_clip = _rolled(jnp.where(self.mask, self.segment, -2), back) == self.segment
        return jnp.where((same_clip & on_row[None])[..., None], _rolled(x, back), 0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _rolled(x: Shaped[Array, "rows steps *width"], by: int) -> Shaped[Array, "rows steps *width"]:
    """`jnp.roll` along the steps, as a gather in both passes. On a CPU that beats a pad, a join or a scatter."""
    return jnp.take(x, np.roll(np.arange(x.shape[1]), by), 1, mode="clip") if by else x


_rolled.defvjp(lambda x, by: (_rolled(x, by), None), lambda by, _, gradient: (_rolled(gradient, -by),))
