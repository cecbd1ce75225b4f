"""The record of a participant: their visits and recordings, as their folder's `session.json` stores them."""

import dataclasses
import datetime
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from psych_core.errors import InputError
from psych_core.files.cells import category, id_key, identifier, is_empty
from psych_core.runtime.cache import digest

FORMAT_VERSION = 2
SESSION, SET_ASIDE = "session.json", ".set_aside"
LONGEST_NAME = 64
_LATER_VISIT = re.compile(r".*#\d+")


class Refusal(InputError):
    """An action that cannot be taken. Its argument names the interface's word that says why, in any language."""


@dataclass
class Recording:
    """One take of a clip.

    Attributes:
        file: Its path within the person's folder.
        key: What tells its row in the manifest, even after the person's id has changed.
        cells: The manifest's cells that describe it.
        has_speech: Whether the participant was to speak.
        faults: What is wrong with it, as the interface's words, or None if that has not been measured.
    """

    file: str
    key: str
    cells: dict[str, str]
    has_speech: bool
    faults: list[str] | None = None


@dataclass
class Slot:
    """A clip that a visit has reached.

    Attributes:
        recording: The take that is used, or None if the clip was skipped.
        set_aside: Its other takes, which are kept and not used.
        columns: Its cells in the columns that the researcher added to the manifest, by their `plain` names.
        is_wanted: Whether the operator has asked for it to be recorded later.
        former_cells: The values that it has had in each of the added columns.
    """

    recording: Recording | None = None
    set_aside: list[Recording] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    is_wanted: bool = False
    former_cells: dict[str, list[str]] = field(default_factory=dict)

    @property
    def takes(self) -> list[Recording]:
        """Every take of the clip."""
        return [*filter(None, [self.recording]), *self.set_aside]


@dataclass
class Visit:
    """One time that a participant came.

    Attributes:
        key: Its lasting name, which says nothing about the person.
        label: Their label at that time.
        paradigm: A hash of the tasks and clips that it began with.
        consented: The date and time of the consent.
        slots: The clips so far, by their position in the paradigm.
        reached: How many clips have been recorded or skipped.
        step: The number of actions so far. An action names it, so that none is taken twice or from a stale window.
        last: The clip that was just recorded or skipped and may be taken again, or None.
        closed: Whether the participant has gone.
        former_labels: The labels that it has had, which a stale spreadsheet must not bring back.
        former_ids: The ids that it has had in the manifest.
        version: How often its label or added cells have changed. Its rows carry this, which tells a stale spreadsheet.
    """

    key: str
    label: str
    paradigm: str
    consented: str
    slots: list[Slot] = field(default_factory=list)
    reached: int = 0
    step: int = 0
    last: int | None = None
    closed: bool = False
    former_labels: list[str] = field(default_factory=list)
    former_ids: list[str] = field(default_factory=list)
    version: int = 0

    def slot(self, clip: int) -> Slot:
        """Returns the slot of the clip at a position, and adds any that are missing up to it."""
        self.slots += [Slot() for _ in range(len(self.slots), clip + 1)]
        return self.slots[clip]

    def next_clip(self, clips: int) -> int | None:
        """Returns the position of the clip to record next in a paradigm of so many, or None if there is none."""
        wanted = [place for place, slot in enumerate(self.slots) if slot.is_wanted]
        to_come = [] if self.closed else list(range(self.reached, clips))
        return min([*wanted, *to_come], default=None)


@dataclass
class Person:
    """A participant.

    Attributes:
        id: Their id.
        folder: The name of their folder, which is not stored.
        visits: Their visits, in order of time.
        log: The time and the description of each change to their record.
        wants_out: Whether they had one visit deleted, and still have others.
    """

    id: str
    folder: str
    visits: list[Visit] = field(default_factory=list)
    log: list[tuple[str, str]] = field(default_factory=list)
    wants_out: bool = False

    def examples(self) -> Iterator[tuple[str, int, Visit]]:
        """Yields each visit after its id in the manifest and its number. The first has the person's own id."""
        for number, visit in enumerate(self.visits, 1):
            yield self.id if number == 1 else f"{self.id}#{number}", number, visit

    def visit(self, key: str) -> Visit:
        """Returns the visit with a key."""
        return next(visit for visit in self.visits if visit.key == key)

    def note(self, change: str) -> None:
        """Adds a change to the person's log."""
        self.log.append((now(), change))

    def as_json(self) -> dict[str, Any]:
        """Returns the content of `session.json`."""
        stored = dataclasses.asdict(self)
        del stored["folder"]
        return stored | {"format_version": FORMAT_VERSION}


def read_person(file: Path) -> Person:
    """Reads a `session.json` of any release. Raises InputError if it is damaged or from a later one."""
    try:
        stored = json.loads(file.read_bytes())
        version = stored.pop("format_version")
        if version == 1:
            return _from_format_1(stored, file.parent.name)
        if version == FORMAT_VERSION:
            visits = [Visit(**visit | {"slots": list(map(_slot, visit["slots"]))}) for visit in stored["visits"]]
            return Person(**stored | {"visits": visits, "folder": file.parent.name})
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{file} is damaged, or from a newer release.")


def _slot(stored: dict[str, Any]) -> Slot:
    recording, set_aside = stored["recording"], [Recording(**take) for take in stored["set_aside"]]
    return dataclasses.replace(Slot(**stored), recording=recording and Recording(**recording), set_aside=set_aside)


def _from_format_1(stored: dict[str, Any], folder: str) -> Person:
    """Returns a person of the release that knew no visits. What they recorded is their first."""
    slots = []
    for cells in stored["clips"]:
        slots.append(Slot())
        if cells:
            path, has_speech = cells.pop("face"), bool(cells.pop("audio"))
            slots[-1].recording = Recording(Path(path).name, key_of(path), cells, has_speech)
    began = stored["label"], stored["paradigm"], stored["consented"]
    visit = Visit(digest([folder, began[2]])[:16], *began, slots, len(slots), closed=stored["closed"])
    return Person(stored["id"], folder, [visit])


def key_of(path: str) -> str:
    """Returns the key of the recording at a path in the manifest, which needs only the path's ASCII characters."""
    take = re.search(r"_([0-9a-f]{16})\.\w+$", path)
    return take[1] if take else digest(path.replace("\\", "/"))[:16]


def checked_id(name: str) -> str:
    """Returns an id as it is stored. Raises a Refusal if it cannot be one."""
    is_id = len(name) <= LONGEST_NAME and name.isprintable() and not is_empty(identifier(name))
    if not is_id or _LATER_VISIT.fullmatch(name.strip()):
        raise Refusal("bad_id")
    return identifier(name)


def checked_label(label: str) -> str:
    """Returns a label as it is stored. Raises a Refusal if it cannot be one."""
    if len(label) > LONGEST_NAME or not label.isprintable():
        raise Refusal("bad_label")
    return label.strip()


def folder_name(name: str) -> str:
    """Returns the name of a new person's folder, which all spellings of their id share."""
    return f"{safe_file_name(id_key(name))}-{digest(id_key(name))[:8]}"


def safe_file_name(name: str) -> str:
    """Reduces a name to at most 32 hyphens, digits and letters of any script."""
    return re.sub(r"[\W_]+", "-", category(name)).strip("-")[:32] or "x"


def now() -> str:
    """Returns the local date and time, with the time zone."""
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")
