"""Frames with the names of their features, and the files that hold plain numbers."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import limits
from psych_core.errors import InputError, require
from psych_core.files.reading import decode

_TITLE_ROWS = 30
_NOT_NUMBERS = ["-nan(ind)", "nan(ind)", "-nan", "1.#QNAN", "-1.#IND"]  # As C++ on Windows prints NaN.


class Frames(NamedTuple):
    """`names` is empty where a file does not name its features. `seconds` is each frame's time, if known."""

    values: Float[np.ndarray, "frames features"]
    names: tuple[str, ...] = ()
    seconds: Float[np.ndarray, "frames"] | None = None


def checked(frames: Frames, name: str | Path) -> Frames:
    """Makes a frame with any bad value a failed one, and refuses frames of which none is usable."""
    check_size(name, *frames.values.shape)
    with np.errstate(over="ignore"):
        values = np.array(frames.values, np.float32)
    values[~np.isfinite(values).all(1)] = np.nan
    require(np.isfinite(values).any(), f"{name} has no usable frame.")
    return frames._replace(values=values)


def check_size(name: str | Path, frames: float, features: int = 1) -> None:
    """Refuses a clip past the limits."""
    limits.check(str(name), frames, limits.FRAMES, "frames")
    limits.check(str(name), features, limits.FEATURES, "features")


def read_array(path: Path, features: int | None = None) -> Frames:
    """A `.npy` of (frames, features); a vector is one frame. Given `features`, it may be stored the other way round."""
    limits.check(str(path), path.stat().st_size, limits.RECORDING_BYTES, "bytes")
    try:
        array = np.atleast_2d(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path} is not a NumPy array of numbers, or is damaged.") from None
    require(array.ndim == 2 and array.dtype.kind in "fiub", f"{path} must hold numbers as (frames, features).")
    return checked(Frames(array.T if array.shape[0] == features != array.shape[1] else array), path)


def read_numbers(
    content: bytes, name: str | Path, encoding: str, is_heading: Callable[[str], bool]
) -> pd.DataFrame | None:
    """A long CSV whose header has a cell that `is_heading`; None if none has. Headings come in lower case.

    A column of words is NaN, as are the cells that a cut-off row lacks.
    """
    check_size(name, content.count(b"\n") - _TITLE_ROWS)
    lines = io.StringIO(decode(content, name, encoding), newline=None)
    for line in (lines.readline() for _ in range(_TITLE_ROWS)):
        separator = max(",;\t|", key=line.count)
        headings = [cell.strip(" '\"\n\xa0").lower() for cell in line.split(separator)]
        if any(map(is_heading, headings)):
            break
    else:
        return None
    check_size(name, 0, len(headings))
    body = lines.read().replace(line, "")  # Files that were joined repeat their header.
    body = body if separator == "," else re.sub(r"(?<=\d),(?=\d)", ".", body)
    try:
        # One spare column takes a separator at the end of a row.
        options = {"names": range(len(headings) + 1), "na_values": _NOT_NUMBERS, "low_memory": False}
        table = pd.read_csv(io.StringIO(body), sep=separator, skipinitialspace=True, **options)
        fits = isinstance(table.index, pd.RangeIndex) and table.pop(len(headings)).isna().all()
    except pd.errors.ParserError:
        fits = False
    require(fits, f"{name}: rows have more cells than the header. With decimal commas, the file is ambiguous.")
    table = table.dropna(how="all")
    for column in table.select_dtypes(exclude="number"):
        numbers = pd.to_numeric(table[column].astype(str).str.strip().str.replace("−", "-"), errors="coerce")
        words = (numbers.isna() & table[column].notna()).iloc[:-1]  # The last row may be cut off anywhere.
        require(numbers.isna().all() or not words.any(), f"{name}: {headings[column]} has a cell that is not a number.")
        table[column] = numbers
    table = table.replace([np.inf, -np.inf], np.nan).set_axis(headings, axis=1)
    return table.drop(columns="", errors="ignore")
