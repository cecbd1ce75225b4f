"""Class-conditional conformal prediction sets, and the calibration error of class probabilities."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float

from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled
from psych_core.evaluation.outcome import ByModel, PredictionRule, averaged


def least_probabilities(calibration: Iterable[Predictions], conformal: Conformal) -> Float[np.ndarray, "classes"]:
    """Returns the probability at which each class enters a conformal set, averaged over the runs.

    It is 0 for a class with too few calibration people for the level, which is then in every set.
    """
    by_run = []
    for predictions in calibration:
        scores = np.where(predictions.truth == 1, -predictions.prediction, np.nan)
        by_run.append([max(-conformal.threshold(column, predictions.ids), 0) for column in scores.T])
    return np.mean(by_run, 0)


def class_sets(by_model: ByModel, rule: PredictionRule) -> Bool[np.ndarray, "rows classes"]:
    """Marks the classes in each row's conformal set.

    Each model makes a set with its own thresholds, and a class stays if at least half of those sets have it. If the
    rule has no thresholds for each model, the models' mean probability is compared with its shared thresholds.
    """
    if not rule.margins_by_run:
        return averaged(by_model) >= np.array([rule.margins])
    return np.asarray((by_model >= np.array(rule.margins_by_run)[:, None]).mean(0) >= 0.5)


def calibration_error(pooled: Pooled, bins: int = 10) -> float:
    """Returns one seed's expected calibration error: the mean gap between confidence and accuracy over `bins`."""
    confidence = pooled.prediction.max(1)
    right = pooled.truth[np.arange(len(confidence)), pooled.prediction.argmax(1)]
    gaps = np.bincount((confidence * bins).astype(int).clip(max=bins - 1), right - confidence)
    return float(np.abs(gaps).sum() / len(confidence))
