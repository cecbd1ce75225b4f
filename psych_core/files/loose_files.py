"""A folder of files and a table of labels: which files are whose."""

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
    """A file, and the words of its path besides the id and the ending: `interview 2` for `p01/interview_2.mp4`."""

    path: Path
    rest: str


def labels_table(folder: Path) -> Path | None:
    """The table at the top of a folder that is named `labels`, or else the only one there."""
    found = [
        file for file in sorted(folder.iterdir()) if file.suffix.lower() in tables.SUFFIXES and not is_hidden(file)
    ]
    named = [file for file in found if plain(file.stem) in _TABLE_NAMES] or found
    require(len(named) < 2, f"{folder} has several tables. Name the one with the labels, or call it labels.csv.")
    return named[0] if named else None


def files_with(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files at any depth that have one of those endings."""
    return [file for file in find(folder, "*") if file.suffix.lower() in suffixes]


def by_owner(
    folder: Path, files: Iterable[Path], ids: Iterable[str]
) -> tuple[dict[str, list[MatchedFile]], list[Path]]:
    """Each id's files, by its `id_key`, and the files that are nobody's.

    An id is a folder's name, or the start of a name up to a separator. The outermost wins, and there the longest.
    """
    keys = set(map(id_key, ids))
    owned: dict[str, list[MatchedFile]] = {}
    others = []
    for file in files:
        parts = file.relative_to(folder).with_suffix("").parts
        key = next((key for part in parts for key, _ in _starts(part) if key in keys), None)
        if key is None:
            others.append(file)
            continue
        rests = (next((rest for start, rest in _starts(part) if start == key), part) for part in parts)
        owned.setdefault(key, []).append(MatchedFile(file, words(" ".join(rests))))
    return owned, others


def words(name: str) -> str:
    """A file's name with spaces for its separators."""
    return " ".join(re.sub(r"[_.]|(?<!\w)-|-(?![^\W\d])", " ", name).split())


def listed(paths: Collection[object], most: int = 5) -> str:
    """The first few, for a message."""
    names = [str(path) for path in paths]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _starts(name: str) -> list[tuple[str, str]]:
    """Each way to cut a name into an id and a rest, the longest id first."""
    cuts = [len(name), *reversed([found.start() for found in re.finditer(_BETWEEN_WORDS, name)])]
    return [(id_key(name[:cut]), name[cut + 1 :]) for cut in cuts]
