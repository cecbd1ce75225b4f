"""Measures how a corpus at another site differs from the training corpus, and what recalibrating would gain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.results import Results
from psych_core.evaluation.totals import whole_true_totals

FEWEST_TO_RECALIBRATE, RECALIBRATION_FOLDS = 10, 5


def profile(examples: pd.DataFrame, truth: pd.DataFrame, scale: Scale | None) -> dict[str, Any]:
    """Returns the numbers of examples and people, and the mean and SD of the length and of each target.

    `truth` has a row for each example and a column for each target. A target that too few people have is left out.
    """
    if scale:
        truth = truth.assign(**{TOTAL: whole_true_totals(truth.to_numpy(), scale)})
    columns = {"length": examples.length} | {str(name): column for name, column in truth.items()}
    spreads = {}
    for name, values in columns.items():
        if examples.person[values.notna().to_numpy()].nunique() >= SMALLEST_GROUP:
            spreads[name] = [round(float(values.mean()), 3), round(float(values.std()), 3)]
    return {"examples": len(examples), "people": int(examples.person.nunique()), "spreads": spreads}


def standardised_difference(first: Sequence[float], second: Sequence[float]) -> float:
    """Returns the second mean minus the first, in units of their pooled SD. Each is given as its mean and SD."""
    (first_mean, first_sd), (second_mean, second_sd) = np.array([first, second], float)
    pooled_sd = np.sqrt((first_sd**2 + second_sd**2) / 2)
    return float((second_mean - first_mean) / pooled_sd) if pooled_sd > 0 else np.nan


def recalibrated(results: Results, variant: str) -> Results | None:
    """Returns a variant's results under each simple correction and under `none`, or None with too few people.

    Each person's correction is fitted on other people of the site, so that the gain is not overestimated.
    """
    predictions = results.pooled(variant, "test")
    people = results.examples.person[predictions.ids].to_numpy()
    if len(set(people)) < FEWEST_TO_RECALIBRATE:
        return None
    corrected: dict[str, list[Predictions]] = {"none": [predictions]}
    folds = GroupKFold(RECALIBRATION_FOLDS, shuffle=True, random_state=0)
    for known, others in folds.split(predictions.ids, groups=people):
        for name, values in results.outcome.recalibrated(predictions.rows(known), predictions.rows(others)).items():
            corrected.setdefault(name, []).append(predictions.rows(others)._replace(prediction=values))
    tables = [Predictions.joined(parts).long().assign(variant=name) for name, parts in corrected.items()]
    rows = pd.concat(tables).assign(seed=0, fold=0, split="test")
    return Results(rows, results.examples.reset_index(), results.outcome)
