"""Logistic regression on clip statistics: the reference `logistic`, which a model may also be blended with."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pmlf_jax.data.recordings import Recordings
from pmlf_jax.report.metrics import log_loss, probabilities
from psych_core.data.splits import Fold, Rows

_INVERSE_PENALTIES = (0.003, 0.03, 0.3, 3.0)
_ABSENT = -20.0  # The logit of a class that no training example has.


class LinearModel(NamedTuple):
    """Logits from centred features."""

    mean: Float[np.ndarray, "features"]
    kernel: Float[np.ndarray, "features classes"]
    bias: Float[np.ndarray, "classes"]


class ClipStatistics:
    """For each modality and task, each feature's mean and SD within a clip, averaged over the example's clips."""

    def __init__(self, recordings: Recordings) -> None:
        blocks, cells = [], []
        for modality, moments in enumerate(recordings.moments.values()):
            for task in range(recordings.tasks):
                clips = (recordings.task == task) & (moments.usable > 0) & (recordings.example >= 0)
                total = np.zeros((recordings.examples, 2 * moments.mean.shape[1]), np.float32)
                np.add.at(total, recordings.example[clips], np.hstack([moments.mean[clips], moments.deviation[clips]]))
                count = np.bincount(recordings.example[clips], minlength=recordings.examples).astype(np.float32)
                blocks.append(total / np.where(count, count, np.nan)[:, None])
                cells += [modality * recordings.tasks + task] * total.shape[1]
        self._features, self._cell = np.hstack(blocks), np.array(cells)

    def fit(
        self,
        labels: Bool[np.ndarray, "examples classes"],
        multi_label: bool,
        keeps: Bool[np.ndarray, "modalities tasks"],
        fold: Fold,
    ) -> LinearModel:
        """Fits the training rows, with the penalty that does best on the dev rows."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A feature that no row has.
            train = self._features[fold.train].astype(float)
            mean, deviation = np.nan_to_num(np.nanmean(train, 0)), np.nan_to_num(np.nanstd(train, 0))
        used = keeps.ravel()[self._cell] & (deviation > 1e-5 * (1 + np.abs(mean)))
        x = np.nan_to_num((train[:, used] - mean[used]) / deviation[used])

        def fitted(inverse_penalty: float) -> LinearModel:
            weights, bias = fit_logistic(x, labels[fold.train], multi_label, inverse_penalty)
            kernel = np.zeros((len(mean), labels.shape[1]))
            kernel[used] = weights / deviation[used, None]
            return LinearModel(mean, kernel, bias)

        def dev_loss(model: LinearModel) -> float:
            predicted = probabilities(self.logits(model, fold.dev, keeps[None])[:, 0], multi_label)
            return log_loss(predicted, labels[fold.dev], multi_label)

        return min(map(fitted, _INVERSE_PENALTIES), key=dev_loss)

    def logits(
        self, model: LinearModel, rows: Rows, views: Bool[np.ndarray, "views modalities tasks"]
    ) -> Float[np.ndarray, "rows views classes"]:
        """What is missing, or hidden from a view, counts as the training mean."""
        centred = np.nan_to_num(self._features[rows] - model.mean)
        by_view = [centred @ (model.kernel * view.ravel()[self._cell, None]) for view in views]
        return np.stack(by_view, 1) + model.bias


def fit_logistic(
    x: Float[np.ndarray, "rows features"],
    labels: Bool[np.ndarray, "rows classes"],
    multi_label: bool,
    inverse_penalty: float,
) -> tuple[Float[np.ndarray, "features classes"], Float[np.ndarray, "classes"]]:
    """A row with several labels counts once for each under a softmax."""
    if multi_label:
        fits = [fit_logistic(x, np.c_[~column, column], False, inverse_penalty) for column in labels.T]
        return np.hstack([np.diff(weights) for weights, _ in fits]), np.hstack([np.diff(bias) for _, bias in fits])
    weights, (rows, classes) = np.zeros((x.shape[1], labels.shape[1])), np.nonzero(labels)
    bias = np.where(labels.any(0), np.log(labels.mean(0).clip(1e-9)), _ABSENT)
    if x.shape[1] and len(set(classes)) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=inverse_penalty, max_iter=300).fit(x[rows], classes)
        bias[model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]  # Of two classes, scikit-learn fits only the second.
        weights[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
    return weights, bias
