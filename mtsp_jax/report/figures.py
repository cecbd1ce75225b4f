"""The figures of MTSP's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from sklearn.decomposition import PCA

from mtsp_jax.model.edges import task_edges
from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import Scale
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.totals import whole_true_totals
from psych_core.report import charts
from psych_core.report.page import Figure

_MOST_VIOLINS = 16


def equal_totals(truth: pd.DataFrame, person: pd.Series, scale: Scale) -> list[Figure]:
    """Draws the paper's Figures 1 and 2, which show how item scores differ among people with equal totals.

    Each person contributes one interview that has all its items, and nothing is drawn if there are too few. The paper's
    Figure 1 shows two patients. This one shows two groups, so that it reveals nothing about one person.
    """
    complete = truth.dropna()
    complete = complete[~person[complete.index].duplicated().to_numpy()]
    by_total = complete.groupby("total")
    if (by_total.size() // 2).sum() < SMALLEST_GROUP:
        return []
    deviations = (complete[scale.names] - by_total.transform("mean")).to_numpy()
    main_contrast = np.linalg.svd(deviations, full_matrices=False)[2][0]
    rank = pd.Series(deviations @ main_contrast, complete.index).groupby(complete.total).rank(method="first")
    size = by_total.total.transform("size")
    halves = {"one half": complete[rank <= size // 2], "the other half": complete[rank > size - size // 2]}
    profiles = {name: half[scale.names].mean().tolist() for name, half in halves.items()}
    series = {"among equal totals": by_total.std().mean().tolist(), "among all": complete[scale.names].std().tolist()}
    contrast = (
        "People with the same total score can have different symptoms. The bars are the mean item scores of two "
        f"groups of {len(halves['one half']):,} people with matching totals. The people with each total were divided "
        "in half along the pattern of symptoms in which they differ most."
    )
    spreads = "Standard deviation (SD) of each item's score, among people with the same total and among all people."
    return [
        Figure("figure1", contrast, charts.grouped_bars(scale.names, profiles, "mean true score"), "Figure 1"),
        Figure("figure2", spreads, charts.grouped_bars(scale.names, series, "SD"), "Figure 2"),
    ]


def by_severity(predictions: Predictions, person: pd.Series, scale: Scale, variant: str) -> Figure:
    """Draws the distributions of true and predicted item scores in each severity band (the paper's Figure 5).

    A scale without bands is cut at the tertiles of the true totals.
    """
    totals = np.floor(whole_true_totals(predictions.truth, scale) + 0.5)
    thirds = pd.Series(totals).quantile([1 / 3, 2 / 3], "higher").dropna()
    starts = [band.min for band in scale.bands] or np.unique([scale.low.sum(), *thirds])
    group = np.where(np.isnan(totals), -1, np.searchsorted(starts, totals, side="right") - 1)
    known = np.isfinite(predictions.truth - predictions.prediction)
    items = np.flatnonzero(known[:, :-1].any(0))[:_MOST_VIOLINS].tolist()
    figure, axes = charts.panels(len(items), columns=4, height=1.9, width=2.3)
    for item, panel in zip(items, axes, strict=True):
        for place in range(len(starts)):
            rows = np.flatnonzero((group == place) & known[:, item])[: charts.MOST_POINTS]
            if person[predictions.ids[rows]].nunique() < SMALLEST_GROUP:
                continue
            _half_violin(panel, predictions.truth[rows, item], place, "low", charts.COLOURS[0])
            _half_violin(panel, predictions.prediction[rows, item], place, "high", charts.COLOURS[1])
        panel.set(title=scale.names[item], xticks=range(len(starts)), xticklabels=[f"≥{start:g}" for start in starts])
    caption = (
        f"Distribution of the true item scores (blue) and of those predicted by {variant} (orange), by true total "
        f"score. Groups of fewer than {SMALLEST_GROUP} people are not shown."
    )
    return Figure("figure5", caption, figure, "Figure 5")


def _half_violin(panel: Any, values: Float[np.ndarray, "rows"], place: int, side: str, colour: str) -> None:
    """Draws one side of a violin plot, or a short line if all the values are equal."""
    if len(values) > 1 and np.ptp(values) > 1e-6:
        violin = panel.violinplot(values, [place], widths=0.85, side=side, showextrema=False, points=40)
        violin["bodies"][0].set(facecolor=colour, alpha=0.6)
    elif len(values):
        panel.plot([place, place + (-0.4 if side == "low" else 0.4)], [values[0]] * 2, "-", color=colour)


def embeddings(
    features: dict[str, Float[np.ndarray, "rows features"]], truth: Float[np.ndarray, "rows targets"]
) -> Figure:
    """Draws a t-SNE of each variant's features, coloured by the true total (the paper's Figure 6).

    Each variant has a row. If items are labelled, a second panel is coloured by the profile of item scores.
    """
    known = pd.DataFrame(truth[: charts.MOST_POINTS])
    truth = known.fillna(known.mean()).fillna(0).to_numpy()
    items, totals = truth[:, :-1], truth[:, -1]
    has_profiles = bool(np.ptp(items, axis=0).any())
    columns = 2 if has_profiles else 1
    figure, axes = charts.panels(columns * len(features), columns=columns, height=3.2, width=4)
    panels = iter(axes)
    for variant, values in features.items():
        points = charts.t_sne(values[: charts.MOST_POINTS]).T
        panel = next(panels)
        figure.colorbar(panel.scatter(*points, 16, totals, linewidths=0), ax=panel)
        panel.set(title=f"{variant}, by true total", xticks=[], yticks=[])
        if has_profiles:
            panel = next(panels)
            panel.scatter(*points, 16, _profile_colours(items), linewidths=0)
            panel.set(title=f"{variant}, by true item profile", xticks=[], yticks=[])
    caption = (
        "A two-dimensional map (t-SNE) of the features from which the model predicts its scores. Each point is an "
        "interview held out from one training run, and nearby points look alike to the model."
    )
    return Figure("figure6", caption, figure, "Figure 6")


def _profile_colours(items: Float[np.ndarray, "rows items"]) -> Float[np.ndarray, "rows 3"]:
    """Returns a colour for each row, whose red, green and blue are the first three principal components."""
    components = PCA(min(3, *items.shape)).fit_transform(items)
    colours = np.full((len(items), 3), 0.4)
    colours[:, : components.shape[1]] = 0.9 * (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    return colours


def self_pacing(fitted: Fitted, names: Sequence[str], learned: Bool[np.ndarray, "items"], variant: str) -> Figure:
    """Draws the self-paced item weights and the pace in each epoch of one run."""
    figure, (weights, pace) = charts.panels(2, height=3.3, width=4.5)
    epochs = np.arange(1, len(fitted.history) + 1)
    by_epoch = np.array([logs["item_weights"] for logs in fitted.history])
    for item in np.flatnonzero(learned).tolist():
        weights.plot(epochs, by_epoch[:, item], label=names[item])
    pace.plot(epochs, [logs["pace"] for logs in fitted.history])
    weights.set(xlabel="epoch", ylabel="item weight")
    pace.set(xlabel="epoch", ylabel="pace")
    figure.legend(loc="outside right upper", fontsize="small")
    caption = (
        f"Self-paced learning in one training run of {variant}. Left: the weight of each item in each epoch (one pass "
        "through the training set). Right: the pace, which is the error at which an item's weight falls to zero."
    )
    return Figure("self_pacing", caption, figure)


def learned_graph(
    fitted: Fitted,
    by_edge: Float[np.ndarray, "rows edges"],
    scale: Scale,
    learned: Bool[np.ndarray, "items"],
    variant: str,
) -> Figure:
    """Draws the last GAT layer's attention between items as a heat map, averaged over the interviews."""
    figure, (axes,) = charts.panels(1, height=4.6, width=6)
    edges = task_edges(scale)
    attention = np.full((edges.items, edges.items), np.nan)
    attention[edges.receivers, edges.senders] = by_edge.mean(0)
    names = np.array(scale.names)[learned].tolist()
    figure.colorbar(charts.heat_map(axes, attention[np.ix_(learned, learned)], names), label="attention")
    intra, inter = fitted.history[fitted.best_epoch]["edge_weights"]
    caption = (
        f"Links between items, as learned in one training run of {variant}. Each cell shows how much the row's item "
        "draws on the column's item (attention), and white means that the two are not linked. Links have a weight of "
        f"{intra:.3f} within a symptom cluster and {inter:.3f} between clusters."
    )
    return Figure("graph", caption, figure)
