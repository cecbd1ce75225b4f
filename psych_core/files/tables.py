"""Reads a table as people save it: CSV, TSV, XLSX, JSON, JSON Lines, SPSS or Stata, with the header wherever it is."""

import csv
import functools
import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from psych_core.config import FIRST_SHEET, limits
from psych_core.errors import InputError, require
from psych_core.files import statistics_files
from psych_core.files.archives import check_expansion
from psych_core.files.cells import plain
from psych_core.files.reading import decode, parse_json, read_bytes, refuse_other_formats

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", *statistics_files.SUFFIXES)
FRAME = "the DataFrame"  # What messages, and a config's `data.path`, call a table that is no file.
_SEPARATORS = ",\t;|"
_TITLE_ROWS = 30  # How far down the header is looked for.
_FULL_EXCEL_CELL = 32_767
_END = "\0end"  # Put after a CSV, it comes out as a row of its own unless a quotation is still open.
_DAMAGED_WORKBOOK = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError, TypeError, IndexError)

csv.field_size_limit(2**31 - 1)  # A cell may hold a whole interview.

Grid = Iterable[Sequence[str]]


@dataclass(frozen=True)
class Row:
    """A row's filled cells by column, and how a message refers to it.

    Where SPSS or Stata has a label for a value, the cell holds the label and `codes` the value.
    """

    place: str
    cells: dict[str, str]
    codes: Mapping[str, str] | None = None

    def __getitem__(self, column: str | None) -> str:
        """The cell, stripped; empty for a column that the table lacks."""
        return self.cells.get(plain(column), "") if column else ""

    def code(self, column: str | None) -> str:
        """The value behind a label, or else the cell."""
        return (self.codes or {}).get(plain(column or ""), self[column])


@dataclass(frozen=True)
class Table:
    """The rows under the header, less the empty ones. `notes` tell what the user should hear of."""

    name: str
    columns: tuple[str, ...]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for column in self.columns:
            by_key.setdefault(plain(column), []).append(column)
        return by_key

    def find(self, *spellings: str) -> str | None:
        """The first of these columns that the table has, whatever its case, spaces and punctuation."""
        for spelling in filter(plain, spellings):
            found = self._by_key.get(plain(spelling), [])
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


def read_table(path: Path, expected: Sequence[str], encoding: str = "utf-8", sheet: str | None = None) -> Table:
    """Reads a table whose header is the row, near the top, that holds the most `expected` names.

    `sheet` is the config's `data.sheet` for a corpus's table, and None for a table whose sheet cannot be named.
    """
    return parse_table(read_bytes(path), str(path), expected, encoding, sheet=sheet)


def parse_table(
    content: bytes,
    name: str,
    expected: Sequence[str],
    encoding: str = "utf-8",
    most_rows: int = limits.ROWS,
    sheet: str | None = None,
) -> Table:
    """Like `read_table`, for a file that is in memory."""
    suffix = Path(name).suffix.lower()
    require(suffix != ".xls", f"{name}: the old Excel format is not read. Save it as .xlsx or .csv.")
    if suffix == ".xlsx":
        return _from_workbook(content, name, expected, most_rows, sheet)
    if suffix in statistics_files.SUFFIXES:
        return _from_cases(name, *statistics_files.read_cases(content, name, most_rows))
    text = decode(content, name, encoding)
    if suffix == ".json":
        return from_records(name, parse_json(text, name), most_rows)
    if suffix == ".jsonl":
        lines = ((number, line) for number, line in enumerate(_lines(text.encode()), 1) if line.strip())
        records = {number: parse_json(line, name, number) for number, line in itertools.islice(lines, most_rows + 1)}
        return from_records(name, list(records.values()), most_rows, list(records))
    closed = f"{text}\n{_END}".encode()
    del text
    _, header, body = _find_header(name, [_delimited(closed, separator) for separator in _SEPARATORS], expected)
    return _from_grid(name, header, body, most_rows, is_delimited=True)


def from_frame(frame: pd.DataFrame) -> Table:
    """A DataFrame's rows. A named index counts as a column, and paths in it start from the working folder."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    keys = [plain(str(name)) for name in frame.columns]
    require(len(set(keys)) == len(keys), f"{FRAME}: two columns have the same name.")
    cells = frame.astype(object).where(frame.notna(), None).rename(columns=str)
    return from_records(
        FRAME, cells.map(lambda cell: list(cell) if isinstance(cell, tuple) else cell).to_dict("records")
    )


def from_records(name: str, records: Any, most_rows: int = limits.ROWS, numbers: Sequence[int] = ()) -> Table:
    """A table from a list with an object for each row."""
    require(isinstance(records, list), f"{name}: expected a list with an object for each row.")
    limits.check(name, len(records), most_rows, "rows")
    columns: dict[str, str] = {}
    rows = []
    for number, record in zip(numbers or itertools.count(1), records, strict=False):
        require(isinstance(record, dict), f"{name}, row {number}: expected an object.")
        for key in record:
            columns.setdefault(plain(key), _cell_text(key))
        limits.check(name, len(columns), limits.COLUMNS, "columns")
        cells = {plain(key): _cell_text(value).strip() for key, value in record.items()}
        if any(cells.values()):
            rows.append(Row(f"{name}, row {number}", cells))
    return Table(name, tuple(columns.values()), rows)


def _lines(content: bytes) -> Iterator[str]:
    """A `StringIO` would copy the text, at four bytes a character, for each separator that is tried."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _delimited(content: bytes, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
    return (cells for cells in reader if cells != [_END])


def _cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    # JSON may hold half of an emoji, which no encoding can write.
    return "" if value is None else text.encode(errors="ignore").decode()


def _from_workbook(content: bytes, name: str, expected: Sequence[str], most_rows: int, named: str | None) -> Table:
    refuse_other_formats(content, name, unless="ZIP")
    check_expansion(content, name)

    def grid(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some writers record a wrong size.
        return ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))

    try:
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        if named and named != FIRST_SHEET:
            titles = [sheet.title for sheet in sheets]
            sheets = [sheet for sheet in sheets if plain(sheet.title) == plain(named)]
            require(sheets, f"data.sheet: {name} has no sheet {named}. Its sheets are {', '.join(titles)}.")
        chosen, header, body = _find_header(name, [grid(sheet) for sheet in sheets], expected)
        table = _from_grid(name, header, body, most_rows, is_delimited=False)
        others = [sheet for sheet in sheets if sheet is not sheets[chosen]]
        tops = {sheet.title: list(itertools.islice(grid(sheet), _TITLE_ROWS)) for sheet in others}
    except InputError:
        raise
    except _DAMAGED_WORKBOOK:
        raise InputError(f"{name} is not an Excel workbook, or is damaged.") from None
    title = sheets[chosen].title
    alike = [other for other, top in tops.items() if _continues(header, top)]
    remedy = "keep only one" if named is None else "name the one to read in data.sheet"
    require(
        named or not alike,
        f"{name}: the sheets {', '.join([title, *alike])} have the same columns. Join them into one, or {remedy}.",
    )
    if filled := [other for other, top in tops.items() if any(map(any, top))]:
        table.notes.append(f"Warning: {name}: only the sheet {title} is read, and not {', '.join(filled)}")
    return table


def _continues(header: Sequence[str], top: Sequence[Sequence[str]]) -> bool:
    """Tells whether the top of another sheet has most of a header's columns, with something below them."""
    columns = set(map(plain, header)) - {""}
    for number, cells in enumerate(top, 1):
        if 2 * len(columns & {plain(cell) for cell in cells if len(cell) < 200}) > len(columns):
            return any(map(any, top[number:]))
    return False


def _from_cases(name: str, columns: list[str], cases: Iterable[list[tuple[Any, str]]]) -> Table:
    rows = []
    for number, case in enumerate(cases, 1):
        cells, codes = {}, {}
        for key, (value, label) in zip(map(plain, columns), case, strict=True):
            codes[key] = _cell_text(value).strip()
            cells[key] = label or codes[key]
        if any(cells.values()):
            rows.append(Row(f"{name}, row {number}", cells, codes))
    return Table(name, tuple(columns), rows)


def _find_header(
    name: str, readings: Sequence[Grid], expected: Sequence[str]
) -> tuple[int, Sequence[str], Iterator[tuple[int, Sequence[str]]]]:
    """The reading (a separator or a sheet) and the row in it that look most like the header, and the rows below."""
    wanted = set(map(plain, expected)) - {""}
    best = (0, 0)
    found = None
    for reading, grid in enumerate(readings):
        rows = enumerate(grid, 1)
        top = list(itertools.islice(rows, _TITLE_ROWS))
        for number, cells in top:
            fit = len(wanted & {plain(cell) for cell in cells[: limits.COLUMNS] if len(cell) < 200}), -number
            if fit > best:
                best, found = fit, (reading, cells, itertools.chain(top[number:], rows))
    if found is None:
        raise InputError(f"{name}: no column named {expected[0]}.")
    limits.check(name, len(found[1]), limits.COLUMNS, "columns")
    return found


def _from_grid(
    name: str, header: Sequence[str], body: Iterator[tuple[int, Sequence[str]]], most_rows: int, is_delimited: bool
) -> Table:
    table = Table(name, tuple(cell.strip() for cell in header), [])
    keys = [plain(column) for column in table.columns]
    headings = {key: column for key, column in zip(keys, table.columns, strict=True) if column}
    width = max(place for place, key in enumerate(keys, 1) if key)
    short, cells_read = [], 0
    for number, cells in _without_qualtrics_rows(keys, body):
        place = f"{name}, row {number}"
        filled = {
            key: text
            for key, cell in itertools.compress(zip(keys, cells, strict=False), cells)
            if (text := cell.strip())
        }
        beyond = any(cell.strip() for cell in cells[len(keys) :])
        if not (filled or beyond) or filled == headings:
            continue
        cells_read += len(filled)
        limits.check(name, len(table.rows) + 1, most_rows, "rows")
        limits.check(name, cells_read, most_rows * limits.CELLS_IN_A_ROW, "filled cells")
        if is_delimited:
            require(not cells[-1].endswith(_END), f"{place}: a quotation mark is never closed.")
            require(
                not beyond,
                f"{place}: {len(cells)} cells under {len(keys)} headings. Quote each cell that holds the separator.",
            )
            if len(cells) < width:
                short.append(number)
        require(
            all(len(cell) != _FULL_EXCEL_CELL for cell in filled.values()),
            f"{place}: a cell is exactly as long as Excel allows, so Excel has cut it off. Put the whole text in a "
            "file, and name that file in the cell.",
        )
        table.rows.append(Row(place, filled))
    if short:
        require(
            len(table.rows) == 1 or table.rows[-1].place != f"{name}, row {short[0]}",
            f"{table.rows[-1].place}: only this last row has fewer cells than headings, so the file seems cut off. "
            "If the cells are meant to be empty, add their separators.",
        )
        table.notes.append(
            f"Warning: {name}: {len(short):,} row(s) from row {short[0]} on have fewer cells than headings. The "
            "missing cells count as empty"
        )
    return table


def _without_qualtrics_rows(
    keys: list[str], body: Iterator[tuple[int, Sequence[str]]]
) -> Iterator[tuple[int, Sequence[str]]]:
    """Under its header Qualtrics puts each question's wording and, in a CSV, its own name for it."""
    top = list(itertools.islice(body, 2))
    if len(top) == 2 and any(cell.startswith('{"ImportId"') for cell in top[1][1]):
        top = []
    elif top and dict(zip(keys, map(plain, top[0][1]), strict=False)).get("responseid") == "responseid":
        top = top[1:]
    return itertools.chain(top, body)
