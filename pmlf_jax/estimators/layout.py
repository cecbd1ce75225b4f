"""Packs one modality's clips into rows, and the rows into chunks of one task."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from pmlf_jax.model.clips import PackedClips
from psych_core.nn.packing import Columns, pack_each, round_up, side_by_side, unroll
from psych_core.runtime.devices import backend

LONGEST_PIECE = 512  # Steps. A longer clip is encoded in equal pieces, which are pooled together.


class _Chunking(NamedTuple):
    steps: int
    spare: float  # Room for a batch larger than any sample. A CPU skips what is left empty.


_ON_CPU, _ON_ACCELERATOR = _Chunking(1024, 1.15), _Chunking(4096, 1.08)


class Members(NamedTuple):
    """The clips of some batches."""

    clip: Int[np.ndarray, "members"]
    batch: Int[np.ndarray, "members"]
    token: Int[np.ndarray, "members"]  # What it is pooled into.


class Pieces(NamedTuple):
    """What each slot holds. Zero is padding, so tokens and tasks count from 1."""

    first_frame: Int[Any, "*chunks rows slots"]
    frames: Int[Any, "*chunks rows slots"]
    token: Int[Any, "*chunks rows slots"]
    task: Int[Any, "*chunks"]


class _Packed(NamedTuple):
    """Pieces of clips, in groups of one batch and task."""

    member: Int[np.ndarray, "pieces"]
    start: Int[np.ndarray, "pieces"]
    steps: Int[np.ndarray, "pieces"]
    task: Int[np.ndarray, "pieces"]
    row: Int[np.ndarray, "pieces"]  # Within its group.
    slot: Int[np.ndarray, "pieces"]
    heights: Int[np.ndarray, "batches tasks"]


class Layout:
    """One shape for nearly every batch, found by packing sample batches. A larger batch needs more `chunks`."""

    def __init__(
        self, frames: Int[np.ndarray, "clips"], task: Int[np.ndarray, "clips"], stride: int, samples: Members
    ) -> None:
        """`task` decides which clips may share a chunk."""
        self._frames, self._task, self._stride = frames, task, stride
        self._steps = -(-frames // stride)
        lengths = self._steps[self._steps > 0].clip(max=LONGEST_PIECE) if frames.any() else np.ones(1, int)
        self._width = int(lengths.max()) if lengths.max() <= 32 else round_up(lengths.max(), 8)
        self._slots = math.ceil(2 * self._width / np.median(lengths)) if self._width > 1 else 1
        chunking = _ON_CPU if backend() == "cpu" else _ON_ACCELERATOR
        heights = self._pack(samples, samples.batch.max(initial=0) + 1).heights
        self._rows = max(min(chunking.steps // self._width, math.ceil(1.1 * max(heights.max(), 1))), 1)
        most = np.ceil(heights / self._rows).sum(1).max()
        self.chunks = max(int(most * chunking.spare), 1)

    def __call__(self, members: Members, first_frames: Int[np.ndarray, "members"], batches: int) -> Pieces:
        """Each batch's layout, with `chunks` doubled until all fit. A clip's frames start at `first_frames`."""
        packed = self._pack(members, batches)
        counts = -(-packed.heights // self._rows)
        chunks = self.chunks * 2 ** math.ceil(math.log2(max(counts.sum(1).max() / self.chunks, 1)))
        batch = members.batch[packed.member]
        chunk = (counts.cumsum(1) - counts)[batch, packed.task] + packed.row // self._rows
        first_frame, frames, token = np.zeros((3, batches, chunks, self._rows, self._slots), np.int32)
        task = np.zeros((batches, chunks), np.int32)

        place = batch, chunk, packed.row % self._rows, packed.slot
        skipped = packed.start * self._stride
        first_frame[place] = first_frames[packed.member] + skipped
        frames[place] = np.minimum(packed.steps * self._stride, self._frames[members.clip[packed.member]] - skipped)
        token[place] = members.token[packed.member] + 1
        task[batch, chunk] = packed.task + 1
        return Pieces(first_frame, frames, token, task)

    def filled(self, pieces: Pieces, table: Float[Any, "frames features"]) -> PackedClips:
        """The model's input, on the host or traced. Padding reads the table's first frame, which is a failed one."""
        columns = Columns.of(-(-pieces.frames // self._stride), self._width)
        within = np.arange(self._stride).reshape(*(1,) * columns.slot.ndim, -1)
        frame = columns.position[..., None] * self._stride + within
        is_inside = frame < columns.take(pieces.frames)[..., None]
        index = (columns.take(pieces.first_frame)[..., None] + frame) * is_inside
        return PackedClips(table[index], columns.position, columns.slot, pieces.token, pieces.task)

    def _pack(self, members: Members, batches: int) -> _Packed:
        tasks = self._task.max(initial=0) + 1
        groups = members.batch * tasks + self._task[members.clip]
        order = np.argsort(groups, kind="stable")
        steps = self._steps[members.clip]
        pieces = -(-steps // LONGEST_PIECE)
        owner, number = unroll(pieces[order])
        member = order[owner]
        start, end = (steps[member] * edge // pieces[member] for edge in (number, number + 1))
        lengths = side_by_side(end - start, np.bincount(groups[member], minlength=batches * tasks))
        row, slot = pack_each(lengths, self._width, self._slots)
        is_piece = lengths >= 0
        heights = ((row + 1) * is_piece).max(1, initial=0).reshape(batches, tasks)
        return _Packed(member, start, end - start, groups[member] % tasks, row[is_piece], slot[is_piece], heights)
