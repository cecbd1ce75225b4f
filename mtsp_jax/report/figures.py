"""The figures of MTSP's report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.decomposition import PCA

from mtsp_jax.data.scale import Scale
from mtsp_jax.model.graph import Edges
from psych_core.evaluation.results import Predictions
from psych_core.report import charts
from psych_core.report.page import Figure
from psych_core.runs.fitted import Fitted

_MOST_VIOLINS = 16


def predicted_against_true(predictions: Predictions, variant: str) -> Figure:
    """Totals."""
    figure, (axes,) = charts.panels(1, height=3.8)
    truth, predicted = (
        predictions.truth[: 4 * charts.MOST_POINTS, -1],
        predictions.prediction[: 4 * charts.MOST_POINTS, -1],
    )
    axes.scatter(truth, predicted, 14, alpha=0.5, linewidths=0)
    ends = [np.nanmin([truth, predicted]), np.nanmax([truth, predicted])]
    axes.plot(ends, ends, color="grey", linewidth=1)
    axes.set(xlabel="true total", ylabel="predicted total")
    return Figure("totals", f"Predicted against true totals for {variant}. The line is a perfect prediction.", figure)


def equal_totals(truth: pd.DataFrame, scale: Scale) -> list[Figure]:
    """Figures 1 and 2, from the labels of every interview that has all its items."""
    complete = truth.dropna()
    if not complete.total.duplicated().any():
        return []
    spread = complete.groupby("total").std().mean()
    total = complete.groupby("total").var().sum(axis=1).mul(complete.total.value_counts()).idxmax()
    same = complete[complete.total == total].drop(columns="total").head(charts.MOST_POINTS)
    distances = np.abs(same.to_numpy()[:, None] - same.to_numpy()[None]).sum(-1)
    pair = same.iloc[list(np.unravel_index(distances.argmax(), distances.shape))]
    profiles = charts.grouped_bars(
        scale.names, {f"id {name}": row.tolist() for name, row in pair.iterrows()}, "true score"
    )
    series = {"among equal totals": spread.tolist(), "among all": complete[scale.names].std().tolist()}
    return [
        Figure(
            "figure1", f"Figure 1. The two most different profiles among those with a total of {total:g}.", profiles
        ),
        Figure(
            "figure2",
            "Figure 2. How much each item varies among interviews with one total.",
            charts.grouped_bars(scale.names, series, "SD"),
        ),
    ]


def by_severity(predictions: Predictions, scale: Scale, variant: str) -> Figure:
    """Figure 5. A scale without bands is cut at the thirds of its true totals."""
    totals = predictions.truth[:, -1]
    starts = [band.min for band in scale.bands] or np.unique(np.nanquantile(totals, [0, 1 / 3, 2 / 3], method="higher"))
    group = np.searchsorted(starts, totals, side="right") - 1
    figure, axes = charts.panels(min(len(scale.items), _MOST_VIOLINS), columns=4, height=1.9, width=2.3)
    for item, panel in enumerate(axes):
        for place in range(len(starts)):
            rows = (group == place) & np.isfinite(predictions.truth[:, item])
            for values, side, colour in zip(
                (predictions.truth, predictions.prediction), ("low", "high"), charts.COLOURS, strict=False
            ):
                chosen = values[rows, item][: charts.MOST_POINTS]
                if len(chosen) > 1 and np.ptp(chosen) > 1e-6:
                    body = panel.violinplot(chosen, [place], widths=0.85, side=side, showextrema=False, points=40)[
                        "bodies"
                    ][0]
                    body.set(facecolor=colour, alpha=0.6)
                elif len(chosen):
                    panel.plot([place, place + (-0.4 if side == "low" else 0.4)], [chosen[0]] * 2, "-", color=colour)
        panel.set(title=scale.names[item], xticks=range(len(starts)), xticklabels=[f"≥{start:g}" for start in starts])
    return Figure(
        "figure5", f"Figure 5. True (blue) and {variant}'s predicted (orange) item scores, by true total.", figure
    )


def embeddings(
    features: dict[str, Float[np.ndarray, "rows features"]], truth: Float[np.ndarray, "rows targets"]
) -> Figure:
    """Figure 6, with a row for each variant."""
    figure, axes = charts.panels(2 * len(features), columns=2, height=3.2, width=4)
    truth = (
        pd.DataFrame(truth[: charts.MOST_POINTS])
        .apply(lambda column: column.fillna(column.mean()))
        .fillna(0)
        .to_numpy()
    )
    colours = np.full((len(truth), 3), 0.4)
    if np.ptp(truth[:, :-1], axis=0).any():
        components = PCA(min(3, *truth[:, :-1].shape)).fit_transform(truth[:, :-1])
        colours[:, : components.shape[1]] = 0.9 * (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    for (variant, values), left, right in zip(features.items(), axes[::2], axes[1::2], strict=True):
        points = charts.t_sne(values[: charts.MOST_POINTS]).T
        figure.colorbar(left.scatter(*points, 16, truth[:, -1], linewidths=0), ax=left)
        right.scatter(*points, 16, colours, linewidths=0)
        left.set(title=f"{variant}, by true total", xticks=[], yticks=[])
        right.set(title=f"{variant}, by item profile", xticks=[], yticks=[])
    caption = "Figure 6. t-SNE of the features before the heads, for one run's held-out interviews."
    return Figure("figure6", caption, figure)


def self_pacing(fitted: Fitted, names: Sequence[str], variant: str) -> Figure:
    """The weights and the pace that each epoch trained with."""
    figure, (weights, pace) = charts.panels(2, height=3.3, width=4.5)
    epochs = np.arange(1, len(fitted.history) + 1)
    weights.plot(epochs, [logs["item_weights"] for logs in fitted.history], label=list(names))
    pace.plot(epochs, [logs["pace"] for logs in fitted.history])
    weights.set(xlabel="epoch", ylabel="item weight")
    pace.set(xlabel="epoch", ylabel="pace")
    figure.legend(loc="outside right upper", fontsize="small")
    return Figure("self_pacing", f"Self-paced weights and pace in one run of {variant}.", figure)


def learned_graph(
    fitted: Fitted, by_edge: Float[np.ndarray, "rows edges"], edges: Edges, names: Sequence[str], variant: str
) -> Figure:
    """The last GAT layer's attention."""
    figure, (axes,) = charts.panels(1, height=4.6, width=6)
    attention = np.full((len(names), len(names)), np.nan)
    attention[edges.receivers, edges.senders] = by_edge.mean(0)
    figure.colorbar(charts.heat_map(axes, attention, names), label="attention")
    intra, inter = fitted.history[fitted.best_epoch]["edge_weights"]
    caption = (
        f"The learned graph in one run of {variant}: each row's attention to each column; white is no edge. "
        f"The edge weight is {intra:.3f} within clusters and {inter:.3f} between them."
    )
    return Figure("graph", caption, figure)
