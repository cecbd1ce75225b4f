"""Batches of interviews, packed several to a row and cut into micro-batches of one shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from mtsp_jax.model.network import PackedTurns
from psych_core.data.scales.labels import Labels
from psych_core.data.splits import Rows
from psych_core.nn.packing import Columns, pack_each, round_up, side_by_side
from psych_core.runtime.devices import backend
from psych_core.training.method import BatchPlan, MicroBatch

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
    text: Int[Any, "turns"]  # Each turn's row of `vectors`, interview after interview.
    first_turn: Int[Any, "interviews"]
    length: Int[Any, "interviews"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class RowWidth:
    """A micro-batch's layout. The device finds the rest from the interviews' lengths."""

    turns: int


class InterviewLoader:
    """Shapes depend on the corpus and the batch size alone. A very long interview is a micro-batch by itself."""

    streams = False

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        turns: Sequence[Int[np.ndarray, "_"]],
        labels: Labels,
        batch_size: int,
        whole_batches: bool = False,
    ) -> None:
        """`turns` has the row in `vectors` of each interview's turns. `whole_batches` pads, and never cuts a batch."""
        self._lengths = np.array([len(interview) for interview in turns], np.int32)
        first_turn = 1 + np.cumsum(self._lengths, dtype=np.int32) - self._lengths
        text = np.concatenate(turns).astype(np.int32) + 1
        self.tables = jax.tree.map(padded_table, Tables(vectors, labels, text, first_turn, self._lengths))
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
        pieces = max(rows * self._width // _TURNS_AT_ONCE_ON_CPU, 1) if backend() == "cpu" else 1
        self._rows = math.ceil(rows / pieces)

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Gives each interview a micro-batch, a row and a slot."""
        sizes = np.array([len(rows) for rows in batches])
        share = (1 / sizes).astype(np.float32)
        members = side_by_side(np.concatenate(batches), sizes)
        lengths = np.where(members < 0, -1, self._lengths[members])
        is_long = lengths > self._width
        is_packed = (members >= 0) & ~is_long
        row, slot = pack_each(np.where(is_packed, lengths, -1), self._width, self._slots)

        counts = (row * is_packed).max(1) // self._rows + 1
        row += (np.cumsum(counts) - counts)[:, None] * self._rows
        example = np.zeros((counts.sum() * self._rows, self._slots), np.int32)
        example[row[is_packed], slot[is_packed]] = members[is_packed] + 1
        batch = np.repeat(np.arange(len(batches)), counts)
        usual = MicroBatch(example.reshape(-1, self._rows, self._slots), share[batch], RowWidth(self._width))
        long = [(own, self._alone(members[own, place], share[own])) for own, place in np.argwhere(is_long).tolist()]
        return BatchPlan(usual, batch, long)

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """The model's batch."""
        example = micro_batch.example
        columns = Columns.of(tables.length[example], micro_batch.layout.turns)
        text = tables.text[columns.take(tables.first_turn[example]) + columns.position]
        turns = PackedTurns(tables.vectors[text], columns.position, columns.slot - 1)
        labels = Labels(*(column[example.ravel()] for column in tables.labels))
        return Batch(turns, labels, example, micro_batch.share)

    def _alone(self, interview: int, share: Any) -> MicroBatch:
        length = int(self._lengths[interview])
        doubled = self._width * 2 ** math.ceil(math.log2(length / self._width))
        width = RowWidth(min(doubled, round_up(length, _LONG_ROW)))
        return MicroBatch(np.full((1, 1), interview + 1, np.int32), share, width)
