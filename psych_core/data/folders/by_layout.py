"""Reads the paths of files by a layout that the user gave, or that a model was trained with."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from psych_core.data.folders.by_ids import Ids
from psych_core.data.folders.names import CLIP_FIELDS, Classes, Known, Name
from psych_core.data.folders.patterns import Layout, Reading
from psych_core.errors import InputError
from psych_core.files.cells import id_key, plain


def with_layouts(names: Sequence[Name], patterns: Sequence[str], known: Known, strict: bool = False) -> list[Name]:
    """Returns the names that fit a layout, read by the first that fits. Raises InputError if one fits in two ways.

    With `strict`, a `{label}` must be a known class and a `{task}` a known task. Otherwise those only settle doubts.
    """
    layouts, classes, tasks = list(map(Layout, patterns)), Classes(known.classes), set(map(plain, known.tasks))

    def is_usual(field: str, value: str) -> bool:
        if field == "label" and known.classes:
            return bool(classes.named(value))
        return plain(value) in tasks if field == "task" and tasks else True

    options = []
    for name in names:
        for allows, layout in itertools.product([is_usual] if strict else [is_usual, _anything], layouts):
            readings = layout.readings(name.stem, name.path.suffix, allows)
            if readings:
                options.append([_read(name, reading) for reading in readings])
                break
    ids = Ids(known.ids or [only.id for only, *others in options if not others])
    return [_settled(readings, ids) for readings in options]


def with_stored_layouts(names: Sequence[Name], known: Known) -> list[Name] | None:
    """Reads a new folder by the layouts of training, and returns None unless they explain every file."""
    patterns = [*known.layouts, *(layout.replace("{label}/", "") for layout in known.layouts if "{label}/" in layout)]
    # The pattern that says the most comes first, since `{id}` alone fits any name.
    patterns.sort(key=lambda pattern: -len(re.sub(r"\{\w+\}", "{}", pattern)))
    with contextlib.suppress(InputError):
        read = with_layouts(names, patterns, known, strict=True)
        # Files that differ only in what the layout ignores would be merged, which did not happen in training.
        shared = {word for pattern in patterns for word in re.findall(r"[^\W_]+", pattern.lower())}
        clips = Counter((id_key(name.id), str(name.fields), name.pattern(shared), name.path.suffix) for name in read)
        if read and len(read) == len(names) and max(clips.values()) == 1:
            return read
    return None


def _anything(field: str, value: str) -> bool:
    return True


def _read(name: Name, reading: Reading) -> Name:
    """Returns a name with its fields. Without a field `id`, the id is all of the path that does not name the clip."""
    values = name.read_as(reading, "").fields
    rest_of_path = name.without(span for span in reading if span.field in CLIP_FIELDS)
    return name.read_as(reading, values.get("id") or re.sub("/+", "/", rest_of_path).strip("/"))


def _settled(readings: list[Name], ids: Ids) -> Name:
    """Returns the one reading of a name that has a known id and numbered clips. Raises InputError if there are two."""
    readings = [name for name in readings if ids.named(name.id)] or readings
    numbered = [name for name in readings if all(name.fields.get(field, "0").isdigit() for field in ("clip", "part"))]
    first, *others = numbered or readings
    for other in others:
        if other.fields != first.fields:
            one, another = (", ".join(map("=".join, name.fields.items())) for name in (first, other))
            raise InputError(
                f"{first.path} fits data.layout in two ways: with {one}, or with {another}. Spell out more of the "
                "name in the layout, or list the ids in labels.csv."
            )
    return first
