"""Attention in one kernel, which never stores its weights: cuDNN's on a GPU, and Pallas's on a TPU."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from psych_core.runtime.devices import fused_attention_kernel

Heads = Float[Array, "rows steps heads depth"]
_TPU_BLOCK = 128


def can_fuse(dtype: DTypeLike, depth: int) -> bool:
    """Whether this backend has a kernel for heads of that type and size."""
    return bool(fused_attention_kernel()) and jnp.dtype(dtype) == jnp.bfloat16 and depth % 8 == 0 and depth <= 128


@jax.custom_batching.custom_vmap
def fused_attention(query: Heads, key: Heads, value: Heads, segment: Int[Array, "rows steps"]) -> Heads:
    """Each step attends to those of its own segment. It has no dropout and no gradient, so it is for predicting."""
    kernel = fused_attention_kernel()
    if kernel == "pallas":
        return _on_tpu(query, key, value, segment)
    same = segment[:, None, :, None] == segment[:, None, None, :]
    return jax.nn.dot_product_attention(query, key, value, mask=same, implementation=kernel)


@fused_attention.def_vmap
def _as_more_rows(size: int, is_mapped: list[bool], *arrays: Array) -> tuple[Array, bool]:
    """cuDNN's own rule for `vmap` cannot take a mask that the heads share."""
    mapped = [x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in zip(arrays, is_mapped, strict=True)]
    attended = fused_attention(*(x.reshape(-1, *x.shape[2:]) for x in mapped))
    return attended.reshape(mapped[0].shape), True


def _on_tpu(query: Heads, key: Heads, value: Heads, segment: Int[Array, "rows steps"]) -> Heads:
    from jax.experimental.pallas.ops.tpu import flash_attention  # Slow to import, and only a TPU needs it.

    steps, depth = query.shape[1], query.shape[3]
    spare = -steps % _TPU_BLOCK
    padded = [jnp.pad(x, ((0, 0), (0, spare), (0, 0), (0, 0))).swapaxes(1, 2) for x in (query, key, value)]
    segment = jnp.pad(segment, ((0, 0), (0, spare)), constant_values=-1)
    segments = flash_attention.SegmentIds(segment, segment)
    attended = flash_attention.flash_attention(*padded, segment_ids=segments, sm_scale=depth**-0.5)
    return attended.swapaxes(1, 2)[:, :steps]
