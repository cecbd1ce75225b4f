"""Encodes a modality's packed frames, and pools them into one token for each clip."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from pmlf_jax.model.backbones import Extractor, stack_layers
from pmlf_jax.model.in_turn import in_turn
from pmlf_jax.model.steps import Steps
from psych_core.nn.dropout import Key, fold_in
from psych_core.nn.standardiser import Standardiser
from psych_core.runtime.devices import backend
from psych_core.training.mesh import summed_over_devices


class PackedClips(NamedTuple):
    """One modality's clips, laid end to end in rows, with the rows of one task grouped in chunks.

    Zero is padding, so slots, tokens and tasks count from 1.

    Attributes:
        frames: The frames of each step. A failed frame is NaN.
        position: Each step's position in its piece of a clip.
        slot: The slot of its row that each step belongs to.
        token: The token that each slot is pooled into.
        task: The task of each chunk.
    """

    frames: Float[Any, "*chunks rows steps stride features"]
    position: Int[Any, "*chunks rows steps"]
    slot: Int[Any, "*chunks rows steps"]
    token: Int[Any, "*chunks rows slots"]
    task: Int[Any, "*chunks"]

    @classmethod
    def padded(
        cls, frames: Float[Any, "examples clips frames features"], task: Int[Any, "examples clips"], stride: int = 1
    ) -> "PackedClips":
        """Converts a padded array of clips, making each clip a chunk by itself.

        A frame of NaN is padding, and `stride` frames make one step.
        """
        chunks, steps = task.size, frames.shape[2] // stride
        position = jnp.broadcast_to(jnp.arange(steps), (chunks, 1, steps))
        return cls(
            frames=jnp.reshape(frames, (chunks, 1, steps, stride, -1)),
            position=position,
            slot=jnp.ones_like(position),
            token=jnp.arange(1, chunks + 1).reshape(chunks, 1, 1),
            task=jnp.ravel(task) + 1,
        )


class _Chunk(NamedTuple):
    """An extractor's input for one chunk. `member` marks the steps that each slot pools."""

    patches: Float[Array, "*chunks rows steps features"]
    steps: Steps
    member: Bool[Array, "*chunks rows slots steps"]
    key: Any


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
    """Encodes packed clips, and returns each clip's mean over its usable steps and whether it has any.

    An accelerator encodes all of its chunks at once. A CPU takes them one at a time, which suits its cache.

    Args:
        extractor: The network that encodes the steps.
        params: The extractor's parameters. With `extractor_of_task`, several sets stacked along the first axis.
        packed: The clips.
        standardiser: The mean and SD by which the frames are standardised, if any.
        tokens: The number of tokens to return.
        key: The dropout key, or None for no dropout.
        wanted: The tasks whose tokens are needed. A CPU skips the chunks of the others.
        extractor_of_task: The set of parameters that encodes each task. By default, all tasks share one.
    """
    is_shared = extractor_of_task is None

    def encode(params: PyTree, chunk: _Chunk) -> Float[Array, "rows slots sums"]:
        x: Any = extractor.apply({"params": params}, chunk.patches, chunk.steps, chunk.key)
        if extractor.pools_sd:
            x = jnp.concatenate([x, x * x], -1)
        return jnp.matmul(chunk.member.astype(x.dtype), x, preferred_element_type=jnp.float32)

    def summed(shared: PyTree, split: PyTree) -> tuple[Array, Array]:
        (params, standardiser), (packed, keys, extractor_index, is_wanted) = shared, split
        params = stack_layers(params, axis=0 if is_shared else 1)
        chunks = _chunks(packed, standardiser, keys)
        if backend() == "cpu":
            stacked = jax.tree.map(lambda p: p[None], params) if is_shared else params
            sums = in_turn(encode, stacked, extractor_index, chunks, is_wanted)
        elif is_shared:
            sums = jax.vmap(encode, (None, 0))(params, chunks)
        else:
            sums = jax.vmap(encode)(jax.tree.map(lambda p: p[extractor_index], params), chunks)
        by_token = functools.partial(jax.ops.segment_sum, segment_ids=packed.token.ravel() - 1, num_segments=tokens)
        return by_token(sums.reshape(-1, sums.shape[-1])), by_token(chunks.member.sum(-1).ravel())

    task = packed.task - 1
    keys = None if key is None else fold_in(key[None], jnp.arange(len(task)))
    extractor_index = jnp.zeros_like(task) if extractor_of_task is None else extractor_of_task[task]
    total, count = summed_over_devices(
        summed, (params, standardiser), (packed, keys, extractor_index, (task >= 0) & wanted[task])
    )
    mean = total / jnp.maximum(count, 1)[:, None]
    pooled = _with_sd(mean) if extractor.pools_sd else mean
    return pooled, count > 0


def _with_sd(moments: Float[Array, "tokens moments"]) -> Float[Array, "tokens width"]:
    """Returns the mean plus two SDs, given the means of the steps and of their squares.

    The two are added rather than concatenated, so that a token keeps its width.
    """
    mean, square = jnp.split(moments, 2, -1)
    return mean + 2 * jnp.sqrt(jnp.maximum(square - mean**2, 0) + 1e-3)


def _chunks(packed: PackedClips, standardiser: Standardiser | None, keys: Any) -> _Chunk:
    """Standardises the frames, zeroes the failed ones, and marks the usable steps of each slot."""
    usable = jnp.isfinite(packed.frames[..., :1])
    frames = packed.frames if standardiser is None else standardiser(packed.frames)
    patches = jnp.where(usable, frames, 0).reshape(*packed.slot.shape, -1)
    mask = usable.any((-2, -1)) & (packed.slot > 0)
    slots = jnp.arange(1, packed.token.shape[-1] + 1).reshape(1, 1, -1, 1)
    member = (packed.slot[:, :, None] == slots) & mask[:, :, None]
    return _Chunk(patches, Steps(mask, packed.slot, packed.position), member, keys)
