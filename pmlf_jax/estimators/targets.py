"""What a model learns: classes, or a scale's scores. Either is predicted as a vector of logits for each example."""

from typing import Any, Protocol

import numpy as np
from etils import epy
from jaxtyping import Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.selection import selection_score
from psych_core.data.scales.labels import Labels, mean_fractions
from psych_core.data.splits import Rows
from psych_core.estimators.probabilities import log_loss, probabilities

with epy.lazy_imports():
    from pmlf_jax.model import losses

Logits = Float[np.ndarray, "rows outputs"]
# An item's logit is its fraction of the item's range times this, so that the logits of scores vary about as much as
# those of classes.
LOGITS_PER_RANGE = 4.0


class Targets(Protocol):
    """The labels of a corpus, with the losses and the scores that suit them.

    Attributes:
        outputs: The number of logits for each example.
        table: A row of labels for each example. `loss` receives a batch's rows, in which a row of zeros is padding.
    """

    outputs: int
    table: Float[np.ndarray, "examples columns"]

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns each output's weight in the loss, for a run that trains on `rows`."""

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns what is added to the logits of a network that trains on `rows` and has no linear path."""

    def loss(self, logits: Float[Any, "examples outputs"], table: Any, class_weights: Any) -> Float[Any, ""]:
        """Returns the mean training loss of a batch. JAX traces this method."""

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """Returns the mean negative log likelihood of the rows' labels, up to a constant."""

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """Returns the score by which the best epoch is chosen. Lower is better."""

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Converts logits to probabilities, or to scores in the scale's units."""


class ClassTargets:
    """The targets of a classifier. Each example has one class or, with `multi_label`, any number of them."""

    def __init__(self, labels: Bool[np.ndarray, "examples classes"], multi_label: bool, config: Config) -> None:
        self.outputs = labels.shape[1]
        self.table = labels.astype(np.float32)
        self._multi_label = multi_label
        self._balanced = config.loss.class_weights
        self._select_by = config.model.select_by

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns weights inversely proportional to the class counts if `loss.class_weights` is set, or else ones."""
        count = self.table[rows].sum(0).astype(float)
        return (count.mean() / count.clip(1) if self._balanced else np.ones(len(count))).astype(np.float32)

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns zeros, because the paper adds nothing to a classifier's logits."""
        return np.zeros(self.outputs, np.float32)

    def loss(self, logits: Float[Any, "examples outputs"], table: Any, class_weights: Any) -> Float[Any, ""]:
        """Returns the classification loss of a batch (Eq. 2)."""
        return losses.classification_loss(logits, table, class_weights, self._multi_label)

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """Returns the mean log loss of the rows, without class weights."""
        return log_loss(self.values(logits), self.table[rows], self._multi_label)

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """Returns the score by which the best epoch is chosen. Lower is better.

        It is 1 minus the macro-F1, as in the paper, or the log loss, which is more informative with few people.
        `model.select_by` decides which.
        """
        if self._select_by == "f1":
            return selection_score(logits, self.table[rows], self._multi_label)
        return log_loss(self.values(logits), self.table[rows], self._multi_label, self._balanced)

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Converts logits to class probabilities."""
        return probabilities(logits, self._multi_label)


class ScoreTargets:
    """The targets of a scale: the items that are labelled, and their total.

    An example that has only a total trains the model through the sum of the predicted items.
    """

    def __init__(self, corpus: ScoredCorpus) -> None:
        self._scale = corpus.scale
        self._labels = labels = corpus.fractions
        self.outputs = len(corpus.scale.items)
        self.table = np.hstack([labels.items, labels.assessed, labels.total_weights, labels.total[:, None]])

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns ones, because all items count equally."""
        return np.ones(self.outputs, np.float32)

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Returns each item's mean over the training rows, as a logit."""
        return (LOGITS_PER_RANGE * mean_fractions(self._labels, rows)).astype(np.float32)

    def loss(self, logits: Float[Any, "examples outputs"], table: Any, class_weights: Any) -> Float[Any, ""]:
        """Returns the mean squared error of the items plus that of the total, both measured in logits."""
        labels = self._unpacked(table)
        return self._squared_errors(logits, labels).sum() / labels.total_weights.any(1).sum().clip(1)

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """Returns the mean negative log likelihood, up to a constant, for normal errors of unknown variance."""
        return float(np.log(self._squared_errors(logits, self._unpacked(self.table[rows])).mean() + 1e-9) / 2)

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """Returns the mean absolute error of the total, in the scale's units."""
        labels = self._unpacked(self.table[rows])
        total = ((logits / LOGITS_PER_RANGE).clip(0, 1) * labels.total_weights).sum(1)
        return float(np.abs(total - labels.total).mean() * self._scale.span.sum())

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Converts logits to item scores, clipped to each item's range."""
        return self._scale.scores((logits / LOGITS_PER_RANGE).clip(0, 1))

    def _unpacked(self, table: Any) -> Labels:
        """Splits rows of the target table back into the fields of `Labels`."""
        items, assessed, total_weights = (table[:, k * self.outputs : (k + 1) * self.outputs] for k in range(3))
        return Labels(items, assessed > 0, table[:, -1], total_weights)

    def _squared_errors(self, logits: Any, labels: Labels) -> Any:
        """Returns each example's mean squared error over its assessed items, plus the squared error of its total."""
        item_errors = (labels.assessed * (logits - LOGITS_PER_RANGE * labels.items) ** 2).sum(1)
        total_error = ((logits * labels.total_weights).sum(1) - LOGITS_PER_RANGE * labels.total) ** 2
        return item_errors / labels.assessed.sum(1).clip(1) + total_error


def targets_of(corpus: Corpus, config: Config) -> Targets:
    """Returns a corpus's targets: its scores if it is scored on a scale, and otherwise its classes."""
    if isinstance(corpus, ScoredCorpus):
        return ScoreTargets(corpus)
    return ClassTargets(corpus.labels, corpus.multi_label, config)
