"""Builds a manifest for a folder of recordings from the names of its files."""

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
    """Returns a manifest with a row for each clip of each id in a table of labels.

    The recordings are searched for in the table's folder, at any depth, and are matched to ids by their names.
    """
    folder, column = Path(labels.name).parent, labels.column(config.id_column)
    files_by_id, unmatched = by_owner(folder, files_with(folder, _COLUMN_OF), (row[column] for row in labels.rows))
    require(
        files_by_id,
        f"{labels.name}: no column named face, audio or text, and no recording beside it is named for an id, "
        "as p01.mp4, p01_interview.mp4 or p01/interview.mp4 would be.",
    )
    rows, first_places = [], dict[str, str]()
    for row in labels.rows:
        require(row[column], f"{row.place}: column {column} is empty.")
        earlier = first_places.setdefault(id_key(row[column]), row.place)
        require(earlier == row.place, f"{row.place}: the id {row[column][:40]} is also at {earlier}.")
        rows += _clips(row, files_by_id.get(id_key(row[column]), []), folder)
    notes = [*labels.notes, FROM_FOLDER]
    unrecorded = [row[column] for row in labels.rows if id_key(row[column]) not in files_by_id]
    if unrecorded:
        notes.append(f"Warning: ids without a recording, left out: {listed(unrecorded)}")
    unmatched = [file.relative_to(folder) for file in unmatched if file.suffix.lower() in sound.SUFFIXES]
    if unmatched:
        notes.append(f"Warning: recordings of no id in the table, left out: {listed(unmatched)}")
    columns = (*(name for name in labels.columns if plain(name) not in _COLUMNS), *_COLUMNS)
    return Table(labels.name, columns, _with_tasks(rows, column, tasks), notes)


def without_labels(path: Path, config: ClipDataConfig, tasks: Sequence[str]) -> Table:
    """Returns an unlabelled manifest for one recording, or a folder of them, that a model is to be applied to.

    A recording's id is the part of its path that does not name one of the model's `tasks`.
    """
    folder = path if path.is_dir() else path.parent
    files = files_with(folder, sound.SUFFIXES) if path.is_dir() else [path]
    require(files, f"input: {path} holds no recording, and no manifest.csv.")
    files_by_id: dict[str, list[MatchedFile]] = {}
    for file in files:
        name, rest = _id_and_rest(file.relative_to(folder).with_suffix("").as_posix(), tasks)
        transcripts = [text for text in [file.with_suffix(".txt")] if text.is_file()]
        files_by_id.setdefault(name or folder.resolve().name, []).extend(
            MatchedFile(clip_file, rest) for clip_file in [file, *transcripts]
        )
    rows = []
    for name, matched_files in files_by_id.items():
        id_row = Row("", {plain(config.id_column): name})
        rows += _clips(id_row, list(dict.fromkeys(matched_files)), folder)
    columns = config.id_column, *_COLUMNS
    return Table(str(folder / path.name), columns, _with_tasks(rows, config.id_column, tasks), [FROM_FOLDER])


def _id_and_rest(name: str, tasks: Sequence[str]) -> tuple[str, str]:
    """Splits a recording's relative path into the id and the words that name its clip, such as a task and a number."""
    for task in sorted(tasks, key=len, reverse=True):
        spelled = r"[_\-. ]?".join(map(re.escape, task.split()))
        if match := re.search(rf"(?:^|[/_\-. ])({spelled}[\d_\-. ]*)(?=$|/)", name, re.IGNORECASE):
            before, after = name[: match.start()], name[match.end() :].strip("/")
            return (before or after).partition("/")[0], words(match[1])
    person, _, rest = name.partition("/")
    return person, words(rest)


def _clips(row: Row, files: list[MatchedFile], folder: Path) -> list[Row]:
    """Returns a manifest row for each clip among one id's files, with the cells of that id's `row`.

    Files whose names differ only in their suffix make one clip. A number at the end of a name numbers the clips of a
    task.
    """
    clips: dict[str, dict[str, Path]] = {}
    for file, rest in files:
        clip_files, column = clips.setdefault(rest.casefold(), {}), _COLUMN_OF[file.suffix.lower()]
        require(
            column not in clip_files,
            f"{file} and {clip_files.get(column)} seem to be the same clip. Keep one, or rename it.",
        )
        clip_files[column] = file
    rows = []
    for rest, clip_files in clips.items():
        if clip_files.keys() != {"text"}:
            paths = {name: file.relative_to(folder).as_posix() for name, file in clip_files.items()}
            cells = dict.fromkeys(_COLUMNS, "") | paths
            cells |= {"task": re.sub(r"[\d ]+$", "", rest), "clip": rest or "1"}
            rows.append(Row(str(clip_files.get("video") or clip_files["audio"]), row.cells | cells, row.codes))
    return rows


def _with_tasks(rows: list[Row], id_column: str, tasks: Sequence[str]) -> list[Row]:
    """Returns the rows with their final task, which is either taken from the file name or the same for all.

    File names count as tasks if most files have a name that other people's files share. For a trained model's input,
    every row must get one of that model's `tasks`.
    """
    people = Counter(task for task, _ in {(row["task"], row[id_column]) for row in rows})
    names_are_tasks = len(people) > 1 and 2 * sum(people[row["task"]] > 1 for row in rows) > len(rows)
    model_tasks = {plain(task): task for task in tasks}

    def task_of(row: Row) -> str:
        task_in_name = row["task"] or ONLY_TASK
        if not tasks:
            return task_in_name if names_are_tasks else ONLY_TASK
        if len(tasks) == 1:
            return tasks[0]
        if plain(task_in_name) not in model_tasks:
            raise InputError(f"{row.place}: name the file for one of the model's tasks, {', '.join(tasks)}.")
        return model_tasks[plain(task_in_name)]

    return [Row(row.place, row.cells | {"task": task_of(row)}, row.codes) for row in rows]
