"""A scale's metrics: those of MTSP's Appendix D, and the total's concordance, by which AVEC 2019 ranked."""

import numpy as np
from jaxtyping import Float

from psych_core.evaluation.estimates import Share
from psych_core.evaluation.predictions import Predictions, ratio
from psych_core.scales.labels import items_in_total
from psych_core.scales.scale import TOTAL, Scale
from psych_core.scales.totals import whole_totals


def as_predictions(
    ids: np.ndarray,
    scores: Float[np.ndarray, "interviews items"],
    totals: Float[np.ndarray, "interviews"],
    predicted: Float[np.ndarray, "interviews items"],
    scale: Scale,
    model_totals: Float[np.ndarray, "interviews"] | None = None,
) -> Predictions:
    """Returns the items and their total, which covers the same items in truth and prediction.

    `model_totals` are for a model whose total of the whole scale is not the sum of its items.
    """
    predicted_totals = (predicted * items_in_total(scores, totals)).sum(1)
    if model_totals is not None:
        predicted_totals = predicted_totals + model_totals - predicted.sum(1)
    return Predictions(ids, (*scale.names, TOTAL), np.c_[scores, totals], np.c_[predicted, predicted_totals])


class ItemScorer:
    """Errors of the total and of the items, over the assessed ones. The total is the last target."""

    higher_is_better = False
    means_of_shares: tuple[str, ...] = ()

    def __init__(self, scale: Scale, concordance: bool = False) -> None:
        self._scale = scale
        self.headline = {
            "total_mae": "total MAE",
            "total_rmse": "total RMSE",
            **({"total_concordance": "concordance"} if concordance else {}),
            "item_mae": "item MAE",
            "item_rmse": "item RMSE",
            "item_accuracy": "item accuracy",
        }

    def statistics(self, predictions: Predictions, dev: Predictions | None) -> Float[np.ndarray, "examples statistics"]:
        """For each target: whether it is known, its absolute and squared error, and whether it rounds to the truth.

        Last come the terms of the concordance, which is of whole totals.
        """
        error = predictions.prediction - predictions.truth
        exact = np.floor(predictions.prediction + 0.5) == predictions.truth
        truth, predicted = whole_totals(predictions.truth, predictions.prediction, self._scale)
        moments = [np.c_[np.isfinite(truth), truth, predicted, truth * predicted, (predicted - truth) ** 2]]
        return np.nan_to_num(np.hstack([np.isfinite(error), np.abs(error), error**2, exact, *moments]))

    def shares(self, terms: Float[np.ndarray, "examples statistics"], targets: tuple[str, ...]) -> dict[str, Share]:
        """The items' accuracy is a share."""
        count, _, _, exact = np.split(terms[:, :-5], 4, axis=-1)
        return {"item_accuracy": Share(exact[:, :-1].sum(1), count[:, :-1].sum(1))}

    def metrics(self, sums: Float[np.ndarray, "... statistics"], targets: tuple[str, ...]) -> dict[str, np.ndarray]:
        """MAE, RMSE, accuracy and concordance."""
        count, absolute, squared, exact = np.split(sums[..., :-5], 4, axis=-1)
        truth, predicted, product, squared_error = (ratio(sums[..., k], sums[..., -5]) for k in (-4, -3, -2, -1))
        twice_covariance = 2 * (product - truth * predicted).round(9)
        items = count[..., :-1].sum(-1)
        return {
            "total_mae": ratio(absolute[..., -1], count[..., -1]),
            "total_rmse": ratio(squared[..., -1], count[..., -1]) ** 0.5,
            "total_concordance": ratio(twice_covariance, twice_covariance + squared_error),
            "item_mae": ratio(absolute[..., :-1].sum(-1), items),
            "item_rmse": ratio(squared[..., :-1].sum(-1), items) ** 0.5,
            "item_accuracy": ratio(exact[..., :-1].sum(-1), items),
        } | {f"mae/{name}": ratio(absolute[..., k], count[..., k]) for k, name in enumerate(targets[:-1])}
