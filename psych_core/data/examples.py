"""Describes who is in a corpus: each example's id, person, split and subgroups, apart from its content and label."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from psych_core.config import AUTO, EACH_ID_A_PERSON, DataConfig
from psych_core.data import owners, statement
from psych_core.data.account import Account
from psych_core.data.person_ids import files_of_one_person, ids_of_visits, person_in, refuse_visits_in_ids
from psych_core.data.visits import VISIT, visit_order
from psych_core.errors import InputError, Problems, counted, listed, require
from psych_core.files.cells import category, id_key, identifier, is_code, is_empty, is_missing, plain, split_name
from psych_core.files.tables import Row, Table
from psych_core.runtime.cache import Fingerprint

DEMO = "synthetic demo"
OWN_TABLE, MANIFEST = "own table", "manifest"  # These two sources are not published corpora.
SITE = "site"  # This column of `examples.csv` says where each example was recorded.
_SITE_NAMES = ("site", "site_id", "study_site", "centre", "center", "hospital", "clinic", "redcap_data_access_group")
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
_OF_THE_RECORDER = ("person", "visit", "stimulus_sound")  # A manifest with these columns was written by the recorder.
_FILE_COLUMNS = ("file", "video", "face", "audio")


@dataclass(frozen=True)
class Identity:
    """An example's id and person, its place in the corpus's own split, and its subgroup columns and visit."""

    id: str
    person: str
    split: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    place: str = field(default="", repr=False, compare=False)  # Messages use it to point at the row.
    # The cells of the table's other columns of ids, by the columns' plain names, for joining another table to it.
    other_ids: dict[str, str] = field(default_factory=dict, repr=False, compare=False)


class IdentityColumns:
    """Finds the id, person, split, visit and subgroup columns of a user's table, and reads identities from its rows.

    If the table has no person column, a column with a name such as `subject` serves, provided that it gives somebody
    several examples.

    Attributes:
        id: The name of the id column, or None if rows are known by their number.
        person: The name of the person column, or None if there is none.
        notes: Lines for the user that say which columns were taken, and which are in doubt.
    """

    def __init__(self, table: Table, config: DataConfig, *other_id_names: str) -> None:
        defaults = DataConfig()
        self._codes = config.unassessed
        self._pattern = config.person_pattern
        self.notes: list[str] = []

        def column(name: str, default: str) -> str | None:
            return table.find(name) if name in (default, "") else table.column(name)

        self.id = column(config.id_column, defaults.id_column)
        other_id_column = None if self.id else table.find(*other_id_names)
        if other_id_column:
            repeats = len({id_key(row[other_id_column]) for row in table.rows}) < len(table.rows)
            self.id = None if repeats and plain(other_id_column) in _PERSON_KEYS else other_id_column
        self.person = column(config.person_column, defaults.person_column)
        self._split = table.find("split")
        self._visit = column(config.visit_column, "")
        is_the_recorders = bool(config.person_column) and all(map(table.find, _OF_THE_RECORDER))
        if is_the_recorders and not self._visit and any(row["visit"] not in ("", "1") for row in table.rows):
            self._visit = table.column("visit")
        self._subgroups = []
        for name in config.subgroup_columns:
            # A default subgroup column may be absent, but one that the user named must be there.
            look_up = table.find if name in defaults.subgroup_columns else table.column
            if look_up(name):
                self._subgroups.append(name)
        self._subgroups += [
            name for name in config.covariate_columns if table.column(name) and name not in self._subgroups
        ]
        self._site = table.find(*_SITE_NAMES) if config.site_column == AUTO else column(config.site_column, "")
        sites = sorted({subgroup_value(row[self._site], self._codes) for row in table.rows} - {""})
        # A run folder gets the cells of a column only if the user has named it.
        is_named = config.site_column != AUTO or plain(self._site or "") in map(plain, self._subgroups)
        self._sites = {site: site if is_named else f"no. {number}" for number, site in enumerate(sites, 1)}
        unused_columns = [name for name in table.columns if name not in (self.id, self.person)]
        like_people = [name for name in unused_columns if plain(name) in _PERSON_KEYS]
        if not self.person and config.person_column:
            self._find_people(table, like_people)
        if config.person_column and not config.person_pattern:
            self._refuse_unnamed_people(table)
            # The recorder takes each id that the operator typed for another person.
            alike = ids_of_visits([self._named_person(row) for row in table.rows]) if is_the_recorders else []
            require(
                not alike,
                f"{table.name}: the people {listed(alike)} look like visits of one person, who must not be on both "
                "sides of a split. If they are, merge them on the recorder's page for the operator. If not, pass "
                f"--config.data.person_pattern='{EACH_ID_A_PERSON}'.",
            )
        besides_person = [name for name in table.columns if name != self.person]
        like_id = [name for name in besides_person if plain(name) in _ID_KEYS]
        self._other_ids = id_columns(table)
        if not self.id and like_id:
            self.notes.append(
                f"Warning: rows are known by their number. If {like_id[0]} is their id, set data.id_column"
            )
        if self.person:
            person = self.person
        elif self._pattern in ("", EACH_ID_A_PERSON):
            person = "one for each id"
        else:
            person = "found in the id by data.person_pattern"
        described = "".join(
            f"; {title}: {names}"
            for title, names in (("covariates", ", ".join(self._subgroups)), ("site", self._site))
            if names
        )
        self.notes.insert(0, f"id: {self.id or 'the row number'}; person: {person}{described}")

    @property
    def columns(self) -> list[str]:
        """Returns the names of the columns that identities are read from."""
        return [name for name in (self.id, self.person, self._split, self._visit, self._site, *self._subgroups) if name]

    def __call__(self, row: Row, number: int) -> Identity:
        """Returns a row's identity. `number` serves as the id if the table has no id column."""
        name = identifier(row.code(self.id)) if self.id else str(number)
        require(name, f"column {self.id} is empty.")
        person = self._named_person(row)
        if not person:
            person = person_in(name, self._pattern) if self._pattern else name
        subgroups = {column: subgroup_value(row[column], self._codes) for column in self._subgroups}
        if self._site:
            subgroups[SITE] = self._sites.get(subgroup_value(row[self._site], self._codes), "")
        if self._visit:
            subgroups[VISIT] = "" if is_missing(row[self._visit], self._codes) else row.code(self._visit)
        split = "" if is_missing(row[self._split], self._codes) else split_name(row[self._split])
        other_ids = {plain(column): row.code(column) for column in self._other_ids}
        return Identity(name, id_key(person), split, subgroups, row.place, other_ids)

    def _named_person(self, row: Row) -> str:
        """Returns the person that a row names, or an empty string if the cell is empty or marks a missing value.

        A code made only of digits is taken as a person, since it may be a real id.
        """
        person = row.code(self.person)
        is_missing_code = is_code(person, self._codes) and not id_key(person).isdigit()
        return "" if is_empty(person) or is_missing_code else person

    def _find_people(self, table: Table, candidates: list[str]) -> None:
        """Takes as the person column the first candidate that repeats and names enough people.

        Any other candidate that repeats gets a warning in `notes`.
        """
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
            files = [(self._key_of(row), row[column]) for row in table.rows if not is_empty(row[column])]
            visit_files = files_of_one_person(files)
            if visit_files:
                first, second = visit_files
                raise InputError(
                    f"{table.name}: files such as {first} and {second} look like visits of one person, who must "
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
        """Returns a key for a row's example, which is its normalised id, or its place if the table has no ids."""
        return id_key(identifier(row.code(self.id))) if self.id else row.place


def id_columns(table: Table) -> list[str]:
    """Returns the columns that are named like ids of people or of interviews, such as `record_id`."""
    return [name for name in table.columns if plain(name) in _ID_KEYS]


def named_id_column(table: Table, config: DataConfig) -> str:
    """Returns the column that `data.id_column` names. Raises InputError if the table lacks it."""
    column = table.find(config.id_column)
    if column is None:
        raise InputError(f"{table.name}: no column named {config.id_column}. Name the ids' column in data.id_column.")
    return column


def subgroup_value(cell: str, codes: Collection[str] = ()) -> str:
    """Returns a subgroup's value in one spelling, or an empty string if it is missing.

    `Female`, `female ` and `FEMALE` give the same value, as do `34` and `34.0`.
    """
    return "" if is_missing(cell, codes) else category(cell).casefold()


def _in_one_spelling(subgroups: pd.DataFrame) -> pd.DataFrame:
    """Writes out a sex's initial where other rows have the word, and empties ages that are codes for "unknown"."""
    mended = subgroups.copy()
    for name, cells in subgroups.items():
        if plain(str(name)) in ("sex", "gender"):
            mended[name] = cells.replace({word[0]: word for word in ("female", "male") if (cells == word).any()})
        if plain(str(name)) == "age":
            mended[name] = cells.mask(cells.str.fullmatch(r"-\d+|9{3,}"), "")
    return mended


def check_identities(identities: Sequence[Identity], problems: Problems) -> None:
    """Adds a problem for each repeated id, and for each row that lacks a split while other rows have one."""
    first_with_id: dict[str, Identity] = {}
    has_split = any(identity.split for identity in identities)
    for identity in identities:
        with problems.at(identity.place):
            earlier = first_with_id.setdefault(id_key(identity.id), identity)
            require(earlier is identity, f"the id {identity.id[:40]} is also at {earlier.place}.")
            require(identity.split or not has_split, "split is empty, while other rows have one.")


@dataclass(frozen=True)
class Examples:
    """A corpus's examples in order, without their content.

    Attributes:
        source: The kind of corpus, such as the synthetic demo or a user's table.
        fingerprint: The hash of the corpus's content.
        identities: Each example's id, person, split and subgroups.
        lengths: Each example's length, in the method's unit.
        labelled: Whether each example has a label.
        strata: Each example's stratum, by which the splits are balanced.
        account: What became of each file and row, and what the readers remarked.
        counts: What was changed or dropped after the reading, by reason.
        is_numbered: Whether the ids are only the rows' numbers.
        origin: The caches' name for the place that the corpus comes from.
    """

    source: str
    fingerprint: Fingerprint
    identities: Sequence[Identity]
    lengths: Sequence[float]
    labelled: Sequence[bool]
    strata: Sequence[str]
    account: Account
    counts: Counter[str] = field(default_factory=Counter)
    is_numbered: bool = False
    origin: str = ""

    @property
    def all_counts(self) -> Counter[str]:
        """Returns how much was left out or changed at any step, by reason."""
        return statement.counts_left_out(self.account) + self.account.counts + self.counts

    @property
    def ids(self) -> list[str]:
        """Returns each example's id."""
        return [identity.id for identity in self.identities]

    @property
    def people(self) -> np.ndarray:
        """Returns each example's person."""
        return np.array([identity.person for identity in self.identities])

    def note_owners(self, keys_by_row: Mapping[int, Iterable[str]]) -> None:
        """Records which of the caches' entries are each example's, so that `launch.cache forget` finds them."""
        if self.source != DEMO:
            examples = ((self.identities[row], keys) for row, keys in keys_by_row.items())
            owners.record(self.origin, ((identity.id, identity.person, keys) for identity, keys in examples))

    def for_splitting(self) -> pd.DataFrame:
        """Returns the table for `make_folds`: each example's person, split, stratum, site and `labelled` flag."""
        splits = [identity.split for identity in self.identities]
        sites = [identity.subgroups.get(SITE, "") for identity in self.identities]
        columns = {"person": self.people, "split": splits, "labelled": self.labelled, "stratum": self.strata}
        return pd.DataFrame(columns | {SITE: sites})

    def table(self) -> pd.DataFrame:
        """Returns the run folder's `examples.csv`: each example's id, person, length, subgroups and visit order."""
        table = pd.DataFrame({"id": self.ids, "person": self.people, "length": self.lengths})
        subgroups = pd.DataFrame([identity.subgroups for identity in self.identities]).fillna("")
        if VISIT in subgroups:
            places = [identity.place for identity in self.identities]
            subgroups[VISIT] = visit_order(subgroups[VISIT], self.people.tolist(), places)
        return table.join(_in_one_spelling(subgroups).drop(columns=table.columns, errors="ignore"))

    def summary(self, unit: str, length_unit: str) -> str:
        """Returns a few lines for the user on how many examples were read, and on what was dropped and why.

        Args:
            unit: The word for an example, such as `interview`.
            length_unit: The word for what their lengths count.
        """
        table, lengths = self.for_splitting(), self.table().length
        people = table.person.nunique()
        spread = f"{length_unit}: median {lengths.median():,.0f}, from {lengths.min():,.0f} to {lengths.max():,.0f}"
        lines = [
            f"Read {counted(len(table), unit)} of {people:,} {'person' if people == 1 else 'people'} ({self.source}).",
            *([spread] if lengths.any() else []),
            *dict.fromkeys(self.account.notes),
            *(f"{reason}: {count:,}" for reason, count in sorted((self.account.counts + self.counts).items())),
        ]
        if 0 < table.labelled.sum() < len(table):
            lines.append(f"{unit}s without a label, not trained on or scored: {(~table.labelled).sum():,}")
        if (table.split != "").any():
            lines.append("own split: " + ", ".join(f"{n} {name}" for name, n in table.split.value_counts().items()))
        return "\n  ".join(lines)
