"""Ridge regression whose penalty is chosen by leaving out one person at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float
from sklearn.utils.extmath import randomized_svd

PENALTIES = np.logspace(-3, 3, 19)  # Each is multiplied by the sum of the features' variances.
MOST_EXACT_ROWS = 3_000  # The inner products of more rows than this are never formed.
_DIRECTIONS = 800


class Spectrum:
    """The eigenvalues and eigenvectors of the rows' centred inner products, which serve every penalty of a ridge."""

    def __init__(
        self, values: Float[np.ndarray, "rank"], vectors: Float[np.ndarray, "rows rank"], people: np.ndarray
    ) -> None:
        self._values, self._vectors = values.clip(0), vectors
        self._unit = max(self._values.sum() / len(people), 1e-12)
        groups = pd.Series(np.arange(len(people))).groupby(people).agg(list)
        self._groups = [np.array(same_size.tolist()) for _, same_size in groups.groupby(groups.map(len))]

    def left_out(self, targets: Float[np.ndarray, "rows targets"], penalty: float) -> Float[np.ndarray, "rows targets"]:
        """Returns each row's leave-one-person-out prediction, in closed form and so without refitting."""
        shrinkage, count = self._values / (self._values + penalty * self._unit), len(targets)
        centred = targets - targets.mean(0)
        residuals = centred - self._vectors @ (shrinkage[:, None] * (self._vectors.T @ centred))
        for rows in self._groups:  # Each group has the people with the same number of rows, as (people, rows).
            leverage = (self._vectors[rows] * shrinkage) @ self._vectors[rows].swapaxes(1, 2) + 1 / count
            residuals[rows] = np.linalg.solve(np.eye(rows.shape[1]) * (1 + 1e-9) - leverage, residuals[rows])
        return targets - residuals


class FeatureRidge(Spectrum):
    """Ridge regression with an intercept, on fewer features than rows. Its memory grows only with the rows."""

    def __init__(self, features: Float[np.ndarray, "rows features"], people: np.ndarray) -> None:
        self._means = features.mean(0)
        vectors, self._singular, self._directions = np.linalg.svd(features - self._means[None], full_matrices=False)
        super().__init__(self._singular**2, vectors, people)

    def fit(self, targets: Float[np.ndarray, "rows targets"], penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weights and the intercept. A prediction is `features @ weights + intercept`."""
        projected = self._vectors.T @ (targets - targets.mean(0))
        weights = self._directions.T @ (projected * (self._singular / (self._values + penalty * self._unit))[:, None])
        return weights, targets.mean(0) - self._means @ weights


class KernelRidge(Spectrum):
    """Ridge regression with an intercept, from the rows' inner products."""

    def __init__(self, kernel: Float[np.ndarray, "rows rows"], people: np.ndarray) -> None:
        """Centres and decomposes `kernel`, the rows' inner products. `people` gives each row's person."""
        self._row_means = kernel.mean(0)
        centred = kernel - self._row_means - self._row_means[:, None] + kernel.mean()
        super().__init__(*np.linalg.eigh(centred), people)

    def fit(self, targets: Float[np.ndarray, "rows targets"], penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the dual weights and the intercept. A prediction is `kernel_row @ weights + intercept`."""
        projected = self._vectors.T @ (targets - targets.mean(0))
        weights = self._vectors @ (projected / (self._values + penalty * self._unit)[:, None])
        weights -= weights.mean(0)
        return weights, targets.mean(0) - self._row_means @ weights


class Ridge(NamedTuple):
    """A fitted ridge regression, with each training row's leave-one-person-out prediction."""

    weights: Float[np.ndarray, "features targets"]
    intercept: Float[np.ndarray, "targets"]
    left_out: Float[np.ndarray, "rows targets"]


def ridge_by_person(
    features: Any, targets: Float[np.ndarray, "rows targets"], people: np.ndarray, units: Float[np.ndarray, "targets"]
) -> Ridge:
    """Fits a ridge regression, choosing the penalty by leave-one-person-out cross-validation.

    The penalty minimises the squared error of the targets plus that of their sum. Items are noisier than their total,
    so alone they would choose a penalty that flattens the total. With very many rows and features, it is fitted to the
    features' main directions, so that its memory grows only with the rows.

    Args:
        features: A dense or sparse matrix with a row for each example.
        targets: The values to predict.
        people: Each row's person.
        units: The factor that converts each target to its own units, in which the errors are measured.
    """
    if min(features.shape) > MOST_EXACT_ROWS:
        *_, directions = randomized_svd(features.astype(np.float32), _DIRECTIONS, n_iter=2, random_state=0)
        reduced = ridge_by_person(features @ directions.T, targets, people, units)
        return reduced._replace(weights=directions.T @ reduced.weights.astype(np.float32))
    ridge: FeatureRidge | KernelRidge
    if features.shape[1] < features.shape[0]:
        ridge = FeatureRidge(_dense(features), people)
    else:
        ridge = KernelRidge(_dense(features @ features.T), people)

    def error(penalty: float) -> float:
        residuals = (ridge.left_out(targets, penalty) - targets) * units
        return np.square(residuals).sum() + np.square(residuals.sum(1)).sum()

    penalty = min(PENALTIES, key=error)
    weights, intercept = ridge.fit(targets, penalty)
    weights = features.T @ weights if isinstance(ridge, KernelRidge) else weights
    return Ridge(weights, intercept, ridge.left_out(targets, penalty))


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix, float)
