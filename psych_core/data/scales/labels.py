"""A scale's labels as fractions of each item's range, where some items or all may be missing."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from psych_core.data.scales.scale import Scale
from psych_core.data.splits import Rows


class Labelled(NamedTuple):
    """Which of a scale's items a run's training rows had: as scores of their own, and as part of a total."""

    scored: Bool[np.ndarray, "items"]
    in_total: Bool[np.ndarray, "items"]


class Scores(NamedTuple):
    """NaN is "not assessed". `total` is the clinician's own, or else the sum of the items that are assessed."""

    items: tuple[float, ...]
    total: float

    @classmethod
    def of(cls, items: list[float], total: float = math.nan) -> "Scores":
        """`total` counts only without any item."""
        assessed = [score for score in items if not math.isnan(score)]
        return cls(tuple(items), sum(assessed) if assessed else total)

    @classmethod
    def unknown(cls, scale: Scale) -> "Scores":
        """No label at all."""
        return cls.of([math.nan] * len(scale.items))


class Labels(NamedTuple):
    """The total is the sum of the items weighted by `total_weights`. Padding is zero throughout."""

    items: Float[Any, "interviews items"]
    assessed: Bool[Any, "interviews items"]
    total: Float[Any, "interviews"]
    total_weights: Float[Any, "interviews items"]


def items_in_total(
    scores: Float[np.ndarray, "interviews items"], totals: Float[np.ndarray, "interviews"]
) -> Bool[np.ndarray, "interviews items"]:
    """A total that is the sum of the assessed items covers those. Any other total covers the whole scale."""
    assessed = np.isfinite(scores)
    is_their_sum = assessed.any(1) & np.isclose(np.nansum(scores, 1), totals, rtol=0, atol=1e-3)
    return assessed | ~is_their_sum[:, None]


def labelled_items(scores: Float[np.ndarray, "interviews items"], totals: Float[np.ndarray, "interviews"]) -> Labelled:
    """The items that any of these labelled interviews has."""
    return Labelled(scored=np.isfinite(scores).any(0), in_total=np.asarray(items_in_total(scores, totals).any(0)))


def as_labels(
    scores: Float[np.ndarray, "interviews items"], totals: Float[np.ndarray, "interviews"], scale: Scale
) -> Labels:
    """Labels from scores in the scale's units, where NaN is unknown."""
    counted = items_in_total(scores, totals) & np.isfinite(totals)[:, None]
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
    # Where the total covers items that are missing, those share what the assessed ones leave of it.
    unknown_weights = total_weights * ~assessed
    remainder = total - (total_weights * items * assessed).sum(1) - unknown_weights @ mean
    shift = np.divide(remainder, unknown_weights.sum(1), out=shift, where=unknown_weights.any(1))
    return np.where(assessed, items, mean + shift[:, None])


def median_fractions(labels: Labels, rows: Rows) -> Float[np.ndarray, "items"]:
    """Each item's median over `rows`. The totals stand in for an item that none of them has."""
    median = pd.DataFrame(np.where(labels.assessed, labels.items, np.nan)[rows]).median().to_numpy()
    return np.where(np.isnan(median), np.median(filled_fractions(labels, rows), axis=0), median)
