"""Forms subgroups, and checks how well they and an example's length predict the label by themselves."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import TOTAL
from psych_core.data.visits import VISIT
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome

_MOST_GROUPS = 8


class Subgroup(NamedTuple):
    """The examples that have one value in a column, under a label such as "sex: F (12 people)"."""

    column: str
    label: str
    ids: pd.Index


def groups_of(column: pd.Series) -> pd.Series:
    """Returns a column's values as a few groups: thirds of a number such as age, or else its commonest values."""
    known = column.replace("", np.nan)
    numbers = pd.to_numeric(known.str.replace(",", "."), errors="coerce")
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


def confounds(results: Results, truth: pd.DataFrame, splits: pd.DataFrame) -> Results:
    """Returns the results of predicting the total or the class from the subgroup columns and the length alone."""
    if isinstance(results.outcome, ScaleOutcome):
        truth = truth[[TOTAL]]
    else:
        truth = truth[list(results.targets(results.reported))]
        truth = truth[truth.sum(axis=1) > 0]  # An arm of a sweep may have only some of the classes.
    rows = pd.concat(_confound_predictions(results, truth, splits))
    return Results(rows, results.examples.reset_index(), results.outcome)


def _confound_predictions(results: Results, truth: pd.DataFrame, splits: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yields tables of predictions made from each subgroup column, from the length, and from all of them together.

    `truth` has a row for each id. Each fold's model is fitted on that fold's training rows.
    """
    examples, length = results.examples, np.log1p(results.examples.length)
    features = {name: pd.get_dummies(groups_of(examples[name]), dtype=float) for name in subgroup_columns(examples)}
    features["length"] = ((length - length.mean()) / (length.std() or 1)).to_frame()
    if len(features) > 1:
        features["all of these"] = pd.concat(features.values(), axis=1)
    for (seed, fold), rows in splits[splits.id.isin(truth.index)].groupby(["seed", "fold"]):
        train, held_out = (rows.id[rows.split == split].to_numpy() for split in ("train", results.split))
        if not len(held_out):
            continue
        for name, table in features.items():
            train_features, held_out_features = table.loc[train].to_numpy(), table.loc[held_out].to_numpy()
            predicted = results.outcome.from_confounds(train_features, truth.loc[train].to_numpy(), held_out_features)
            predictions = Predictions(held_out, tuple(truth.columns), truth.loc[held_out].to_numpy(), predicted)
            yield predictions.long().assign(variant=name, seed=seed, fold=fold, split=results.split)
