"""Packs sequences of different lengths into rows of one length, so that little work goes to padding."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int


class Packing(NamedTuple):
    """Where each sequence lies: its row, its first column, and how many lie before it in that row."""

    row: Int[np.ndarray, "sequences"]
    start: Int[np.ndarray, "sequences"]
    slot: Int[np.ndarray, "sequences"]
    rows: int


def pack(lengths: Sequence[int] | Int[np.ndarray, "sequences"], width: int, slots: int) -> Packing:
    """Best-fit decreasing, with at most `slots` sequences in a row of `width`."""
    row, start, slot = (np.zeros(len(lengths), np.int32) for _ in range(3))
    open_rows: list[tuple[int, int, int]] = []  # (room left, row, sequences held), sorted.
    rows = 0
    for index in np.argsort(np.negative(lengths), kind="stable"):
        length = int(lengths[index])
        tightest = bisect.bisect_left(open_rows, (length, 0, 0))
        room, chosen, held = open_rows.pop(tightest) if tightest < len(open_rows) else (width, rows, 0)
        rows = max(rows, chosen + 1)
        row[index], start[index], slot[index] = chosen, width - room, held
        if room > length and held + 1 < slots:
            bisect.insort(open_rows, (room - length, chosen, held + 1))
    return Packing(row, start, slot, rows)


def pack_each(
    lengths: Int[np.ndarray, "groups sequences"], width: int, slots: int
) -> tuple[Int[np.ndarray, "groups sequences"], Int[np.ndarray, "groups sequences"]]:
    """The rows and slots that `pack` would give each of many small groups. A length of -1 is no sequence."""
    row, slot, held = np.zeros((3, *lengths.shape), np.int32)
    room = np.full(lengths.shape, width, np.int32)  # -1 in a row whose slots are all taken.
    group = np.arange(len(lengths))
    for index in np.argsort(-lengths, kind="stable").T:
        length = lengths[group, index]
        chosen = np.where(room >= length[:, None], room, width + 1).argmin(1)
        row[group, index], slot[group, index] = chosen, held[group, chosen]
        held[group, chosen] += 1
        room[group, chosen] = np.where(held[group, chosen] < slots, room[group, chosen] - length, -1)
    return row, slot


def side_by_side(values: Int[np.ndarray, "values"], sizes: Int[np.ndarray, "groups"]) -> Int[np.ndarray, "groups _"]:
    """Groups that lie end to end as the rows of a table, filled up with -1."""
    table = np.full((len(sizes), sizes.max(initial=0)), -1, np.int32)
    table[unroll(sizes)] = values
    return table


class Columns(NamedTuple):
    """What lies in each column of packed rows. The arrays are NumPy's, or traced."""

    slot: Int[Any, "*rows columns"]  # Counted from 1. Padding has 0.
    position: Int[Any, "*rows columns"]

    @classmethod
    def of(cls, lengths: Int[Any, "*rows slots"], width: int) -> "Columns":
        """For rows whose sequences lie end to end, in the order of their slots."""
        column = np.arange(width, dtype=np.int32).reshape(*(1,) * (lengths.ndim - 1), width)
        ends = lengths.cumsum(-1)
        is_past = column[..., None] >= ends[..., None, :]
        is_filled = column < ends[..., -1:]
        start = (is_past * lengths[..., None, :]).sum(-1)
        return cls((is_past.sum(-1) + 1) * is_filled, (column - start) * is_filled)

    def take(self, by_slot: Int[Any, "*rows slots"]) -> Int[Any, "*rows columns"]:
        """Each column's value, from its slot's. Padding gets 0."""
        slots = np.arange(1, by_slot.shape[-1] + 1).reshape(*(1,) * by_slot.ndim, -1)
        return ((self.slot[..., None] == slots) * by_slot[..., None, :]).sum(-1)


def unroll(lengths: Int[np.ndarray, "sequences"]) -> tuple[Int[np.ndarray, "steps"], Int[np.ndarray, "steps"]]:
    """For sequences laid end to end: each step's sequence, and its position in that sequence."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def round_up(value: float, multiple: int) -> int:
    """The least multiple of `multiple` that is `value` or more."""
    return int(-(-value // multiple) * multiple)
