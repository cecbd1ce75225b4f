"""Reads columns of measurements, whose numbers may have a decimal point or comma and marks between the thousands."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from psych_core.errors import InputError
from psych_core.files.cells import number

# For each decimal mark, this matches a number with the other mark, a space or an apostrophe between its thousands.
_GROUPED = {
    ".": re.compile(r"[-−+]?[1-9]\d{0,2}([, '’])\d{3}(?:\1\d{3})*(?:\.\d+)?"),
    ",": re.compile(r"[-−+]?[1-9]\d{0,2}([. '’])\d{3}(?:\1\d{3})*(?:,\d+)?"),
}
_AMBIGUOUS = re.compile(r"[-−+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMALS = re.compile(r"[-−+]?[\d., '’]*([.,])\d+(?:[eE][-+]?\d+)?")


def is_ambiguous(cell: str) -> bool:
    """Tells whether a cell's one mark could be a decimal mark or set the thousands apart, as in `1,242`."""
    return bool(_AMBIGUOUS.fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Returns the marks that some cells show to be decimal marks, as `0,5` and `1.350,11` do for the comma."""
    marks = set()
    for cell in cells:
        match = _WITH_DECIMALS.fullmatch(cell)
        if match and cell.count(match[1]) == 1 and not is_ambiguous(cell):
            marks.add(match[1])
    return marks


def measurement(cell: str, column: str, decimal_mark: str) -> float:
    """Parses a number. `decimal_mark` settles an ambiguous one, which raises InputError if the mark is empty."""
    cell = unicodedata.normalize("NFKC", cell)
    needs_the_mark = is_ambiguous(cell)
    if needs_the_mark and not decimal_mark:
        raise InputError(
            f"in column {column}, {cell} may have decimals or thousands. Save the table without thousands separators, "
            "and with decimal points."
        )
    for mark in [decimal_mark] if needs_the_mark else _GROUPED:
        grouped = _GROUPED[mark].fullmatch(cell)
        if grouped:
            return number(cell.replace(grouped[1], ""), column)
    return number(cell, column)


def numbers_in(column: pd.Series) -> pd.Series:
    """Returns a covariate's cells as numbers, with NaN for a cell that holds anything else.

    If no cell shows the decimal mark, `45,000` has thousands beside whole numbers, and decimals otherwise.
    """
    cells = column.dropna().astype(str).unique()
    marks = decimal_marks(cells)
    has_whole_numbers = any(cell.isdigit() for cell in cells)
    values = {}
    for cell in cells:
        decimal_mark, other_mark = (",", ".") if "," in cell else (".", ",")
        has_thousands = decimal_mark not in marks and (bool(marks) or has_whole_numbers)
        with contextlib.suppress(InputError):
            values[cell] = measurement(cell, "", other_mark if has_thousands else decimal_mark)
    return column.astype(str).map(values).astype(float)
