"""Conformal intervals for items and totals."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from psych_core.evaluation.conformal import threshold
from psych_core.evaluation.results import Predictions
from psych_core.scales.scale import Scale


def half_widths(calibration: Iterable[Predictions], level: float) -> Float[np.ndarray, "targets"]:
    """For each target, the error that a share `level` of new people stay within, averaged over the runs."""
    errors = (np.abs(predictions.prediction - predictions.truth) for predictions in calibration)
    return np.mean([[threshold(column, level) for column in one.T] for one in errors], 0)


def intervals(
    predicted: Float[np.ndarray, "rows targets"], half_width: Float[np.ndarray, "targets"], scale: Scale
) -> tuple[Float[np.ndarray, "rows targets"], Float[np.ndarray, "rows targets"]]:
    """The lower and upper ends for each item and the total, within the scale's range."""
    low, high = (np.append(ends, ends.sum()) for ends in (scale.low, scale.low + scale.span))
    return np.maximum(predicted - half_width, low), np.minimum(predicted + half_width, high)
