"""A rating scale as the outcome of an experiment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, Ridge

from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Statistic, Weights
from psych_core.evaluation.predictions import Predictions, ratio
from psych_core.evaluation.results import Results
from psych_core.report.page import Section
from psych_core.runs.outcome import ByModel, Served, averaged
from psych_core.scales import validity
from psych_core.scales.metrics import ItemScorer
from psych_core.scales.scale import TOTAL, Scale
from psych_core.scales.uncertainty import half_widths, intervals


class ScaleOutcome:
    """The `Outcome` whose targets are a scale's items and then their total."""

    def __init__(self, scale: Scale, concordance: bool = False) -> None:
        """With `concordance`, that metric is among the main ones."""
        self._concordance = concordance
        self._scale = scale
        self.description = f"the items and the total of {scale.name}"

    def scorer(self, thresholds: Sequence[float] = ()) -> ItemScorer:
        """Errors in the scale's units."""
        return ItemScorer(self._scale, self._concordance)

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """With too few residuals for the level, an interval is the whole range."""
        widest = np.append(self._scale.span, self._scale.span.sum())
        return list(np.minimum(half_widths(held_out, conformal), widest).tolist())

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """Scores need none."""
        return []

    def columns(self, by_model: ByModel, served: Served) -> pd.DataFrame:
        """Each item and the total, and then their intervals' ends."""
        predicted = averaged(by_model)
        targets = [*self._scale.names, TOTAL]
        table = pd.DataFrame(predicted, columns=targets)
        if served.level:
            low, high = intervals(predicted, np.array(served.margins), self._scale)
            table = table.join(pd.DataFrame(low, columns=targets).add_suffix("_low"))
            table = table.join(pd.DataFrame(high, columns=targets).add_suffix("_high"))
        return table

    def coverage(self, by_model: ByModel, served: Served) -> Statistic:
        """For the total, and for the items together."""
        low, high = intervals(averaged(by_model), np.array(served.margins), self._scale)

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
        """Each target by itself. One that nobody here has stays as it is."""
        shifted, refitted = others.prediction.copy(), others.prediction.copy()
        for target, (truth, predicted) in enumerate(zip(known.truth.T, known.prediction.T, strict=True)):
            has = np.isfinite(truth + predicted)
            if has.any():
                shifted[:, target] += np.mean((truth - predicted)[has])
                line = LinearRegression().fit(predicted[has, None], truth[has])
                refitted[:, target] = line.intercept_ + line.coef_[0] * others.prediction[:, target]
        return {"a shift": shifted, "a shift and a slope": refitted}

    def sections(self, results: Results, variant: str) -> Iterator[Section]:
        """Screening needs a scale with a cut-off, and change a corpus with visits."""
        sample = results.sample(variant)
        yield Section("Agreement", list(validity.agreement(sample, self._scale, variant)))
        yield Section("Screening", list(validity.screening(results, self._scale, variant)))
        yield Section("Change over time", list(validity.change(sample, results.examples, self._scale, variant)))


def total_from_confounds(features: np.ndarray, totals: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The linear model of the report's confound check."""
    return Ridge().fit(features, totals).predict(held_out).reshape(-1, 1)
