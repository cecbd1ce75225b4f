"""Ridge regression whose penalty is chosen by leaving out one person at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float

PENALTIES = np.logspace(-3, 3, 19)  # Relative to the features' mean variance across rows, summed.


class KernelRidge:
    """Ridge with an intercept, for every penalty from one eigendecomposition of the rows' inner products."""

    def __init__(self, kernel: Float[np.ndarray, "rows rows"], people: np.ndarray) -> None:
        self._row_means = kernel.mean(0)
        centred = kernel - self._row_means - self._row_means[:, None] + kernel.mean()
        values, self._vectors = np.linalg.eigh(centred)
        self._values = values.clip(0)
        self._unit = max(self._values.mean(), 1e-12)
        groups = pd.Series(np.arange(len(people))).groupby(people).agg(list)
        self._groups = [np.array(same.tolist()) for _, same in groups.groupby(groups.map(len))]

    def fit(self, targets: Float[np.ndarray, "rows targets"], penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Dual weights and the intercept: a prediction is `kernel_row @ weights + intercept`."""
        projected = self._vectors.T @ (targets - targets.mean(0))
        weights = self._vectors @ (projected / (self._values + penalty * self._unit)[:, None])
        weights -= weights.mean(0)
        return weights, targets.mean(0) - self._row_means @ weights

    def left_out(self, targets: Float[np.ndarray, "rows targets"], penalty: float) -> Float[np.ndarray, "rows targets"]:
        """Each row's prediction from the other people's rows, without refitting."""
        kept, count = self._values / (self._values + penalty * self._unit), len(targets)
        centred = targets - targets.mean(0)
        residuals = centred - self._vectors @ (kept[:, None] * (self._vectors.T @ centred))
        for rows in self._groups:  # People with the same number of rows, as (people, rows).
            leverage = (self._vectors[rows] * kept) @ self._vectors[rows].swapaxes(1, 2) + 1 / count
            residuals[rows] = np.linalg.solve(np.eye(rows.shape[1]) * (1 + 1e-9) - leverage, residuals[rows])
        return targets - residuals


class Ridge(NamedTuple):
    """A fitted ridge, and each training row's prediction from the other people's rows."""

    weights: Float[np.ndarray, "features targets"]
    intercept: Float[np.ndarray, "targets"]
    left_out: Float[np.ndarray, "rows targets"]


def ridge_by_person(
    features: Any, targets: Float[np.ndarray, "rows targets"], people: np.ndarray, units: Float[np.ndarray, "targets"]
) -> Ridge:
    """Fits at the penalty with the least left-out squared error of the targets and their sum, in their own `units`.

    Items are noisier than their total, so alone they would choose a penalty that flattens it.
    """
    kernel = features @ features.T
    ridge = KernelRidge((kernel.toarray() if scipy.sparse.issparse(kernel) else kernel).astype(float), people)

    def error(penalty: float) -> float:
        missed = (ridge.left_out(targets, penalty) - targets) * units
        return np.square(missed).sum() + np.square(missed.sum(1)).sum()

    penalty = min(PENALTIES, key=error)
    weights, intercept = ridge.fit(targets, penalty)
    return Ridge(features.T @ weights, intercept, ridge.left_out(targets, penalty))
