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
_STEPS_PAST_THE_BEST = 2  # The loss along the penalties has one valley, and the weakest are the slowest to fit.
_INNER_FOLDS = 5
_FEW_PEOPLE = 50  # With fewer, one deal of the inner folds is mostly luck, so there are two.
_ABSENT = -20.0  # The logit of a class that no training example has.


class LinearModel(NamedTuple):
    """Logits from centred features."""

    mean: Float[np.ndarray, "features"]
    kernel: Float[np.ndarray, "features classes"]
    bias: Float[np.ndarray, "classes"]


class Setting(NamedTuple):
    """`feature_weights` multiplies each standardised feature, so that a smaller one is a stronger penalty on it."""

    feature_weights: Float[np.ndarray, "features"]
    inverse_penalty: float


_SEARCHED: dict[str, Setting] = {}  # The baseline, a network's linear path and each trial of `tune` search alike.


@dataclass(frozen=True)
class Problem:
    """Features, in which NaN is missing, and their labels. `balanced` weights classes by their rarity."""

    features: Float[np.ndarray, "examples features"]
    labels: Bool[np.ndarray, "examples classes"]
    multi_label: bool
    balanced: bool

    def fit(self, rows: Rows, setting: Setting) -> LinearModel:
        """The model of some rows."""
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
        kept: Bool[np.ndarray, "features"],
        seeds: Sequence[int],
    ) -> Setting:
        """The setting with the least log loss on rows whose people were left out. It uses only `kept` features."""
        question = joblib.hash((self, rows, people, modality, kept, seeds))
        if question not in _SEARCHED:
            folds = [(rows[~out], rows[out]) for out in _inner_folds(people, self.labels[rows], seeds)]
            # These are hundreds of small fits, which checks and waiting threads would slow down.
            with threadpool_limits(1), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                found = [
                    self._best_penalty(folds, feature_weights) for feature_weights in candidate_weights(modality, kept)
                ]
            _, _SEARCHED[question] = min(found, key=lambda loss_and_setting: loss_and_setting[0])
        return _SEARCHED[question]

    def left_out(
        self, rows: Rows, people: np.ndarray, setting: Setting, seeds: Sequence[int]
    ) -> Float[np.ndarray, "rows classes"]:
        """Each row's logits from a model that did not see its person."""
        logits = np.zeros((len(rows), self.labels.shape[1]))
        for out in itertools.islice(_inner_folds(people, self.labels[rows], seeds), _INNER_FOLDS):
            model = self.fit(rows[~out], setting)
            logits[out] = np.nan_to_num(self.features[rows[out]] - model.mean) @ model.kernel + model.bias
        return logits

    def _best_penalty(self, folds: list[tuple[Rows, Rows]], feature_weights: np.ndarray) -> tuple[float, Setting]:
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
        return np.nan_to_num(self.features[rows] - mean) * factor


def scaling_of(
    features: Float[np.ndarray, "rows features"], feature_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean, and the factor that standardises and weights it: 0 for one that does not vary."""
    values = features.astype(float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A feature that no row has.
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
    """Weights and bias. A row with several labels counts once for each under a softmax."""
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
    """Orthonormal directions that span the rows. Penalised weights lie among them, and there may be far fewer."""
    if x.shape[1] <= x.shape[0]:
        return np.eye(x.shape[1])
    values, vectors = np.linalg.eigh(x @ x.T)
    real = values > 1e-9 * values.max()
    return x.T @ (vectors[:, real] / np.sqrt(values[real]))


def candidate_weights(
    modality: Int[np.ndarray, "features"], kept: Bool[np.ndarray, "features"]
) -> Iterator[np.ndarray]:
    """Every feature alike; every modality alike, however many features it has; and that without each modality."""
    yield kept.astype(float)
    sizes = np.bincount(modality, kept)
    present = np.flatnonzero(sizes)
    if len(present) > 1:
        by_modality = kept * np.sqrt(sizes[present].min() / sizes.clip(1))[modality]
        yield by_modality
        yield from (by_modality * (modality != left_out) for left_out in present)


def _inner_folds(
    people: np.ndarray, labels: Bool[np.ndarray, "rows classes"], seeds: Sequence[int]
) -> Iterator[Bool[np.ndarray, "rows"]]:
    """The rows that each fold leaves out. People are dealt in turn, class by class."""
    classes = pd.Series(labels.argmax(1)).groupby(people).first()
    count = min(_INNER_FOLDS, len(classes))
    for deal in range(2 if len(classes) < _FEW_PEOPLE else 1):
        shuffled = classes.sample(frac=1, random_state=np.random.default_rng([*seeds, deal]))
        in_turn = shuffled.sort_values(kind="stable").index
        for fold in range(count):
            yield np.isin(people, in_turn[fold::count])
