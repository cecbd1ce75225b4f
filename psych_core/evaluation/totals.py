"""Makes totals comparable with a cut-off or with each other when some items were not assessed."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from psych_core.data.scales.labels import items_in_total
from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import ratio
from psych_core.evaluation.estimates import Pooled

LEAST_ASSESSED = 0.75  # A sum is prorated to a whole total only if it has at least this share of the items.
_ROUNDING = 1e-4  # Stored predictions have six decimals, so sums of equal ones may differ by less than this.


def rounded(scores: np.ndarray) -> np.ndarray:
    """Rounds scores half up, for comparison with a category or a cut-off, since true scores are whole numbers."""
    return np.floor(scores + 0.5)


def prorated(
    sums: Float[np.ndarray, "rows"], covered: Bool[np.ndarray, "rows items"], scale: Scale
) -> Float[np.ndarray, "rows"]:
    """Prorates the sum of the `covered` items to the same share of the whole scale's range. Too few items give NaN."""
    whole = scale.low.sum() + ratio(sums - covered @ scale.low, covered @ scale.span) * scale.span.sum()
    return np.where(covered.all(1), sums, np.where(covered.mean(1) >= LEAST_ASSESSED, whole, np.nan))


def whole_true_totals(truth: Float[np.ndarray, "rows targets"], scale: Scale) -> Float[np.ndarray, "rows"]:
    """Returns the clinician's total where it covers the whole scale, and otherwise the prorated one."""
    return prorated(truth[:, -1], items_in_total(truth[:, :-1], truth[:, -1]), scale)


def whole_totals(
    truth: Float[np.ndarray, "rows targets"], prediction: Float[np.ndarray, "rows targets"], scale: Scale
) -> Float[np.ndarray, "2 rows"]:
    """Returns the true and the predicted totals of the whole scale. Both are NaN for a row that lacks either.

    The predicted total is completed with the model's scores for the other items, or is prorated if it has none.
    """
    if truth.shape[1] == 1:  # Without the items, nothing tells what a total covers.
        totals = np.stack([truth[:, 0], prediction[:, 0]])
    else:
        covered = items_in_total(truth[:, :-1], truth[:, -1])
        items, total = prediction[:, :-1], prediction[:, -1]
        # A total that is the sum of the scored items leaves out those that the model did not learn.
        in_prediction = np.isfinite(items) | (covered & items_in_total(np.where(covered, items, np.nan), total))
        predicted = prorated(total + np.nansum(items * ~covered, 1), in_prediction, scale)
        totals = np.stack([whole_true_totals(truth, scale), predicted])
    return np.where(np.isfinite(totals).all(0), totals, np.nan)


def with_whole_totals(pooled: Pooled, scale: Scale) -> Pooled:
    """Returns the rows that have `whole_totals`, with those in place of the sums of their assessed items."""
    truth, predicted = whole_totals(pooled.truth, pooled.prediction, scale)
    is_whole = np.isfinite(truth)
    for fold in np.unique(pooled.fold[is_whole]):
        rows = is_whole & (pooled.fold == fold)
        if np.ptp(predicted[rows]) < _ROUNDING:  # Otherwise rounding would break the ties of a constant.
            predicted[rows] = predicted[rows][0]
    whole = dataclasses.replace(
        pooled, truth=np.c_[pooled.truth[:, :-1], truth], prediction=np.c_[pooled.prediction[:, :-1], predicted]
    )
    return whole.rows(is_whole)


def on_common_items(paired: Pooled, scale: Scale) -> Pooled:
    """Reduces pairs of visits to two columns: each visit's sum of the items that both visits have.

    The sums are counted from the lowest score that those items allow.
    """
    truths, predictions = np.hsplit(paired.truth, 2), np.hsplit(paired.prediction, 2)
    first, later = (items_in_total(truth[:, :-1], truth[:, -1]) for truth in truths)
    totals_agree = (first == later).all(1)
    common = np.where(totals_agree[:, None], first, np.isfinite(truths[0][:, :-1] + truths[1][:, :-1]))

    def sums(visits: list[np.ndarray]) -> Float[np.ndarray, "rows 2"]:
        columns = [np.where(totals_agree, visit[:, -1], np.where(common, visit[:, :-1], 0).sum(1)) for visit in visits]
        return np.stack(columns, 1) - (common @ scale.low)[:, None]

    reduced = dataclasses.replace(paired, truth=sums(truths), prediction=sums(predictions))
    return reduced.rows(common.any(1) & np.isfinite(reduced.truth + reduced.prediction).all(1))
