"""The metrics of MTSP's Appendix D."""

import numpy as np
from jaxtyping import Float

from mtsp_jax.data.scale import TOTAL, Scale
from mtsp_jax.model.losses import items_in_total
from psych_core.evaluation.results import Predictions, ratio


def as_predictions(
    ids: np.ndarray,
    scores: Float[np.ndarray, "interviews items"],
    totals: Float[np.ndarray, "interviews"],
    predicted: Float[np.ndarray, "interviews items"],
    scale: Scale,
) -> Predictions:
    """Items and their total, which covers the same items in truth and prediction."""
    predicted_totals = (predicted * items_in_total(scores)).sum(1)
    return Predictions(ids, (*scale.names, TOTAL), np.c_[scores, totals], np.c_[predicted, predicted_totals])


class ItemScorer:
    """Errors of the total and of the items, over the assessed ones. The total is the last target."""

    higher_is_better = False

    def __init__(self) -> None:
        self.headline = {
            "total_mae": "total MAE",
            "total_rmse": "total RMSE",
            "item_mae": "item MAE",
            "item_rmse": "item RMSE",
            "item_accuracy": "item accuracy",
        }

    def statistics(self, predictions: Predictions, dev: Predictions | None) -> Float[np.ndarray, "examples statistics"]:
        """For each target: whether it is known, its absolute and squared error, and whether it rounds to the truth."""
        error = predictions.prediction - predictions.truth
        exact = np.floor(predictions.prediction + 0.5) == predictions.truth
        return np.nan_to_num(np.hstack([np.isfinite(error), np.abs(error), error**2, exact]))

    def metrics(self, sums: Float[np.ndarray, "... statistics"], targets: tuple[str, ...]) -> dict[str, np.ndarray]:
        """MAE, RMSE and accuracy."""
        count, absolute, squared, exact = np.split(sums, 4, axis=-1)
        items = count[..., :-1].sum(-1)
        return {
            "total_mae": ratio(absolute[..., -1], count[..., -1]),
            "total_rmse": ratio(squared[..., -1], count[..., -1]) ** 0.5,
            "item_mae": ratio(absolute[..., :-1].sum(-1), items),
            "item_rmse": ratio(squared[..., :-1].sum(-1), items) ** 0.5,
            "item_accuracy": ratio(exact[..., :-1].sum(-1), items),
        } | {f"mae/{name}": ratio(absolute[..., k], count[..., k]) for k, name in enumerate(targets[:-1])}
