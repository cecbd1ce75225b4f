"""Finds the ids of a table of labels in the paths of files, and refuses a folder in which they stand in two places."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from psych_core.data.folders.names import WORD, Name, runs_of_words
from psych_core.data.folders.patterns import Span
from psych_core.errors import InputError
from psych_core.files.cells import id_key, identifier

_RUN = re.compile(r"[^\W\d_]+|\d+|\+")
_MOST_WORDS = 8
_MOST_OF_THEM = 0.8


class Ids:
    """The ids of a table, which a file may spell with other case, separators or leading zeros: `P-01` is `p1`."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._by_key: dict[str, dict[str, str]] = defaultdict(dict)
        for name in filter(_loose_key, map(identifier, ids)):
            self._by_key[_loose_key(name)].setdefault(id_key(name), name)
        self.count = sum(map(len, self._by_key.values()))
        self.most_words = min(max((key.count(" ") + 1 for key in self._by_key), default=0), _MOST_WORDS)

    def named(self, text: str) -> str:
        """Returns the id that a text spells, or an empty string. Among ids that look alike, it must be exact."""
        alike = self._by_key.get(_loose_key(text))
        if not alike:
            return ""
        return min(alike.values()) if len(alike) == 1 else alike.get(id_key(text), "")


class _Match(NamedTuple):
    """An id in a path. `depth` counts the folders above it, and is -1 in the file's own name."""

    id: str
    span: Span
    depth: int
    words_before: int


_Choice = dict[int, _Match]  # This is one way of reading a folder: the match that counts, by the number of the file.


def with_ids(names: Sequence[Name], ids: Ids) -> list[Name]:
    """Returns the names that hold one of the ids, read with that id. Raises InputError if that can be done in two ways.

    The id is looked for in the same way in every path, and the way that finds the most ids is taken.
    """
    matches = [list(_matches(name.stem, ids)) for name in names]
    usual, *others = _choices(matches)
    others = [choice for choice in others if _is_plausible(choice, len(names), ids.count)]
    chosen = max([usual, *others], key=_ids_found)
    for rival in (usual, *others):
        disputed = [file for file, match in rival.items() if chosen.get(file, match).id != match.id]
        is_as_good = _ids_found(rival) >= _ids_found(chosen) / (1 if chosen is usual else 2)
        is_a_slip = 2 * len(disputed) < len(rival.keys() & chosen.keys())  # One file lies in somebody else's folder.
        if disputed and (is_as_good or is_a_slip):
            raise _two_readings(names[disputed[0]], chosen[disputed[0]], rival[disputed[0]])
    read = []
    for file, match in chosen.items():
        # A file's name may repeat its folder's id.
        spans = {other.span for other in matches[file] if other.id == match.id and not other.words_before}
        read.append(names[file].read_as(spans | {match.span}, match.id))
    return read


def _matches(stem: str, ids: Ids) -> Iterator[_Match]:
    """Yields each id in a path, from left to right. Of two that start at the same place, it is the longer one."""
    reached = 0
    for start, end in runs_of_words(stem, ids.most_words):
        name = ids.named(stem[start:end]) if start >= reached else ""
        if name:
            reached = end
            depth = stem.count("/", 0, start) if "/" in stem[end:] else -1
            yield _Match(name, Span("id", start, end), depth, len(WORD.findall(stem[:start].rpartition("/")[2])))


def _choices(matches: list[list[_Match]]) -> list[_Choice]:
    """Returns the ways of reading a folder. In the first and usual one, the id begins the outermost name with an id."""
    outermost: _Choice = {}
    innermost: _Choice = {}
    anywhere: _Choice = {}
    by_position: dict[tuple[int, int], _Choice] = defaultdict(dict)
    for file, in_path in enumerate(matches):
        for match in in_path:
            if not match.id.isdigit():  # A number may as well be part of a date.
                anywhere.setdefault(file, match)
            if match.words_before:
                by_position[match.depth, match.words_before].setdefault(file, match)
            else:
                outermost.setdefault(file, match)
                innermost[file] = match
    return [outermost, innermost, anywhere, *by_position.values()]


def _is_plausible(choice: _Choice, files: int, ids: int) -> bool:
    """Tells whether a way of reading is worth weighing. A number within names is an id only if it nearly always is."""
    is_inner_number = any(match.words_before and match.id.isdigit() for match in choice.values())
    return not is_inner_number or (len(choice) >= _MOST_OF_THEM * files and _ids_found(choice) >= _MOST_OF_THEM * ids)


def _ids_found(choice: _Choice) -> int:
    return len({match.id for match in choice.values()})


def _two_readings(name: Name, first: _Match, second: _Match) -> InputError:
    """Returns the refusal of a path with two ids, which gives the layout for each."""
    one, other = (name.read_as([match.span], match.id).pattern() for match in (first, second))
    return InputError(
        f"{name.path} can be read in two ways. If it belongs to {first.id[:40]}, pass --config.data.layout='{one}'. "
        f"If it belongs to {second.id[:40]}, pass --config.data.layout='{other}'. If it is misplaced, move it."
    )


@functools.lru_cache(maxsize=65_536)
def _loose_key(text: str) -> str:
    runs = _RUN.findall(unicodedata.normalize("NFKC", text).casefold())
    return " ".join(run.lstrip("0") or "0" for run in runs)
