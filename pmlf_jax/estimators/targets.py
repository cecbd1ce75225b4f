"""What a network or a linear model learns: classes, or a scale's scores. Both are a vector of logits an example."""

from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.selection import selection_score
from pmlf_jax.model.losses import classification_loss
from psych_core.data.scales.labels import Labels, mean_fractions
from psych_core.data.splits import Rows
from psych_core.estimators.probabilities import log_loss, probabilities

Logits = Float[np.ndarray, "rows outputs"]
LOGITS_PER_RANGE = 4.0  # An item's logit is its share of the range times this, so that both kinds vary about as much.


class Targets(Protocol):
    """`table` has a row for each example, which `loss` gets back. A row of zeros is padding."""

    outputs: int
    table: Float[np.ndarray, "examples columns"]

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """For a run with those training rows."""

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """What is added to a network's logits, unless it has a linear path."""

    def loss(self, logits: Float[Array, "examples outputs"], table: Array, class_weights: Array) -> Float[Array, ""]:
        """The mean training loss. This is traced."""

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """The mean negative log-likelihood, up to a constant."""

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """What chooses the epoch. Lower is better."""

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Probabilities, or scores in the scale's units."""


class ClassTargets:
    """One class of several, or with `multi_label` any of them."""

    def __init__(self, labels: Bool[np.ndarray, "examples classes"], multi_label: bool, config: Config) -> None:
        self.outputs = labels.shape[1]
        self.table = labels.astype(np.float32)
        self._multi_label = multi_label
        self._balanced = config.loss.class_weights
        self._select_by = config.model.select_by

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """By rarity, if the config asks."""
        count = self.table[rows].sum(0).astype(float)
        return (count.mean() / count.clip(1) if self._balanced else np.ones(len(count))).astype(np.float32)

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Nothing, as in the paper."""
        return np.zeros(self.outputs, np.float32)

    def loss(self, logits: Float[Array, "examples outputs"], table: Array, class_weights: Array) -> Float[Array, ""]:
        """Eq. 2."""
        return classification_loss(logits, table, class_weights, self._multi_label)

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """Every example counts alike."""
        return log_loss(self.values(logits), self.table[rows], self._multi_label)

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """The paper's macro-F1, or the log loss, which tells more from a few people."""
        if self._select_by == "f1":
            return selection_score(logits, self.table[rows], self._multi_label)
        return log_loss(self.values(logits), self.table[rows], self._multi_label, self._balanced)

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Probabilities."""
        return probabilities(logits, self._multi_label)


class ScoreTargets:
    """The items that are labelled, and their total. An example with only a total trains through the items' sum."""

    def __init__(self, corpus: ScoredCorpus) -> None:
        self._scale = corpus.scale
        self._labels = labels = corpus.fractions
        self.outputs = len(corpus.scale.items)
        self.table = np.hstack([labels.items, labels.assessed, labels.total_weights, labels.total[:, None]])

    def class_weights(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """Items count alike."""
        return np.ones(self.outputs, np.float32)

    def start(self, rows: Rows) -> Float[np.ndarray, "outputs"]:
        """The training mean."""
        return (LOGITS_PER_RANGE * mean_fractions(self._labels, rows)).astype(np.float32)

    def loss(self, logits: Float[Array, "examples outputs"], table: Array, class_weights: Array) -> Float[Array, ""]:
        """The mean squared error of the items, plus that of the total, both in logits."""
        labels = self._unpacked(table)
        return self._squared_errors(logits, labels).sum() / jnp.maximum(labels.total_weights.any(1).sum(), 1)

    def log_loss(self, logits: Logits, rows: Rows) -> float:
        """For normal errors of unknown size."""
        return float(np.log(self._squared_errors(logits, self._unpacked(self.table[rows])).mean() + 1e-9) / 2)

    def dev_score(self, logits: Logits, rows: Rows) -> float:
        """The total's MAE, in the scale's units."""
        labels = self._unpacked(self.table[rows])
        total = ((logits / LOGITS_PER_RANGE).clip(0, 1) * labels.total_weights).sum(1)
        return float(np.abs(total - labels.total).mean() * self._scale.span.sum())

    def values(self, logits: Float[np.ndarray, "*rows outputs"]) -> Float[np.ndarray, "*rows outputs"]:
        """Within each item's range."""
        return self._scale.scores((logits / LOGITS_PER_RANGE).clip(0, 1))

    def _unpacked(self, table: Any) -> Labels:
        items, assessed, total_weights = (table[:, k * self.outputs : (k + 1) * self.outputs] for k in range(3))
        return Labels(items, assessed > 0, table[:, -1], total_weights)

    def _squared_errors(self, logits: Any, labels: Labels) -> Any:
        of_items = (labels.assessed * (logits - LOGITS_PER_RANGE * labels.items) ** 2).sum(1)
        of_total = ((logits * labels.total_weights).sum(1) - LOGITS_PER_RANGE * labels.total) ** 2
        return of_items / labels.assessed.sum(1).clip(1) + of_total


def targets_of(corpus: Corpus, config: Config) -> Targets:
    """A corpus's classes, or its scores."""
    if isinstance(corpus, ScoredCorpus):
        return ScoreTargets(corpus)
    return ClassTargets(corpus.labels, corpus.multi_label, config)
