"""Packs one modality's clips into rows, and the rows into chunks of one task."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Int

from pmlf_jax.model.clips import PackedClips
from psych_core.packing import Packing, pack, round_up, unroll

LONGEST_PIECE = 512  # Steps. A longer clip is encoded in equal pieces, which are pooled together.
_STEPS_PER_CHUNK = {"cpu": 1024, "accelerator": 16_384}
_SPARE_CHUNKS = 1.15

Clips = Int[np.ndarray, "batch_clips"]


class Layout:
    """One shape for nearly every batch, found by packing sample batches. A larger batch gets more chunks."""

    def __init__(
        self, frames: Int[np.ndarray, "clips"], task: Int[np.ndarray, "clips"], stride: int, samples: Sequence[Clips]
    ) -> None:
        """`task` decides which clips may share a chunk."""
        self._frames, self._task, self._stride = frames, task, stride
        self._steps = -(-frames // stride)
        lengths = self._steps[self._steps > 0].clip(max=LONGEST_PIECE) if frames.any() else np.ones(1, int)
        self._width = int(lengths.max()) if lengths.max() <= 32 else round_up(lengths.max(), 8)
        self._slots = math.ceil(2 * self._width / np.median(lengths)) if self._width > 1 else 1
        needed = [[packing.rows for *_, packing in self._pack(clips)] for clips in samples]
        steps = _STEPS_PER_CHUNK["cpu" if jax.default_backend() == "cpu" else "accelerator"]
        self._rows = max(min(steps // self._width, math.ceil(1.1 * max(max(rows, default=1) for rows in needed))), 1)
        most = max(sum(math.ceil(count / self._rows) for count in rows) for rows in needed)
        self._chunks = max(int(most * _SPARE_CHUNKS), 1)

    def __call__(self, clips: Clips, tokens: Clips, first_frames: Clips) -> PackedClips:
        """Lays out `clips`, whose frames start at `first_frames` of a table, to be pooled into `tokens`."""
        groups = self._pack(clips)
        heights = [round_up(packing.rows, self._rows) for *_, packing in groups]
        chunks = self._chunks * 2 ** math.ceil(math.log2(max(sum(heights) / self._rows / self._chunks, 1)))
        shape = chunks * self._rows, self._width
        frames, position, slot = np.zeros((*shape, self._stride), np.int32), *np.zeros((2, *shape), np.int32)
        token, task = np.zeros((shape[0], self._slots), np.int32), np.zeros(shape[0], np.int32)

        for top, (member, start, length, packing) in zip(np.cumsum([0, *heights]), groups, strict=False):
            piece, step = unroll(length)
            place = top + packing.row[piece], packing.start[piece] + step
            frame = (start[piece] + step)[:, None] * self._stride + np.arange(self._stride)
            inside = frame < self._frames[clips[member[piece]], None]
            frames[place] = np.where(inside, first_frames[member[piece], None] + frame, 0)
            position[place], slot[place] = step, packing.slot[piece] + 1
            token[top + packing.row, packing.slot] = tokens[member] + 1
            task[top : top + packing.rows] = self._task[clips[member[0]]] + 1
        parts = frames, position, slot, token, task
        return PackedClips(*(part.reshape(chunks, self._rows, *part.shape[1:]).swapaxes(0, 1) for part in parts))

    def _pack(self, clips: Clips) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, Packing]]:
        """For each task: its pieces' places in `clips`, first steps and lengths, and their packing."""
        steps = self._steps[clips]
        pieces = -(-steps // LONGEST_PIECE)
        member, number = unroll(pieces)
        start, end = (steps[member] * edge // pieces[member] for edge in (number, number + 1))
        task = self._task[clips[member]]
        groups = (task == one for one in np.unique(task))
        return [
            (member[g], start[g], (end - start)[g], pack((end - start)[g], self._width, self._slots)) for g in groups
        ]
