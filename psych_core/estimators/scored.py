"""The methods that an MTSP and a PMLF corpus share when the labels are scores on a rating scale."""

import functools

import numpy as np
from jaxtyping import Bool, Float

from psych_core.data.examples import Examples
from psych_core.data.scales.labels import Labelled, Labels, as_labels, items_in_total, labelled_items
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.data.splits import Rows
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions


class Scored:
    """A base class for a corpus with item scores and totals. Scores are in the scale's units; NaN is unknown."""

    examples: Examples
    scale: Scale
    scores: Float[np.ndarray, "examples items"]
    totals: Float[np.ndarray, "examples"]

    @functools.cached_property
    def fractions(self) -> Labels:
        """The scores as fractions of each item's range."""
        return as_labels(self.scores, self.totals, self.scale)

    def truth(self) -> Predictions:
        """Returns every example's true scores as `Predictions`, in which they also fill the predicted values."""
        return as_predictions(np.array(self.examples.ids), self.scores, self.totals, self.scores, self.scale)

    def labelled(self, rows: Rows) -> Labelled:
        """Returns which of the scale's items have labels among `rows`."""
        return labelled_items(self.scores[rows], self.totals[rows])

    def predictions(self, fitted: Fitted, rows: Rows, values: Float[np.ndarray, "rows outputs"]) -> Predictions:
        """Returns a model's item scores, in the scale's units, and their total. Items that it did not learn are NaN.

        A model whose total is not the sum of its items gives that total as one more column of `values`.
        """
        ids = np.array(self.examples.ids)[rows]
        items = values[:, : len(self.scale.items)] * as_record(Labelled, fitted.labelled).in_total
        model_totals = values[:, -1] if values.shape[1] > items.shape[1] else None
        predictions = as_predictions(ids, self.scores[rows], self.totals[rows], items, self.scale, model_totals)
        predictions.prediction[:, :-1][:, ~learned_items(fitted)] = np.nan
        return predictions


def learned_items(fitted: Fitted) -> Bool[np.ndarray, "items"]:
    """Marks the items that a model had labels for. A model trained on the total alone has none."""
    return as_record(Labelled, fitted.labelled).scored & (not fitted.total_only)


def as_predictions(
    ids: np.ndarray,
    scores: Float[np.ndarray, "interviews items"],
    totals: Float[np.ndarray, "interviews"],
    predicted: Float[np.ndarray, "interviews items"],
    scale: Scale,
    model_totals: Float[np.ndarray, "interviews"] | None = None,
) -> Predictions:
    """Returns item scores and totals as `Predictions`. A predicted total covers the same items as the true one.

    `model_totals` are for a model whose total of the whole scale is not the sum of its items.
    """
    predicted_totals = (predicted * items_in_total(scores, totals)).sum(1)
    if model_totals is not None:
        predicted_totals = predicted_totals + model_totals - predicted.sum(1)
    return Predictions(ids, (*scale.names, TOTAL), np.c_[scores, totals], np.c_[predicted, predicted_totals])
