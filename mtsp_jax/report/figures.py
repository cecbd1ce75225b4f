"""The figures of MTSP's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from sklearn.decomposition import PCA

from mtsp_jax.model.graph import task_edges
from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import Scale
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.totals import whole_true_totals
from psych_core.report import charts
from psych_core.report.page import Figure

_MOST_VIOLINS = 16


def equal_totals(truth: pd.DataFrame, person: pd.Series, scale: Scale) -> list[Figure]:
    """Draws Figures 1 and 2, from one interview with all its items for each person.

    The paper's Figure 1 shows two patients. This one shows two groups, so that it tells nothing of one person.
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
        f"Equal totals hide different symptoms: the mean profiles of two groups of {len(halves['one half']):,} people "
        "with the same totals. The people of each total are halved along the direction in which they differ most."
    )
    spreads = "How much each item varies among people with one total."
    return [
        Figure("figure1", contrast, charts.grouped_bars(scale.names, profiles, "mean true score"), "Figure 1"),
        Figure("figure2", spreads, charts.grouped_bars(scale.names, series, "SD"), "Figure 2"),
    ]


def by_severity(predictions: Predictions, scale: Scale, variant: str) -> Figure:
    """Figure 5. A scale without bands is cut at the thirds of its true totals."""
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
            if len(set(predictions.ids[rows])) < SMALLEST_GROUP:
                continue
            _half_violin(panel, predictions.truth[rows, item], place, "low", charts.COLOURS[0])
            _half_violin(panel, predictions.prediction[rows, item], place, "high", charts.COLOURS[1])
        panel.set(title=scale.names[item], xticks=range(len(starts)), xticklabels=[f"≥{start:g}" for start in starts])
    caption = f"True item scores (blue) and those of {variant} (orange), by true total. Small groups are left out."
    return Figure("figure5", caption, figure, "Figure 5")


def _half_violin(panel: Any, values: Float[np.ndarray, "rows"], place: int, side: str, colour: str) -> None:
    """Values that are all alike are a line."""
    if len(values) > 1 and np.ptp(values) > 1e-6:
        violin = panel.violinplot(values, [place], widths=0.85, side=side, showextrema=False, points=40)
        violin["bodies"][0].set(facecolor=colour, alpha=0.6)
    elif len(values):
        panel.plot([place, place + (-0.4 if side == "low" else 0.4)], [values[0]] * 2, "-", color=colour)


def embeddings(
    features: dict[str, Float[np.ndarray, "rows features"]], truth: Float[np.ndarray, "rows targets"]
) -> Figure:
    """Figure 6, with a row for each variant. Where items are labelled, a second panel shows their profiles."""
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
    caption = "t-SNE of the features before the heads, for one run's held-out interviews."
    return Figure("figure6", caption, figure, "Figure 6")


def _profile_colours(items: Float[np.ndarray, "rows items"]) -> Float[np.ndarray, "rows 3"]:
    """The first three principal components as red, green and blue."""
    components = PCA(min(3, *items.shape)).fit_transform(items)
    colours = np.full((len(items), 3), 0.4)
    colours[:, : components.shape[1]] = 0.9 * (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    return colours


def self_pacing(fitted: Fitted, names: Sequence[str], learned: Bool[np.ndarray, "items"], variant: str) -> Figure:
    """The weights and the pace that each epoch trained with."""
    figure, (weights, pace) = charts.panels(2, height=3.3, width=4.5)
    epochs = np.arange(1, len(fitted.history) + 1)
    by_epoch = np.array([logs["item_weights"] for logs in fitted.history])
    for item in np.flatnonzero(learned).tolist():
        weights.plot(epochs, by_epoch[:, item], label=names[item])
    pace.plot(epochs, [logs["pace"] for logs in fitted.history])
    weights.set(xlabel="epoch", ylabel="item weight")
    pace.set(xlabel="epoch", ylabel="pace")
    figure.legend(loc="outside right upper", fontsize="small")
    return Figure("self_pacing", f"Self-paced weights and pace in one run of {variant}.", figure)


def learned_graph(
    fitted: Fitted,
    by_edge: Float[np.ndarray, "rows edges"],
    scale: Scale,
    learned: Bool[np.ndarray, "items"],
    variant: str,
) -> Figure:
    """The last GAT layer's attention."""
    figure, (axes,) = charts.panels(1, height=4.6, width=6)
    edges = task_edges(scale)
    attention = np.full((edges.items, edges.items), np.nan)
    attention[edges.receivers, edges.senders] = by_edge.mean(0)
    names = np.array(scale.names)[learned].tolist()
    figure.colorbar(charts.heat_map(axes, attention[np.ix_(learned, learned)], names), label="attention")
    intra, inter = fitted.history[fitted.best_epoch]["edge_weights"]
    caption = (
        f"The learned graph in one run of {variant}: each row's attention to each column; white is no edge. "
        f"The edge weight is {intra:.3f} within clusters and {inter:.3f} between them."
    )
    return Figure("graph", caption, figure)
