"""Packs sequences of different lengths into rows of one length, so that little work goes to padding."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int


class Packing(NamedTuple):
    """The place of each sequence in the packed rows.

    Attributes:
        row: The row that each sequence is in.
        start: The column at which each sequence starts.
        slot: How many sequences come before each one in its row.
        rows: The number of rows used.
    """

    row: Int[np.ndarray, "sequences"]
    start: Int[np.ndarray, "sequences"]
    slot: Int[np.ndarray, "sequences"]
    rows: int


def pack(lengths: Sequence[int] | Int[np.ndarray, "sequences"], width: int, slots: int) -> Packing:
    """Packs sequences into rows of `width` columns, at most `slots` to a row, by best-fit decreasing."""
    row, start, slot = (np.zeros(len(lengths), np.int32) for _ in range(3))
    open_rows: list[tuple[int, int, int]] = []  # Holds (room left, row, sequences held) in sorted order.
    rows = 0
    for index in np.argsort(np.negative(lengths), kind="stable"):
        length = int(lengths[index])
        tightest = bisect.bisect_left(open_rows, (length, 0, 0))
        room, chosen_row, sequences_in_row = open_rows.pop(tightest) if tightest < len(open_rows) else (width, rows, 0)
        rows = max(rows, chosen_row + 1)
        row[index], start[index], slot[index] = chosen_row, width - room, sequences_in_row
        if room > length and sequences_in_row + 1 < slots:
            bisect.insort(open_rows, (room - length, chosen_row, sequences_in_row + 1))
    return Packing(row, start, slot, rows)


def pack_each(
    lengths: Int[np.ndarray, "groups sequences"], width: int, slots: int
) -> tuple[Int[np.ndarray, "groups sequences"], Int[np.ndarray, "groups sequences"]]:
    """Packs many small groups of sequences at once, and returns the row and slot that `pack` would give each sequence.

    A length of -1 means that there is no sequence in that place.
    """
    row, slot, sequences_in_row = np.zeros((3, *lengths.shape), np.int32)
    room = np.full(lengths.shape, width, np.int32)  # A row whose slots are all taken gets -1.
    group = np.arange(len(lengths))
    for index in np.argsort(-lengths, kind="stable").T:
        length = lengths[group, index]
        chosen_row = np.where(room >= length[:, None], room, width + 1).argmin(1)
        row[group, index], slot[group, index] = chosen_row, sequences_in_row[group, chosen_row]
        sequences_in_row[group, chosen_row] += 1
        room[group, chosen_row] = np.where(
            sequences_in_row[group, chosen_row] < slots, room[group, chosen_row] - length, -1
        )
    return row, slot


def side_by_side(values: Int[np.ndarray, "values"], sizes: Int[np.ndarray, "groups"]) -> Int[np.ndarray, "groups _"]:
    """Returns a table with a row for each group of consecutive `values`, padded with -1."""
    table = np.full((len(sizes), sizes.max(initial=0)), -1, np.int32)
    table[unroll(sizes)] = values
    return table


class Columns(NamedTuple):
    """For each column of packed rows, the slot of its sequence and its position in that sequence.

    The arrays may be NumPy's or traced.
    """

    slot: Int[Any, "*rows columns"]  # Slots are counted from 1, and padding has 0.
    position: Int[Any, "*rows columns"]

    @classmethod
    def of(cls, lengths: Int[Any, "*rows slots"], width: int) -> "Columns":
        """Returns the columns of rows whose sequences have these lengths and lie end to end, in slot order."""
        column = np.arange(width, dtype=np.int32).reshape(*(1,) * (lengths.ndim - 1), width)
        ends = lengths.cumsum(-1)
        is_past = column[..., None] >= ends[..., None, :]
        is_filled = column < ends[..., -1:]
        start = (is_past * lengths[..., None, :]).sum(-1)
        return cls((is_past.sum(-1) + 1) * is_filled, (column - start) * is_filled)

    def take(self, by_slot: Int[Any, "*rows slots"]) -> Int[Any, "*rows columns"]:
        """Returns, for each column, the value that `by_slot` has for the column's slot. Padding gets 0."""
        slots = np.arange(1, by_slot.shape[-1] + 1).reshape(*(1,) * by_slot.ndim, -1)
        return ((self.slot[..., None] == slots) * by_slot[..., None, :]).sum(-1)


def unroll(lengths: Int[np.ndarray, "sequences"]) -> tuple[Int[np.ndarray, "steps"], Int[np.ndarray, "steps"]]:
    """Returns each step's sequence and its position in that sequence, for sequences that are laid end to end."""
    sequence = np.repeat(np.arange(len(lengths)), lengths)
    return sequence, np.arange(len(sequence)) - (np.cumsum(lengths) - lengths)[sequence]


def round_up(value: float, multiple: int) -> int:
    """Returns the smallest multiple of `multiple` that is at least `value`."""
    return int(-(-value // multiple) * multiple)
