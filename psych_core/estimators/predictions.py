"""The predictions of one run, as arrays and as rows of `predictions.csv`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

COLUMNS = ("variant", "seed", "fold", "split", "id", "target", "truth", "prediction")


class Predictions(NamedTuple):
    """One run's predictions for one split, beside the true labels. An unknown label is NaN."""

    ids: np.ndarray
    targets: tuple[str, ...]
    truth: Float[np.ndarray, "examples targets"]
    prediction: Float[np.ndarray, "examples targets"]

    @classmethod
    def joined(cls, parts: Iterable["Predictions"]) -> "Predictions":
        """Concatenates several sets of predictions that have the same targets."""
        ids, targets, truth, prediction = zip(*parts, strict=True)
        return cls(np.concatenate(ids), targets[0], np.concatenate(truth), np.concatenate(prediction))

    @classmethod
    def from_long(cls, rows: pd.DataFrame) -> "Predictions":
        """Builds predictions from a long table, which has a row for each example and target."""
        (row, ids), (column, targets) = pd.factorize(rows.id), pd.factorize(rows.target)
        values = np.full((2, len(ids), len(targets)), np.nan)
        values[:, row, column] = rows[["truth", "prediction"]].to_numpy(float).T
        return cls(np.asarray(ids, object), tuple(targets), *values)

    def rows(self, chosen: np.ndarray) -> "Predictions":
        """Returns the predictions of the examples that `chosen` indexes or masks."""
        return Predictions(self.ids[chosen], self.targets, self.truth[chosen], self.prediction[chosen])

    def long(self) -> pd.DataFrame:
        """Returns a table with a row for each example and target."""
        return pd.DataFrame(
            {
                "id": np.repeat(self.ids, len(self.targets)),
                "target": np.tile(self.targets, len(self.ids)),
                "truth": self.truth.ravel(),
                "prediction": self.prediction.ravel(),
            }
        )


def ratio(numerator: np.ndarray, denominator: np.ndarray, empty: float = np.nan) -> np.ndarray:
    """Divides two arrays, and gives `empty` where the denominator is not above 0."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), empty)
