"""Forms subgroups from the columns of `examples.csv`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.visits import VISIT
from psych_core.files.numbers import numbers_in

_MOST_GROUPS = 8


class Subgroup(NamedTuple):
    """The examples that have one value in a column, under a label such as "sex: F (12 people)"."""

    column: str
    label: str
    ids: pd.Index


def groups_of(column: pd.Series) -> pd.Series:
    """Returns a column's values as a few groups: thirds of a number such as age, or else its commonest values."""
    known = column.replace("", np.nan)
    numbers = numbers_in(known)
    if numbers.nunique() > _MOST_GROUPS and numbers.count() >= 0.9 * known.count():
        # The names give only the two cut points, since the highest and the lowest value each belong to one person.
        low, high = (f"{cut:.3g}" for cut in numbers.quantile([1 / 3, 2 / 3], "lower"))
        conditions = [numbers <= float(low), numbers <= float(high), numbers > float(high)]
        names = [f"up to {low}", f"over {low} to {high}", f"over {high}"]
        return pd.Series(np.select(conditions, names, "unknown"), column.index)
    is_common = known.isin(known.value_counts().index[:_MOST_GROUPS])
    return known.where(is_common | known.isna(), "other").fillna("unknown")


def shown_groups(groups: pd.Series, person: pd.Series) -> pd.Series:
    """Returns each example's group, after merging the groups that have too few people to show into `other`.

    If that is still too small, the smallest remaining group joins it. Leaving those people out would not hide them,
    since their results could be worked out from everybody's and the other groups'.
    """
    merged = groups.where(person.groupby(groups).transform("nunique") >= SMALLEST_GROUP, "other")
    sizes = person.groupby(merged).nunique()
    if sizes.get("other", SMALLEST_GROUP) >= SMALLEST_GROUP:
        return merged
    if len(sizes) == 1:
        return merged[:0]
    smallest = sizes.drop("other").idxmin()
    return merged.where(~merged.isin([smallest, "other"]), f"{smallest} or other")


def subgroup_columns(examples: pd.DataFrame) -> list[str]:
    """Returns the names of the columns of `examples.csv` that define subgroups."""
    return [name for name in examples.columns if name not in ("id", "person", "length", VISIT)]


def subgroups(examples: pd.DataFrame, ids: Collection[str]) -> list[Subgroup]:
    """Returns the subgroups of the examples `ids`. `examples` is indexed by id.

    Each has enough people to be named. `disclosure.py` decides whether its figures may be shown too.
    """
    formed, chosen = [], examples.loc[sorted(ids)]
    for column in subgroup_columns(examples):
        groups = shown_groups(groups_of(examples[column])[chosen.index], chosen.person)
        for group, members in sorted(chosen.groupby(groups), key=lambda pair: not pair[0].startswith("up to ")):
            formed.append(Subgroup(column, f"{column}: {group} ({members.person.nunique()} people)", members.index))
    return formed
