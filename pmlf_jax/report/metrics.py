"""Table 3's seven metrics, recall for each class, and the confusion matrix."""

from collections.abc import Sequence

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from psych_core.evaluation.estimates import Share
from psych_core.evaluation.predictions import Predictions, ratio

SEVEN = {  # Table 3's metrics and their titles.
    "macro_f1": "macro-F1",
    "accuracy": "accuracy",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "weighted_precision": "weighted precision",
    "weighted_recall": "weighted recall",
    "weighted_f1": "weighted F1",
}


def probabilities(logits: Float[np.ndarray, "*rows classes"], multi_label: bool) -> Float[np.ndarray, "*rows classes"]:
    """A sigmoid for each class, or a softmax."""
    return scipy.special.expit(logits.astype(float)) if multi_label else scipy.special.softmax(logits.astype(float), -1)


def log_loss(
    predicted: Float[np.ndarray, "rows classes"], truth: np.ndarray, multi_label: bool, balanced: bool = False
) -> float:
    """The mean negative log-likelihood. If `balanced`, each class's rows count alike."""
    predicted = predicted.clip(1e-12, 1 - 1e-12)
    losses = -(truth * np.log(predicted)).sum(1)
    if multi_label:
        losses -= ((1 - truth) * np.log1p(-predicted)).sum(1)
    return float(np.average(losses, weights=truth @ (1 / truth.sum(0).clip(1)) if balanced else None))


def best_thresholds(dev: Predictions | None) -> Float[np.ndarray, "#classes"]:
    """For each class, the threshold with the best F1 on dev rows; of equals, the nearest to 0.5."""
    if dev is None:
        return np.array([0.5])
    candidates = np.array(sorted(np.arange(1, 20) / 20, key=lambda threshold: abs(threshold - 0.5)))
    chosen = dev.prediction[None] >= candidates[:, None, None]
    f1 = ratio(2 * (chosen * dev.truth).sum(1), chosen.sum(1) + dev.truth.sum(0), 0)
    return candidates[f1.argmax(0)]


def decide(
    predicted: Float[np.ndarray, "rows classes"], thresholds: np.ndarray | float | None = None
) -> Bool[np.ndarray, "rows classes"]:
    """The likeliest class; or each class that reaches its threshold, and the likeliest if none does."""
    likeliest = np.arange(predicted.shape[1]) == predicted.argmax(1)[:, None]
    reached = likeliest if thresholds is None else predicted >= thresholds
    return np.where(reached.any(1, keepdims=True), reached, likeliest)


def _counts(truth: Float[np.ndarray, "rows classes"], chosen: Bool[np.ndarray, "rows classes"]) -> np.ndarray:
    """Each row's terms: known, wholly right, then by class true, chosen and both, then the confusion matrix."""
    known = np.isfinite(truth).all(1, keepdims=True)
    truth, chosen = np.nan_to_num(truth), chosen * known
    confusion = (truth[:, :, None] * chosen[:, None, :]).reshape(len(truth), -1)
    return np.hstack([known, known & (truth == chosen).all(1, keepdims=True), truth, chosen, truth * chosen, confusion])


def _parts(counts: np.ndarray, classes: int) -> list[np.ndarray]:
    """Takes `_counts` or their sums apart again."""
    return np.split(counts, np.cumsum([1, 1, classes, classes, classes]), axis=-1)


def answers(terms: Float[np.ndarray, "rows statistics"], classes: int) -> Bool[np.ndarray, "rows classes"]:
    """Returns which classes each row was given, from its terms of `ClassScorer`."""
    return _parts(terms, classes)[3] > 0


class ClassScorer:
    """With several labels, accuracy asks for the whole set to be right."""

    higher_is_better = True
    means_of_shares = tuple(name for name in SEVEN if name != "accuracy")

    def __init__(self, multi_label: bool = False, thresholds: Sequence[float] = ()) -> None:
        self._thresholds = thresholds
        self._multi_label = multi_label
        self.headline = {
            "macro_f1": "macro-F1",
            "macro_recall": "macro recall",
            "macro_precision": "macro precision",
            "accuracy": "accuracy",
            "weighted_f1": "weighted F1",
        }

    def decisions(self, predictions: Predictions, dev: Predictions | None) -> Bool[np.ndarray, "examples classes"]:
        """Probabilities that sum to 1 come from a single-label model, whatever the corpus."""
        single = not self._multi_label or np.allclose(predictions.prediction.sum(1), 1, atol=1e-4)
        thresholds = np.array(self._thresholds) if self._thresholds else best_thresholds(dev)
        return decide(predictions.prediction, None if single else thresholds)

    def statistics(self, predictions: Predictions, dev: Predictions | None) -> Float[np.ndarray, "examples statistics"]:
        """Each example's counts."""
        return _counts(predictions.truth, self.decisions(predictions, dev))

    def shares(self, terms: Float[np.ndarray, "examples statistics"], targets: tuple[str, ...]) -> dict[str, Share]:
        """The accuracy and each class's recall are shares."""
        rows, right, true, _, hits, _ = _parts(terms, len(targets))
        recalls = {f"recall/{name}": Share(hits[:, k], true[:, k]) for k, name in enumerate(targets)}
        return {"accuracy": Share(right[:, 0], rows[:, 0])} | recalls

    def metrics(self, sums: Float[np.ndarray, "... statistics"], targets: tuple[str, ...]) -> dict[str, np.ndarray]:
        """A class that is never predicted has a precision of 0. Averages leave out a class that nobody has."""
        rows, right, true, chosen, hits, confusion = _parts(sums, len(targets))
        by_class = {
            "precision": ratio(hits, chosen, 0),
            "recall": ratio(hits, true, 0),
            "f1": ratio(2 * hits, true + chosen, 0),
        }
        found = {"accuracy": ratio(right, rows)[..., 0]}
        for average, weight in (("macro", true > 0), ("weighted", true)):
            found |= {f"{average}_{name}": ratio((v * weight).sum(-1), weight.sum(-1)) for name, v in by_class.items()}
        found |= {f"recall/{name}": ratio(hits, true)[..., k] for k, name in enumerate(targets)}
        cells = (f"confusion/{first}/{second}" for first in targets for second in targets)
        return found | {cell: confusion[..., k] for k, cell in enumerate(cells)}


def selection_score(logits: Float[np.ndarray, "rows classes"], truth: np.ndarray, multi_label: bool) -> float:
    """One less the macro-F1. On a small dev set epochs often tie, and a clearly lower loss then decides."""
    predicted = probabilities(logits, multi_label)
    sums = _counts(truth.astype(float), decide(predicted, 0.5 if multi_label else None)).sum(0)
    _, _, true, chosen, hits, _ = _parts(sums, truth.shape[1])
    # Unlike in a report, a class that the dev rows lack counts if it is chosen, since the model will meet that class.
    macro_f1 = ratio(2 * hits, true + chosen)[true + chosen > 0].mean()
    return float(1 - macro_f1 + 1e-4 * np.round(log_loss(predicted, truth, multi_label), 1))
