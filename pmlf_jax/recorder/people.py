"""Manages the recorder's output, which is a folder for each person and a manifest of all their clips."""

import dataclasses
import datetime
import json
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epath

from pmlf_jax.recorder.paradigm import Clip, Paradigm
from pmlf_jax.recorder.takes import Take
from psych_core.errors import require
from psych_core.files.cells import category, id_key, identifier, is_empty, plain
from psych_core.files.tables import read_table
from psych_core.files.writing import as_written, write_csv, write_json
from psych_core.runtime.cache import digest

FORMAT_VERSION = 1
_LONGEST_NAME = 64
_COLUMNS = (
    *("id", "label", "task", "clip", "face", "audio", "seconds"),
    *("stimulus", "stimulus_start", "stimulus_end", "stimulus_sound"),
)


@dataclass
class Person:
    """A participant's progress, as it is stored in their `session.json`.

    Attributes:
        id: The participant's id.
        label: The label that was entered with their consent.
        paradigm: A hash of the tasks and clips that they began with.
        consented: The date and time of their consent.
        clips: The manifest's cells for each clip so far, or None for a skipped clip.
        closed: Whether their recording is complete.
        format_version: The version of this file's format.
    """

    id: str
    label: str
    paradigm: str
    consented: str
    clips: list[dict[str, str] | None] = field(default_factory=list)
    closed: bool = False
    format_version: int = FORMAT_VERSION


class People:
    """The participants in an output folder, with the steps of recording them. `name` is always a participant's id.

    Every change is on disk before its method returns, so a killed server loses only the clip being recorded.
    """

    def __init__(self, folder: Path, paradigm: Paradigm) -> None:
        self._folder = folder
        self._clips = paradigm.clips
        self._paradigm = digest([(clip.task, clip.number) for clip in paradigm.clips])[:16]
        self._takes: dict[str, tuple[int, Take]] = {}  # The keys are the people's `id_key`.
        self._rows()  # This reports an unreadable manifest before anyone is recorded.

    def find(self, name: str) -> Person | None:
        """Returns the person whose recording can be resumed under an id, or None if the id is new.

        Raises InputError if the id is already taken, or began with another paradigm.
        """
        person = self._stored(name)
        if person is None:
            is_listed = any(id_key(row.get("id", "")) == id_key(name) for row in self._rows()[1])
            require(not is_listed, "The manifest has this id already. Use another.")
            return None
        require(not person.closed, "This id is recorded already. Use another.")
        require(person.paradigm == self._paradigm, "This id began with other tasks or clips. Use that paradigm.")
        self._update_manifest(person)
        return person

    def consent(self, name: str, label: str) -> None:
        """Stores a new person with the time of their consent. Nothing is stored of a person before this."""
        require(len(label) <= _LONGEST_NAME and label.isprintable(), f"A label has up to {_LONGEST_NAME} characters.")
        require(self.find(name) is None, "This id has begun already.")
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        self._save(Person(identifier(name), label.strip(), self._paradigm, now))

    def begin(self, name: str, index: int) -> str:
        """Starts a take of the next clip, or of the last again, and returns its name."""
        person = self._open(name)
        is_allowed = max(len(person.clips) - 1, 0) <= index <= min(len(person.clips), len(self._clips) - 1)
        require(is_allowed, "This clip is not the next one. Is the id open in another window?")
        take = Take(self._clips[index], self._folder_of(name))
        self._takes[id_key(name)] = index, take
        return take.name

    def take(self, name: str, take: str) -> tuple[int, Take]:
        """Returns the position of the clip being recorded and its take, or raises InputError if it was replaced."""
        latest = self._takes.get(id_key(name))
        require(latest and latest[1].name == take, "This recording was replaced. Is the id open in another window?")
        return self._takes[id_key(name)]

    def finish(self, name: str, take: str, size: int, starts: list[float], end: float | None) -> None:
        """Saves a completed take as the person's clip, and lists it in the manifest.

        Args:
            name: The person's id.
            take: The take's name, from `begin`.
            size: The number of bytes that the browser sent.
            starts: The seconds at which each stimulus came on.
            end: The second at which a sound or film ended, if one did.
        """
        person = self._open(name)
        index, recording = self.take(name, take)
        stem = f"{index + 1:02}_{_safe_file_name(recording.clip.task)}_{recording.clip.number}"
        file, seconds = recording.finish(size, stem)
        del self._takes[id_key(name)]
        cells = _cells(recording.clip, file.relative_to(self._folder).as_posix(), seconds, starts, end)
        person.clips[index : index + 1] = [cells]
        self._save(person)
        self._update_manifest(person)

    def skip(self, name: str, index: int) -> None:
        """Marks a clip as skipped. Only the next clip can be skipped, so a finished one is never lost."""
        person = self._open(name)
        require(index == len(person.clips) < len(self._clips), "This clip is not the next one.")
        person.clips.append(None)
        self._drop_take(name)
        self._save(person)

    def close(self, name: str) -> None:
        """Marks a person's recording as complete, after which none of their clips can be recorded again."""
        person = self._open(name)
        require(len(person.clips) == len(self._clips), "Some clips are still to come.")
        self._drop_take(name)
        self._save(dataclasses.replace(person, closed=True))

    def withdraw(self, name: str) -> None:
        """Deletes a person's files and rows. The videos go first, which also makes room on a full disk."""
        require(self._stored(name), "Nothing is stored under this id.")
        self._takes.pop(id_key(name), None)
        for file in self._folder_of(name).iterdir():
            if file.name != "session.json" and file.is_file():
                file.unlink()
        columns, rows = self._rows()
        self._write(columns, [row for row in rows if id_key(row.get("id", "")) != id_key(name)])
        shutil.rmtree(self._folder_of(name))

    def _drop_take(self, name: str) -> None:
        """Discards a person's unfinished take and its file."""
        self._takes.pop(id_key(name), None)
        (self._folder_of(name) / ".unfinished").unlink(missing_ok=True)

    def _folder_of(self, name: str) -> Path:
        """Returns the folder of an id, or raises InputError if the id is not valid.

        All spellings of one id share a folder, whose name has no character that is special to a file system.
        """
        is_id = len(name) <= _LONGEST_NAME and name.isprintable() and not is_empty(identifier(name))
        require(is_id, f"An id has 1 to {_LONGEST_NAME} characters, and is not a word for an empty cell, such as NA.")
        key = id_key(name)
        return self._folder / "people" / f"{_safe_file_name(key)}-{digest(key)[:8]}"

    def _stored(self, name: str) -> Person | None:
        """Returns the person who is stored under an id, or None if there is none."""
        file = self._folder_of(name) / "session.json"
        if not file.exists():
            return None
        try:
            person = Person(**json.loads(file.read_bytes()))
        except (TypeError, ValueError):
            person = None
        require(person and person.format_version <= FORMAT_VERSION, f"{file} is damaged, or from a newer release.")
        return person

    def _open(self, name: str) -> Person:
        """Returns the person with an id, or raises InputError unless they have consented and are not finished."""
        person = self._stored(name)
        require(person and not person.closed, "This id has no consent yet, or is recorded already.")
        assert person
        return person

    def _save(self, person: Person) -> None:
        write_json(epath.Path(self._folder_of(person.id) / "session.json"), dataclasses.asdict(person))

    def _rows(self) -> tuple[dict[str, str], list[dict[str, str]]]:
        """Returns the manifest's headings and rows, keyed by `plain` names, since a researcher may have edited it."""
        columns = {plain(name): name for name in _COLUMNS}
        if not (self._folder / "manifest.csv").exists():
            return columns, []
        table = read_table(self._folder / "manifest.csv", _COLUMNS)
        table.column("id")
        rows = [{key: as_written(cell) for key, cell in row.cells.items()} for row in table.rows]
        return columns | {plain(name): as_written(name) for name in table.columns if name}, rows

    def _update_manifest(self, person: Person) -> None:
        """Brings a person's rows up to date. Their label and any columns that were added stay as they are."""
        columns, rows = self._rows()
        person_rows = [row for row in rows if id_key(row.get("id", "")) == id_key(person.id)]
        by_clip = {(plain(row.get("task", "")), id_key(row.get("clip", ""))): row for row in person_rows}
        label = person_rows[0].get("label", "") if person_rows else person.label
        for cells in filter(None, person.clips):
            key = plain(cells["task"]), cells["clip"]
            if key not in by_clip:
                rows.append(by_clip.setdefault(key, {"id": person.id, "label": label}))
            by_clip[key].update({plain(name): cell for name, cell in cells.items()})
        if rows:
            self._write(columns, rows)

    def _write(self, columns: dict[str, str], rows: list[dict[str, str]]) -> None:
        """Writes the recordings' manifest. `columns` gives the header of each key of the rows."""
        table = pd.DataFrame(rows, columns=list(columns), dtype=object).fillna("").rename(columns=columns)
        write_csv(epath.Path(self._folder / "manifest.csv"), table)


def _safe_file_name(name: str) -> str:
    """Reduces a name to at most 32 ASCII letters, digits and hyphens."""
    return re.sub(r"[^A-Za-z0-9]+", "-", category(name)).strip("-")[:32] or "x"


def _cells(clip: Clip, video: str, seconds: float, starts: list[float], end: Any) -> dict[str, str]:
    """Returns the manifest's cells for a recorded clip. As in the paper, only a clip with speech has a voice."""
    has_stimulus = bool(clip.files or clip.text)
    return {
        "task": clip.task,
        "clip": str(clip.number),
        "face": video,
        "audio": video if clip.speech else "",
        "seconds": f"{seconds:.2f}",
        "stimulus": ";".join(file.name for file in clip.files) or ("text" if clip.text else ""),
        "stimulus_start": ";".join(f"{start:.2f}" for start in starts[: max(len(clip.files), has_stimulus)]),
        "stimulus_end": f"{min(seconds, end or seconds):.2f}" if has_stimulus else "",
        "stimulus_sound": "yes" if clip.has_sound else "no",
    }
