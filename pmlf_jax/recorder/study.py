"""A study's folder: `people/`, which is the record, and `study.json`, which has what belongs to no one person."""

import copy
import dataclasses
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pmlf_jax.recorder import journal
from pmlf_jax.recorder.journal import Step
from pmlf_jax.recorder.other_rows import OtherRow
from pmlf_jax.recorder.paradigm import Paradigm
from pmlf_jax.recorder.people import SESSION, Person, Refusal, Visit, folder_name, read_person
from psych_core.errors import InputError, require
from psych_core.files.cells import id_key
from psych_core.files.writing import make_private
from psych_core.runtime.cache import digest

PEOPLE, MANIFEST, LOG = "people", "manifest.csv", "log.csv"
_SHARED = "study.json"
_FORMAT_VERSION = 1


@dataclass
class Shared:
    """The content of `study.json`.

    Attributes:
        salt: What is hashed along with a withdrawn id, so that the hash means nothing outside this study.
        withdrawn: The salted hashes of the ids that have been withdrawn, and the deleted recordings' keys.
        log: The time and the description of each withdrawal, without any id.
        columns: The headings of the columns that the researcher added to the manifest, by their `plain` names.
        other_rows: The manifest's rows from elsewhere.
        version: How often those rows have changed, by which a stale spreadsheet is told.
        format_version: The version of this file's format.
    """

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    withdrawn: list[str] = field(default_factory=list)
    log: list[tuple[str, str]] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    other_rows: list[OtherRow] = field(default_factory=list)
    version: int = 0
    format_version: int = _FORMAT_VERSION

    def hashed(self, name: str) -> str:
        """Returns the salted hash of an id."""
        return digest([self.salt, id_key(name)])


class Study:
    """A study's people, as they are on disk. Each change is on disk, whole, before `commit` returns.

    Attributes:
        folder: The study's folder.
        paradigm: What is recorded.
        paradigm_hash: The hash of its tasks and clips.
        people: Each person, by the `id_key` of their id. Change a copy, and commit that.
        shared: The content of `study.json`.
        damaged: A sentence on each record that cannot be read, by its folder's name. Such a folder is left as it is.
    """

    def __init__(self, folder: Path, paradigm: Paradigm) -> None:
        self.folder, self.paradigm = folder, paradigm
        self.paradigm_hash = digest([(clip.task, clip.number) for clip in paradigm.clips])[:16]
        self.people: dict[str, Person] = {}
        self.shared, self.damaged = Shared(), dict[str, str]()
        for name in (PEOPLE, MANIFEST, LOG, _SHARED):
            if (folder / name).exists():
                make_private(folder / name)
        journal.finish(folder)
        for half_written in folder.glob(".*.partial"):
            half_written.unlink()
        self._read()

    def settle(self) -> bool:
        """Finishes a change that a fault has interrupted, and tells whether there was one."""
        was_interrupted = journal.finish(self.folder)
        if was_interrupted:
            self._read()
        return was_interrupted

    def commit(self, changed: Sequence[Person] = (), steps: Sequence[Step] = (), shared: Shared | None = None) -> None:
        """Takes some steps and stores changed people, all or nothing. A person without visits is removed."""
        steps = list(steps)
        for person in changed:
            session = f"{PEOPLE}/{person.folder}/{SESSION}"
            if person.visits:
                steps.append(("write", session, person.as_json()))
            else:
                steps += [("delete", session), ("tidy", f"{PEOPLE}/{person.folder}")]
        journal.commit(self.folder, [*steps, *([("write", _SHARED, dataclasses.asdict(shared))] if shared else [])])
        self.shared = shared or self.shared
        for person in changed:
            self.people[id_key(person.id)] = person
            if not person.visits:
                del self.people[id_key(person.id)]

    def person(self, name: str) -> Person:
        """Returns a copy of the person with an id, to change and commit. A new id gives a person without visits."""
        if folder_name(name)[-8:] in (folder[-8:] for folder in self.damaged):
            raise Refusal("damaged")
        return copy.deepcopy(self.people.get(id_key(name))) or Person(name, folder_name(name))

    def visit(self, key: str) -> tuple[Person, Visit]:
        """Returns a copy of the person who has the visit with a key, and that visit of theirs."""
        for person, _, _, visit in self.visits():
            if visit.key == key:
                theirs = copy.deepcopy(person)
                return theirs, theirs.visit(key)
        raise Refusal("stale")

    def visits(self) -> Iterator[tuple[Person, str, int, Visit]]:
        """Yields every visit after its person, its id in the manifest and its number."""
        return ((person, *example) for person in self.people.values() for example in person.examples())

    def next_clip(self, visit: Visit) -> int | None:
        """Returns the clip that a visit has to record next, or None if it has none or began with another paradigm."""
        return visit.next_clip(len(self.paradigm.clips)) if visit.paradigm == self.paradigm_hash else None

    def _read(self) -> None:
        people, self.damaged = [], {}
        for file in sorted(self.folder.glob(f"{PEOPLE}/*/{SESSION}")):
            try:
                people.append(read_person(file))
            except InputError as error:
                self.damaged[file.parent.name] = str(error)
        self.people = {}
        for person in sorted(people, key=lambda person: person.visits[0].consented):
            first = self.people.setdefault(id_key(person.id), person)
            require(
                first is person, f"{PEOPLE}/{first.folder} and {PEOPLE}/{person.folder} have the same id. Keep one."
            )
        self.shared = Shared()
        if (self.folder / _SHARED).exists():
            try:
                stored = json.loads((self.folder / _SHARED).read_bytes())
                self.shared = Shared(**stored)
                self.shared.other_rows = [OtherRow(**row) for row in stored["other_rows"]]
            except (KeyError, TypeError, ValueError):
                self.shared.format_version += 1
            require(
                self.shared.format_version <= _FORMAT_VERSION,
                f"{self.folder / _SHARED} is damaged, or from a newer release.",
            )
