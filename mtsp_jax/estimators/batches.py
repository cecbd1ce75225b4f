"""Batches of interviews, packed several to a row and cut into parts of one shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from mtsp_jax.model.losses import Labels
from mtsp_jax.model.network import PackedTurns
from psych_core.data.splits import Rows
from psych_core.packing import pack, round_up, unroll
from psych_core.training.method import MicroBatch

_TURNS_PER_PART_ON_CPU = 768  # Few enough for activations to stay in the cache, and a last part to waste little.
_LONG_ROW = 1024


class Batch(NamedTuple):
    """A part's turns, and the labels of its slots, row after row."""

    turns: Any
    labels: Labels
    example: Int[Array, "rows slots"]
    share: Float[Array, ""]


def padded_table(values: np.ndarray) -> np.ndarray:
    """A table with a first row of zeros, which is what the index 0 of padding reads."""
    return np.concatenate([np.zeros_like(values[:1]), values])


def labels_of(table: Labels, part: MicroBatch) -> Labels:
    """The labels of a part's places, from a table made by `padded_table`."""
    return Labels(*(column[part.example.ravel()] for column in table))


class InterviewLoader:
    """Shapes depend on the corpus and the batch size alone. A very long interview gets a part to itself."""

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        turns: Sequence[Int[np.ndarray, "_"]],
        labels: Labels,
        batch_size: int,
    ) -> None:
        """`turns` holds, for each interview, the row in `vectors` of each of its turns."""
        self.tables = {"vectors": padded_table(vectors), "labels": Labels(*map(padded_table, map(np.asarray, labels)))}
        self._turns, self._lengths = turns, np.array([len(interview) for interview in turns])
        lengths = self._lengths[self._lengths > 0]
        self._width = round_up(min(lengths.max(), max(64, 3 * np.median(lengths)), _LONG_ROW), 16)
        usual = lengths[lengths <= self._width] if lengths.min() <= self._width else np.array([self._width])
        size = min(batch_size, len(lengths))
        self._slots = min(size, math.ceil(1.5 * self._width / np.median(usual)))
        rows = min(math.ceil((size * usual.mean() + 2 * size**0.5 * usual.std()) * 1.05 / self._width), size)
        parts = max(rows * self._width // _TURNS_PER_PART_ON_CPU, 1) if jax.default_backend() == "cpu" else 1
        self._rows = math.ceil(rows / parts)

    def plan(self, rows: Rows) -> list[MicroBatch]:
        """Lays out one batch."""
        share, is_long = np.float32(1 / len(rows)), self._lengths[rows] > self._width
        parts = self._parts(rows[~is_long], share, self._rows, self._width, self._slots)
        for row in rows[is_long]:
            length = self._lengths[row]
            width = min(self._width * 2 ** math.ceil(math.log2(length / self._width)), round_up(length, _LONG_ROW))
            parts += self._parts(row[None], share, 1, width, 1)
        return parts

    def gather(self, tables: PyTree, part: MicroBatch) -> Batch:
        """The model's batch."""
        text, position, slot = part.layout
        turns = PackedTurns(tables["vectors"][text], position, slot - 1)
        return Batch(turns, labels_of(tables["labels"], part), part.example, part.share)

    def _parts(self, members: Rows, share: Any, rows: int, width: int, slots: int) -> list[MicroBatch]:
        if not len(members):
            return []
        packing = pack(self._lengths[members], width, slots)
        height = round_up(packing.rows, rows)
        example = np.zeros((height, slots), np.int32)
        example[packing.row, packing.slot] = members + 1
        owner, position = unroll(self._lengths[members])
        layout = np.zeros((3, height, width), np.int32)
        texts = np.concatenate([self._turns[member] for member in members])
        layout[:, packing.row[owner], packing.start[owner] + position] = (texts + 1, position, packing.slot[owner] + 1)
        return [
            MicroBatch(example[at : at + rows], share, tuple(layout[:, at : at + rows]))
            for at in range(0, height, rows)
        ]
