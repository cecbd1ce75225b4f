"""Matches the paths of files to a pattern such as `{label}/{id}_{task}.wav`, in every way that is possible."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from psych_core.errors import require

ANYTHING = "*"
_ANY_FOLDERS = "**/"
_PIECE = re.compile(r"(\{\w+\}|\*\*/|\*)")
_ENDING = re.compile(r"\.(?:\*|[a-zA-Z0-9]{1,5})$")
_MOST_FIELDS = 12

Allows = Callable[[str, str], bool]  # It tells whether a field, such as `label`, may have a value.


class Span(NamedTuple):
    """The part of a path, from `start` up to `end`, that a field stands for."""

    field: str
    start: int
    end: int


Reading = tuple[Span, ...]


class Layout:
    """A pattern for paths. `{name}` is a field, `*` is anything within one name, and `**/` is any number of folders.

    Letter case is ignored. A pattern without an ending, or with `.*`, fits files of every kind.

    Attributes:
        pattern: The pattern, as it was given.
        fields: The names of its fields.
    """

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern.strip().replace("\\", "/").removeprefix("./")
        ending = _ENDING.search(self.pattern)
        self._suffix = ending[0].lower() if ending and ending[0] != ".*" else ""
        self._pieces = [piece for piece in _PIECE.split(_ENDING.sub("", self.pattern).lower()) if piece]
        self.fields = {piece[1:-1] for piece in self._pieces if piece.startswith("{")}
        has_stray_brace = re.search("[{}]", _PIECE.sub("", self.pattern))
        require(
            self._pieces and not has_stray_brace and len(_PIECE.findall(self.pattern)) <= _MOST_FIELDS,
            f"data.layout: {pattern!r} must be a pattern such as {{label}}/{{id}}_{{task}}.wav.",
        )

    def readings(self, stem: str, suffix: str, allows: Allows) -> list[Reading]:
        """Returns each way in which a path fits the pattern. `stem` is the path without its ending, `suffix`."""
        if self._suffix not in ("", suffix.lower()):
            return []

        @functools.cache
        def rests(number: int, start: int) -> list[Reading]:
            """Returns the ways in which the pieces from `number` on fit the path from `start` on."""
            if number == len(self._pieces):
                return [()] if start == len(stem) else []
            piece, found = self._pieces[number], []
            field = piece[1:-1] if piece.startswith("{") else ""
            for end in self._ends(number, stem, start):
                later = rests(number + 1, end)
                if later and not field:
                    found += later
                elif later and allows(field, stem[start:end]):
                    found += [(Span(field, start, end), *rest) for rest in later]
            return list(dict.fromkeys(found))[:100]

        return [reading for reading in rests(0, 0) if _repeats_agree(stem, reading)]

    def _ends(self, number: int, stem: str, start: int) -> list[int]:
        """Returns the positions at which a piece of the pattern can end, if it begins at `start`."""
        piece = self._pieces[number]
        if piece == _ANY_FOLDERS:
            return [start, *(place + 1 for place in range(start, len(stem)) if stem[place] == "/")]
        if not _PIECE.fullmatch(piece):
            return [start + len(piece)] if stem[start : start + len(piece)].lower() == piece else []
        end_of_name = (stem + "/").index("/", start)
        ends = range(start + (piece != ANYTHING), end_of_name + 1)
        following = self._pieces[number + 1][0] if number + 1 < len(self._pieces) else ""
        return [end for end in ends if following in ("{", "*", stem[end : end + 1].lower())]


def _repeats_agree(stem: str, reading: Reading) -> bool:
    """Tells whether a field that a pattern has twice, as in `{id}/{id}.wav`, has the same value in both places."""
    values = {(span.field, stem[span.start : span.end].lower()) for span in reading}
    return len(values) == len({span.field for span in reading})
