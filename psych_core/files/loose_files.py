"""Matches the files in a folder to the ids in a table of labels."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from psych_core.errors import require
from psych_core.files import tables
from psych_core.files.cells import id_key, plain
from psych_core.files.reading import find, is_hidden

_BETWEEN_WORDS = r"[_\-. ]"
_TABLE_NAMES = ("labels", "label", "scores", "participants")


class MatchedFile(NamedTuple):
    """A file that belongs to an id.

    Attributes:
        path: The file's path.
        rest: The words of the path besides the id and the ending, such as `interview 2` for `p01/interview_2.mp4`.
    """

    path: Path
    rest: str


def labels_table(folder: Path) -> Path | None:
    """Returns the table of labels at the top of a folder, or None if there is no table.

    A table with a name such as `labels` or `scores` is preferred. Raises InputError if several tables qualify.
    """
    visible = [file for file in sorted(folder.iterdir()) if not is_hidden(file)]
    table_files = [file for file in visible if file.suffix.lower() in tables.SUFFIXES]
    named = [file for file in table_files if plain(file.stem) in _TABLE_NAMES] or table_files
    require(len(named) < 2, f"{folder} has several tables. Name the one with the labels, or call it labels.csv.")
    return named[0] if named else None


def files_with(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Returns the files at any depth under a folder that have one of the given endings."""
    return [file for file in find(folder, "*") if file.suffix.lower() in suffixes]


def by_owner(
    folder: Path, files: Iterable[Path], ids: Iterable[str]
) -> tuple[dict[str, list[MatchedFile]], list[Path]]:
    """Assigns files to ids. Returns the files of each id, keyed by its `id_key`, and the files that match no id.

    An id matches a folder's name, or the start of a name up to a separator. The outermost part of the path that
    matches decides, and within that part the longest id wins.
    """
    keys = set(map(id_key, ids))
    files_by_id: dict[str, list[MatchedFile]] = {}
    unmatched = []
    for file in files:
        parts = file.relative_to(folder).with_suffix("").parts
        key = next((key for part in parts for key, _ in _starts(part) if key in keys), None)
        if key is None:
            unmatched.append(file)
            continue
        rests = (next((rest for start, rest in _starts(part) if start == key), part) for part in parts)
        files_by_id.setdefault(key, []).append(MatchedFile(file, words(" ".join(rests))))
    return files_by_id, unmatched


def words(name: str) -> str:
    """Returns a file's name with its separators replaced by spaces."""
    return " ".join(re.sub(r"[_.]|(?<!\w)-|-(?![^\W\d])", " ", name).split())


def listed(paths: Collection[object], most: int = 5) -> str:
    """Joins the first few paths with commas for a message, and says how many more there are."""
    names = [str(path) for path in paths]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _starts(name: str) -> list[tuple[str, str]]:
    """Returns each way to cut a name at a separator into an id's key and the rest, with the longest id first."""
    cuts = [len(name), *reversed([separator.start() for separator in re.finditer(_BETWEEN_WORDS, name)])]
    return [(id_key(name[:cut]), name[cut + 1 :]) for cut in cuts]
