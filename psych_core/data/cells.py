"""What people type into cells: names, ids, numbers and splits."""

import functools
import math
import re
import unicodedata

from psych_core.errors import InputError

_EMPTY = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."})
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("dev", "development", "val", "valid", "validation"), "dev"
)


@functools.lru_cache(maxsize=4096)  # Every cell is looked up by its column's name.
def plain(name: str) -> str:
    """A name without case, spaces and punctuation: `Work & Interests` and `work_interests` agree."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_empty(cell: str) -> bool:
    """Whether a cell that should hold a value says that there is none."""
    return cell.strip().casefold() in _EMPTY


def identifier(cell: str) -> str:
    """An id as its owner meant it: without Excel's `.0`, or the apostrophe that keeps it from being a formula."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", re.sub(r"^'(?=[=+\-@])", "", cell.strip()))


def category(cell: str) -> str:
    """A class's, task's or subgroup's name, whichever way its accents, widths and spaces were typed."""
    return " ".join(identifier(unicodedata.normalize("NFKC", cell)).split())


def id_key(name: str) -> str:
    """What two spellings of one id share, since spreadsheets drop leading zeros: `007A` is `7a`."""
    return re.sub(r"^0+(?=\d)", "", unicodedata.normalize("NFKC", identifier(name)).casefold())


def number(cell: str, column: str) -> float:
    """The number in a cell, with a decimal point or comma; NaN if the cell is empty."""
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
    """`train`, `dev` or `test`; empty if the cell is."""
    if not is_empty(cell) and plain(cell) not in _SPLITS:
        raise InputError(f"split is {cell[:20]!r}; it must be train, dev (or val) or test.")
    return _SPLITS.get(plain(cell), "")
