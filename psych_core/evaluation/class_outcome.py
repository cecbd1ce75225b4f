"""The metrics, decisions and prediction sets of an experiment that predicts classes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special
from jaxtyping import Bool

from psych_core.estimators.predictions import Predictions, ratio
from psych_core.estimators.probabilities import best_thresholds, decide, is_single_label, log_loss, probabilities
from psych_core.evaluation import class_metrics
from psych_core.evaluation.class_sets import class_sets, least_probabilities
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Statistic, Weights
from psych_core.evaluation.outcome import ByModel, PredictionRule, averaged
from psych_core.runtime.progress import say

# Each function takes one seed's predictions and the rows' weights, and returns metrics by name.
METRICS = (
    class_metrics.averages,
    class_metrics.recalls,
    class_metrics.confusion,
)


class ClassOutcome:
    """The `Outcome` whose targets are classes.

    Args:
        classes: The classes' names.
        multi_label: Whether the model gives each class a probability of its own.
        comorbid: Whether anybody, in any arm of a sweep, has several classes.
        fixed_thresholds: The probability at which each class is predicted. By default, each run's thresholds are
            chosen on its development examples.
    """

    higher_is_better = True
    means_of_shares = tuple(name for name in class_metrics.SEVEN if name != "accuracy")

    def __init__(
        self,
        classes: Sequence[str],
        multi_label: bool = False,
        comorbid: bool = False,
        fixed_thresholds: Sequence[float] = (),
    ) -> None:
        self._classes = classes
        self._multi_label = multi_label
        self._comorbid = comorbid
        self._fixed_thresholds = fixed_thresholds
        self.description = f"the classes {', '.join(classes)}"
        shown = "macro_f1", "macro_recall", "macro_precision", "accuracy", "weighted_f1"
        self.headline = {name: class_metrics.SEVEN[name] for name in shown}

    def decisions(self, predictions: Predictions, dev: Predictions | None) -> np.ndarray:
        """Returns each row's classes: by the fixed thresholds, or else as a model without any gives them."""
        if self._fixed_thresholds:
            return decide(predictions.prediction, np.array(self._fixed_thresholds))
        if not self._comorbid or is_single_label(predictions.prediction):
            return decide(predictions.prediction)
        return decide(predictions.prediction, best_thresholds(dev))

    def with_thresholds(self, thresholds: Sequence[float]) -> "ClassOutcome":
        """Returns a copy of this outcome that predicts classes at the fixed `thresholds` of a trained model."""
        return ClassOutcome(self._classes, self._multi_label, self._comorbid, thresholds)

    def metrics(self, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
        """Returns every metric that the functions in `METRICS` compute, by name."""
        values: dict[str, Resampled | Share] = {}
        for metric in METRICS:
            values.update(metric(pooled, weights))
        return values

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """Returns the probability at which each class enters a conformal set. Each class is calibrated separately."""
        return list(least_probabilities(held_out, conformal).tolist())

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """Returns each class's best threshold, averaged over the runs, or an empty list for a single-label model."""
        by_run = [best_thresholds(run) for run in dev if self._multi_label and not is_single_label(run.prediction)]
        return list(np.mean(by_run, 0).tolist()) if by_run else []

    def columns(self, by_model: ByModel, rule: PredictionRule) -> pd.DataFrame:
        """Returns a table of each class's probability, the predicted label and, with a coverage level, the class set.

        A row without probabilities gets neither a label nor a set.
        """
        predicted = averaged(by_model)
        is_predicted = np.isfinite(predicted).all(1, keepdims=True)
        table = pd.DataFrame(predicted, columns=list(self._classes))
        chosen = decide(predicted, np.array(rule.thresholds) if rule.thresholds else None)
        table["label"] = self._named(chosen & is_predicted)
        if rule.level:
            table["label_set"] = self._named(class_sets(by_model, rule))
            is_in_every_set = class_sets(np.zeros_like(by_model[:, :1]), rule)[0]
            for name in np.array(self._classes)[is_in_every_set]:
                say(f"Too few people have {name} for {rule.level:.0%} coverage, so it is in every set.")
        return table

    def coverage(self, by_model: ByModel, rule: PredictionRule) -> Statistic:
        """Returns a statistic for the class sets' mean size, and their coverage overall and for each class."""
        sets = class_sets(by_model, rule)

        def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
            covered = sets * pooled.truth
            values: dict[str, Resampled | Share] = {
                "coverage": Share(covered.sum(1), pooled.truth.sum(1)),
                "set size": ratio(weights @ sets.sum(1), weights.sum(1)),
            }
            for k, name in enumerate(self._classes):
                values[f"coverage {name}"] = Share(covered[:, k], pooled.truth[:, k])
            return values

        return statistic

    def recalibrated(self, known: Predictions, others: Predictions) -> dict[str, Any]:
        """Fits two recalibrations to `known`, and returns the probabilities of `others` under each.

        The first shifts each class's logit. The second also scales all logits. A weak penalty keeps both finite.
        """

        def corrected(predicted: np.ndarray, correction: np.ndarray, with_slope: bool) -> np.ndarray:
            """Scales the logits by `exp(correction[0])` if `with_slope`, and shifts them by the other entries."""
            logits = (scipy.special.logit if self._multi_label else np.log)(predicted.clip(1e-6, 1 - 1e-6))
            return probabilities(logits * np.exp(correction[0] * with_slope) + correction[None, 1:], self._multi_label)

        def fitted(with_slope: bool) -> np.ndarray:
            """Fits the correction to `known`, and returns the corrected probabilities of `others`."""

            def loss(correction: np.ndarray) -> float:
                fit = log_loss(corrected(known.prediction, correction, with_slope), known.truth, self._multi_label)
                return len(known.ids) * fit + 0.1 * float(correction @ correction)

            correction = scipy.optimize.minimize(loss, np.zeros(1 + len(self._classes))).x
            return corrected(others.prediction, correction, with_slope)

        return {"a shift": fitted(with_slope=False), "a shift and a slope": fitted(with_slope=True)}

    def _named(self, chosen: Bool[np.ndarray, "rows classes"]) -> list[str]:
        """Returns the names of each row's chosen classes, joined by semicolons."""
        return [";".join(np.array(self._classes)[row]) for row in chosen]
