"""A folder of recordings, as the manifest that one would have written for it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pmlf_jax.config import ClipDataConfig
from psych_core.errors import InputError, require
from psych_core.files.cells import id_key, plain
from psych_core.files.loose_files import MatchedFile, by_owner, files_with, listed, words
from psych_core.files.tables import Row, Table
from psych_core.media import sound

ONLY_TASK = "recording"
_COLUMN_OF = dict.fromkeys(sound.SUFFIXES, "audio") | dict.fromkeys(sound.VIDEO_SUFFIXES, "video") | {".txt": "text"}
_COLUMNS = ("task", "clip", "video", "audio", "text")
FROM_FOLDER = "clips found by their files' names"


def with_recordings(labels: Table, config: ClipDataConfig, tasks: Sequence[str] = ()) -> Table:
    """A row for each clip of each id in a table of labels. The recordings are in the table's folder, at any depth."""
    folder, column = Path(labels.name).parent, labels.column(config.id_column)
    owned, others = by_owner(folder, files_with(folder, _COLUMN_OF), (row[column] for row in labels.rows))
    require(
        owned,
        f"{labels.name}: no column named face, audio or text, and no recording beside it is named for an id, "
        "as p01.mp4, p01_interview.mp4 or p01/interview.mp4 would be.",
    )
    rows, seen = [], dict[str, str]()
    for row in labels.rows:
        require(row[column], f"{row.place}: column {column} is empty.")
        earlier = seen.setdefault(id_key(row[column]), row.place)
        require(earlier == row.place, f"{row.place}: the id {row[column][:40]} is also at {earlier}.")
        rows += _clips(row, owned.get(id_key(row[column]), []), folder)
    notes = [*labels.notes, FROM_FOLDER]
    if without := [row[column] for row in labels.rows if id_key(row[column]) not in owned]:
        notes.append(f"Warning: ids without a recording, left out: {listed(without)}")
    if others := [file.relative_to(folder) for file in others if file.suffix.lower() in sound.SUFFIXES]:
        notes.append(f"Warning: recordings of no id in the table, left out: {listed(others)}")
    columns = (*(name for name in labels.columns if plain(name) not in _COLUMNS), *_COLUMNS)
    return Table(labels.name, columns, _with_tasks(rows, column, tasks), notes)


def without_labels(path: Path, config: ClipDataConfig, tasks: Sequence[str]) -> Table:
    """The clips of one recording or a folder of them, to classify. An id is what a path has besides the task."""
    folder = path if path.is_dir() else path.parent
    files = files_with(folder, sound.SUFFIXES) if path.is_dir() else [path]
    require(files, f"input: {path} holds no recording, and no manifest.csv.")
    owned: dict[str, list[MatchedFile]] = {}
    for file in files:
        name, rest = _id_and_rest(file.relative_to(folder).with_suffix("").as_posix(), tasks)
        beside = [text for text in [file.with_suffix(".txt")] if text.is_file()]
        owned.setdefault(name or folder.resolve().name, []).extend(MatchedFile(one, rest) for one in [file, *beside])
    rows = [
        clip
        for name, own in owned.items()
        for clip in _clips(Row("", {plain(config.id_column): name}), list(dict.fromkeys(own)), folder)
    ]
    columns = config.id_column, *_COLUMNS
    return Table(str(folder / path.name), columns, _with_tasks(rows, config.id_column, tasks), [FROM_FOLDER])


def _id_and_rest(name: str, tasks: Sequence[str]) -> tuple[str, str]:
    for task in sorted(tasks, key=len, reverse=True):
        spelled = r"[_\-. ]?".join(map(re.escape, task.split()))
        if found := re.search(rf"(?:^|[/_\-. ])({spelled}[\d_\-. ]*)(?=$|/)", name, re.IGNORECASE):
            before, after = name[: found.start()], name[found.end() :].strip("/")
            return (before or after).partition("/")[0], words(found[1])
    person, _, rest = name.partition("/")
    return person, words(rest)


def _clips(row: Row, files: list[MatchedFile], folder: Path) -> list[Row]:
    """Files whose names differ only in their ending are one clip. A number at a name's end counts a task's clips."""
    clips: dict[str, dict[str, Path]] = {}
    for file, rest in files:
        own, column = clips.setdefault(rest.casefold(), {}), _COLUMN_OF[file.suffix.lower()]
        require(column not in own, f"{file} and {own.get(column)} seem to be the same clip. Keep one, or rename it.")
        own[column] = file
    rows = []
    for rest, own in clips.items():
        if own.keys() != {"text"}:
            cells = dict.fromkeys(_COLUMNS, "") | {
                name: file.relative_to(folder).as_posix() for name, file in own.items()
            }
            cells |= {"task": re.sub(r"[\d ]+$", "", rest), "clip": rest or "1"}
            rows.append(Row(str(own.get("video") or own["audio"]), row.cells | cells, row.codes))
    return rows


def _with_tasks(rows: list[Row], id_column: str, tasks: Sequence[str]) -> list[Row]:
    """Names count as tasks if most files have one that others share. For a model, they are its `tasks`."""
    people = Counter(task for task, _ in {(row["task"], row[id_column]) for row in rows})
    is_named = len(people) > 1 and 2 * sum(people[row["task"]] > 1 for row in rows) > len(rows)
    known = {plain(task): task for task in tasks}

    def task_of(row: Row) -> str:
        if not tasks:
            return row["task"] or ONLY_TASK if is_named else ONLY_TASK
        if len(tasks) == 1:
            return tasks[0]
        if plain(row["task"] or ONLY_TASK) not in known:
            raise InputError(f"{row.place}: name the file for one of the model's tasks, {', '.join(tasks)}.")
        return known[plain(row["task"] or ONLY_TASK)]

    return [Row(row.place, row.cells | {"task": task_of(row)}, row.codes) for row in rows]
