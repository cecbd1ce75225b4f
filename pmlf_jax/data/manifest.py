"""A user's manifest: a table with a row for each clip."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, Index, Source, read_audio, read_face
from pmlf_jax.data.features.frames import read_array
from pmlf_jax.data.paradigm import MODALITIES
from psych_core.data.cells import category, id_key, is_empty, plain
from psych_core.data.examples import Identity, IdentityColumns
from psych_core.data.files import beside, read_text
from psych_core.data.tables import Row, Table, read_table
from psych_core.errors import Problems, require

_BETWEEN_LABELS = re.compile(r"[;|+,；，、]")
_ONLY_TASK = "recording"


def open_manifest(path: Path, config: ClipDataConfig) -> Table:
    """A manifest's rows."""
    return read_table(path, [config.id_column, "label", "task", "clip", *MODALITIES], config.encoding)


def read_manifest(path: Path, config: ClipDataConfig, training: bool = True) -> Index:
    """Outside `training`, labels, splits and descriptions are not looked at."""
    table = open_manifest(path, config)
    identity_of, _ = IdentityColumns(table, config), table.column(config.id_column)
    label = table.column("label") if training else None
    text = table.find("text") if config.text_column == "text" else table.column(config.text_column)
    require(table.find("face", "audio") or text, f"{path}: no column named face, audio or text.")
    columns = {"face": "face", "audio": "audio", "text": text, "description": "description" if training else None}
    class_names = _spellings(name for row in table.rows for name in _labels(row[label]))
    task_names = _spellings(category(row["task"]) for row in table.rows)

    numbers: dict[str, int] = {}
    identities: list[Identity] = []
    labels: list[tuple[str, ...]] = []
    sources: dict[tuple[int, str, int, str], Source] = {}
    counts, problems = Counter[str](), Problems()
    for place, row in enumerate(table.rows):
        with problems.at(row.place):
            identity = identity_of(row if training else Row(row.place, row.cells | {"split": ""}), place)
            own = tuple(sorted({class_names[name.casefold()] for name in _labels(row[label])}))
            example = numbers.setdefault(id_key(identity.id), len(numbers))
            if example == len(identities):
                identities.append(identity)
                labels.append(own)
            identities[example] = _merged(identities[example], identity)
            require(
                not own or labels[example] in (own, ()),
                f"the id {identity.id[:40]} has another label at {identities[example].place}. "
                "For several diagnoses write A;B in each row.",
            )
            labels[example] = labels[example] or own

            require(row["task"] or not any(task_names), "task is empty, while other rows have one.")
            task = task_names[category(row["task"]).casefold()] or _ONLY_TASK
            clip = id_key(row["clip"]) or f"row {place}"
            key = example, plain(task), len(clip), clip
            require(key not in sources, f"clip {clip[:40]} of task {task[:40]} is repeated for this id.")
            cells = {name: _cell(row[column], name, path) for name, column in columns.items() if row[column]}
            cells = {name: cell for name, cell in cells.items() if cell}
            if not cells.keys() & set(MODALITIES):
                counts["rows without face, audio or text dropped"] += 1
                continue
            files = tuple(cell for cell in cells.values() if isinstance(cell, Path))
            content = task, {name: cell if isinstance(cell, str) else None for name, cell in cells.items()}
            sources[key] = Source(example, row.place, functools.partial(_read, task, cells, config), files, content)
    in_order = [sources[key] for key in sorted(sources)]
    return Index("manifest", identities, labels, in_order, counts, problems.messages)


def _labels(cell: str) -> list[str]:
    """`None` can be a class, so only the other words for an empty cell mean no label."""
    unknown = is_empty(cell) and plain(cell) != "none"
    return [] if unknown else [category(name) for name in _BETWEEN_LABELS.split(cell) if name.strip()]


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each name, by its lower case."""
    return {name.casefold(): name for name, _ in reversed(Counter(names).most_common())}


def _merged(first: Identity, other: Identity) -> Identity:
    """An example's rows may leave person, split and subgroups empty, but must not disagree."""
    people = {first.person, other.person} - {id_key(first.id)}
    require(len(people) < 2, f"the id {first.id[:40]} has another person at {first.place}.")
    require(len({first.split, other.split} - {""}) < 2, f"the id {first.id[:40]} has another split at {first.place}.")
    subgroups = {name: value or other.subgroups[name] for name, value in first.subgroups.items()}
    person = min(people, default=first.person)
    return dataclasses.replace(first, person=person, split=first.split or other.split, subgroups=subgroups)


def _cell(cell: str, column: str, manifest: Path) -> str | Path:
    """The file that a cell names, or its words."""
    if column in ("face", "audio"):
        return "" if is_empty(cell) else beside(manifest, cell)
    is_file = cell.lower().endswith((".txt", ".npy") if column == "text" else ".txt")
    return beside(manifest, cell) if is_file else "" if is_empty(cell) and plain(cell) != "none" else cell


def _read(task: str, cells: dict[str, str | Path], config: ClipDataConfig, counts: Counter[str]) -> Iterator[Clip]:
    frames, words = {}, {}
    for name, cell in cells.items():
        if isinstance(cell, str):
            words[name] = cell
        elif name == "face":
            frames[name] = read_face(cell, config, counts)
        elif name == "audio":
            frames[name] = read_audio(cell, config)
        elif cell.suffix.lower() == ".npy":
            frames[name] = read_array(cell)
        else:
            words[name] = read_text(cell, config.encoding).strip()
    yield Clip(task, frames, words.get("text", ""), words.get("description", ""))
