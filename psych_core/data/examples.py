"""Who is in a corpus: what both methods know of an example besides its content and label."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from psych_core.config import EACH_ID_A_PERSON, DataConfig
from psych_core.data import owners
from psych_core.data.person_ids import files_of_one_person, person_in, refuse_visits_in_ids
from psych_core.data.visits import VISIT, visit_order
from psych_core.errors import InputError, Problems, require
from psych_core.files.cells import category, id_key, identifier, is_code, is_empty, is_missing, plain, split_name
from psych_core.files.tables import Row, Table
from psych_core.runtime.cache import Fingerprint

DEMO = "synthetic demo"
OWN_TABLE, MANIFEST = "own table", "manifest"  # The sources that are no published corpus.
_PERSON_KEYS = {
    *(who + ending for who in ("subject", "subj", "patient", "participant", "respondent", "client", "person")
      for ending in ("", "id", "no", "nr", "number", "code")),
    *("recordid", "studyid", "pid", "mrn", "usubjid", "prolificpid", "患者编号", "被试编号"),
}  # fmt: skip
_ID_KEYS = _PERSON_KEYS | {"responseid", "interviewid", "sessionid", "caseid", "编号"}
# Such a column may hold people or something else, so the user is asked when its values repeat.
_MAYBE_PERSON_KEYS = {
    *(who + "name" for who in ("", "full", "subject", "patient", "participant", "client", "person")),
    *("userid", "speakerid", "actor", "actorid", "individual", "姓名", "患者", "被试"),
}
_FEWEST_PEOPLE = 3
_FILE_COLUMNS = ("file", "video", "face", "audio")


@dataclass(frozen=True)
class Identity:
    """An example's id and person, its place in the corpus's own split, and its subgroup columns and visit."""

    id: str
    person: str
    split: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    place: str = field(default="", repr=False, compare=False)  # For messages.


class IdentityColumns:
    """Reads identities from the rows of a user's table. `notes` say which columns it took, and what it doubts.

    Without a column of people, one that looks like it serves if it gives anybody several examples.
    """

    def __init__(self, table: Table, config: DataConfig, *other_id_names: str) -> None:
        defaults = DataConfig()
        self._codes = config.unassessed
        self._pattern = config.person_pattern
        self.notes: list[str] = []

        def column(name: str, default: str) -> str | None:
            return table.find(name) if name in (default, "") else table.column(name)

        self.id = column(config.id_column, defaults.id_column)
        if not self.id and (other := table.find(*other_id_names)):
            repeats = len({id_key(row[other]) for row in table.rows}) < len(table.rows)
            self.id = None if repeats and plain(other) in _PERSON_KEYS else other
        self.person = column(config.person_column, defaults.person_column)
        self._split = table.find("split")
        self._visit = column(config.visit_column, "")
        self._subgroups = [
            name
            for name in config.subgroup_columns
            if (table.find(name) if name in defaults.subgroup_columns else table.column(name))
        ]
        like_people = [
            name for name in table.columns if plain(name) in _PERSON_KEYS and name not in (self.id, self.person)
        ]
        if not self.person and config.person_column:
            self._find_people(table, like_people)
        if config.person_column and not config.person_pattern:
            self._refuse_unnamed_people(table)
        if not self.id and (
            like_id := [name for name in table.columns if plain(name) in _ID_KEYS and name != self.person]
        ):
            self.notes.append(
                f"Warning: rows are known by their number. If {like_id[0]} is their id, set data.id_column"
            )
        has_pattern = self._pattern not in ("", EACH_ID_A_PERSON)
        person = self.person or ("found in the id by data.person_pattern" if has_pattern else "one for each id")
        self.notes.insert(0, f"id: {self.id or 'the row number'}; person: {person}")

    @property
    def columns(self) -> list[str]:
        """The columns that are read."""
        return [name for name in (self.id, self.person, self._split, self._visit, *self._subgroups) if name]

    def __call__(self, row: Row, number: int) -> Identity:
        name = identifier(row.code(self.id)) if self.id else str(number)
        require(name, f"column {self.id} is empty.")
        person = self._named_person(row) or (person_in(name, self._pattern) if self._pattern else name)
        subgroups = {column: subgroup_value(row[column], self._codes) for column in self._subgroups}
        if self._visit:
            subgroups[VISIT] = "" if is_missing(row[self._visit], self._codes) else row.code(self._visit)
        split = "" if is_missing(row[self._split], self._codes) else split_name(row[self._split])
        return Identity(name, id_key(person), split, subgroups, row.place)

    def _named_person(self, row: Row) -> str:
        person = row.code(self.person)
        return "" if is_empty(person) or (is_code(person, self._codes) and not id_key(person).isdigit()) else person

    def _find_people(self, table: Table, candidates: list[str]) -> None:
        for name in candidates:
            people = self._people_if_repeated(table, name)
            # A name such as `subject` may also head a column of topics or of yes and no.
            if people >= _FEWEST_PEOPLE and not self.person:
                self.person = name
            elif people:
                self.notes.append(
                    f"Warning: {name} repeats, and is not taken for the person. If it is, set data.person_column"
                )

    def _people_if_repeated(self, table: Table, column: str) -> int:
        """Counts a column's values if any of them comes with several ids, and otherwise returns 0."""
        rows = [row for row in table.rows if not is_empty(row[column])]
        pairs = {(id_key(row[column]), id_key(row[self.id]) if self.id else row.place) for row in rows}
        people = {person for person, _ in pairs}
        return len(people) if len(people) < len(pairs) else 0

    def _refuse_unnamed_people(self, table: Table) -> None:
        """Refuses a table in which somebody seems to have several examples, while nothing says who is who."""
        for name in table.columns if not self.person else ():
            if plain(name) in _MAYBE_PERSON_KEYS and self._people_if_repeated(table, name) >= _FEWEST_PEOPLE:
                raise InputError(
                    f"{table.name}: the column {name} repeats, and may name the person, who must not be on both sides "
                    f"of a split. If it does, pass --config.data.person_column='{name}'. If each row is another "
                    f"person, pass --config.data.person_pattern='{EACH_ID_A_PERSON}'."
                )
        if self.id:
            ids = [identifier(row.code(self.id)) for row in table.rows if not self._named_person(row)]
            refuse_visits_in_ids(ids, table.name, self.id)
        if not self.person:
            self._refuse_visits_in_files(table)
        elif self.person != self.id:
            self._refuse_merged_cells(table)

    def _refuse_visits_in_files(self, table: Table) -> None:
        """Refuses a table whose files are named like `P07_v1.txt` and `P07_v2.txt`, and have different ids."""
        for column in filter(None, map(table.find, _FILE_COLUMNS)):
            files = {(self._key_of(row), row[column]) for row in table.rows if not is_empty(row[column])}
            if alike := files_of_one_person(sorted(files)):
                raise InputError(
                    f"{table.name}: files such as {alike[0]} and {alike[1]} look like visits of one person, who must "
                    "not be on both sides of a split. If they are, add a column person. If each is another person's, "
                    f"pass --config.data.person_pattern='{EACH_ID_A_PERSON}'."
                )

    def _refuse_merged_cells(self, table: Table) -> None:
        """Refuses a column of people that has gaps and joins no two examples, as a spreadsheet's merged cells do."""
        person_by_id = {
            self._key_of(row): id_key(self._named_person(row)) for row in table.rows if self._named_person(row)
        }
        without_person = [row for row in table.rows if self._key_of(row) not in person_by_id]
        people = {*person_by_id.values(), *map(self._key_of, without_person)}
        if person_by_id and without_person and len(people) == len({self._key_of(row) for row in table.rows}):
            raise InputError(
                f"{without_person[0].place}: the column {self.person} is empty here, and names nobody twice. Merged "
                "cells look like that, and would put a person on both sides of a split. Fill it in on every row. If a "
                f"row without a person is another person, pass --config.data.person_pattern='{EACH_ID_A_PERSON}'."
            )

    def _key_of(self, row: Row) -> str:
        return id_key(identifier(row.code(self.id))) if self.id else row.place


def subgroup_value(cell: str, codes: Collection[str] = ()) -> str:
    """One spelling for `Female`, `female ` and `FEMALE`, and for `34` and `34.0`."""
    return "" if is_missing(cell, codes) else category(cell).casefold()


def check_identities(identities: Sequence[Identity], problems: Problems) -> None:
    """Records repeated ids, and a split that only some rows have."""
    first: dict[str, Identity] = {}
    has_split = any(identity.split for identity in identities)
    for identity in identities:
        with problems.at(identity.place):
            earlier = first.setdefault(id_key(identity.id), identity)
            require(earlier is identity, f"the id {identity.id[:40]} is also at {earlier.place}.")
            require(identity.split or not has_split, "split is empty, while other rows have one.")


@dataclass(frozen=True)
class Examples:
    """A corpus's examples, in order. `counts` tells what was dropped or changed, and `notes` how a table was read."""

    source: str
    fingerprint: Fingerprint
    identities: Sequence[Identity]
    lengths: Sequence[float]
    labelled: Sequence[bool]
    strata: Sequence[str]
    counts: Counter[str]
    notes: Sequence[str] = ()
    is_numbered: bool = False  # Whether the ids are only the rows' numbers.
    origin: str = ""  # The caches' name for the place that the corpus comes from.

    @property
    def ids(self) -> list[str]:
        """Each example's id."""
        return [identity.id for identity in self.identities]

    @property
    def people(self) -> np.ndarray:
        """Each example's person."""
        return np.array([identity.person for identity in self.identities])

    def note_owners(self, keys_by_row: Mapping[int, Iterable[str]]) -> None:
        """Records which of the caches' entries are each example's, so that `launch.cache forget` finds them."""
        if self.source != DEMO:
            examples = ((self.identities[row], keys) for row, keys in keys_by_row.items())
            owners.record(self.origin, ((identity.id, identity.person, keys) for identity, keys in examples))

    def for_splitting(self) -> pd.DataFrame:
        """What `make_folds` takes."""
        splits = [identity.split for identity in self.identities]
        return pd.DataFrame({"person": self.people, "split": splits, "labelled": self.labelled, "stratum": self.strata})

    def table(self) -> pd.DataFrame:
        """The run folder's `examples.csv`."""
        table = pd.DataFrame({"id": self.ids, "person": self.people, "length": self.lengths})
        subgroups = pd.DataFrame([identity.subgroups for identity in self.identities]).fillna("")
        if VISIT in subgroups:
            subgroups[VISIT] = visit_order(
                subgroups[VISIT], self.people.tolist(), [one.place for one in self.identities]
            )
        return table.join(subgroups.drop(columns=table.columns, errors="ignore"))

    def summary(self, unit: str, length_unit: str) -> str:
        """What was kept, and what was dropped and why."""
        table, lengths = self.for_splitting(), self.table().length
        lines = [
            f"Read {len(table):,} {unit} of {table.person.nunique():,} people ({self.source}).",
            f"{length_unit}: median {lengths.median():,.0f}, from {lengths.min():,.0f} to {lengths.max():,.0f}",
            *self.notes,
            *(f"{reason}: {count:,}" for reason, count in sorted(self.counts.items()) if count),
        ]
        if 0 < table.labelled.sum() < len(table):
            lines.append(f"{unit} without a label, not trained on or scored: {(~table.labelled).sum():,}")
        if (table.split != "").any():
            lines.append("own split: " + ", ".join(f"{n} {name}" for name, n in table.split.value_counts().items()))
        return "\n  ".join(lines)
