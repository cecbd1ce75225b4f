"""The blind baselines: linear models that get the folds of an experiment, and nothing of what was said or how."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.sparse
import scipy.special

from psych_core.config import DataConfig
from psych_core.data.examples import SITE
from psych_core.data.scales.scale import TOTAL
from psych_core.estimators.predictions import COLUMNS, Predictions
from psych_core.estimators.ridge import ridge_by_person
from psych_core.estimators.stacking import ClassLink
from psych_core.files.numbers import numbers_in

COVARIATES, STRUCTURE, CHANNEL, INTERVIEWER = "covariates", "structure", "channel", "interviewer"
PARTICIPANT = "participant_words"  # This is the model of `interviewer` on the other speaker's turns, for comparison.
BLIND = (COVARIATES, STRUCTURE, CHANNEL, INTERVIEWER, PARTICIPANT)
_MOST_LEVELS = 30


def covariates_of(examples: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """Returns the covariates and the site in `examples.csv`, by id. A column of numbers holds numbers.

    An empty cell is NaN, and a column in which everybody has the same value is left out.
    """
    names = dict.fromkeys([*(config.covariate_columns or config.subgroup_columns), SITE])
    columns = {}
    for name, cells in examples.set_index("id").filter(list(names)).replace("", np.nan).items():
        numbers = numbers_in(cells)
        is_numeric = name != SITE and numbers.nunique() > 2 and numbers.count() >= 0.9 * cells.count()
        if cells.nunique(dropna=False) > 1:
            columns[name] = numbers if is_numeric else cells.astype(object)
    return pd.DataFrame(columns, index=examples.id)


def as_features(table: pd.DataFrame) -> pd.DataFrame:
    """Returns a table as standardised numbers, with a column for each common category and for each kind of gap.

    Columns that never vary are dropped. No label is used, so the folds can share the result.
    """
    parts = [pd.DataFrame(index=table.index)]
    for name, column in table.items():
        parts.append(column.isna().rename(f"{name} is missing"))
        if column.dtype.kind in "fiub":
            parts.append(column)
        else:
            parts += [
                (column == level).rename(f"{name}={level}") for level in column.value_counts().index[:_MOST_LEVELS]
            ]
    numbers = pd.concat(parts, axis=1).astype(float)
    numbers = numbers.loc[:, numbers.std() > 1e-9]
    return ((numbers - numbers.mean()) / numbers.std()).fillna(0).clip(-5, 5)


def targets_of(truth: pd.DataFrame) -> pd.DataFrame:
    """Returns what the blind baselines predict of the labelled examples: the total of a scale, or the classes."""
    return truth[[TOTAL]].dropna() if truth.columns[-1] == TOTAL else truth[truth.sum(axis=1) > 0]


def blind_predictions(
    features: Mapping[str, Any], people: pd.Series, targets: pd.DataFrame, splits: pd.DataFrame
) -> pd.DataFrame:
    """Fits a ridge regression to each set of features in each fold, and returns their rows of `predictions.csv`.

    Like every baseline, it learns from the training and dev rows. A dev row is predicted with its person left out.

    Args:
        features: A dense or sparse matrix for each baseline's name, with a row for each of `people`.
        people: Each example's person, by id.
        targets: The result of `targets_of`.
        splits: The rows of `splits.csv` that the models were given.
    """
    tables = [pd.DataFrame(columns=COLUMNS).astype({"seed": int, "fold": int, "truth": float, "prediction": float})]
    for (seed, fold), rows in splits[splits.id.isin(targets.index)].groupby(["seed", "fold"]):
        known, test = rows[rows.split.isin(["train", "dev"])], rows[rows.split == "test"]
        is_dev, labels = (known.split == "dev").to_numpy(), targets.loc[known.id].to_numpy(float)
        held_out = pd.concat([known[is_dev], test])
        for name, matrix in features.items():
            matrix = matrix if scipy.sparse.issparse(matrix) else np.asarray(matrix, float)
            known_x, test_x = (matrix[people.index.get_indexer(part.id)] for part in (known, test))
            ridge = ridge_by_person(known_x, labels, people[known.id].to_numpy(), np.ones(labels.shape[1]))
            values = np.vstack([ridge.left_out[is_dev], test_x @ ridge.weights + ridge.intercept[None]])
            if list(targets) != [TOTAL]:
                shares = labels.mean(0)[None]
                values = ClassLink.of(ridge.left_out - shares, labels)(values - shares)
            truth = targets.loc[held_out.id].to_numpy(float)
            table = Predictions(held_out.id.to_numpy(), tuple(targets), truth, values).long()
            split = np.repeat(held_out.split.to_numpy(), labels.shape[1])
            tables.append(table.assign(variant=name, seed=seed, fold=fold, split=split)[list(COLUMNS)])
    return pd.concat(tables, ignore_index=True)
