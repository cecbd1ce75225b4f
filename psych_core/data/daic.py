"""Reads the labels and finds the files of E-DAIC and DAIC-WOZ, for both methods."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from psych_core.config import DataConfig
from psych_core.data.account import Account
from psych_core.data.examples import Identity, subgroup_value
from psych_core.errors import Problems, require
from psych_core.files.cells import id_key, number, split_name
from psych_core.files.reading import find
from psych_core.files.tables import Row, read_table

WOZ_LABELS = "*_split_depression_avec2017.csv"
EDAIC_LABELS = ("detailed_la*.csv", "train_split.csv")
ARCHIVES = ("*_p.tar.gz", "*_p.tgz", "*_p.tar", "*_p.zip")
_ID = ("Participant_ID", "Participant")
_TOTAL = ("Depression_severity", "PHQ_Score", "PHQ8_Score", "PHQ_8Total")
_ITEMS = ("NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure", "Concentrating", "Moving")
_RENAMED = {"Concentrating": "Concentration", "Moving": "Psychomotor"}
# A file earlier in this list is trusted over a later one.
_LABEL_FILES = ("detailed_la*.csv", "*_split.csv", WOZ_LABELS, "detailed_phq8_labels.csv")


@dataclass
class Participant:
    """One participant's split, PHQ-8 scores and subgroups, from the label files. An unknown score is NaN."""

    id: str
    place: str
    split: str = ""
    total: float = math.nan
    items: list[float] = field(default_factory=lambda: [math.nan] * len(_ITEMS))
    subgroups: dict[str, str] = field(default_factory=dict)

    @property
    def identity(self) -> Identity:
        """Returns the participant's identity as an example, in which the id also names the person."""
        return Identity(self.id, self.id, self.split, self.subgroups, self.place)


def is_edaic(folder: Path) -> bool:
    """Tells whether a folder holds E-DAIC's label files."""
    return any(find(folder, pattern) for pattern in EDAIC_LABELS)


def files_by_participant(folder: Path, *patterns: str) -> dict[str, Path]:
    """Returns one file for each participant, keyed by the id at the start of the file's name.

    If several patterns match files of one participant, the earliest pattern wins.
    """
    file_by_id: dict[str, Path] = {}
    for pattern in patterns:
        for file in find(folder, pattern):
            if digits := re.match(r"\d+", file.name):
                file_by_id.setdefault(id_key(digits[0]), file)
    return file_by_id


def account_for_others(account: Account, ids: Collection[str], *patterns: str) -> None:
    """Leaves out the files that a reader has passed over. `ids` were read, each from files that fit `patterns`."""
    for file in account.open_files():
        digits = re.match(r"\d+", file.name)
        is_wanted = any(Path(file.name.lower()).match(pattern) for pattern in patterns)
        if digits and id_key(digits[0]) not in ids:
            account.leave_out(file, "its participant has no row of labels, or nothing to read", id_key(digits[0]))
        elif is_wanted:
            account.leave_out(file, "another file of the same kind is read for its participant")
        else:
            account.leave_out(file, "this method does not need it", warns=False)


def read_participants(folder: Path, config: DataConfig, account: Account) -> list[Participant]:
    """Reads and merges all the label files in an E-DAIC or DAIC-WOZ folder, and returns the participants by id.

    Item scores that contradict a more trusted total are dropped and counted in the account, and the total is kept.
    """
    people: dict[str, Participant] = {}
    problems = Problems()
    for file in (file for pattern in _LABEL_FILES for file in find(folder, pattern)):
        table = read_table(file, [*_ID, *_TOTAL, "gender"], config.encoding)
        account.add_table(table, "labels")
        id_column, total_column = table.column(*_ID), table.find(*_TOTAL)
        item_columns = [
            table.find(f"PHQ8_{name}", f"PHQ8_{place}_{_RENAMED.get(name, name)}", f"PHQ8_{place}_{name}")
            for place, name in enumerate(_ITEMS, 1)
        ]
        split_of_file = re.match(r"(?:full_)?(train|dev|test)_split", file.name.lower())
        seen: set[str] = set()
        for row in table.rows:
            with problems.at(row.place):
                key = id_key(row[id_column])
                require(key, f"column {id_column} is empty.")
                require(key not in seen, f"the id {key[:40]} is repeated.")
                seen.add(key)
                person = people.setdefault(key, Participant(key, row.place))
                if not person.split:
                    person.split = split_of_file[1] if split_of_file else split_name(row["split"])
                subgroups = {
                    name: subgroup_value(row[name])
                    for name in (*config.subgroup_columns, *config.covariate_columns)
                    if row[name]
                }
                person.subgroups = subgroups | person.subgroups
                _add_scores(person, row, total_column, item_columns, account.counts)
                account.use(row.place, "labels", key)
    problems.check()
    return sorted(people.values(), key=lambda person: (len(person.id), person.id))


def _add_scores(
    person: Participant, row: Row, total_column: str | None, item_columns: list[str | None], counts: Counter[str]
) -> None:
    """Fills in a participant's missing PHQ-8 total and items from a row, unless the items contradict the total."""

    def score(column: str | None, highest: int) -> float:
        value = number(row[column], column or "")
        require(math.isnan(value) or 0 <= value <= highest, f"{column} is {value:g}, outside 0 to {highest}.")
        return value

    total, items = score(total_column, 24), [score(column, 3) for column in item_columns]
    person.total = total if math.isnan(person.total) else person.total
    if all(map(math.isnan, person.items)):
        if abs(sum(items) - person.total) > 0:
            counts["rows whose items contradict their total: items dropped, total kept"] += 1
        else:
            person.items = items
