"""What every reader gives: an interview's identity and scores, and where its transcript is."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mtsp_jax.data.scale import Item, Scale
from psych_core.data.cells import id_key, number, plain
from psych_core.data.examples import Identity
from psych_core.data.tables import Row, Table
from psych_core.errors import InputError, require


class Scores(NamedTuple):
    """NaN is "not assessed". Where any item is assessed, `total` is the sum of those that are."""

    items: tuple[float, ...]
    total: float

    @classmethod
    def of(cls, items: list[float], total: float = math.nan) -> "Scores":
        """`total` counts only without any item."""
        assessed = [score for score in items if not math.isnan(score)]
        return cls(tuple(items), sum(assessed) if assessed else total)

    @classmethod
    def unknown(cls, scale: Scale) -> "Scores":
        """No label at all."""
        return cls.of([math.nan] * len(scale.items))


@dataclass(frozen=True)
class Entry:
    """An interview. Its transcript is `text`, or is in `files`, one after another."""

    identity: Identity
    scores: Scores
    text: str = ""
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Index:
    """A corpus before its transcripts are read."""

    source: str
    entries: list[Entry]
    counts: Counter[str] = field(default_factory=Counter)


def checked_score(cell: str, item: Item, column: str, unassessed: tuple[str, ...] = ()) -> float:
    """An item's score, which must be in its range."""
    if id_key(cell) in map(id_key, unassessed):
        return math.nan
    score = number(cell, column)
    require(
        math.isnan(score) or item.min <= score <= item.max,
        f"{column} is {score:g}, outside {item.min:g} to {item.max:g}. If it means unassessed, set data.unassessed.",
    )
    return score


def checked_total(cell: str, scale: Scale, column: str) -> float:
    """A total, which must be in the scale's range."""
    total, low, high = number(cell, column), scale.low.sum(), (scale.low + scale.span).sum()
    require(math.isnan(total) or low <= total <= high, f"{column} is {total:g}, outside {low:g} to {high:g}.")
    return total


def disagrees(items: list[float], total: float) -> bool:
    """Whether all items and a total are given, and they do not add up."""
    return abs(sum(items) - total) > 1e-3 * len(items)


class ItemColumns:
    """Finds a scale's items in a table, by name (`Sleep`, `PHQ8_3_Sleep`) or by number (`3`, `q3`, `phq8_3`)."""

    def __init__(self, table: Table, scale: Scale) -> None:
        self._scale = scale
        prefixes = ("", "q", "item", scale.name, plain(scale.name).rstrip("0123456789"))

        def by_name(item: Item) -> str | None:
            starts = ("", *prefixes[3:], *(f"{prefix}{item.number}" for prefix in prefixes))
            return table.find(*(start + name for start in starts for name in (item.name, *item.aliases)))

        def by_number(place: int) -> str | None:
            return table.find(*(f"{prefix}{digits}" for prefix in prefixes for digits in (place, f"{place:02}")))

        # HAMD-13 may be numbered 1 to 13, or be some of the columns 1 to 17.
        self.among_more = bool(by_number(len(scale.items) + 1))
        self.columns = [
            by_name(item) or by_number(item.number if self.among_more else place)
            for place, item in enumerate(scale.items, 1)
        ]
        missing = [item.name for item, column in zip(scale.items, self.columns, strict=True) if not column]
        if 0 < len(missing) < len(scale.items):
            raise InputError(f"{table.name}: no column for {', '.join(missing)} of {scale.name}.")

    def __bool__(self) -> bool:
        return any(self.columns)

    def __call__(self, row: Row, unassessed: tuple[str, ...] = ()) -> list[float]:
        pairs = zip(self._scale.items, self.columns, strict=True)
        return [checked_score(row[column], item, column or "", unassessed) for item, column in pairs]
