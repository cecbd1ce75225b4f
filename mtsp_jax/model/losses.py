"""Eqs. 1 and 3 of MTSP, for each interview. Scores are fractions of each item's range."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float

from mtsp_jax.data.scale import Scale
from psych_core.data.splits import Rows
from psych_core.errors import require_choice
from psych_core.runs.fitted import Labelled


class Labels(NamedTuple):
    """The total is the sum of the items weighted by `total_weights`. Padding is zero throughout."""

    items: Float[Array | np.ndarray, "interviews items"]
    assessed: Bool[Array | np.ndarray, "interviews items"]
    total: Float[Array | np.ndarray, "interviews"]
    total_weights: Float[Array | np.ndarray, "interviews items"]


def items_in_total(scores: Float[np.ndarray, "interviews items"]) -> Bool[np.ndarray, "interviews items"]:
    """A total covers the assessed items, or all of them where none is."""
    assessed = np.isfinite(scores)
    return assessed | ~assessed.any(1, keepdims=True)


def labelled_items(scores: Float[np.ndarray, "interviews items"]) -> Labelled:
    """The items that any of these labelled interviews has."""
    return Labelled(scored=np.isfinite(scores).any(0), in_total=np.asarray(items_in_total(scores).any(0)))


def as_labels(
    scores: Float[np.ndarray, "interviews items"], totals: Float[np.ndarray, "interviews"], scale: Scale
) -> Labels:
    """Labels from scores in the scale's units, where NaN is unknown."""
    counted = items_in_total(scores) & np.isfinite(totals)[:, None]
    return Labels(
        np.nan_to_num((scores - scale.low) / scale.span).astype(np.float32),
        np.isfinite(scores),
        np.nan_to_num((totals - counted @ scale.low) / scale.span.sum()).astype(np.float32),
        (counted * scale.span / scale.span.sum()).astype(np.float32),
    )


def mean_fractions(labels: Labels, rows: Rows, by_item: bool = True) -> Float[np.ndarray, "items"]:
    """Each item's mean over `rows`. The totals stand in for an item that none of them has."""
    items, assessed, total, total_weights = (np.asarray(column)[rows] for column in labels)
    count = assessed.sum(0) * by_item
    return np.where(count, items.sum(0) / np.maximum(count, 1), total.sum() / total_weights.sum())


def filled_fractions(labels: Labels, rows: Rows) -> Float[np.ndarray, "rows items"]:
    """Targets for a closed-form fit. A missing item gets its mean, moved by as much as the row's total is."""
    items, assessed, total, total_weights = (np.asarray(column)[rows] for column in labels)
    mean = mean_fractions(labels, rows)
    shift = (total - total_weights @ mean) / total_weights.sum(1)
    return np.where(assessed, items, mean + shift[:, None])


def pair_weights(scores: Float[np.ndarray, "interviews items"], scale: Scale) -> Float[np.ndarray, "items items"]:
    """Gamma times w of Eq. 1, above the diagonal. w is the pair's correlation in `scores`, clipped to [0, 1]."""
    correlation = np.nan_to_num(pd.DataFrame(scores).corr().to_numpy()).clip(0, 1)
    weights = np.zeros(correlation.shape, np.float32)
    for first, second, gamma in scale.pairs_within_clusters():
        weights[first, second] += gamma * correlation[first, second]
    return weights


def listed_pair_weights(pairs: Sequence[str], scale: Scale) -> Float[np.ndarray, "items items"]:
    """The same, from entries such as `Sleep:Tired:0.7`."""
    weights = np.zeros((len(scale.items), len(scale.items)), np.float32)
    for pair in pairs:
        *names, weight = pair.split(":")
        for name in names:
            require_choice("loss.prior_pairs", name, scale.names)
        first, second = sorted(map(scale.names.index, names))
        weights[first, second] += float(weight)
    return weights


def prior_loss(
    predicted: Float[Array, "interviews items"], weights: Float[Array, "items items"]
) -> Float[Array, "interviews"]:
    """Pulls together the items of a cluster (Eq. 1)."""
    return (weights[None] * (predicted[:, :, None] - predicted[:, None, :]) ** 2).sum((1, 2))


def item_errors(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews items"]:
    """The squared error of each assessed item."""
    return jnp.where(labels.assessed, predicted - labels.items, 0) ** 2


def subscore_loss(
    predicted: Float[Array, "interviews items"], labels: Labels, weights: Float[Array, "items"], summed: bool = False
) -> Float[Array, "interviews"]:
    """The first term of Eq. 3: the items' errors, averaged or `summed` with their self-paced weights."""
    weights = weights[None] * labels.assessed
    total = (weights * item_errors(predicted, labels)).sum(1)
    return total if summed else total / jnp.maximum(weights.sum(1), 1e-12)


def total_loss(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews"]:
    """The squared error of the summed items."""
    return ((predicted * labels.total_weights).sum(1) - labels.total) ** 2
