"""Who is in a corpus: what both methods know of an example besides its content and label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from psych_core.config import DataConfig
from psych_core.data.cells import category, id_key, identifier, is_empty, split_name
from psych_core.data.tables import Row, Table
from psych_core.errors import Problems, require
from psych_core.runtime.cache import Fingerprint

DEMO = "synthetic demo"


@dataclass(frozen=True)
class Identity:
    """An example's id and person, its place in the corpus's own split, and its subgroup columns."""

    id: str
    person: str
    split: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    place: str = field(default="", repr=False, compare=False)  # For messages.


class IdentityColumns:
    """Reads identities from the rows of a user's table."""

    def __init__(self, table: Table, config: DataConfig, *other_id_names: str) -> None:
        defaults = DataConfig()

        def column(name: str, default: str, *others: str) -> str | None:
            return table.find(name, *others) if name in (default, "") else table.column(name)

        self.id = column(config.id_column, defaults.id_column, *other_id_names)
        self._person = column(config.person_column, defaults.person_column)
        self._split = table.find("split")
        self._subgroups = [
            name
            for name in config.subgroup_columns
            if (table.find(name) if name in defaults.subgroup_columns else table.column(name))
        ]

    def __call__(self, row: Row, number: int) -> Identity:
        name = identifier(row[self.id]) if self.id else str(number)
        require(name, f"column {self.id} is empty.")
        person = "" if is_empty(row[self._person]) else row[self._person]
        subgroups = {column: subgroup_value(row[column]) for column in self._subgroups}
        return Identity(name, id_key(person or name), split_name(row[self._split]), subgroups, row.place)


def subgroup_value(cell: str) -> str:
    """One spelling for `Female`, `female ` and `FEMALE`, and for `34` and `34.0`."""
    return "" if is_empty(cell) else category(cell).casefold()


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
    """A corpus's examples, in order. `counts` tells what was dropped or changed in reading them."""

    source: str
    fingerprint: Fingerprint
    identities: Sequence[Identity]
    lengths: Sequence[float]
    labelled: Sequence[bool]
    strata: Sequence[str]
    counts: Counter[str]

    @property
    def ids(self) -> list[str]:
        """Each example's id."""
        return [identity.id for identity in self.identities]

    @property
    def people(self) -> np.ndarray:
        """Each example's person."""
        return np.array([identity.person for identity in self.identities])

    def for_splitting(self) -> pd.DataFrame:
        """What `make_folds` takes."""
        splits = [identity.split for identity in self.identities]
        return pd.DataFrame({"person": self.people, "split": splits, "labelled": self.labelled, "stratum": self.strata})

    def table(self) -> pd.DataFrame:
        """The run folder's `examples.csv`."""
        table = pd.DataFrame({"id": self.ids, "person": self.people, "length": self.lengths})
        subgroups = pd.DataFrame([identity.subgroups for identity in self.identities]).fillna("")
        return table.join(subgroups.drop(columns=table.columns, errors="ignore"))

    def summary(self, unit: str, length_unit: str) -> str:
        """What was kept, and what was dropped and why."""
        table, lengths = self.for_splitting(), pd.Series(self.lengths)
        lines = [
            f"Read {len(table):,} {unit} of {table.person.nunique():,} people ({self.source}).",
            f"{length_unit}: median {lengths.median():,.0f}, from {lengths.min():,.0f} to {lengths.max():,.0f}",
            *(f"{reason}: {count:,}" for reason, count in sorted(self.counts.items()) if count),
        ]
        if 0 < table.labelled.sum() < len(table):
            lines.append(f"{unit} without a label, not trained on or scored: {(~table.labelled).sum():,}")
        if (table.split != "").any():
            lines.append("own split: " + ", ".join(f"{n} {name}" for name, n in table.split.value_counts().items()))
            shared = table[(table.split != "train") & table.person.isin(table.person[table.split == "train"])]
            for name, count in shared.split.value_counts().items():
                lines.append(f"{count} {name} {unit} share a person with a training one; `folds` avoids that")
        return "\n  ".join(lines)
