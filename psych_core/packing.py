"""Packs sequences of different lengths into rows of one length, so that little work goes to padding."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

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


def unroll(lengths: Int[np.ndarray, "sequences"]) -> tuple[Int[np.ndarray, "steps"], Int[np.ndarray, "steps"]]:
    """For sequences laid end to end: each step's sequence, and its position in that sequence."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def round_up(value: float, multiple: int) -> int:
    """The least multiple of `multiple` that is `value` or more."""
    return int(-(-value // multiple) * multiple)
