"""Statistics of agreement and of screening. Each takes how often every row counts, so that it serves a bootstrap.

A statistic is NaN where it is not defined, as for a constant or for too few rows.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from psych_core.evaluation.results import ratio

Values = Float[np.ndarray, "rows"]
Flags = Bool[np.ndarray, "rows"]
Weights = Float[np.ndarray, "resamples rows"]
Resampled = Float[np.ndarray, "resamples"]

_FEWEST_ROWS = 3
_NO_VARIANCE = 1e-10
_NEWTON_STEPS = 15


class _Moments(NamedTuple):
    """Variances divide by the count."""

    rows: Resampled
    truth: Resampled
    predicted: Resampled
    truth_variance: Resampled
    predicted_variance: Resampled
    covariance: Resampled

    @classmethod
    def of(cls, truth: Values, predicted: Values, weights: Weights) -> "_Moments":
        known = np.isfinite(truth + predicted)
        x, y, weights = truth[known], predicted[known], weights[:, known]
        count = weights.sum(1)
        count[count < _FEWEST_ROWS] = np.nan
        mean_x, mean_y, xx, yy, xy = (weights @ values / count for values in (x, y, x * x, y * y, x * y))
        variances = (np.where(own > _NO_VARIANCE, own, 0) for own in (xx - mean_x**2, yy - mean_y**2))
        variance_x, variance_y = variances
        return cls(
            count, mean_x, mean_y, variance_x, variance_y, (xy - mean_x * mean_y) * (variance_x * variance_y > 0)
        )

    @property
    def concordance(self) -> Resampled:
        return ratio(2 * self.covariance, self.truth_variance + self.predicted_variance + self.bias**2 - _NO_VARIANCE)

    @property
    def bias(self) -> Resampled:
        return self.predicted - self.truth


def agreement(truth: Values, predicted: Values, weights: Weights) -> dict[str, Resampled]:
    """Shrout and Fleiss's ICC(2,1), Lin's concordance, Bland and Altman's limits, and the calibration line."""
    found = _Moments.of(truth, predicted, weights)
    count, variances = found.rows, found.truth_variance + found.predicted_variance
    between = (variances / 2 + found.covariance) * count / (count - 1)  # The mean squares of a two-way ANOVA.
    error = np.maximum(variances / 2 - found.covariance, 0) * count / (count - 1)
    raters = count * found.bias**2 / 2
    slope = ratio(found.covariance, found.predicted_variance)
    return {
        "ICC(2,1)": ratio(between - error, between + error + 2 * (raters - error) / count - _NO_VARIANCE),
        "concordance": found.concordance,
        "Pearson r": ratio(found.covariance, np.sqrt(found.truth_variance * found.predicted_variance)),
        "bias": found.bias,
        "lower limit of agreement": found.bias - 1.96 * np.sqrt(2 * error),
        "upper limit of agreement": found.bias + 1.96 * np.sqrt(2 * error),
        "calibration slope": slope,
        "calibration intercept": found.truth - slope * found.predicted,
    }


def weighted_kappa(truth: Values, predicted: Values, weights: Weights) -> Resampled:
    """Cohen's kappa with quadratic weights, of whole categories.

    It equals their concordance (King and Chinchilli, 2001).
    """
    return _Moments.of(truth, predicted, weights).concordance


def screening(ill: Flags, flagged: Flags, weights: Weights) -> dict[str, Resampled]:
    """The four shares of a two-by-two table."""

    def share(among: Flags) -> Resampled:
        return ratio(weights @ (among & (ill == flagged)), weights @ among)

    return {"sensitivity": share(ill), "specificity": share(~ill), "PPV": share(flagged), "NPV": share(~flagged)}


def auc(ill: Flags, score: Values, weights: Weights) -> Resampled:
    """The chance that an ill row scores higher than another, with ties counting half."""
    order = np.argsort(score[~ill])
    others = score[~ill][order]
    below = np.pad(weights[:, ~ill][:, order].cumsum(1), ((0, 0), (1, 0)))
    beaten = sum(below[:, np.searchsorted(others, score[ill], side)] for side in ("left", "right")) / 2
    return ratio((weights[:, ill] * beaten).sum(1), weights[:, ill].sum(1) * below[:, -1])


def net_benefit(ill: Flags, flagged: Flags, threshold: float) -> float:
    """True alarms for each person, less false ones at the odds of the threshold (Vickers and Elkin, 2006)."""
    return float(np.mean(flagged & ill) - np.mean(flagged & ~ill) * threshold / (1 - threshold))


def logistic_calibration(ill: Flags, probability: Values, weights: Weights) -> dict[str, Resampled]:
    """Cox's logistic regression of the outcome on the predicted log odds. Under separation it has no maximum."""
    x = scipy.special.logit(probability.clip(1e-6, 1 - 1e-6))
    intercept, slope = np.zeros((2, len(weights)))
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            fitted = scipy.special.expit(intercept[:, None] + slope[:, None] * x[None])
            residual, curvature = weights * (ill[None] - fitted), weights * fitted * (1 - fitted)
            a, b, c = curvature.sum(1), curvature @ x, curvature @ x**2
            determinant = np.where(a * c - b**2 > 1e-9 * a * c, a * c - b**2, np.nan)
            step = (a * (residual @ x) - b * residual.sum(1)) / determinant
            level_step = (residual.sum(1) - b * step) / a
            slope, intercept = slope + step, intercept + level_step
            is_moving = np.abs(step) + np.abs(level_step) > 1e-6
            if not is_moving.any():
                break
    slope[is_moving] = intercept[is_moving] = np.nan
    return {"calibration slope": slope, "calibration intercept": intercept}
