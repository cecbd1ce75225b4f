"""A scale's metrics: those of MTSP's Appendix D, and the total's concordance, by which AVEC 2019 ranked.

Each takes the predictions of one seed, whose last target is the total, and how often each row counts.
"""

import numpy as np

from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import ratio
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Weights
from psych_core.evaluation.totals import whole_totals


def errors(pooled: Pooled, weights: Weights, scale: Scale) -> dict[str, Resampled | Share]:
    """Returns the errors of the total, of all the assessed items together, and of each item."""
    error = pooled.prediction - pooled.truth
    is_known = np.isfinite(error)
    count, absolute, squared = (weights @ np.nan_to_num(term) for term in (is_known, np.abs(error), error**2))
    item_count = count[:, :-1].sum(1)
    is_exact = pooled.decision == pooled.truth
    metrics: dict[str, Resampled | Share] = {
        "total_mae": ratio(absolute[:, -1], count[:, -1]),
        "total_rmse": ratio(squared[:, -1], count[:, -1]) ** 0.5,
        "item_mae": ratio(absolute[:, :-1].sum(1), item_count),
        "item_rmse": ratio(squared[:, :-1].sum(1), item_count) ** 0.5,
        "item_accuracy": Share(is_exact[:, :-1].sum(1), is_known[:, :-1].sum(1)),
    }
    for item, name in enumerate(pooled.targets[:-1]):
        metrics[f"mae/{name}"] = ratio(absolute[:, item], count[:, item])
    return metrics


def concordance(pooled: Pooled, weights: Weights, scale: Scale) -> dict[str, Resampled]:
    """Returns Lin's concordance between the true and predicted totals of the whole scale."""
    truth, predicted = whole_totals(pooled.truth, pooled.prediction, scale)
    return {"total_concordance": statistics.agreement(truth, predicted, weights)["concordance"]}
