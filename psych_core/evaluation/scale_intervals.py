"""Conformal intervals for items and totals."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.conformal import Conformal


def half_widths(calibration: Iterable[Predictions], conformal: Conformal) -> Float[np.ndarray, "targets"]:
    """Returns each target's conformal half width, which is a quantile of the absolute errors, averaged over runs."""
    by_run = []
    for predictions in calibration:
        errors = np.abs(predictions.prediction - predictions.truth)
        by_run.append([conformal.threshold(column, predictions.ids) for column in errors.T])
    return np.mean(by_run, 0)


def intervals(
    predicted: Float[np.ndarray, "rows targets"], half_width: Float[np.ndarray, "targets"], scale: Scale
) -> tuple[Float[np.ndarray, "rows targets"], Float[np.ndarray, "rows targets"]]:
    """Returns the lower and upper ends of the intervals for each item and the total, clipped to the scale's range."""
    low, high = (np.append(ends, ends.sum()) for ends in (scale.low, scale.low + scale.span))
    return np.maximum(predicted - half_width, low), np.minimum(predicted + half_width, high)
