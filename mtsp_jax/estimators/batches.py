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

# With this few turns, the activations stay in the CPU's cache, and a partly filled last micro-batch wastes little.
_TURNS_AT_ONCE_ON_CPU = 768
_LONG_ROW = 1024
_SAMPLE_BATCHES = 48  # A micro-batch has room for the largest of this many random batches.


class Batch(NamedTuple):
    """A micro-batch as the network receives it.

    Attributes:
        turns: The packed turns.
        labels: The labels of each slot, row after row.
        example: The interview in each slot, counted from 1. An empty slot has 0.
        share: The weight of each interview in the loss, which is one over the size of the whole batch.
    """

    turns: PackedTurns
    labels: Labels
    example: Int[Array, "rows slots"]
    share: Float[Array, ""]


def padded_table(values: np.ndarray) -> np.ndarray:
    """Returns the array with a row of zeros put first, so that the padding index 0 reads zeros."""
    return np.concatenate([np.zeros_like(values[:1]), values])


class Tables(NamedTuple):
    """The corpus's arrays that stay on the device. Each starts with a row of zeros from `padded_table`.

    Attributes:
        vectors: The embedding of each distinct text.
        labels: The labels of each interview.
        text: Each turn's row in `vectors`, interview after interview.
        first_turn: The index in `text` at which each interview starts.
        length: The number of turns in each interview.
    """

    vectors: Float[Any, "texts features"]
    labels: Labels
    text: Int[Any, "turns"]
    first_turn: Int[Any, "interviews"]
    length: Int[Any, "interviews"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class RowWidth:
    """The number of turns in a micro-batch's row. The device derives the rest of the layout from the lengths."""

    turns: int


class InterviewLoader:
    """Packs batches of interviews into micro-batches whose shape depends only on the corpus and the batch size.

    An interview that is too long for a row gets a micro-batch to itself.
    """

    streams = False

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        turns: Sequence[Int[np.ndarray, "_"]],
        labels: Labels,
        batch_size: int,
        whole_batches: bool = False,
        is_tight: bool = True,
    ) -> None:
        """Builds the tables, and chooses the shape of a micro-batch from the interviews' lengths.

        Args:
            vectors: The embedding of each distinct text.
            turns: For each interview, the row in `vectors` of each of its turns.
            labels: The labels of each interview.
            batch_size: The number of interviews in a batch.
            whole_batches: Whether to pad each interview to a row, so that a batch is never cut into micro-batches.
            is_tight: Whether to count the rows by packing sample batches, and not from the mean number of turns.
        """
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
        if is_tight:
            self._slots = min(self._slots, self._width // int(usual.min()))
            random = np.random.default_rng(0)
            samples = [random.choice(usual, size, replace=len(usual) < size) for _ in range(_SAMPLE_BATCHES)]
            rows = int(pack_each(np.array(samples), self._width, self._slots)[0].max()) + 1
        else:
            most_turns = (size * usual.mean() + 2 * size**0.5 * usual.std()) * 1.05
            rows = min(math.ceil(most_turns / self._width), size)
        pieces = max(rows * self._width // _TURNS_AT_ONCE_ON_CPU, 1) if backend() == "cpu" else 1
        self._rows = math.ceil(rows / pieces)

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Assigns each interview of these batches to a micro-batch, a row and a slot."""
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
        long = [
            (index, self._alone(members[index, place], share[index])) for index, place in np.argwhere(is_long).tolist()
        ]
        return BatchPlan(usual, batch, long)

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """Looks up a micro-batch's embeddings and labels in the tables, and returns them as the network's input."""
        example = micro_batch.example
        columns = Columns.of(tables.length[example], micro_batch.layout.turns)
        text = tables.text[columns.take(tables.first_turn[example]) + columns.position]
        turns = PackedTurns(tables.vectors[text], columns.position, columns.slot - 1)
        labels = Labels(*(column[example.ravel()] for column in tables.labels))
        return Batch(turns, labels, example, micro_batch.share)

    def _alone(self, interview: int, share: Any) -> MicroBatch:
        """Returns a micro-batch that holds only one long interview."""
        length = int(self._lengths[interview])
        doubled = self._width * 2 ** math.ceil(math.log2(length / self._width))
        width = RowWidth(min(doubled, round_up(length, _LONG_ROW)))
        return MicroBatch(np.full((1, 1), interview + 1, np.int32), share, width)
