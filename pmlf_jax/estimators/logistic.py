"""Penalised logistic regression, whose penalty and weighting of modalities are chosen by inner folds of people."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import sklearn
from jaxtyping import Bool, Float, Int
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from psych_core.data.splits import Rows
from psych_core.estimators.probabilities import log_loss, probabilities

_INVERSE_PENALTIES = np.logspace(-4, 2, 13)
# The search stops this many penalties after the best so far. The loss has a single minimum along the penalties, and the
# weakest penalties are the slowest to fit.
_STEPS_PAST_THE_BEST = 2
_INNER_FOLDS = 5
_FEW_PEOPLE = 50  # With fewer people, one split into inner folds is mostly luck, so two are made.
_ABSENT = -20.0  # The logit of a class that no training example has.


class LinearModel(NamedTuple):
    """A linear model, whose logits are `(features - mean) @ kernel + bias`."""

    mean: Float[np.ndarray, "features"]
    kernel: Float[np.ndarray, "features classes"]
    bias: Float[np.ndarray, "classes"]


class Setting(NamedTuple):
    """The hyperparameters of a logistic regression.

    Attributes:
        feature_weights: A factor for each standardised feature. A smaller factor is a stronger penalty on that feature.
        inverse_penalty: The inverse of the L2 penalty's strength, which scikit-learn calls `C`.
    """

    feature_weights: Float[np.ndarray, "features"]
    inverse_penalty: float


# The latest searches' results, by a hash of their inputs, from the least to the most recently used. The baseline, a
# network's linear path and each trial of `tune` make the same search, and share its result through this cache.
_SEARCHED: dict[str, Setting] = {}
_MAX_CACHED_SEARCHES = 512


@dataclass(frozen=True)
class Problem:
    """A classification problem to be solved by logistic regression.

    Attributes:
        features: Each example's features, with NaN for a missing value.
        labels: The classes that each example has.
        multi_label: Whether each class is predicted separately, instead of by a softmax.
        balanced: Whether to weight the classes by their rarity.
    """

    features: Float[np.ndarray, "examples features"]
    labels: Bool[np.ndarray, "examples classes"]
    multi_label: bool
    balanced: bool

    def fit(self, rows: Rows, setting: Setting) -> LinearModel:
        """Fits a logistic regression to `rows`, and returns it as a model of the unscaled features."""
        mean, factor = scaling_of(self.features[rows], setting.feature_weights)
        x = self._scaled(rows, mean, factor)
        basis = _basis(x)
        weights, bias = fit_logistic(
            x @ basis, self.labels[rows], self.multi_label, setting.inverse_penalty, self.balanced
        )
        return LinearModel(mean, factor[:, None] * (basis @ weights), bias)

    def search(
        self,
        rows: Rows,
        people: np.ndarray,
        modality: Int[np.ndarray, "features"],
        feature_mask: Bool[np.ndarray, "features"],
        seeds: Sequence[int],
    ) -> Setting:
        """Returns the penalty and feature weights with the lowest log loss in an inner cross-validation by person.

        Args:
            rows: The examples to cross-validate on.
            people: The person of each of `rows`.
            modality: The index of each feature's modality.
            feature_mask: The features that the model may use.
            seeds: The seeds of the split into inner folds.
        """
        key = joblib.hash((self, rows, people, modality, feature_mask, seeds))
        setting = _SEARCHED.pop(key, None)
        if setting is None:
            left_out_masks = _inner_folds(people, self.labels[rows], seeds)
            folds = [(rows[~is_left_out], rows[is_left_out]) for is_left_out in left_out_masks]
            # The search makes hundreds of small fits, which input checks and waiting threads would slow down.
            with threadpool_limits(1), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                results = [self._best_penalty(folds, weights) for weights in candidate_weights(modality, feature_mask)]
            _, setting = min(results, key=lambda loss_and_setting: loss_and_setting[0])
        _SEARCHED[key] = setting
        if len(_SEARCHED) > _MAX_CACHED_SEARCHES:
            del _SEARCHED[next(iter(_SEARCHED))]
        return setting

    def left_out(
        self, rows: Rows, people: np.ndarray, setting: Setting, seeds: Sequence[int]
    ) -> Float[np.ndarray, "rows classes"]:
        """Returns each row's logits from a model that was fitted without that row's person."""
        logits = np.zeros((len(rows), self.labels.shape[1]))
        for is_left_out in itertools.islice(_inner_folds(people, self.labels[rows], seeds), _INNER_FOLDS):
            model = self.fit(rows[~is_left_out], setting)
            logits[is_left_out] = (
                np.nan_to_num(self.features[rows[is_left_out]] - model.mean) @ model.kernel + model.bias
            )
        return logits

    def _best_penalty(self, folds: list[tuple[Rows, Rows]], feature_weights: np.ndarray) -> tuple[float, Setting]:
        """Tries penalties from the strongest down, and returns the lowest cross-validated log loss and its setting."""
        prepared = []
        for train, left_out in folds:
            scaling = scaling_of(self.features[train], feature_weights)
            x = self._scaled(train, *scaling)
            basis = _basis(x)
            prepared.append((x @ basis, self.labels[train], self._scaled(left_out, *scaling) @ basis))
        truth = self.labels[np.concatenate([left_out for _, left_out in folds])]

        losses: list[float] = []
        for inverse_penalty in _INVERSE_PENALTIES:
            logits = []
            for x, labels, left_out_x in prepared:
                weights, bias = fit_logistic(x, labels, self.multi_label, inverse_penalty, self.balanced)
                logits.append(left_out_x @ weights + bias)
            predicted = probabilities(np.concatenate(logits), self.multi_label)
            losses.append(log_loss(predicted, truth, self.multi_label, self.balanced))
            if len(losses) - 1 - np.argmin(losses) >= _STEPS_PAST_THE_BEST:
                break
        return min(losses), Setting(feature_weights, _INVERSE_PENALTIES[np.argmin(losses)])

    def _scaled(self, rows: Rows, mean: np.ndarray, factor: np.ndarray) -> Float[np.ndarray, "rows features"]:
        """Returns the rows' centred and scaled features, with zero for a missing value."""
        return np.nan_to_num(self.features[rows] - mean) * factor


def scaling_of(
    features: Float[np.ndarray, "rows features"], feature_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each feature's mean, and the factor that standardises and weights it.

    The factor is 0 for a feature that does not vary.
    """
    values = features.astype(float)
    # NumPy warns about a feature that is missing in every row.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nan_to_num(np.nanmean(values, 0))
        deviation = np.nan_to_num(np.nanstd(values, 0))
    varies = deviation > 1e-5 * (1 + np.abs(mean))
    return mean, feature_weights / np.where(varies, deviation, np.inf)


def fit_logistic(
    x: Float[np.ndarray, "rows features"],
    labels: Bool[np.ndarray, "rows classes"],
    multi_label: bool,
    inverse_penalty: float,
    balanced: bool = False,
) -> tuple[Float[np.ndarray, "features classes"], Float[np.ndarray, "classes"]]:
    """Fits an L2-penalised logistic regression, and returns its weights and bias.

    With `multi_label`, each class has a binary model. Otherwise the model is a softmax, and a row with several labels
    counts once for each.
    """
    if multi_label:
        fits = [fit_logistic(x, np.c_[~column, column], False, inverse_penalty, balanced) for column in labels.T]
        return np.hstack([np.diff(weights) for weights, _ in fits]), np.hstack([np.diff(bias) for _, bias in fits])
    rows, classes = np.nonzero(labels)
    weights = np.zeros((x.shape[1], labels.shape[1]))
    bias = np.where(labels.any(0), np.log(labels.mean(0).clip(1e-9)), _ABSENT)
    if x.shape[1] and len(set(classes)) > 1:
        model = LogisticRegression(C=inverse_penalty, max_iter=300, class_weight="balanced" if balanced else None)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(x[rows], classes)
        bias[model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]  # Of two classes, scikit-learn fits only the second.
        weights[:, fitted] = model.coef_.T
        bias[fitted] = model.intercept_
    return weights, bias


def _basis(x: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "features directions"]:
    """Returns orthonormal directions that span the rows of `x`.

    The penalised weights lie in this span, so a fit needs only these directions, which may be far fewer than the
    features.
    """
    if x.shape[1] <= x.shape[0]:
        return np.eye(x.shape[1])
    values, vectors = np.linalg.eigh(x @ x.T)
    real = values > 1e-9 * values.max()
    return x.T @ (vectors[:, real] / np.sqrt(values[real]))


def candidate_weights(
    modality: Int[np.ndarray, "features"], feature_mask: Bool[np.ndarray, "features"]
) -> Iterator[np.ndarray]:
    """Yields the weightings of the features that a search compares. Features outside `feature_mask` get 0.

    The first weights every feature equally. If there are several modalities, the second weights every modality equally,
    however many features it has, and the rest are the second with each modality left out in turn.
    """
    yield feature_mask.astype(float)
    sizes = np.bincount(modality, feature_mask)
    present = np.flatnonzero(sizes)
    if len(present) > 1:
        by_modality = feature_mask * np.sqrt(sizes[present].min() / sizes.clip(1))[modality]
        yield by_modality
        yield from (by_modality * (modality != left_out) for left_out in present)


def _inner_folds(
    people: np.ndarray, labels: Bool[np.ndarray, "rows classes"], seeds: Sequence[int]
) -> Iterator[Bool[np.ndarray, "rows"]]:
    """Yields a mask of the rows that each inner fold leaves out.

    People are dealt to the folds in turn, class by class. A small sample is dealt twice.
    """
    classes = pd.Series(labels.argmax(1)).groupby(people).first()
    count = min(_INNER_FOLDS, len(classes))
    for deal in range(2 if len(classes) < _FEW_PEOPLE else 1):
        shuffled = classes.sample(frac=1, random_state=np.random.default_rng([*seeds, deal]))
        in_turn = shuffled.sort_values(kind="stable").index
        for fold in range(count):
            yield np.isin(people, in_turn[fold::count])
