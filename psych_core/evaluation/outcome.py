"""The `Outcome` protocol, which holds everything that depends on whether scores or classes are predicted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.bootstrap import mean_where_defined
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Statistic, Weights

ByModel = Float[np.ndarray, "models rows targets"]  # Each of a variant's models' predictions, in the order of its runs.


def averaged(by_model: ByModel) -> Float[np.ndarray, "rows targets"]:
    """Returns the mean prediction over the models, ignoring those that give NaN."""
    return mean_where_defined(by_model)


@dataclass(frozen=True)
class PredictionRule:
    """Everything besides the models' arrays that is needed to apply a variant. It holds no personal data.

    Attributes:
        runs: Each model's name in the store, and the fields that `tune` chose for it.
        level: The coverage of its intervals or class sets; 0 if it has none.
        margins: For each target, the interval's half width, or the probability at which a class enters a set.
        margins_by_run: Each model's own margins, if the models vote on class sets.
        thresholds: The threshold of each class, as `estimators/thresholds.py` describes them.
    """

    runs: dict[str, dict[str, str]]
    level: float = 0.0
    margins: list[float] = field(default_factory=list)
    thresholds: list[float] = field(default_factory=list)
    note: str = ""
    margins_by_run: list[list[float]] = field(default_factory=list)


class Outcome(Protocol):
    """What an experiment predicts, a rating scale or a set of classes, and how its predictions are scored.

    Attributes:
        description: What is predicted, such as "the items and the total of PHQ-8".
        headline: The titles of the metrics that a summary shows, with the main one first.
        higher_is_better: Whether a higher main metric is a better one.
        means_of_shares: The metrics that average several proportions, and so lie between 0 and 1.
    """

    description: str
    headline: dict[str, str]
    higher_is_better: bool
    means_of_shares: tuple[str, ...]

    def decisions(self, predictions: Predictions, dev: Predictions | None) -> np.ndarray:
        """Returns each row's rounded scores, or its classes. Thresholds come from `dev`, the same run's dev split."""

    def with_thresholds(self, thresholds: Sequence[float]) -> "Outcome":
        """Returns the outcome that makes its decisions at the fixed `thresholds` of a trained model."""

    def metrics(self, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
        """Returns every metric of `metrics.json`. This is a `Statistic`."""

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """Returns `PredictionRule.margins`, averaged over sets of predictions whose labels the models never saw."""

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """Returns `PredictionRule.thresholds` from each run's dev predictions, for a folder that stores none."""

    def columns(self, by_model: ByModel, rule: PredictionRule) -> pd.DataFrame:
        """Returns the columns that `predict` writes after the id."""

    def coverage(self, by_model: ByModel, rule: PredictionRule) -> Statistic:
        """Returns a statistic for the coverage and size of the intervals or class sets of `by_model`.

        The statistic must be applied to a sample of the same rows.
        """

    def recalibrated(self, known: Predictions, others: Predictions) -> dict[str, Any]:
        """Fits simple recalibrations to `known`, and returns the predictions of `others` under each, by its name."""
