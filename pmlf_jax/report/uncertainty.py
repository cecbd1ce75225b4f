"""Conformal class sets that cover each class by itself, and how well probabilities are calibrated."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from psych_core.evaluation.conformal import threshold
from psych_core.evaluation.results import Predictions


def least_probabilities(calibration: Iterable[Predictions], level: float) -> Float[np.ndarray, "classes"]:
    """The probability from which each class joins a set, averaged over the runs.

    It is 0 for a class with too few calibration examples for `level`, which is then in every set.
    """
    scores = (np.where(predictions.truth == 1, -predictions.prediction, np.nan) for predictions in calibration)
    return np.mean([[max(-threshold(column, level), 0) for column in one.T] for one in scores], 0)


def calibration_error(predictions: Predictions, bins: int = 10) -> float:
    """The expected gap between the likeliest class's probability and how often that class is right."""
    known = np.isfinite(predictions.truth).all(1)
    confidence = predictions.prediction[known].max(1)
    right = predictions.truth[known][np.arange(known.sum()), predictions.prediction[known].argmax(1)]
    return float(
        np.abs(np.bincount((confidence * bins).astype(int).clip(max=bins - 1), right - confidence)).sum() / known.sum()
    )
