"""The standard plots of a clinical prediction model: agreement, calibration, ROC and decision curves."""

from typing import Any

import numpy as np
import pandas as pd

from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.statistics import Flags, Folds, Values, mean_roc, net_benefit
from psych_core.evaluation.totals import whole_totals
from psych_core.report.charts import MOST_POINTS, panels
from psych_core.report.page import Figure

THRESHOLDS = np.arange(1, 17) / 20
_ROWS_IN_A_GROUP, _MOST_GROUPS = 15, 10


def against_truth(axes: Any, truth: Values, predicted: Values, quantity: str) -> None:
    """Draws predicted against true values as a scatter plot, with the line of perfect prediction."""
    axes.scatter(truth[: 4 * MOST_POINTS], predicted[: 4 * MOST_POINTS], 14, alpha=0.5, linewidths=0)
    ends = [np.nanmin([truth, predicted]), np.nanmax([truth, predicted])]
    axes.plot(ends, ends, color="grey", linewidth=1)
    axes.set(xlabel=f"true {quantity}", ylabel=f"predicted {quantity}")


def totals(predictions: Predictions, scale: Scale, variant: str) -> Figure:
    """Returns the figure of a variant's predicted totals against the true totals."""
    whole = whole_totals(predictions.truth, predictions.prediction, scale)
    sums = predictions.truth[:, -1], predictions.prediction[:, -1]
    figure, (axes,) = panels(1, height=3.8)
    truth, predicted = whole if np.isfinite(whole).any() else sums
    against_truth(axes, truth, predicted, "total")
    return Figure("totals", f"Predicted against true totals for {variant}. The line is a perfect prediction.", figure)


def bland_altman(axes: Any, truth: Values, predicted: Values, lines: list[float]) -> None:
    """Draws a Bland-Altman plot of differences against means. `lines` are the bias and the limits of agreement."""
    axes.scatter((predicted + truth)[:MOST_POINTS] / 2, (predicted - truth)[:MOST_POINTS], 14, alpha=0.5, linewidths=0)
    for height, style in zip(lines, ("-", "--", "--"), strict=True):
        axes.axhline(height, color="grey", linewidth=1, linestyle=style)
    axes.set(xlabel="mean of predicted and true", ylabel="predicted minus true", title="Bland-Altman")


def calibration(axes: Any, truth: Values, predicted: Values, label: str | None = None) -> None:
    """Draws a calibration curve: the mean observed value in up to ten groups of similar predictions."""
    count = int(np.clip(len(truth) // _ROWS_IN_A_GROUP, 2, _MOST_GROUPS))
    group = np.ceil(pd.Series(predicted).rank(pct=True) * count)
    means = pd.DataFrame({"predicted": predicted, "truth": truth}).groupby(group).mean()
    if not axes.lines:
        axes.axline((np.mean(predicted),) * 2, slope=1, color="grey", linewidth=1)
    axes.plot(means.predicted, means.truth, marker="o", markersize=3, label=label)
    axes.set(xlabel="predicted", ylabel="observed", title="Calibration")


def roc(axes: Any, ill: Flags, score: Values, fold: Folds, label: str | None = None) -> None:
    """Draws the folds' mean ROC curve. The curve is empty unless some fold has both cases and controls."""
    if not axes.lines:
        axes.plot([0, 1], [0, 1], color="grey", linewidth=1, linestyle="-")
    axes.plot(*mean_roc(ill, score, fold), label=label)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", title="ROC")


def decision_curve(axes: Any, ill: Flags, flagged: list[Flags], title: str = "Decision curve") -> None:
    """Draws the net benefit of the model, and of flagging everybody, against the threshold probability.

    `flagged` marks the people whom the model flags at each of `THRESHOLDS`.
    """
    axes.plot(THRESHOLDS, [net_benefit(ill, *pair) for pair in zip(flagged, THRESHOLDS, strict=True)], label="model")
    everybody = [net_benefit(ill, np.ones_like(ill), threshold) for threshold in THRESHOLDS]
    axes.plot(THRESHOLDS, everybody, color="grey", linestyle="--", label="flag all")
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(xlabel="threshold probability", ylabel="net benefit", title=title, ylim=(-0.05, ill.mean() + 0.05))
    axes.legend(loc="best")
