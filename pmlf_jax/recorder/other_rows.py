"""Keeps the manifest's rows from elsewhere, so that saving an older copy of it neither loses nor reverts one."""

import copy
from dataclasses import dataclass, field

from psych_core.files.cells import id_key

Cells = dict[str, str]  # These are a row's cells, by the `plain` names of their columns.
_FILES = ("face", "audio", "video")


@dataclass
class OtherRow:
    """A row that the researcher added: its cells, and the earlier values of each."""

    cells: Cells
    former: dict[str, list[str]] = field(default_factory=dict)

    def key(self, column: str = "id") -> str:
        """Returns the key by which the row's id, or its person, is compared with others."""
        return id_key(self.cells.get(column, ""))

    def edit(self, cells: Cells, is_stale: bool) -> None:
        """Takes in a spreadsheet's cells. From a stale spreadsheet, only a value that is new counts."""
        for column, cell in cells.items():
            current = self.cells.get(column, "")
            if cell == current or (is_stale and cell in ("", *self.former.get(column, []))):
                continue
            self.former.setdefault(column, []).append(current)
            self.cells[column] = cell


def merged(stored: list[OtherRow], saved: list[Cells], is_stale: bool) -> list[OtherRow]:
    """Returns the rows from elsewhere after a spreadsheet with the rows `saved` has been taken in.

    A stale spreadsheet was opened before these rows last changed, so a row that it lacks is kept.
    """
    waiting, matches = copy.deepcopy(stored), dict[int, OtherRow]()
    # A row is known by its files and its clip, or by either if the other was corrected.
    for name_of in (lambda cells: _files(cells) + _clip(cells), _files, _clip):
        by_name: dict[tuple[str, ...], list[OtherRow]] = {}
        for row in waiting:
            by_name.setdefault(name_of(row.cells), []).append(row)
        for place, cells in enumerate(saved):
            name = name_of(cells)
            if place not in matches and any(name) and by_name.get(name):
                matches[place] = by_name[name].pop(0)
        waiting = [row for rows in by_name.values() for row in rows]

    rows = []
    for place, cells in enumerate(saved):
        row = matches.get(place) or OtherRow(dict(cells))
        row.edit(cells, is_stale)
        rows.append(row)
    return rows + waiting if is_stale else rows


def _files(cells: Cells) -> tuple[str, ...]:
    return tuple(cells.get(column, "") for column in _FILES)


def _clip(cells: Cells) -> tuple[str, ...]:
    return id_key(cells.get("id", "")), cells.get("task", ""), cells.get("clip", "")
