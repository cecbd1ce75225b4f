"""Conformal class sets that cover each class by itself, and how well probabilities are calibrated."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float

from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled
from psych_core.evaluation.outcome import ByModel, PredictionRule, averaged


def least_probabilities(calibration: Iterable[Predictions], conformal: Conformal) -> Float[np.ndarray, "classes"]:
    """The probability from which each class joins a set, averaged over the runs.

    It is 0 for a class with too few calibration people for the level, which is then in every set.
    """
    by_run = []
    for predictions in calibration:
        scores = np.where(predictions.truth == 1, -predictions.prediction, np.nan)
        by_run.append([max(-conformal.threshold(column, predictions.ids), 0) for column in scores.T])
    return np.mean(by_run, 0)


def class_sets(by_model: ByModel, served: PredictionRule) -> Bool[np.ndarray, "rows classes"]:
    """Each model makes a set with its own thresholds, and a class stays if at least half of those sets have it."""
    if not served.margins_by_run:
        return averaged(by_model) >= np.array([served.margins])
    return np.asarray((by_model >= np.array(served.margins_by_run)[:, None]).mean(0) >= 0.5)


def calibration_error(pooled: Pooled, bins: int = 10) -> float:
    """The expected gap between the likeliest class's probability and how often that class is right, in one seed."""
    confidence = pooled.prediction.max(1)
    right = pooled.truth[np.arange(len(confidence)), pooled.prediction.argmax(1)]
    gaps = np.bincount((confidence * bins).astype(int).clip(max=bins - 1), right - confidence)
    return float(np.abs(gaps).sum() / len(confidence))
