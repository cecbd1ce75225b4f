"""Statistics of agreement and screening. They take a weight for every row, so that they can be bootstrapped.

A statistic is NaN where it is not defined, as for a constant or for too few rows.

Each fold has its own model. That model's mean prediction moves against the fold's labels, since those are missing
from its training examples. If the folds were ranked together, a model that knows nothing would look worse than chance.
So the AUC, the correlation and the slopes compare only rows of the same fold.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int
from sklearn.metrics import roc_curve

from psych_core.estimators.predictions import ratio
from psych_core.evaluation.estimates import Resampled, Share, Weights

Values = Float[np.ndarray, "rows"]
Flags = Bool[np.ndarray, "rows"]
Folds = Int[np.ndarray, "rows"]

_FEWEST_ROWS = 3
_NO_VARIANCE = 1e-10
_NEWTON_STEPS = 30


class _Moments(NamedTuple):
    """The count, means, variances and covariance of true and predicted values. Variances divide by n, not n - 1."""

    rows: Resampled
    truth: Resampled
    predicted: Resampled
    truth_variance: Resampled
    predicted_variance: Resampled
    covariance: Resampled

    @classmethod
    def of(cls, truth: Values, predicted: Values, weights: Weights) -> "_Moments":
        """Computes the weighted moments in each resample, over the rows that have both values."""
        known = np.isfinite(truth + predicted)
        x, y, weights = truth[known], predicted[known], weights[:, known]
        count = weights.sum(1)
        count[count < _FEWEST_ROWS] = np.nan
        mean_x, mean_y, xx, yy, xy = (weights @ values / count for values in (x, y, x * x, y * y, x * y))
        variance_x, variance_y = (
            np.where(variance > _NO_VARIANCE, variance, 0) for variance in (xx - mean_x**2, yy - mean_y**2)
        )
        covariance = (xy - mean_x * mean_y) * (variance_x * variance_y > 0)
        return cls(count, mean_x, mean_y, variance_x, variance_y, covariance)

    @property
    def concordance(self) -> Resampled:
        """Lin's concordance correlation coefficient."""
        return ratio(2 * self.covariance, self.truth_variance + self.predicted_variance + self.bias**2 - _NO_VARIANCE)

    @property
    def bias(self) -> Resampled:
        """The mean predicted value minus the mean true value."""
        return self.predicted - self.truth


def _within_folds(values: Values, fold: Folds, weights: Weights) -> Float[np.ndarray, "resamples rows"]:
    """Returns each value minus the weighted mean of its fold, in each resample."""
    _, place = np.unique(fold, return_inverse=True)
    is_in = np.equal.outer(place, np.arange(place.max(initial=0) + 1))
    means = ratio((weights * values[None]) @ is_in, weights @ is_in, 0.0)
    return values[None] - means[:, place]


def association(truth: Values, predicted: Values, fold: Folds, weights: Weights) -> dict[str, Resampled]:
    """Returns Pearson's r and the slope of the truth on the prediction, with a separate intercept for each fold."""
    x, y = _within_folds(predicted, fold, weights), _within_folds(truth, fold, weights)
    count = weights.sum(1)
    xx, yy, xy = (
        ratio((weights * product).sum(1), count * (count >= _FEWEST_ROWS)) for product in (x * x, y * y, x * y)
    )
    xx, yy = np.where(xx > _NO_VARIANCE, xx, 0), np.where(yy > _NO_VARIANCE, yy, 0)
    return {"Pearson r": ratio(xy, np.sqrt(xx * yy)), "calibration slope": ratio(xy, xx)}


def agreement(truth: Values, predicted: Values, weights: Weights) -> dict[str, Resampled]:
    """Returns Shrout and Fleiss's ICC(2,1), Lin's concordance, Bland and Altman's limits, and the mean calibration.

    The calibration intercept is that of a line whose slope is held at 1 (Van Calster et al., 2016).
    """
    moments = _Moments.of(truth, predicted, weights)
    count, variances = moments.rows, moments.truth_variance + moments.predicted_variance
    between = (variances / 2 + moments.covariance) * count / (count - 1)  # The mean squares of a two-way ANOVA.
    error = np.maximum(variances / 2 - moments.covariance, 0) * count / (count - 1)
    raters = count * moments.bias**2 / 2
    return {
        "ICC(2,1)": ratio(between - error, between + error + 2 * (raters - error) / count - _NO_VARIANCE),
        "concordance": moments.concordance,
        "bias": moments.bias,
        "lower limit of agreement": moments.bias - 1.96 * np.sqrt(2 * error),
        "upper limit of agreement": moments.bias + 1.96 * np.sqrt(2 * error),
        "calibration intercept": -moments.bias,
    }


def weighted_kappa(truth: Values, predicted: Values, weights: Weights) -> Resampled:
    """Returns Cohen's kappa with quadratic weights, for categories that are whole numbers.

    It equals their concordance (King and Chinchilli, 2001).
    """
    return _Moments.of(truth, predicted, weights).concordance


def screening(ill: Flags, flagged: Flags) -> dict[str, Share]:
    """Returns the sensitivity, the specificity, and the positive and negative predictive values."""
    cases = {"sensitivity": ill, "specificity": ~ill, "PPV": flagged, "NPV": ~flagged}
    return {name: Share(among & (ill == flagged), among) for name, among in cases.items()}


def auc(ill: Flags, score: Values, fold: Folds, weights: Weights) -> Resampled:
    """Returns the AUC: the chance that a case scores higher than a control of the same fold. Ties count half."""
    won, pairs = np.zeros((2, len(weights)))
    for number in np.unique(fold):
        cases, controls = ill & (fold == number), ~ill & (fold == number)
        order = np.argsort(score[controls])
        below = np.pad(weights[:, controls][:, order].cumsum(1), ((0, 0), (1, 0)))
        ends = [np.searchsorted(score[controls][order], score[cases], side) for side in ("left", "right")]
        won += (weights[:, cases] * (below[:, ends[0]] + below[:, ends[1]]) / 2).sum(1)
        pairs += weights[:, cases].sum(1) * below[:, -1]
    return ratio(won, pairs)


def net_benefit(ill: Flags, flagged: Flags, threshold: float) -> float:
    """Returns the net benefit of flagging people at a threshold probability (Vickers and Elkin, 2006).

    It is the true positives per person, minus the false positives per person times the odds of the threshold.
    """
    return float(np.mean(flagged & ill) - np.mean(flagged & ~ill) * threshold / (1 - threshold))


def logistic_calibration(ill: Flags, probability: Values, fold: Folds, weights: Weights) -> dict[str, Resampled]:
    """Returns the slope of Cox's regression of the outcome on the log odds, and the intercept at a slope of 1.

    For the slope, the log odds are centred within each fold. Under perfect separation, the slope is NaN.
    """
    log_odds = scipy.special.logit(probability.clip(1e-6, 1 - 1e-6))
    with np.errstate(all="ignore"):
        slope = _logistic_slope(ill, _within_folds(log_odds, fold, weights), weights)
        return {"calibration slope": slope, "calibration intercept": _logistic_intercept(ill, log_odds, weights)}


def _logistic_slope(ill: Flags, x: Float[np.ndarray, "resamples rows"], weights: Weights) -> Resampled:
    """Returns the slope of a logistic regression of `ill` on `x` by Newton's method, or NaN if it does not converge."""
    intercept, slope = np.zeros((2, len(weights)))
    for _ in range(_NEWTON_STEPS):
        fitted = scipy.special.expit(intercept[:, None] + slope[:, None] * x)
        residual, curvature = weights * (ill[None] - fitted), weights * fitted * (1 - fitted)
        a, b, c = curvature.sum(1), (curvature * x).sum(1), (curvature * x * x).sum(1)
        determinant = np.where((a * c - b**2 > 1e-9 * a * c) & (c > _NO_VARIANCE * a), a * c - b**2, np.nan)
        step = (a * (residual * x).sum(1) - b * residual.sum(1)) / determinant
        level_step = (residual.sum(1) - b * step) / a
        slope, intercept = slope + step, intercept + level_step
        is_moving = np.abs(step) + np.abs(level_step) > 1e-6
        if not is_moving.any():
            break
    return np.where(is_moving, np.nan, slope)


def _logistic_intercept(ill: Flags, log_odds: Values, weights: Weights) -> Resampled:
    """Returns the shift of the log odds that makes the expected number of cases equal the observed number."""
    shift, observed = np.zeros(len(weights)), weights @ ill
    has_both = (observed > 0) & (weights @ ~ill > 0)
    for _ in range(_NEWTON_STEPS):
        fitted = scipy.special.expit(shift[:, None] + log_odds[None])
        step = (observed - (weights * fitted).sum(1)) / (weights * fitted * (1 - fitted)).sum(1)
        shift = shift + step.clip(-1, 1)  # A whole step overshoots when the probabilities are extreme.
        if not (np.abs(step[has_both]) > 1e-6).any():
            break
    return np.where(has_both, shift, np.nan)


def mean_roc(ill: Flags, score: Values, fold: Folds) -> tuple[np.ndarray, np.ndarray]:
    """Returns false positive rates, and the folds' mean sensitivity at each. The area under this curve is `auc`."""
    rates = np.linspace(0, 1, 401)
    curves, pairs = [], []
    for rows in (fold == number for number in np.unique(fold)):
        if 0 < ill[rows].sum() < rows.sum():
            curves.append(np.interp(rates, *roc_curve(ill[rows], score[rows])[:2]))
            pairs.append(ill[rows].sum() * (~ill[rows]).sum())
    if not curves:
        return np.zeros(0), np.zeros(0)
    return np.append(0, rates), np.append(0, np.average(curves, 0, pairs))
