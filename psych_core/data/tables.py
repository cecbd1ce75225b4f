"""Reads a table as people save it: CSV, TSV, XLSX, JSON or JSON Lines, with the header wherever it is."""

import csv
import io
import itertools
import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openpyxl

from psych_core.data import limits
from psych_core.data.archives import check_expansion
from psych_core.data.cells import plain
from psych_core.data.files import decode, parse_json, read_bytes
from psych_core.errors import InputError, require
from psych_core.runtime.progress import say

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
_SEPARATORS = ",\t;|"
_TITLE_ROWS = 30  # How far down the header is looked for.
_FULL_EXCEL_CELL = 32_767
_END = "\0end"  # Put after a CSV, it comes out as a row of its own unless a quotation is still open.

csv.field_size_limit(2**31 - 1)  # A cell may hold a whole interview.

Grid = Iterable[Sequence[str]]


@dataclass(frozen=True)
class Row:
    """A row's cells by column, and how a message refers to it."""

    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str | None) -> str:
        """The cell, stripped; empty for a column that the table lacks."""
        return self.cells.get(plain(column), "") if column else ""


@dataclass(frozen=True)
class Table:
    """The rows under the header, less the empty ones."""

    name: str
    columns: tuple[str, ...]
    rows: list[Row]

    def find(self, *spellings: str) -> str | None:
        """The first of these columns that the table has, whatever its case, spaces and punctuation."""
        for spelling in filter(plain, spellings):
            found = [column for column in self.columns if plain(column) == plain(spelling)]
            require(len(found) < 2, f"{self.name}: {len(found)} columns are named {spelling}.")
            if found:
                return found[0]
        return None

    def column(self, *spellings: str) -> str:
        """Like `find`, for a column that must be there."""
        found = self.find(*spellings)
        if found is None:
            raise InputError(f"{self.name}: no column named {spellings[0]}.")
        return found


def read_table(path: Path, expected: Sequence[str], encoding: str = "utf-8") -> Table:
    """Reads a table whose header is the row, near the top, that holds the most `expected` names."""
    return parse_table(read_bytes(path), str(path), expected, encoding)


def parse_table(
    content: bytes, name: str, expected: Sequence[str], encoding: str = "utf-8", most_rows: int = limits.ROWS
) -> Table:
    """Like `read_table`, for a file that is in memory."""
    suffix = Path(name).suffix.lower()
    require(suffix != ".xls", f"{name}: the old Excel format is not read. Save it as .xlsx or .csv.")
    if suffix == ".xlsx":
        return _from_grids(name, _sheets(content, name), expected, most_rows)
    text = decode(content, name, encoding)
    if suffix in (".json", ".jsonl"):
        return _from_records(name, text, suffix == ".jsonl", most_rows)
    closed = f"{text}\n{_END}".encode()
    return _from_grids(name, (_delimited(closed, separator) for separator in _SEPARATORS), expected, most_rows)


def _lines(content: bytes) -> Iterator[str]:
    """A `StringIO` would copy the text, at four bytes a character, for each separator that is tried."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _delimited(content: bytes, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
    return (cells for cells in reader if cells != [_END])


def _sheets(content: bytes, name: str) -> Iterator[Grid]:
    check_expansion(content, name)
    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError):
        raise InputError(f"{name} is not an Excel workbook, or is damaged.") from None
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some writers record a wrong size.
        yield ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))


def _cell_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _from_grids(name: str, readings: Iterable[Grid], expected: Sequence[str], most_rows: int) -> Table:
    """Takes the reading (a separator or a sheet) and the row in it that look most like the header."""
    wanted = set(map(plain, expected)) - {""}
    best: tuple[int, int] = (0, 0)
    header: Sequence[str] = ()
    body: Iterable[tuple[int, Sequence[str]]] = ()
    for reading in readings:
        rows = enumerate(reading, 1)
        top = list(itertools.islice(rows, _TITLE_ROWS))
        for index, cells in top:
            fit = len(wanted & {plain(cell) for cell in cells if len(cell) < 200}), -index
            if fit > best:
                best, header, body = fit, cells, itertools.chain(top[index:], rows)
    require(header, f"{name}: no column named {expected[0]}.")

    columns = tuple(cell.strip() for cell in header)
    keys = [plain(column) for column in columns]
    table = Table(name, columns, [])
    for index, cells in body:
        place, cells = f"{name}, row {index}", [cell.strip() for cell in cells]
        limits.check(name, len(table.rows), most_rows, "rows")
        if not any(cells) or tuple(cells) == columns:
            continue
        require(not cells[-1].endswith(_END), f"{place}: a quotation mark is never closed.")
        require(
            not any(cells[len(keys) :]) or name.lower().endswith(".xlsx"),
            f"{place}: {len(cells)} cells under {len(keys)} headings. Quote each cell that holds the separator.",
        )
        if any(len(cell) == _FULL_EXCEL_CELL for cell in cells):
            say(f"Warning: {place}: a cell is as long as Excel allows, so its text may have been cut off.")
        table.rows.append(Row(place, dict(zip(keys, cells, strict=False))))
    return table


def _from_records(name: str, text: str, lines: bool, most_rows: int) -> Table:
    if lines:
        filled = ((index, line) for index, line in enumerate(_lines(text.encode()), 1) if line.strip())
        records = [(index, parse_json(line, name, index)) for index, line in itertools.islice(filled, most_rows + 1)]
    else:
        content = parse_json(text, name)
        require(isinstance(content, list), f"{name}: expected a list with an object for each row.")
        records = list(enumerate(content, 1))
    limits.check(name, len(records), most_rows, "rows")
    columns: dict[str, str] = {}
    rows = []
    for index, record in records:
        require(isinstance(record, dict), f"{name}, row {index}: expected an object.")
        columns = {plain(key): key for key in record} | columns
        cells = {plain(key): _cell_text(value).strip() for key, value in record.items()}
        if any(cells.values()):
            rows.append(Row(f"{name}, row {index}", cells))
    return Table(name, tuple(columns.values()), rows)
