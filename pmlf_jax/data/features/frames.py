"""Holds a clip's features frame by frame, and reads them from NumPy and CSV files."""

import functools
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import limits
from psych_core.errors import InputError, require
from psych_core.files.headers import TITLE_ROWS, guess_separator
from psych_core.files.reading import decode

_NOT_NUMBERS = ["-nan(ind)", "nan(ind)", "-nan", "1.#QNAN", "-1.#IND"]  # C++ on Windows prints NaN in these ways.
_ROWS_THAT_SHOW_A_FORMAT = 10


class Frames(NamedTuple):
    """The features of one clip, frame by frame.

    Attributes:
        values: A row of features for each frame. A failed frame is all NaN.
        names: The name of each feature. It is empty if the file does not name them.
        seconds: The time of each frame, if it is known.
    """

    values: Float[np.ndarray, "frames features"]
    names: tuple[str, ...] = ()
    seconds: Float[np.ndarray, "frames"] | None = None


def checked(frames: Frames, name: str | Path) -> Frames:
    """Returns the frames in float32, with every frame that has a NaN or infinite value set wholly to NaN.

    Raises InputError, naming the file `name`, if the clip is too large or has no usable frame.
    """
    check_size(name, *frames.values.shape)
    with np.errstate(over="ignore"):
        values = np.array(frames.values, np.float32)
    values[~np.isfinite(values).all(1)] = np.nan
    require(np.isfinite(values).any(), f"{name} has no usable frame.")
    return frames._replace(values=values)


def check_size(name: str | Path, frames: float, features: int = 1) -> None:
    """Raises InputError if the clip `name` has more frames or features than the limits allow."""
    limits.check(str(name), frames, limits.FRAMES, "frames")
    limits.check(str(name), features, limits.FEATURES, "features")


def short_name(name: str | Path) -> str:
    """Returns a file's name with that of its folder, which is how a warning names it."""
    return "/".join(Path(name).parts[-2:])


def read_array(path: Path, features: int | None = None) -> Frames:
    """Reads a `.npy` file of shape (frames, features). A vector counts as one frame.

    If the expected number of `features` is given, an array of shape (features, frames) is accepted too.
    """
    limits.check(str(path), path.stat().st_size, limits.RECORDING_BYTES, "bytes")
    try:
        array = np.atleast_2d(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path} is not a NumPy array of numbers, or is damaged.") from None
    require(array.ndim == 2 and array.dtype.kind in "fiub", f"{path} must hold numbers as (frames, features).")
    is_transposed = array.shape[0] == features != array.shape[1]
    return checked(Frames(array.T if is_transposed else array), path)


def read_numbers(
    content: bytes, name: str | Path, encoding: str, is_heading: Callable[[str], bool], counts: Counter[str]
) -> pd.DataFrame | None:
    """Parses a long CSV file of numbers, and returns a table whose headings are in lower case.

    A column of words becomes NaN, as do the cells of a cut-off row from the cut on.

    Args:
        content: The file's bytes.
        name: The file's name, for messages.
        encoding: The file's text encoding.
        is_heading: Tells whether a lower-case cell is a known heading. The header is the first line that has one.
        counts: A counter to which a warning is added if the last row is cut off.

    Returns:
        The table, or None if no line near the top of the file has a known heading.
    """
    check_size(name, content.count(b"\n") - TITLE_ROWS)
    lines = io.StringIO(decode(content, name, encoding), newline=None)
    for _ in range(TITLE_ROWS):
        line = lines.readline()
        guess = guess_separator(functools.partial(_split_headings, line), lambda cells: any(map(is_heading, cells)))
        if guess:
            break
    else:
        return None
    separator, header = guess
    headings = list(header.cells)
    check_size(name, 0, len(headings))
    body = lines.read().replace(line, "")  # Files that were joined repeat their header.
    if separator != ",":
        body = re.sub(r"(?<=\d),(?=\d)", ".", body)  # Decimal commas become points.
    if _is_cut_off(body, separator, headings):
        counts[f"Warning: the last row is cut off, {short_name(name)}"] += 1
        if not body.endswith("\n"):  # What is left of the last cell may look like a number, but is another one.
            body = body[: max(body.rfind(separator), body.rfind("\n")) + 1]
    try:
        # One spare column takes a separator at the end of a row.
        options = {"names": range(len(headings) + 1), "na_values": _NOT_NUMBERS, "low_memory": False}
        table = pd.read_csv(io.StringIO(body), sep=separator, skipinitialspace=True, **options)
        rows_fit_header = isinstance(table.index, pd.RangeIndex) and table.pop(len(headings)).isna().all()
    except pd.errors.ParserError:
        rows_fit_header = False
    require(
        rows_fit_header, f"{name}: rows have more cells than the header. With decimal commas, the file is ambiguous."
    )
    table = table.dropna(how="all")
    for column in table.select_dtypes(exclude="number"):
        numbers = pd.to_numeric(table[column].astype(str).str.strip().str.replace("−", "-"), errors="coerce")
        is_word = (numbers.isna() & table[column].notna()).iloc[:-1]  # The last row may be cut off anywhere.
        require(
            numbers.isna().all() or not is_word.any(), f"{name}: {headings[column]} has a cell that is not a number."
        )
        table[column] = numbers
    table = table.replace([np.inf, -np.inf], np.nan).set_axis(headings, axis=1)
    return table.drop(columns="", errors="ignore")


def _is_cut_off(body: str, separator: str, headings: list[str]) -> bool:
    """Returns whether the last row of a CSV file's body lacks cells, or ends within a number.

    The second shows where the file lacks its final line break, and the number is shorter than the rows above write it.
    """
    is_ended = body.endswith("\n")
    lines = body.rstrip("\n ").rsplit("\n", _ROWS_THAT_SHOW_A_FORMAT + 1)[-_ROWS_THAT_SHOW_A_FORMAT - 1 :]
    *above, last = (line.rstrip("" if is_ended else f"{separator} ").split(separator) for line in lines)
    if last == [""]:
        return False
    if len(last) < min([sum(map(bool, headings)), *map(len, above[-1:])]):
        return True
    if is_ended or len(above) < _ROWS_THAT_SHOW_A_FORMAT:
        return False
    lengths_after_the_point = {len(row[-1].partition(".")[2]) for row in above}
    return len(lengths_after_the_point) == 1 and len(last[-1].partition(".")[2]) < min(lengths_after_the_point)


def _split_headings(line: str, separator: str) -> list[list[str]]:
    """Returns a line as a table of one row, whose cells are in lower case and have no quotes or padding."""
    return [[cell.strip(" '\"\n\xa0").lower() for cell in line.split(separator)]]
