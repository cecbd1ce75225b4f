"""Packs one modality's clips into rows, and the rows into chunks of one task."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from pmlf_jax.model.clips import PackedClips
from psych_core.nn.packing import Columns, pack_each, round_up, side_by_side, unroll
from psych_core.runtime.devices import backend

LONGEST_PIECE = 512  # A clip of more steps than this is encoded in equal pieces, which are pooled together.


class _Chunking(NamedTuple):
    """The most steps that a chunk should hold, and the factor by which a layout has chunks to spare."""

    steps: int
    spare: float  # This leaves room for a batch larger than any sample. A CPU skips the empty chunks.


_ON_CPU, _ON_ACCELERATOR = _Chunking(1024, 1.15), _Chunking(4096, 1.08)
_SHORT_ROW = 48  # Short clips share rows of up to this many steps, which they fill better than a row each.
_COST_OF_A_CHUNK = 64  # Reading the parameters and adding up their gradients takes about as long as so many steps.


class Members(NamedTuple):
    """The clips of some batches, with the batch that each belongs to."""

    clip: Int[np.ndarray, "members"]
    batch: Int[np.ndarray, "members"]
    token: Int[np.ndarray, "members"]  # The token of its batch that the clip is pooled into.


class Pieces(NamedTuple):
    """The piece of a clip that each slot of a packed batch holds, and the task of each chunk.

    Zero is padding, so tokens and tasks count from 1.
    """

    first_frame: Int[Any, "*chunks rows slots"]
    frames: Int[Any, "*chunks rows slots"]
    token: Int[Any, "*chunks rows slots"]
    task: Int[Any, "*chunks"]


class _Packed(NamedTuple):
    """Pieces of clips with their rows and slots, packed in groups that share a batch and a task."""

    member: Int[np.ndarray, "pieces"]
    start: Int[np.ndarray, "pieces"]
    steps: Int[np.ndarray, "pieces"]
    task: Int[np.ndarray, "pieces"]
    row: Int[np.ndarray, "pieces"]  # Rows are counted within the piece's group.
    slot: Int[np.ndarray, "pieces"]
    heights: Int[np.ndarray, "batches tasks"]


def _cost(heights: Int[np.ndarray, "batches tasks"], rows: int, width: int) -> float:
    """Returns what some batches cost a CPU in chunks of so many rows, since a task's last chunk is partly empty."""
    return float(np.ceil(heights / rows).sum() * (rows * width + _COST_OF_A_CHUNK))


class Layout:
    """Packs one modality's clips into a shape that fits nearly every batch.

    The shape is chosen by packing sample batches. A batch that does not fit is given more than `chunks` chunks.
    """

    def __init__(
        self,
        frames: Int[np.ndarray, "clips"],
        task: Int[np.ndarray, "clips"],
        stride: int,
        samples: Members,
        is_tight: bool = True,
    ) -> None:
        """Chooses the shape of a packed batch.

        Args:
            frames: The number of frames in each clip.
            task: Each clip's task. Only clips of the same task share a chunk.
            stride: The number of frames that make one step.
            samples: The clips of the sample batches that the shape has to fit.
            is_tight: Whether a CPU gets the rows and chunks that waste least on those batches.
        """
        self._frames, self._task, self._stride = frames, task, stride
        self._steps = -(-frames // stride)
        lengths = self._steps[self._steps > 0].clip(max=LONGEST_PIECE) if frames.any() else np.ones(1, int)
        self._width = int(lengths.max()) if lengths.max() <= 32 else round_up(lengths.max(), 8)
        is_tight = is_tight and backend() == "cpu"
        if is_tight and self._width > 1:
            self._width *= max(_SHORT_ROW // self._width, 1)
        self._slots = math.ceil(2 * self._width / np.median(lengths)) if self._width > 1 else 1
        chunking = _ON_CPU if backend() == "cpu" else _ON_ACCELERATOR
        heights = self._pack(samples, samples.batch.max(initial=0) + 1).heights
        self._rows = max(min(chunking.steps // self._width, math.ceil(1.1 * max(heights.max(), 1))), 1)
        if is_tight:
            self._rows = min(range(self._rows, 0, -1), key=lambda rows: _cost(heights, rows, self._width))
        most = np.ceil(heights / self._rows).sum(1).max()
        self.chunks = max(int(most * chunking.spare), 1)

    def __call__(self, members: Members, first_frames: Int[np.ndarray, "members"], batches: int) -> Pieces:
        """Returns the place of every clip in its batch, doubling the number of chunks until all batches fit.

        `first_frames` is the row at which each clip starts in the table of frames.
        """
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
        """Reads the pieces' frames from `table`, and returns the model's input.

        It works both on the host and in a traced function. Padding reads the table's first row, which is a failed
        frame.
        """
        columns = Columns.of(-(-pieces.frames // self._stride), self._width)
        within = np.arange(self._stride).reshape(*(1,) * columns.slot.ndim, -1)
        frame = columns.position[..., None] * self._stride + within
        is_inside = frame < columns.take(pieces.frames)[..., None]
        index = (columns.take(pieces.first_frame)[..., None] + frame) * is_inside
        return PackedClips(table[index], columns.position, columns.slot, pieces.token, pieces.task)

    def _pack(self, members: Members, batches: int) -> _Packed:
        """Cuts long clips into pieces, and gives each piece a row and a slot among those of its batch and task."""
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
