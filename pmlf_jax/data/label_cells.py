"""Reads the classes in a column of labels, however they are spelled and separated."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from psych_core.files.cells import category, is_missing, plain, spelling_key, unescaped

_BETWEEN_LABELS = re.compile(r"[;；]")
_MAYBE_BETWEEN_LABELS = re.compile(r"[|+,，、]")


def is_blank(cell: str, codes: Collection[str]) -> bool:
    """Returns whether a cell stands for a missing value. `None` does not, because it can be a class or an answer."""
    return is_missing(cell, codes) and plain(cell) != "none"


def classes_by_cell(cells: list[str], codes: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Returns the classes that each distinct cell of a label column names, in their commonest spelling.

    A semicolon always separates classes. A comma, a plus or a bar does so only between classes that also occur by
    themselves.
    """

    def parts(text: str, between: re.Pattern[str]) -> list[str]:
        return [category(name) for name in between.split(text)]

    def listed_names(cell: str) -> list[str]:
        if is_blank(cell, codes):
            return []
        return [name for name in parts(unescaped(cell), _BETWEEN_LABELS) if name]

    listed = {cell: listed_names(cell) for cell in set(cells)}
    standalone_names = {name.casefold() for names in listed.values() for name in names}

    def classes(name: str) -> list[str]:
        inner = parts(name, _MAYBE_BETWEEN_LABELS)
        return inner if all(part.casefold() in standalone_names for part in inner) else [name]

    names = {
        cell: [class_name for name in cell_names for class_name in classes(name)] for cell, cell_names in listed.items()
    }
    spellings = commonest_spellings(name for cell in cells for name in names[cell])
    return {
        cell: tuple(sorted({spellings[spelling_key(name)] for name in cell_names}))
        for cell, cell_names in names.items()
    }


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """Returns the commonest spelling of each name, by its `spelling_key`."""
    return {spelling_key(name): name for name, _ in reversed(Counter(names).most_common())}
