"""Weighs several models' predictions, and turns the weighted sum into item scores or class probabilities.

All of this is fitted to predictions that were made with each person left out. A prediction is given as its deviation
from the mean target, which is 0 for a source that an example lacks.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.special
from jaxtyping import Bool, Float

from psych_core.estimators.ordinal import OrdinalSteps, steps_of, towards_medians
from psych_core.estimators.probabilities import probabilities
from psych_core.estimators.sources import Outputs, Training

Deviations = Float[np.ndarray, "sources rows outputs"]

_WEIGHT_SD = 0.8  # Before the data is seen, a weight is expected to differ from the others' mean by about this much.
_LEAST_UNEXPLAINED = 0.1
_MEDIAN_SD = 0.15  # This is the same for the terms that move a total from the mean to the median.
_SLOPES = (0.5, 20.0)


class Blend(NamedTuple):
    """The normal equations of the sources' weights, from which the weights of any subset of the sources follow."""

    products: Float[np.ndarray, "sources sources"]
    moments: Float[np.ndarray, "sources"]

    @classmethod
    def of(cls, deviations: Deviations, training: Training) -> "Blend":
        """Sums up how the sources predict the targets, counting each person once. A total counts as all its items."""
        errors = (training.targets - training.targets.mean(0)[None]) * training.units[None]
        values = np.concatenate([errors[None], deviations * training.units[None, None]])
        parts = [part for part in (values, values.sum(2, keepdims=True)) if np.square(part[0]).mean() > 1e-12]
        flat = np.hstack([values[:, :0, 0], *(part.reshape(len(part), -1) / np.linalg.norm(part[0]) for part in parts)])
        products = flat @ flat.T / max(len(parts), 1)
        explained = products[0, 1:].clip(0) ** 2 / np.maximum(products.diagonal()[1:], 1e-12)
        products *= len(set(training.people)) / max(1 - explained.max(), _LEAST_UNEXPLAINED)
        return cls(products[1:, 1:], products[0, 1:])

    def weights(self, present: Bool[np.ndarray, "sources"]) -> Float[np.ndarray, "sources"]:
        """Returns the least-squares weights of the marked sources, not negative and shrunk towards equal ones."""
        weights, count = np.zeros(len(present)), int(present.sum())
        if count:
            # The second term weakly expects the weights to add up to 1.
            prior = (np.eye(count) - 1 / count) / _WEIGHT_SD**2 + 1
            upper = scipy.linalg.cholesky(self.products[np.ix_(present, present)] + prior)
            weights[present], _ = scipy.optimize.nnls(upper, np.linalg.solve(upper.T, self.moments[present] + 1))
        return weights

    def gain(self, present: Bool[np.ndarray, "sources"]) -> float:
        """Returns by how much the marked sources lower the squared error, in arbitrary units."""
        weights = self.weights(present)
        return float(2 * weights @ self.moments - weights @ self.products @ weights)

    def __call__(self, deviations: Deviations, present: Bool[np.ndarray, "sources rows"]) -> Outputs:
        """Returns the weighted sum of the deviations. Each row gets the weights for the sources that it has."""
        patterns, pattern_of_row = np.unique(present, axis=1, return_inverse=True)
        weights = np.array([self.weights(pattern) for pattern in patterns.T]).reshape(-1, len(present))
        return np.asarray(np.einsum("rs,sro->ro", weights[pattern_of_row], deviations))


class ScoreLink(NamedTuple):
    """Turns deviations into item scores, as fractions of each item's range.

    A ridge regression predicts means, while the absolute error is least at the median, which is lower where most
    people are well. The total is therefore moved along a line with one bend, and the items are shared out to match.

    Attributes:
        mean: Each item's mean.
        span: Each item's range, or 0 for an item that no total covers.
        steps: The items' distributions.
        bend: The shift of the total, its change of slope, and the further change above the mean, all in points.
    """

    mean: Float[np.ndarray, "items"]
    span: Float[np.ndarray, "items"]
    steps: OrdinalSteps
    bend: Float[np.ndarray, "3"]

    @classmethod
    def of(cls, deviations: Outputs, training: Training, in_total: Bool[np.ndarray, "items"]) -> "ScoreLink":
        """Fits the line by least absolute error, shrunk towards no change."""
        mean, span = training.targets.mean(0), training.units * in_total
        errors = (training.targets - mean[None] - deviations) @ span
        unit = np.abs(errors).mean() + 1e-9
        terms, people = _terms(deviations @ span / unit), len(set(training.people))

        def loss(bend: np.ndarray) -> float:
            misfit = people * np.hypot(errors / unit - terms @ bend, 0.2).mean()
            return float(misfit + np.square(bend / _MEDIAN_SD).sum() / 2)

        bend = scipy.optimize.minimize(loss, np.zeros(3), bounds=[(None, None), (-0.4, 0.4), (-0.4, 1)]).x
        return cls(mean, span, steps_of(training.targets, training.units), bend * [unit, 1, 1])

    def __call__(self, deviations: Outputs) -> Outputs:
        expected = self.mean[None] + deviations
        total = expected @ self.span + _terms(deviations @ self.span) @ self.bend
        return np.asarray(towards_medians(expected, self.steps, self.span, total))


def _terms(deviation: Float[np.ndarray, "rows"]) -> Float[np.ndarray, "rows 3"]:
    return np.stack([np.ones(len(deviation)), deviation, deviation.clip(0)], 1)


class ClassLink(NamedTuple):
    """Turns deviations into class probabilities, whose logits are `bias + slope * deviations`."""

    bias: Float[np.ndarray, "classes"]
    slope: Float[np.ndarray, ""]
    multi_label: Bool[np.ndarray, ""]

    @classmethod
    def of(cls, deviations: Outputs, labels: Outputs, multi_label: bool = False) -> "ClassLink":
        """Fits the bias and the slope by maximum likelihood, with the bias shrunk towards the classes' shares."""
        shares = (labels.sum(0) + 0.5) / (len(labels) + 1)
        start = scipy.special.logit(shares) if multi_label else np.log(shares)

        def loss(parameters: np.ndarray) -> float:
            logits = (start + parameters[1:])[None] + parameters[0] * deviations
            if multi_label:
                misfit = (np.logaddexp(0, logits) - labels * logits).sum()
            else:
                misfit = -(labels * scipy.special.log_softmax(logits, 1)).sum()
            return float(misfit + np.square(parameters[1:]).sum() / 2 + np.square(parameters[0] - 3) / 50)

        bounds = [_SLOPES, *[(None, None)] * len(start)]
        best = scipy.optimize.minimize(loss, np.append(3, 0 * start), bounds=bounds).x
        return cls(start + best[1:], np.array(best[0]), np.array(multi_label))

    def __call__(self, deviations: Outputs) -> Outputs:
        return probabilities(self.bias[None] + self.slope * deviations, bool(self.multi_label))
