"""Interprets what people type into a table's cells: names, ids, numbers and splits."""

import functools
import html
import math
import re
import unicodedata
from collections.abc import Collection

from psych_core.errors import InputError

_EMPTY = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", ".", "#null!"})
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"})
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,6}|#x[0-9a-fA-F]{1,5});")
_BREAK = re.compile(r"<br ?/?>|</(?:p|div|li)>|_x000[AD]_", re.IGNORECASE)
_STYLED = re.compile(r"<(?:p|div|span)(?: [^<>]{0,400})?>|</?(?:span|b|i|u|em|strong)>", re.IGNORECASE)
_CONTROL = re.compile(r"\x1b\[[\d;]{0,20}m|\x00")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("dev", "development", "val", "valid", "validation"), "dev"
)


@functools.lru_cache(maxsize=4096)  # Every cell is looked up by its column's name.
def plain(name: str) -> str:
    """Returns a name without case, spaces and punctuation, so that `Work & Interests` equals `work_interests`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_empty(cell: str) -> bool:
    """Tells whether a cell is blank or holds a usual mark for a missing value, such as `NA` or `-`."""
    cell = cell.strip().casefold()
    return cell in _EMPTY or bool(re.fullmatch(r"\.[a-z]", cell))  # Stata's missing values are .a to .z.


def is_code(cell: str, codes: Collection[str]) -> bool:
    """Tells whether a cell holds one of the user's codes for "not assessed", however the number is written."""
    return bool(codes) and id_key(cell.replace("−", "-")) in map(id_key, codes)


def is_missing(cell: str, codes: Collection[str]) -> bool:
    """Tells whether a cell is empty, or holds a spreadsheet's error or one of the user's codes for "not assessed".

    Codes from 0 to 98 do not count, since such a number could be a real age, sex or class.
    """
    return (
        is_empty(cell)
        or cell in _SPREADSHEET_ERRORS
        or (is_code(cell, codes) and not re.fullmatch(r"[0-8]?\d|9[0-8]", id_key(cell)))
    )


def unescaped(text: str) -> str:
    """Returns a text without the HTML of a survey's text field, Excel's line-break escapes or terminal colours."""
    text = _STYLED.sub("", _BREAK.sub("\n", _CONTROL.sub("", text)))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def identifier(cell: str) -> str:
    """Returns the id in a cell, without Excel's trailing `.0` or the apostrophe that marks a formula as text."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", re.sub(r"^'(?=[=+\-@])", "", cell.strip()))


def category(cell: str) -> str:
    """Returns the name of a class, task or subgroup with its accents, character widths and spaces normalised."""
    return " ".join(identifier(unicodedata.normalize("NFKC", cell)).split())


def spelling_key(name: str) -> str:
    """Returns a key that `MD`, `md` and `MD.` share. Unlike `plain`, it keeps `A+` and `A-` apart."""
    return name.casefold().rstrip(".。")


@functools.lru_cache(maxsize=4096)  # An id is looked up again for each of its files and rows.
def id_key(name: str) -> str:
    """Returns a key for comparing ids that ignores case and leading zeros, which spreadsheets drop: `007A` is `7a`."""
    return re.sub(r"^0+(?=\d)", "", unicodedata.normalize("NFKC", identifier(name)).casefold())


def number(cell: str, column: str) -> float:
    """Parses a cell as a number with a decimal point or comma, and returns NaN for an empty cell.

    Raises InputError, naming `column`, if the cell holds anything but a finite number.
    """
    if is_empty(cell):
        return math.nan
    try:
        value = float(unicodedata.normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.inf
    if not math.isfinite(value):
        raise InputError(f"column {column} does not hold a number.")
    return value


def split_name(cell: str) -> str:
    """Returns `train`, `dev` or `test` for any usual name of that split, and an empty string for an empty cell."""
    if not is_empty(cell) and plain(cell) not in _SPLITS:
        raise InputError("split must be train, dev (or val) or test.")
    return _SPLITS.get(plain(cell), "")
