"""The figures of PMLF's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from pmlf_jax.report.metrics import SEVEN
from psych_core.evaluation.results import Results
from psych_core.report import charts
from psych_core.report.page import Figure
from psych_core.report.sections import Summaries

_MOST_PANELS = 8
_IN_BARS = ("macro_f1", "accuracy", "macro_precision", "macro_recall", "weighted_f1")


def confusions(results: Results, found: Summaries, first: str) -> Figure:
    """A confusion matrix for each model, starting with `first`."""
    shown = list(dict.fromkeys([first, *results.models]))[:_MOST_PANELS]
    figure, axes = charts.panels(len(shown), height=3.1)
    for variant, panel in zip(shown, axes, strict=True):
        classes = results.targets(variant)
        cells = [found[variant][f"confusion/{true}/{chosen}"]["mean"] for true in classes for chosen in classes]
        counts = np.reshape(cells, (len(classes), len(classes)))
        charts.heat_map(panel, counts / counts.sum(1, keepdims=True).clip(1e-9), classes, counts.round(1))
        panel.set(title=variant, xlabel="predicted", ylabel="true")
    return Figure("confusion", "Confusion matrices: counts averaged over seeds, shaded by each row's share.", figure)


def ablation(name: str, caption: str, found: Summaries) -> Figure:
    """The main metrics of some variants, side by side."""
    series = {variant: [summary[metric]["mean"] for metric in _IN_BARS] for variant, summary in found.items()}
    return Figure(name, caption, charts.grouped_bars([SEVEN[metric] for metric in _IN_BARS], series, "score"))


def embeddings(features: dict[str, Any], truth: Float[np.ndarray, "rows classes"], classes: Sequence[str]) -> Figure:
    """A t-SNE of each variant's features for the same rows."""
    figure, axes = charts.panels(len(features), columns=2, height=3.1, width=4.2)
    for (variant, values), panel in zip(features.items(), axes, strict=True):
        points = charts.t_sne(values[: charts.MOST_POINTS])
        for members, label in zip(truth[: charts.MOST_POINTS].T == 1, classes, strict=True):
            panel.scatter(*points[members].T, 16, label=label, linewidths=0)
        panel.set(title=variant, xticks=[], yticks=[])
        panel.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return Figure("figure6", "Figure 6. t-SNE of the fused features, for one run's held-out examples.", figure)
