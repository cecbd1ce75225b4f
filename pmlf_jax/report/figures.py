"""The figures of PMLF's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from psych_core.evaluation.class_metrics import SEVEN
from psych_core.report import charts
from psych_core.report.findings import Summaries
from psych_core.report.page import Figure

_IN_BARS = ("macro_f1", "accuracy", "macro_precision", "macro_recall", "weighted_f1")


def confusion(classes: Sequence[str], metrics: dict[str, Any], variant: str) -> Figure:
    """Draws a variant's confusion matrix, averaged over seeds."""
    figure, (axes,) = charts.panels(1, height=3.4)
    cells = [metrics[f"confusion/{true}/{chosen}"]["mean"] for true in classes for chosen in classes]
    counts = np.reshape(cells, (len(classes), len(classes)))
    charts.heat_map(axes, counts / counts.sum(1, keepdims=True).clip(1e-9), classes, counts.round(1))
    axes.set(xlabel="predicted", ylabel="true")
    caption = (
        f"True class (rows) against the class that {variant} predicted (columns). The numbers of examples are "
        "averaged over seeds, and the shading shows each cell's share of its row."
    )
    return Figure("confusion", caption, figure)


def ablation(name: str, caption: str, summaries: Summaries, in_paper: str) -> Figure:
    """Draws the main metrics of several variants as grouped bars."""
    series = {variant: [summary[metric]["mean"] for metric in _IN_BARS] for variant, summary in summaries.items()}
    return Figure(name, caption, charts.grouped_bars([SEVEN[metric] for metric in _IN_BARS], series, "score"), in_paper)


def embeddings(features: dict[str, Any], truth: Float[np.ndarray, "rows classes"], classes: Sequence[str]) -> Figure:
    """Draws a t-SNE of each variant's features for the same examples, coloured by true class."""
    figure, axes = charts.panels(len(features), columns=2, height=3.1, width=4.2)
    for (variant, values), panel in zip(features.items(), axes, strict=True):
        points = charts.t_sne(values[: charts.MOST_POINTS])
        for members, label in zip(truth[: charts.MOST_POINTS].T == 1, classes, strict=True):
            panel.scatter(*points[members].T, 16, label=label, linewidths=0)
        panel.set(title=variant, xticks=[], yticks=[])
        panel.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    caption = (
        "A two-dimensional map (t-SNE) of the features that the model combines from all modalities. Each point is a "
        "held-out example of one run, coloured by its true class. Nearby points look alike to the model."
    )
    return Figure("figure6", caption, figure, "Figure 6")
