"""The basic charts that the reports of both methods use."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cycler import cycler
from etils import epy
from jaxtyping import Float

with epy.lazy_imports():
    import matplotlib
    import matplotlib.figure
    from sklearn import manifold

Figure = Any  # This stands for Matplotlib's, which is imported only to draw.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#999933")  # Colour-blind safe.
MOST_POINTS = 600  # This limit keeps t-SNE quick and the page small.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
}


def style() -> contextlib.AbstractContextManager[None]:
    """Returns a context with the Matplotlib settings under which charts are drawn and saved."""
    return matplotlib.rc_context(_STYLE)


def panels(count: int, columns: int = 3, height: float = 2.7, width: float = 3.0) -> tuple[Figure, list[Any]]:
    """Returns a figure and its `count` axes, in rows of up to `columns`. Each panel's size is in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = matplotlib.figure.Figure((max(width * columns, 4.5), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def intervals(summaries: Mapping[str, dict[str, Any]], baselines: Sequence[bool], label: str) -> Figure:
    """Draws each variant's mean and 95% interval on a line of its own, with the baselines in grey."""
    figure, (axes,) = panels(1, height=0.9 + 0.24 * len(summaries), width=7)
    for row, (summary, is_baseline) in enumerate(zip(summaries.values(), baselines, strict=True)):
        colour = "#888888" if is_baseline else COLOURS[0]
        axes.plot(summary["interval"], [row, row], "-", [summary["mean"]], [row], "o", color=colour)
    axes.set(yticks=range(len(summaries)), yticklabels=list(summaries), xlabel=label, ylim=(len(summaries) - 0.5, -0.5))
    return figure


def grouped_bars(groups: Sequence[str], series: Mapping[str, Sequence[float]], label: str) -> Figure:
    """Draws a bar chart with a bar for each series in each group. `label` names the vertical axis."""
    figure, (axes,) = panels(1, height=3.2, width=9)
    width = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        axes.bar(np.arange(len(groups)) + (index + 0.5) * width - 0.4, values, width, label=name)
    axes.set_xticks(range(len(groups)), groups, rotation=30, ha="right")
    axes.set_ylabel(label)
    figure.legend(loc="outside right upper")
    return figure


def heat_map(
    axes: Any, values: Float[np.ndarray, "rows columns"], names: Sequence[str], cells: np.ndarray | None = None
) -> Any:
    """Draws a square matrix of proportions as a heat map, writes any `cells` on it, and returns the mesh."""
    mesh = axes.pcolormesh(np.ma.masked_invalid(values), cmap="Blues", vmin=0, vmax=1 if cells is not None else None)
    ticks = np.arange(len(names)) + 0.5
    axes.set(yticks=ticks, yticklabels=names, ylim=(len(names), 0), aspect="equal")
    axes.set_xticks(ticks, names, rotation=40, ha="right")
    for (row, column), cell in np.ndenumerate(cells if cells is not None else np.zeros((0, 0))):
        colour = "white" if values[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, f"{cell:.4g}", ha="center", va="center", color=colour)
    return mesh


def t_sne(features: Float[np.ndarray, "points features"]) -> Float[np.ndarray, "points 2"]:
    """Returns a seeded t-SNE embedding in two dimensions. Too few points, or identical ones, all get the origin."""
    if len(features) < 4 or not np.ptp(features, axis=0).any():
        return np.zeros((len(features), 2))
    perplexity = min(30, (len(features) - 1) / 3)
    return manifold.TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(features)
