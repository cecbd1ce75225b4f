"""Reads a table as people save it: CSV, TSV, XLSX, JSON, JSON Lines, SPSS or Stata, with the header wherever it is."""

import csv
import functools
import io
import itertools
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epy

from psych_core.config import FIRST_SHEET, limits
from psych_core.errors import InputError, require
from psych_core.files import qualtrics, statistics_files
from psych_core.files.archives import check_expansion
from psych_core.files.cells import plain
from psych_core.files.headers import TITLE_ROWS, Grid, Header, HeaderScore, find_header, guess_separator
from psych_core.files.reading import decode, parse_json, read_bytes, refuse_other_formats

with epy.lazy_imports():
    import openpyxl

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", *statistics_files.SUFFIXES)
FRAME = "the DataFrame"  # Messages and `data.path` use this name for a table that is not in a file.
_FULL_EXCEL_CELL = 32_767
# This marker is appended to a CSV file. It comes out as a separate row, unless a quotation mark was never closed.
_END = "\0end"
_QUOTED = re.compile(rb'(?<![^\t\n])"[^\t\n]*')
_DAMAGED_WORKBOOK = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError, TypeError, IndexError)

csv.field_size_limit(2**31 - 1)  # A cell may hold a whole interview.


@dataclass(frozen=True)
class Row:
    """One row of a table.

    Attributes:
        place: How a message refers to the row, such as `labels.csv, row 3`.
        cells: The row's cells, keyed by the `plain` name of their column. Where SPSS or Stata has a label for a value,
            the cell holds the label.
        codes: The values behind those labels, for an SPSS or Stata file.
    """

    place: str
    cells: dict[str, str]
    codes: Mapping[str, str] | None = None

    def __getitem__(self, column: str | None) -> str:
        """Returns a column's cell without surrounding spaces, or an empty string if the table lacks the column."""
        return self.cells.get(plain(column), "") if column else ""

    def code(self, column: str | None) -> str:
        """Returns the value behind a cell's SPSS or Stata label, or the cell itself in any other table."""
        return (self.codes or {}).get(plain(column or ""), self[column])


@dataclass(frozen=True)
class Table:
    """A table's column names and its non-empty rows.

    Attributes:
        name: The table's file, or what messages call it.
        columns: The headings, as they are written.
        rows: The rows that hold data.
        notes: Warnings for the user about how the table was read.
        left_out: The places of the rows that the table itself marks as no real data, each with the reason.
    """

    name: str
    columns: tuple[str, ...]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def _by_key(self) -> dict[str, list[str]]:
        """The columns by their names without letter case or punctuation, under which they are looked up."""
        by_key: dict[str, list[str]] = {}
        for column in self.columns:
            by_key.setdefault(plain(column), []).append(column)
        return by_key

    def find(self, *spellings: str) -> str | None:
        """Returns the name of the first of these columns that the table has, or None if it has none of them.

        Case, spaces and punctuation are ignored. Raises InputError if several columns have that name.
        """
        for spelling in filter(plain, spellings):
            matches = self._by_key.get(plain(spelling), [])
            require(len(matches) < 2, f"{self.name}: {len(matches)} columns are named {spelling}.")
            if matches:
                return matches[0]
        return None

    def column(self, *spellings: str) -> str:
        """Returns the name of the first of these columns that the table has. Raises InputError if it has none."""
        column = self.find(*spellings)
        if column is None:
            raise InputError(f"{self.name}: no column named {spellings[0]}.")
        return column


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
    """Parses a table's bytes, in the format that the ending of `name` shows.

    Args:
        content: The file's bytes.
        name: The file's name, which messages also use.
        expected: Column names. The header is the row near the top that holds the most of them.
        encoding: The encoding of a text file.
        most_rows: The largest number of rows that is accepted.
        sheet: The config's `data.sheet`, or None for a table whose sheet cannot be named.
    """
    table = _parsed(content, name, expected, encoding, most_rows, sheet)
    if table.find("ResponseId") and table.find("Status"):
        table.left_out.update({row.place: qualtrics.TRIAL for row in table.rows if qualtrics.is_trial(row["Status"])})
        table.rows[:] = [row for row in table.rows if row.place not in table.left_out]
    return table


def _parsed(
    content: bytes, name: str, expected: Sequence[str], encoding: str, most_rows: int, sheet: str | None
) -> Table:
    """Parses a table in the format that its ending shows. `parse_table` describes the arguments."""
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
    with_end_marker = f"{text}\n{_END}".encode()
    del text
    guess = guess_separator(functools.partial(_delimited, with_end_marker), _counter_of_headings(expected))
    if guess is None:
        raise InputError(f"{name}: no column named {expected[0]}.")
    _, header = guess
    return _from_grid(name, header, most_rows, is_delimited=True)


def from_frame(frame: pd.DataFrame) -> Table:
    """Converts a DataFrame to a table. A named index counts as a column, and paths start from the working folder."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    keys = [plain(str(name)) for name in frame.columns]
    require(len(set(keys)) == len(keys), f"{FRAME}: two columns have the same name.")
    cells = frame.astype(object).where(frame.notna(), None).rename(columns=str)
    cells = cells.map(lambda cell: list(cell) if isinstance(cell, tuple) else cell)
    return from_records(FRAME, cells.to_dict("records"))


def from_records(name: str, records: Any, most_rows: int = limits.ROWS, numbers: Sequence[int] = ()) -> Table:
    """Builds a table from a list with a dictionary for each row. `numbers` are the rows' numbers for messages."""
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
    """Returns an iterator over the lines of UTF-8 bytes.

    A `StringIO` would copy the text, at four bytes a character, for each separator that is tried.
    """
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _delimited(content: bytes, separator: str) -> Iterator[list[str]]:
    """Returns an iterator over the rows of a CSV file with this separator, leaving out the end marker's row."""
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _has_unquoted_cells(content) else csv.QUOTE_MINIMAL
    reader = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True, quoting=quoting)
    return (cells for cells in reader if cells != [_END])


def _has_unquoted_cells(content: bytes) -> bool:
    """Tells whether the quotation marks of a tab-separated file are part of its words, as Whisper writes them.

    They are if every line is a whole row, and some cell opens a quotation that it does not close at its end.
    """
    if not any(cell[0].rstrip().count(b'"') % 2 or cell[0].rstrip()[-1:] != b'"' for cell in _QUOTED.finditer(content)):
        return False
    tab_counts = (line.count("\t") for line in _lines(content) if line.strip() and line != _END)
    return len(set(itertools.dropwhile(lambda tabs: not tabs, tab_counts))) == 1


def _cell_text(value: Any) -> str:
    """Returns a cell's value as text. A whole number has no `.0`, a list or object is JSON, and None is empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    # JSON may hold half of an emoji, which no encoding can write.
    return "" if value is None else text.encode(errors="ignore").decode()


def _from_workbook(content: bytes, name: str, expected: Sequence[str], most_rows: int, sheet_name: str | None) -> Table:
    """Reads the named sheet of an Excel workbook, or else the sheet whose header best fits the expected columns.

    Raises InputError if no sheet is named and several have the same columns.
    """
    refuse_other_formats(content, name, unless="ZIP")
    check_expansion(content, name)

    def grid(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some writers record a wrong size.
        return ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))

    try:
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        if sheet_name and sheet_name != FIRST_SHEET:
            titles = [sheet.title for sheet in sheets]
            sheets = [sheet for sheet in sheets if plain(sheet.title) == plain(sheet_name)]
            require(sheets, f"data.sheet: {name} has no sheet {sheet_name}. Its sheets are {', '.join(titles)}.")
        chosen, header = _sheet_with_header(name, [grid(sheet) for sheet in sheets], expected)
        table = _from_grid(name, header, most_rows, is_delimited=False)
        others = [sheet for sheet in sheets if sheet is not sheets[chosen]]
        tops = {sheet.title: list(itertools.islice(grid(sheet), TITLE_ROWS)) for sheet in others}
    except InputError:
        raise
    except _DAMAGED_WORKBOOK:
        raise InputError(f"{name} is not an Excel workbook, or is damaged.") from None
    title = sheets[chosen].title
    alike = [other for other, top in tops.items() if _continues(header.cells, top)]
    remedy = "keep only one" if sheet_name is None else "name the one to read in data.sheet"
    require(
        sheet_name or not alike,
        f"{name}: the sheets {', '.join([title, *alike])} have the same columns. Join them into one, or {remedy}.",
    )
    filled = [other for other, top in tops.items() if any(map(any, top))]
    if filled:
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
    """Builds a table from the cases of an SPSS or Stata file, keeping both the labels and the values behind them."""
    rows = []
    for number, case in enumerate(cases, 1):
        cells, codes = {}, {}
        for key, (value, label) in zip(map(plain, columns), case, strict=True):
            codes[key] = _cell_text(value).strip()
            cells[key] = label or codes[key]
        if any(cells.values()):
            rows.append(Row(f"{name}, row {number}", cells, codes))
    return Table(name, tuple(columns), rows)


def _counter_of_headings(expected: Sequence[str]) -> HeaderScore:
    """Returns a function that counts how many of the expected column names a row holds."""
    wanted = set(map(plain, expected)) - {""}
    return lambda cells: len(wanted & {plain(cell) for cell in cells[: limits.COLUMNS] if len(cell) < 200})


def _sheet_with_header(name: str, sheets: Sequence[Grid], expected: Sequence[str]) -> tuple[int, Header]:
    """Returns the index of the first sheet whose header best fits the expected column names, and that header."""
    candidates = []
    for index, sheet in enumerate(sheets):
        header = find_header(sheet, _counter_of_headings(expected))
        if header:
            candidates.append((index, header))
    require(candidates, f"{name}: no column named {expected[0]}.")
    return max(candidates, key=lambda candidate: candidate[1].rank)


def _from_grid(name: str, header: Header, most_rows: int, is_delimited: bool) -> Table:
    """Builds a table from a header and the rows below it, skipping empty rows and repeats of the header.

    Raises InputError if a cell or the file seems cut off, or if a delimited row has more cells than the header.
    """
    limits.check(name, len(header.cells), limits.COLUMNS, "columns")
    table = Table(name, tuple(cell.strip() for cell in header.cells), [])
    keys = [plain(column) for column in table.columns]
    headings = {key: column for key, column in zip(keys, table.columns, strict=True) if column}
    width = max(place for place, key in enumerate(keys, 1) if key)
    short_rows, cells_read = [], 0
    for number, cells in qualtrics.without_extra_headers(keys, header.body):
        place = f"{name}, row {number}"
        filled = {}
        for key, cell in itertools.compress(zip(keys, cells, strict=False), cells):
            text = cell.strip()
            if text:
                filled[key] = text
        has_extra_cells = any(cell.strip() for cell in cells[len(keys) :])
        if not (filled or has_extra_cells) or filled == headings:
            continue
        cells_read += len(filled)
        limits.check(name, len(table.rows) + 1, most_rows, "rows")
        limits.check(name, cells_read, most_rows * limits.CELLS_IN_A_ROW, "filled cells")
        if is_delimited:
            require(not cells[-1].endswith(_END), f"{place}: a quotation mark is never closed.")
            require(
                not has_extra_cells,
                f"{place}: {len(cells)} cells under {len(keys)} headings. Quote each cell that holds the separator.",
            )
            if len(cells) < width:
                short_rows.append(number)
        require(
            all(len(cell) != _FULL_EXCEL_CELL for cell in filled.values()),
            f"{place}: a cell is exactly as long as Excel allows, so Excel has cut it off. Put the whole text in a "
            "file, and name that file in the cell.",
        )
        table.rows.append(Row(place, filled))
    if short_rows:
        require(
            len(table.rows) == 1 or table.rows[-1].place != f"{name}, row {short_rows[0]}",
            f"{table.rows[-1].place}: only this last row has fewer cells than headings, so the file seems cut off. "
            "If the cells are meant to be empty, add their separators.",
        )
        table.notes.append(
            f"Warning: {name}: {len(short_rows):,} row(s) from row {short_rows[0]} on have fewer cells than headings. "
            "The missing cells count as empty"
        )
    return table
