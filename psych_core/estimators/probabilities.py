"""Turns logits into class probabilities, and probabilities into predicted classes."""

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from psych_core.estimators.predictions import Predictions, ratio


def probabilities(logits: Float[np.ndarray, "*rows classes"], multi_label: bool) -> Float[np.ndarray, "*rows classes"]:
    """Returns class probabilities: a sigmoid of each logit if `multi_label`, and else a softmax."""
    return scipy.special.expit(logits.astype(float)) if multi_label else scipy.special.softmax(logits.astype(float), -1)


def log_loss(
    predicted: Float[np.ndarray, "rows classes"], truth: np.ndarray, multi_label: bool, balanced: bool = False
) -> float:
    """Returns the mean negative log-likelihood of the labels. If `balanced`, every class has the same weight."""
    predicted = predicted.clip(1e-12, 1 - 1e-12)
    losses = -(truth * np.log(predicted)).sum(1)
    if multi_label:
        losses -= ((1 - truth) * np.log1p(-predicted)).sum(1)
    return float(np.average(losses, weights=truth @ (1 / truth.sum(0).clip(1)) if balanced else None))


def best_thresholds(dev: Predictions | None) -> Float[np.ndarray, "#classes"]:
    """Returns each class's probability threshold with the best F1 on the development examples.

    A tie goes to the threshold nearest to 0.5. Without development examples, the threshold is 0.5.
    """
    if dev is None:
        return np.array([0.5])
    candidates = np.array(sorted(np.arange(1, 20) / 20, key=lambda threshold: abs(threshold - 0.5)))
    chosen = dev.prediction[None] >= candidates[:, None, None]
    f1 = ratio(2 * (chosen * dev.truth).sum(1), chosen.sum(1) + dev.truth.sum(0), 0)
    return candidates[f1.argmax(0)]


def is_single_label(predicted: Float[np.ndarray, "rows classes"]) -> bool:
    """Tells whether each row's probabilities add up to 1, as those of a model that gives one class do."""
    sums = predicted.sum(1)
    return np.allclose(sums[np.isfinite(sums)], 1, atol=1e-4)


def decide(
    predicted: Float[np.ndarray, "rows classes"], thresholds: np.ndarray | float | None = None
) -> Bool[np.ndarray, "rows classes"]:
    """Marks each row's predicted classes.

    Without `thresholds`, that is the most probable class. If the probabilities add up to 1, it is the class whose
    probability is the highest multiple of its threshold. Otherwise it is every class that reaches its threshold, or the
    most probable class if none does.
    """
    if isinstance(thresholds, np.ndarray) and is_single_label(predicted):
        return decide(predicted / np.maximum(thresholds, 1e-12)[None])
    likeliest = np.arange(predicted.shape[1]) == predicted.argmax(1)[:, None]
    reached = likeliest if thresholds is None else predicted >= thresholds
    return np.where(reached.any(1, keepdims=True), reached, likeliest)
