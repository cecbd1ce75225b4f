"""From a modality's packed frames to one token for each clip."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from pmlf_jax.model.backbones import Extractor
from pmlf_jax.model.steps import Steps
from psych_core.dropout import Key, fold_in
from psych_core.layers import Standardiser


class PackedClips(NamedTuple):
    """Clips end to end in rows, and rows of one task in chunks. Zero is padding, so the indices count from 1."""

    frames: Any  # (rows, chunks, steps, stride, features); until gathered, indices without the last axis.
    position: Int[Any, "rows *chunks steps"]
    slot: Int[Any, "rows *chunks steps"]
    token: Int[Any, "rows *chunks slots"]
    task: Int[Any, "rows *chunks"]

    @classmethod
    def padded(
        cls, frames: Float[Any, "examples clips frames features"], task: Int[Any, "examples clips"], stride: int = 1
    ) -> "PackedClips":
        """Each clip as a chunk by itself. A frame of NaN is padding, and `stride` frames make one step."""
        chunks, steps = task.size, frames.shape[2] // stride
        position = jnp.broadcast_to(jnp.arange(steps), (1, chunks, steps))
        return cls(
            frames=jnp.reshape(frames, (1, chunks, steps, stride, -1)),
            position=position,
            slot=jnp.ones_like(position),
            token=jnp.arange(1, chunks + 1).reshape(1, chunks, 1),
            task=jnp.reshape(task, (1, chunks)) + 1,
        )


def clip_tokens(
    extractor: Extractor,
    params: PyTree,
    packed: PackedClips,
    standardiser: Standardiser | None,
    tokens: int,
    key: Key,
    wanted: Bool[Array, "tasks"],
    extractor_of_task: Int[Array, "tasks"] | None = None,
) -> tuple[Float[Array, "tokens width"], Bool[Array, "tokens"]]:
    """Each clip's mean over its usable steps, and whether it has any. With `extractor_of_task`, `params` are stacked.

    Chunks run one after another, and keep only their linear layers' outputs for the backward pass.
    A chunk that is empty, or whose task is not `wanted`, is skipped.
    """
    rows, chunks, slots = packed.token.shape
    task = packed.task.max(0)

    def encode(params: PyTree, chunk: PackedClips, index: Array) -> tuple[Array, Array]:
        usable = jnp.isfinite(chunk.frames[..., :1])
        frames = chunk.frames if standardiser is None else standardiser(chunk.frames)
        patches = jnp.where(usable, frames, 0).reshape(*chunk.slot.shape, -1)
        steps = Steps(usable.any((2, 3)) & (chunk.slot > 0), chunk.slot, chunk.position)
        x: Any = extractor.apply({"params": params}, patches, steps, None if key is None else fold_in(key, index))
        member = (chunk.slot[:, None] == jnp.arange(1, slots + 1)[None, :, None]) & steps.mask[:, None]
        return jnp.matmul(member.astype(x.dtype), x, preferred_element_type=jnp.float32), member.sum(-1)

    def skip(*_: Any) -> tuple[Array, Array]:
        return jnp.zeros((rows, slots, extractor.size.width)), jnp.zeros((rows, slots), int)

    def one(own: PyTree, chunk: PackedClips, index: Array, live: Array) -> tuple[Array, Array]:
        return jax.lax.cond(live, encode, skip, params if own is None else own, chunk, index)

    recomputed = jax.checkpoint(one, prevent_cse=False, policy=jax.checkpoint_policies.dots_with_no_batch_dims_saveable)
    own = None if extractor_of_task is None else jax.tree.map(lambda p: p[extractor_of_task[task - 1]], params)
    by_chunk = jax.tree.map(lambda x: x.swapaxes(0, 1), packed)
    inputs = own, by_chunk, jnp.arange(chunks), (task > 0) & wanted[task - 1]
    sums, counts = jax.lax.map(lambda inputs: recomputed(*inputs), inputs)

    by_token = functools.partial(jax.ops.segment_sum, segment_ids=by_chunk.token.ravel() - 1, num_segments=tokens)
    count = by_token(counts.ravel())
    return by_token(sums.reshape(-1, sums.shape[-1])) / jnp.maximum(count, 1)[:, None], count > 0
