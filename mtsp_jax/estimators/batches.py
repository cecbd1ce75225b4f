"""Batches of interviews, packed several to a row and cut into micro-batches of one shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from mtsp_jax.model.losses import Labels
from mtsp_jax.model.network import PackedTurns
from psych_core.data.splits import Rows
from psych_core.packing import pack, round_up, unroll
from psych_core.training.method import MicroBatch

_TURNS_AT_ONCE_ON_CPU = 768  # Few enough for activations to stay in the cache, and a last micro-batch to waste little.
_LONG_ROW = 1024


class Batch(NamedTuple):
    """A micro-batch's turns, and the labels of its slots, row after row."""

    turns: PackedTurns
    labels: Labels
    example: Int[Array, "rows slots"]
    share: Float[Array, ""]


def padded_table(values: np.ndarray) -> np.ndarray:
    """A table with a first row of zeros, which is what the index 0 of padding reads."""
    return np.concatenate([np.zeros_like(values[:1]), values])


class Tables(NamedTuple):
    """What stays on the device, each made by `padded_table`."""

    vectors: Float[Any, "texts features"]
    labels: Labels


class InterviewLoader:
    """Shapes depend on the corpus and the batch size alone. A very long interview is a micro-batch by itself."""

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        turns: Sequence[Int[np.ndarray, "_"]],
        labels: Labels,
        batch_size: int,
        whole_batches: bool = False,
    ) -> None:
        """`turns` has the row in `vectors` of each interview's turns. `whole_batches` pads, and never cuts a batch."""
        self.tables = Tables(padded_table(vectors), jax.tree.map(padded_table, labels))
        self._turns = turns
        self._lengths = np.array([len(interview) for interview in turns])
        lengths = self._lengths[self._lengths > 0]
        size = min(batch_size, len(lengths))
        if whole_batches:
            self._rows, self._width, self._slots = size, round_up(lengths.max(), 16), 1
            return
        self._width = round_up(min(lengths.max(), max(64, 3 * np.median(lengths)), _LONG_ROW), 16)
        usual = lengths[lengths <= self._width] if lengths.min() <= self._width else np.array([self._width])
        self._slots = min(size, math.ceil(1.5 * self._width / np.median(usual)))
        most_turns = (size * usual.mean() + 2 * size**0.5 * usual.std()) * 1.05
        rows = min(math.ceil(most_turns / self._width), size)
        pieces = max(rows * self._width // _TURNS_AT_ONCE_ON_CPU, 1) if jax.default_backend() == "cpu" else 1
        self._rows = math.ceil(rows / pieces)

    def plan(self, rows: Rows) -> list[MicroBatch]:
        """Lays out one batch."""
        share = np.float32(1 / len(rows))
        is_long = self._lengths[rows] > self._width
        plan = self._packed(rows[~is_long], share, self._rows, self._width, self._slots)
        for row in rows[is_long]:
            length = self._lengths[row]
            doubled = self._width * 2 ** math.ceil(math.log2(length / self._width))
            plan += self._packed(row[None], share, 1, min(doubled, round_up(length, _LONG_ROW)), 1)
        return plan

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """The model's batch."""
        text, position, slot = micro_batch.layout
        turns = PackedTurns(tables.vectors[text], position, slot - 1)
        labels = Labels(*(column[micro_batch.example.ravel()] for column in tables.labels))
        return Batch(turns, labels, micro_batch.example, micro_batch.share)

    def _packed(self, members: Rows, share: Any, rows: int, width: int, slots: int) -> list[MicroBatch]:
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
        cuts = [slice(top, top + rows) for top in range(0, height, rows)]
        return [MicroBatch(example[cut], share, tuple(layout[:, cut])) for cut in cuts]
