"""Fused attention, which never stores the attention weights. It uses cuDNN on a GPU and Pallas on a TPU."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from psych_core.runtime.devices import fused_attention_kernel

Heads = Float[Array, "rows steps heads depth"]
_TPU_BLOCK = 128


def can_fuse(dtype: DTypeLike, depth: int) -> bool:
    """Returns whether this backend has a fused attention kernel for heads of this dtype and depth."""
    return bool(fused_attention_kernel()) and jnp.dtype(dtype) == jnp.bfloat16 and depth % 8 == 0 and depth <= 128


@jax.custom_batching.custom_vmap
def fused_attention(query: Heads, key: Heads, value: Heads, segment: Int[Array, "rows steps"]) -> Heads:
    """Computes attention in one kernel, with each step attending to the steps of its own segment.

    It has no dropout and no gradient, so it is for prediction only.
    """
    kernel = fused_attention_kernel()
    if kernel == "pallas":
        return _on_tpu(query, key, value, segment)
    same_segment = segment[:, None, :, None] == segment[:, None, None, :]
    return jax.nn.dot_product_attention(query, key, value, mask=same_segment, implementation=kernel)


@fused_attention.def_vmap
def _as_more_rows(size: int, is_mapped: list[bool], *arrays: Array) -> tuple[Array, bool]:
    """Implements `vmap` of `fused_attention` by folding the mapped axis into the rows.

    cuDNN's own rule for `vmap` cannot take a mask that the heads share.
    """
    mapped = [
        x if has_axis else jnp.broadcast_to(x, (size, *x.shape)) for x, has_axis in zip(arrays, is_mapped, strict=True)
    ]
    attended = fused_attention(*(x.reshape(-1, *x.shape[2:]) for x in mapped))
    return attended.reshape(mapped[0].shape), True


def _on_tpu(query: Heads, key: Heads, value: Heads, segment: Int[Array, "rows steps"]) -> Heads:
    """Runs Pallas's flash attention, with the steps padded to a whole number of blocks."""
    from jax.experimental.pallas.ops.tpu import flash_attention  # It is slow to import, and only a TPU needs it.

    steps, depth = query.shape[1], query.shape[3]
    padding = -steps % _TPU_BLOCK
    padded = [jnp.pad(x, ((0, 0), (0, padding), (0, 0), (0, 0))).swapaxes(1, 2) for x in (query, key, value)]
    segment = jnp.pad(segment, ((0, 0), (0, padding)), constant_values=-1)
    segments = flash_attention.SegmentIds(segment, segment)
    attended = flash_attention.flash_attention(*padded, segment_ids=segments, sm_scale=depth**-0.5)
    return attended.swapaxes(1, 2)[:, :steps]
