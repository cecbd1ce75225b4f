"""A user's manifest: a table with a row for each clip."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, Index, Source, read_audio, read_face
from pmlf_jax.data.features.frames import read_array
from pmlf_jax.data.paradigm import MODALITIES
from psych_core.data.cells import category, id_key, is_missing, plain, unescaped
from psych_core.data.documents import document_text
from psych_core.data.examples import Identity, IdentityColumns
from psych_core.data.files import beside, names_a_file, read_text
from psych_core.data.tables import Table, read_table
from psych_core.errors import Problems, require

_BETWEEN_LABELS = re.compile(r"[;；]")
_MAYBE_BETWEEN_LABELS = re.compile(r"[|+,，、]")
_TEXT_FILES = (".txt", ".docx", ".npy")
_OTHER_FILES = (".doc", ".pdf", ".rtf", ".odt", ".vtt", ".srt", ".cha", ".json", ".csv", ".tsv", ".wav", ".mp3", ".mp4")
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
    classes_in = _classes_by_cell([row[label] for row in table.rows], config.unassessed)
    task_names = _spellings(category(row["task"]) for row in table.rows)

    numbers: dict[str, int] = {}
    identities: list[Identity] = []
    labels: list[tuple[str, ...]] = []
    sources: dict[tuple[int, str, int, str], Source] = {}
    counts, problems = Counter[str](), Problems()
    for place, row in enumerate(table.rows):
        with problems.at(row.place):
            identity = identity_of(
                row if training else dataclasses.replace(row, cells=row.cells | {"split": ""}), place
            )
            own = classes_in[row[label]]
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
            cells = {name: _cell(row[column], name, path, config) for name, column in columns.items() if row[column]}
            cells = {name: cell for name, cell in cells.items() if cell}
            if not cells.keys() & set(MODALITIES):
                counts["rows without face, audio or text dropped"] += 1
                continue
            files = tuple(cell for cell in cells.values() if isinstance(cell, Path))
            content = task, {name: cell if isinstance(cell, str) else None for name, cell in cells.items()}
            sources[key] = Source(example, row.place, functools.partial(_read, task, cells, config), files, content)
    in_order = [sources[key] for key in sorted(sources)]
    return Index(
        "manifest", identities, labels, in_order, counts, problems.messages, [*identity_of.notes, *table.notes]
    )


def _is_blank(cell: str, codes: Collection[str]) -> bool:
    """`None` can be a class or an answer, so only the other words for an empty cell mean nothing."""
    return is_missing(cell, codes) and plain(cell) != "none"


def _classes_by_cell(cells: list[str], codes: Collection[str]) -> dict[str, tuple[str, ...]]:
    """A semicolon parts classes. A comma, a plus or a bar does only between classes that also come by themselves."""

    def parts(text: str, between: re.Pattern[str]) -> list[str]:
        return [category(name) for name in between.split(text)]

    listed = {
        cell: [] if _is_blank(cell, codes) else [name for name in parts(cell, _BETWEEN_LABELS) if name]
        for cell in set(cells)
    }
    alone = {name.casefold() for names in listed.values() for name in names}

    def classes(name: str) -> list[str]:
        inner = parts(name, _MAYBE_BETWEEN_LABELS)
        return inner if all(part.casefold() in alone for part in inner) else [name]

    names = {cell: [one for name in own for one in classes(name)] for cell, own in listed.items()}
    spellings = _spellings(name for cell in cells for name in names[cell])
    return {cell: tuple(sorted({spellings[name.casefold()] for name in own})) for cell, own in names.items()}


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


def _cell(cell: str, column: str, manifest: Path, config: ClipDataConfig) -> str | Path:
    """The file that a cell names, or its words."""
    if column in ("face", "audio"):
        return "" if is_missing(cell, config.unassessed) else beside(manifest, cell, column)
    if cell.lower().endswith(_TEXT_FILES if column == "text" else _TEXT_FILES[:-1]):
        return beside(manifest, cell, column)
    is_other_file = names_a_file(cell) and cell.lower().endswith(_OTHER_FILES)
    require(not is_other_file, f"column {column} names a {Path(cell).suffix} file. Give the words, a .txt or a .docx.")
    return "" if _is_blank(cell, config.unassessed) else cell


def _read(task: str, cells: dict[str, str | Path], config: ClipDataConfig, counts: Counter[str]) -> Iterator[Clip]:
    frames, words = {}, {}
    for name, cell in cells.items():
        if isinstance(cell, str):
            words[name] = unescaped(cell)
        elif name == "face":
            frames[name] = read_face(cell, config, counts)
        elif name == "audio":
            frames[name] = read_audio(cell, config)
        elif cell.suffix.lower() == ".npy":
            frames[name] = read_array(cell)
        elif cell.suffix.lower() == ".docx":
            words[name] = document_text(cell, counts).strip()
        else:
            words[name] = read_text(cell, config.encoding).strip()
            require(
                not re.search(r"\d --> \d", words[name]), f"{cell} has subtitles' times. Give the clip's words alone."
            )
    yield Clip(task, frames, words.get("text", ""), words.get("description", ""))
