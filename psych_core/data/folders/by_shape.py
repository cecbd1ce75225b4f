"""Finds the ids in a folder of recordings that has no table and no layout, from the shape of the folder itself."""

import re
from collections import Counter
from collections.abc import Sequence

from psych_core.data.folders.names import KINDS, Classes, Known, Name
from psych_core.data.folders.patterns import Span
from psych_core.errors import InputError

# A folder with such a name holds many people's files.
_SHARED_FOLDER = re.compile(
    rf"{KINDS.pattern}|recordings?|clips?|data|raw|files|media|train(?:ing)?|dev|val(?:idation)?|test", re.IGNORECASE
)


def with_own_ids(names: Sequence[Name], known: Known, folder_name: str) -> list[Name]:
    """Returns the names with their ids. Raises InputError if a folder could be one person's or many people's.

    An id is what remains of a path without its class, its task and folders such as `audio`. If nothing remains, it is
    `folder_name`.
    """
    classes = Classes(known.classes)
    labelled = [name.read_as(classes.spans_in(name), "") for name in names]
    remains = [_remains(name, known.tasks) for name in labelled]
    paths = [tuple(name.stem[start:end] for _, start, end in spans) for name, spans in zip(names, remains, strict=True)]
    level = _level_of_ids(paths)
    if level is None:
        level = _without_evidence(labelled, remains, paths)
    read = []
    for name, spans, path in zip(labelled, remains, paths, strict=True):
        place = min(level, len(path) - 1)
        example = path[place] if path else folder_name
        repeats = re.finditer(rf"(?<=/){re.escape(example)}(?=[_\-. ]|$)", name.stem, re.IGNORECASE)
        ids = {*spans[place : place + 1], *(Span("id", *repeat.span()) for repeat in repeats)} if path else set()
        read.append(name.read_as([*name.spans, *ids], example))
    return read


def _remains(name: Name, tasks: Sequence[str]) -> list[Span]:
    """Returns the parts of a path that could be its id, with at most one for each folder and for the file's name."""
    taken = [(span.start, span.end) for span in name.spans]
    for task in sorted(tasks, key=len, reverse=True):
        spelled = r"[_\-. ]?".join(map(re.escape, task.split()))
        match = re.search(rf"(?<![^/_\-. ]){spelled}[\d_\-. ]*(?=$|/)", name.stem, re.IGNORECASE)
        match = match or re.search(rf"(?<![^/]){spelled}(?=[_\-. ])", name.stem, re.IGNORECASE)
        if match:
            taken.append(match.span())
            break
    masked = name.stem
    for start, end in taken:
        masked = masked[:start] + "\0" * (end - start) + masked[end:]
    spans: list[Span] = []
    for part in re.finditer("[^/]+", masked):
        piece = re.search(r"[^\0_\-. ](?:[^\0]*[^\0_\-. ])?", part[0])
        is_shared = part.end() < len(masked) and _SHARED_FOLDER.fullmatch(part[0])
        # A file whose name begins with its folder's, as in `p01/p01_2.wav`, says nothing new about its person.
        folder = masked[spans[-1].start : spans[-1].end] if spans else "/"
        if piece and not is_shared and not re.match(rf"{re.escape(folder)}(?![^\0_\-. ])", piece[0], re.IGNORECASE):
            spans.append(Span("id", part.start() + piece.start(), part.start() + piece.end()))
    return spans


def _level_of_ids(paths: Sequence[tuple[str, ...]]) -> int | None:
    """Returns the depth of the first folders whose content has the same names in each, as people's folders do."""
    for level in range(max(map(len, paths)) - 1):
        pairs = {path[level : level + 2] for path in paths if len(path) > level + 1}
        folders_with = Counter(inner for _, inner in pairs)
        if 2 * sum(folders_with[inner] > 1 for _, inner in pairs) > len(pairs):
            return level
    return None


def _without_evidence(names: Sequence[Name], remains: Sequence[list[Span]], paths: Sequence[tuple[str, ...]]) -> int:
    """Returns the depth of the ids if it makes no difference to who is who, and otherwise refuses the folder."""
    sizes = Counter(path[0] for path in set(paths) if path)
    for name, spans, path in zip(names, remains, paths, strict=True):
        if len(path) > 1 and sizes[path[0]] > 1:
            by_folder, by_file = (name.read_as([*name.spans, span], "").pattern() for span in (spans[0], spans[-1]))
            raise InputError(
                f"{name.path} can be read in two ways. If {path[0]} is one person, pass "
                f"--config.data.layout='{by_folder}'. If {path[-1]} is, pass --config.data.layout='{by_file}'."
            )
    return 0
