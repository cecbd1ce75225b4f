"""Finds a scale's items among a table's columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from psych_core.data.scales.scale import Item, Scale
from psych_core.errors import InputError, require
from psych_core.files.cells import plain
from psych_core.files.tables import Table

_GENERAL_PREFIXES = ("", "q", "item")
_ADVICE = "Name the items' columns, in the scale's order, in data.item_columns"


class ItemColumns(NamedTuple):
    """A column for each item, or None. `among_more` tells that they are some of a longer scale's."""

    columns: tuple[str | None, ...]
    among_more: bool = False
    is_specific: bool = False  # Named for the scale or its items, unlike `q3`.

    def __str__(self) -> str:
        return ", ".join(filter(None, self.columns))


def find_items(table: Table, scale: Scale, named: Sequence[str], notes: list[str]) -> ItemColumns:
    """By name (`Sleep`, `PHQ8_3_Sleep`) or by number (`3`, `q3`, `phq8_3`). A whole set of one kind comes first."""
    if named:
        require(len(named) == len(scale.items), f"data.item_columns must name the {len(scale.items)} items' columns.")
        return ItemColumns(tuple(map(table.column, named)))
    readings = list(_readings(table, scale))
    whole = list({reading.columns: reading for reading in readings if all(reading.columns)}.values())
    if not whole:
        return _mixed(table, scale, readings, notes)
    chosen, *others = sorted(whole, key=lambda reading: not reading.is_specific)
    for other in others:
        if other.is_specific == chosen.is_specific and not _agree(table, chosen, other):
            raise InputError(f"{table.name}: the items could be {chosen} or else {other}. {_ADVICE}.")
    unused = {column for reading in readings for column in reading.columns if column} - set(chosen.columns)
    if unused:
        notes.append(f"Warning: not read as items: {', '.join(column for column in table.columns if column in unused)}")
    return chosen


def _readings(table: Table, scale: Scale) -> Iterator[ItemColumns]:
    """The items by their names, and then by their numbers after each prefix."""
    family = plain(scale.name).rstrip("0123456789")
    relatives = re.compile(rf"({re.escape(family)}[\W_]?\d{{1,2}})[\W_]+(?:q|item)?[\W_]?\d", re.IGNORECASE)
    stems = [plain(scale.name), family]
    stems += [plain(found[1]) for column in table.columns if family and (found := relatives.match(column))]
    specific = list(dict.fromkeys(stem + kind for stem in filter(None, stems) for kind in _GENERAL_PREFIXES))[:30]

    def by_name(item: Item) -> str | None:
        starts = ("", *specific, *(f"{prefix}{item.number}" for prefix in (*_GENERAL_PREFIXES, *specific)))
        return table.find(*(start + name for start in starts for name in (item.name, *item.aliases)))

    def by_number(prefix: str, number: int) -> str | None:
        return table.find(f"{prefix}{number}", f"{prefix}{number:02}")

    yield ItemColumns(tuple(map(by_name, scale.items)), _has_more(table, scale, specific), is_specific=True)
    for prefix in (*specific, *_GENERAL_PREFIXES):
        # HAMD-13 may be numbered 1 to 13, or be some of the columns 1 to 17.
        among_more = bool(by_number(prefix, len(scale.items) + 1))
        numbers = [item.number if among_more else place for place, item in enumerate(scale.items, 1)]
        yield ItemColumns(tuple(by_number(prefix, number) for number in numbers), among_more, prefix in specific)


def _has_more(table: Table, scale: Scale, prefixes: list[str]) -> bool:
    """Whether a column has the number after the scale's last item, with or without a name."""
    after = max(len(scale.items), *(item.number for item in scale.items)) + 1
    starts = tuple(f"{prefix}{after}" for prefix in prefixes)
    return any(
        plain(column).startswith(starts) and not plain(column).endswith(("total", "score", "sum"))
        for column in table.columns
    )


def _mixed(table: Table, scale: Scale, readings: list[ItemColumns], notes: list[str]) -> ItemColumns:
    """Each item from the one column that could be it."""
    options = [set(filter(None, columns)) for columns in zip(*(reading.columns for reading in readings), strict=True)]
    if not any(options):
        notes += [
            f"Warning: the columns {series} look like items, and are not read. {_ADVICE}"
            for series in _series(table, scale)
        ]
        return readings[0]._replace(among_more=False)
    missing = [item.name for item, columns in zip(scale.items, options, strict=True) if not columns]
    require(not missing, f"{table.name}: no column for {', '.join(missing)} of {scale.name}. {_ADVICE}.")
    for item, columns in zip(scale.items, options, strict=True):
        require(len(columns) == 1, f"{table.name}: {item.name} could be {' or '.join(sorted(columns))}. {_ADVICE}.")
    return ItemColumns(tuple(min(columns) for columns in options), any(reading.among_more for reading in readings))


def _series(table: Table, scale: Scale) -> list[str]:
    """Runs of numbered columns that are at least as long as the scale."""
    by_stem = defaultdict(list)
    for column in table.columns:
        if column[-1:].isdigit():
            by_stem[plain(column.rstrip("0123456789"))].append(column)
    return [f"{columns[0]} to {columns[-1]}" for columns in by_stem.values() if len(columns) >= len(scale.items)][:5]


def _agree(table: Table, first: ItemColumns, second: ItemColumns) -> bool:
    """Tells whether two sets of item columns hold the same cells, so that it does not matter which is read."""
    pairs = list(zip(first.columns, second.columns, strict=True))
    return all(row[one] == row[other] for row in table.rows for one, other in pairs)
