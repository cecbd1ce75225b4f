"""Dropout whose bits are a hash of the key and each element's coordinates.

A few integer operations replace a cryptographic generator, and they fuse with their neighbours. Since a bit
depends on coordinates and not on the array's shape, padding an axis at its end changes no other bit: a run
draws the same masks alone and among others whose batches are larger.
"""

import zlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

Key = UInt32[Array, ""] | None  # None turns dropout off.


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Scrambles 32-bit integers with the two multiply-and-shift rounds that end MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    return (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)


def fold_in(key: UInt32[Array, "..."], index: Array | np.uint32) -> UInt32[Array, "..."]:
    """Derives a separate dropout key from `key` for each `index`."""
    return _mix(key + jnp.asarray(index).astype(jnp.uint32) * np.uint32(0x9E3779B9))


class Dropout(nn.Module):
    """Zeroes a fraction `rate` of the elements and scales up the rest. It does nothing if the key is None."""

    rate: float

    def __call__(self, x: Float[Array, "*shape"], key: Key) -> Float[Array, "*shape"]:
        if key is None or self.rate == 0:
            return x
        bits = fold_in(key, np.uint32(zlib.crc32("/".join(self.path).encode()))).reshape((1,) * x.ndim)
        for axis in range(x.ndim):
            shape = tuple(size if other == axis else 1 for other, size in enumerate(x.shape))
            bits = fold_in(bits, jax.lax.broadcasted_iota(jnp.uint32, shape, axis))
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)
