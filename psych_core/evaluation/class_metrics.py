"""The seven metrics of PMLF's Table 3, each class's recall, and the confusion matrix."""

import itertools

import numpy as np

from psych_core.estimators.predictions import ratio
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Weights

SEVEN = {  # Table 3's metrics and their titles.
    "macro_f1": "macro-F1",
    "accuracy": "accuracy",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "weighted_precision": "weighted precision",
    "weighted_recall": "weighted recall",
    "weighted_f1": "weighted F1",
}


def averages(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
    """Returns the accuracy, and the macro and weighted precision, recall and F1 over the classes that occur.

    A class that is never predicted has a precision of 0. With several labels, accuracy requires all to be right.
    """
    true, chosen, hits = (weights @ term for term in (pooled.truth, pooled.decision, pooled.truth * pooled.decision))
    by_class = {
        "precision": ratio(hits, chosen, 0),
        "recall": ratio(hits, true, 0),
        "f1": ratio(2 * hits, true + chosen, 0),
    }
    is_right = (pooled.truth == pooled.decision).all(1)
    metrics: dict[str, Resampled | Share] = {"accuracy": Share(is_right, np.ones(len(is_right)))}
    for average, class_weights in (("macro", true > 0), ("weighted", true)):
        for name, values in by_class.items():
            metrics[f"{average}_{name}"] = ratio((values * class_weights).sum(1), class_weights.sum(1))
    return metrics


def recalls(pooled: Pooled, weights: Weights) -> dict[str, Share]:
    """Returns each class's recall."""
    hits = pooled.truth * pooled.decision
    return {f"recall/{name}": Share(hits[:, k], pooled.truth[:, k]) for k, name in enumerate(pooled.targets)}


def confusion(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the cells of the confusion matrix, named `confusion/TRUE_CLASS/PREDICTED_CLASS`."""
    pairs = itertools.product(enumerate(pooled.targets), repeat=2)
    return {
        f"confusion/{true_name}/{chosen_name}": weights @ (pooled.truth[:, true] * pooled.decision[:, chosen])
        for (true, true_name), (chosen, chosen_name) in pairs
    }
