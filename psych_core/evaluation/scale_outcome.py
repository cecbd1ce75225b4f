"""The metrics and prediction intervals of an experiment that predicts scores on a rating scale."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.estimators.predictions import Predictions, ratio
from psych_core.evaluation import scale_metrics
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Statistic, Weights
from psych_core.evaluation.outcome import ByModel, PredictionRule, averaged
from psych_core.evaluation.scale_intervals import half_widths, intervals
from psych_core.evaluation.totals import rounded

# Each function takes one seed's predictions, the rows' weights and the scale, and returns metrics by name.
METRICS = (
    scale_metrics.errors,
    scale_metrics.concordance,
)


class ScaleOutcome:
    """The `Outcome` whose targets are a scale's items and then their total."""

    higher_is_better = False
    means_of_shares: tuple[str, ...] = ()

    def __init__(self, scale: Scale, concordance: bool = False) -> None:
        """Sets up the outcome for a scale. With `concordance`, summaries also show the total's concordance."""
        self.scale = scale
        self.description = f"the items and the total of {scale.name}"
        self.headline = {
            "total_mae": "total MAE",
            "total_rmse": "total RMSE",
            **({"total_concordance": "concordance"} if concordance else {}),
            "item_mae": "item MAE",
            "item_rmse": "item RMSE",
            "item_accuracy": "item accuracy",
        }

    def decisions(self, predictions: Predictions, dev: Predictions | None) -> np.ndarray:
        """Returns the scores rounded to whole numbers."""
        return rounded(predictions.prediction)

    def with_thresholds(self, thresholds: Sequence[float]) -> "ScaleOutcome":
        """Returns this outcome, since scores have no thresholds."""
        return self

    def metrics(self, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
        """Returns every metric that the functions in `METRICS` compute, by name."""
        values: dict[str, Resampled | Share] = {}
        for metric in METRICS:
            values.update(metric(pooled, weights, self.scale))
        return values

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """Returns each target's conformal half width. With too few people for the level, it is the whole range."""
        widest = np.append(self.scale.span, self.scale.span.sum())
        return list(np.minimum(half_widths(held_out, conformal), widest).tolist())

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """Returns an empty list, since scores need no thresholds."""
        return []

    def columns(self, by_model: ByModel, rule: PredictionRule) -> pd.DataFrame:
        """Returns a table of the predicted items and total, followed by their intervals if the rule has a level."""
        predicted = averaged(by_model)
        targets = [*self.scale.names, TOTAL]
        table = pd.DataFrame(predicted, columns=targets)
        if rule.level:
            low, high = intervals(predicted, np.array(rule.margins), self.scale)
            table = table.join(pd.DataFrame(low, columns=targets).add_suffix("_low"))
            table = table.join(pd.DataFrame(high, columns=targets).add_suffix("_high"))
        return table

    def coverage(self, by_model: ByModel, rule: PredictionRule) -> Statistic:
        """Returns a statistic for the intervals' coverage and mean width, for the total and for all items together."""
        low, high = intervals(averaged(by_model), np.array(rule.margins), self.scale)

        def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
            known = np.isfinite(pooled.truth + pooled.prediction)
            holds = (low - 1e-6 <= pooled.truth) & (pooled.truth <= high + 1e-6)
            values: dict[str, Resampled | Share] = {}
            for part, columns in (("total", slice(-1, None)), ("item", slice(-1))):
                cases, widths = known[:, columns].sum(1), np.where(known, high - low, 0)[:, columns].sum(1)
                values[f"{part} coverage"] = Share(holds[:, columns].sum(1), cases)
                values[f"{part} width"] = ratio(weights @ widths, weights @ cases)
            return values

        return statistic

    def recalibrated(self, known: Predictions, others: Predictions) -> dict[str, Any]:
        """Fits a shift, and a line, to `known`, and returns the predictions of `others` under each correction.

        Each target is corrected separately. A target that has no labels in `known` stays as it is.
        """
        shifted, refitted = others.prediction.copy(), others.prediction.copy()
        for target, (truth, predicted) in enumerate(zip(known.truth.T, known.prediction.T, strict=True)):
            is_known = np.isfinite(truth + predicted)
            if is_known.any():
                shifted[:, target] += np.mean((truth - predicted)[is_known])
                line = LinearRegression().fit(predicted[is_known, None], truth[is_known])
                refitted[:, target] = line.intercept_ + line.coef_[0] * others.prediction[:, target]
        return {"a shift": shifted, "a shift and a slope": refitted}
