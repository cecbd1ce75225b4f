"""Ridge regression on the turns that each item attends to, and on the whole interview.

The variant `evidence` starts from this closed-form model.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse
from jaxtyping import Float
from sklearn.preprocessing import normalize

from mtsp_jax.config import EvidenceConfig
from psych_core.data.splits import Rows
from psych_core.estimators.ridge import KernelRidge
from psych_core.estimators.terms import TermCounts, Vocabulary, idf_of, term_frequency, tfidf
from psych_core.nn.packing import unroll

_BUCKETS = 2**16  # A model without a vocabulary hashes its terms into this many buckets.
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
# The mean embedding is weighted down, because its few directions would otherwise dominate.
_KERNEL_VARIANCE = {"interview_vectors": 0.5}
_WINDOW = (1.0, 1.0, 0.5, 0.5)  # An attended turn is often a question, so the turns after it count too.


class RidgeModel(NamedTuple):
    """A fitted ridge regression, which predicts each item as a fraction of its range.

    Attributes:
        weights: The coefficients for each kind of feature.
        intercept: The intercept of each item.
        idf: The terms' inverse document frequencies, among turns and among interviews.
        vocabulary: The terms that the model knows, or None if it hashes all terms into buckets.
    """

    weights: dict[str, Float[np.ndarray, "_ items"]]
    intercept: Float[np.ndarray, "items"]
    idf: dict[str, Float[np.ndarray, "_"]]
    vocabulary: Vocabulary | None = None


class _Lexicon(NamedTuple):
    """The counts and inverse document frequencies of a model's terms, by distinct turn and by interview."""

    counts: dict[str, sparse.csr_matrix]
    idf: dict[str, np.ndarray]

    def features(self, level: str) -> sparse.csr_matrix:
        """Returns the TF-IDF features at a level, which is `turn` or `interview`."""
        return tfidf(self.counts[level], self.idf[level])


class AttentionRidge:
    """Fits and applies ridge regressions on one corpus, in which each item attends to the turns like its query.

    Attributes:
        terms: The terms of the corpus's distinct texts.
        has_text: How often each interview has each of those texts.
        mean_vectors: The mean of each interview's embeddings.
    """

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        texts: Sequence[str],
        turns: Sequence[np.ndarray],
        queries: Float[np.ndarray, "items features"],
        config: EvidenceConfig,
    ) -> None:
        """Computes each item's attention over the turns of each interview, and counts the terms.

        Args:
            vectors: The unit-length embedding of each distinct text.
            texts: The distinct texts of the corpus's turns.
            turns: For each interview, the index in `texts` of each of its turns.
            queries: The unit-length embedding that each item compares turns with.
            config: The settings of the attention and of the features.
        """
        self._config = config
        self._vectors = vectors
        self._text = np.concatenate(turns).astype(int)
        self._lengths = np.array([len(interview) for interview in turns])
        self._owner, _ = unroll(self._lengths)
        self._attention = np.exp((vectors @ queries.T - 1)[self._text].astype(float) / config.temperature)
        self._attention /= self._sum_by_interview(self._attention)[self._owner]

        # Row i of `window` spreads turn i's attention over the texts of that turn and of those that follow.
        turn = np.arange(len(self._text))
        window = sparse.csr_matrix((len(self._text), len(vectors)))
        for step, weight in enumerate(_WINDOW[: 1 + config.following]):
            attending = turn[: max(len(turn) - step, 0)]
            attending = attending[self._owner[attending] == self._owner[attending + step]]
            window += sparse.csr_matrix(
                (np.full(len(attending), weight), (attending, self._text[attending + step])), window.shape
            )
        self._window = normalize(window, "l1")
        every_turn = sparse.csr_matrix((np.ones(len(turn)), (self._owner, self._text)), (len(turns), len(vectors)))
        self.has_text = every_turn
        self.mean_vectors = normalize(every_turn, "l1") @ vectors
        self.terms = TermCounts(texts)

    def fit(
        self, rows: Rows, targets: Float[np.ndarray, "rows items"], people: np.ndarray, span: Float[np.ndarray, "items"]
    ) -> tuple[RidgeModel, Float[np.ndarray, "rows items"]]:
        """Fits the model on `rows`, and returns it with each row's prediction made with that row's person left out.

        Those predictions also choose the penalty, which all items share.
        """
        seen = {"turn": np.unique(self.has_text[rows].indices), "interview": rows}
        vocabulary = None
        if self._config.term_people:
            by_interview = self.has_text[rows] @ self.terms.counts
            vocabulary = self.terms.vocabulary(by_interview, people, self._config.term_people)
        counts = self._counts(vocabulary)
        lexicon = _Lexicon(counts, {level: idf_of(counts[level][members]) for level, members in seen.items()})
        shared = {name: x[rows] for name, x in self._interview_features(lexicon).items()}
        shared_kernels = {name: _kernel(x, _KERNEL_VARIANCE.get(name, 1.0)) for name, x in shared.items()}

        left_out, duals = np.empty((2, len(_PENALTIES), *targets.shape))
        intercepts = np.empty((len(_PENALTIES), targets.shape[1]))
        kernel_weights = []
        for item, item_features in enumerate(self._item_features(lexicon, rows)):
            kernels = shared_kernels | {name: _kernel(x) for name, x in item_features.items()}
            kernel_weights.append({name: weight for name, (_, weight) in kernels.items()})
            ridge = KernelRidge(np.sum([kernel * weight for kernel, weight in kernels.values()], 0), people)
            column = slice(item, item + 1)
            for index, penalty in enumerate(_PENALTIES):
                left_out[index, :, column] = ridge.left_out(targets[:, column], penalty)
                duals[index, :, column], intercepts[index, column] = ridge.fit(targets[:, column], penalty)
        best = _best_penalty((left_out - targets) * span, (targets - targets.mean(0)) * span)

        columns: dict[str, list[np.ndarray]] = {name: [] for name in kernel_weights[0]}
        for item, item_features in enumerate(self._item_features(lexicon, rows)):
            for name, x in (shared | item_features).items():
                columns[name].append(x.T @ duals[best, :, item] * kernel_weights[item][name])
        weights = {name: np.stack(item_columns, 1).astype(np.float32) for name, item_columns in columns.items()}
        return RidgeModel(weights, intercepts[best], lexicon.idf, vocabulary), left_out[best]

    def predict(self, model: RidgeModel) -> Float[np.ndarray, "interviews items"]:
        """Returns every interview's predicted item scores, as fractions of each item's range."""
        predicted = self._sum_by_interview(self._attention * self._turn_values(model))
        for name, x in self._interview_features(self._lexicon(model)).items():
            predicted += x @ model.weights[name]
        return predicted + model.intercept

    def turn_effects(self, model: RidgeModel, mean: Float[np.ndarray, "items"]) -> Float[np.ndarray, "turns items"]:
        """Returns each turn's effect on each item: its interview's prediction minus the prediction without the turn.

        An interview that is left with no turn is predicted to have the scores `mean`.
        """
        without = self._attended_without(model) + model.intercept
        others = self._lengths[self._owner, None] - 1
        if "interview_vectors" in model.weights:
            values = (self._vectors @ model.weights["interview_vectors"])[self._text]
            without += (self._sum_by_interview(values)[self._owner] - values) / others.clip(1)
        if "interview_terms" in model.weights:
            without += self._terms_without(model.weights["interview_terms"], self._lexicon(model))
        return self.predict(model)[self._owner] - np.where(others, without, mean)

    def _attended_without(self, model: RidgeModel) -> Float[np.ndarray, "turns items"]:
        """Returns for each turn the attended turns' part of the prediction if that turn were deleted.

        A deleted turn's attention goes to the others, and the windows that held it reach one turn further.
        """
        text_values = self._text_values(model)[self._text]
        values = self._turn_values(model)
        attended = self._attention * values
        total = self._sum_by_interview(attended)[self._owner] - attended
        window = _WINDOW[: 1 + self._config.following]
        for back in range(1, len(window)):
            offsets = [step - back + (step >= back) for step in range(len(window))]
            read, weight = (
                sum(w * self._shifted(x, offset) for w, offset in zip(window, offsets, strict=True))
                for x in (text_values, np.ones_like(text_values))
            )
            change = read / np.maximum(weight, 1e-12) - self._shifted(values, -back)
            total += self._shifted(self._attention, -back) * change
        return total / np.maximum(1 - self._attention, 1e-12)

    def _terms_without(
        self, weights: Float[np.ndarray, "terms items"], lexicon: _Lexicon
    ) -> Float[np.ndarray, "turns items"]:
        """Returns for each turn the whole interview's TF-IDF part of the prediction if that turn were deleted.

        Deleting a turn lowers the counts of its terms, which changes both the weighted sum and the row's norm.
        """
        idf = lexicon.idf["interview"]
        whole = lexicon.counts["interview"].astype(float)
        turn_counts = lexicon.counts["turn"][self._text].tocoo()
        count = np.asarray(whole[self._owner[turn_counts.row], turn_counts.col]).ravel()
        before = term_frequency(count) * idf[turn_counts.col]
        after = term_frequency(count - turn_counts.data) * idf[turn_counts.col]
        whole.data = term_frequency(whole.data) * idf[whole.indices]
        change = sparse.csr_matrix((after - before, (turn_counts.row, turn_counts.col)), turn_counts.shape)
        total = (whole @ weights)[self._owner] + change @ weights
        squares = np.asarray(whole.power(2).sum(1))[self._owner, 0]
        squares += np.bincount(turn_counts.row, after**2 - before**2, len(squares))
        return total / np.sqrt(np.maximum(squares, 1e-6))[:, None]

    def _shifted(self, values: Float[np.ndarray, "turns items"], offset: int) -> Float[np.ndarray, "turns items"]:
        """Returns for each turn the values `offset` turns later, or zeros if that lies outside its interview."""
        turn = np.arange(len(values)) + offset
        inside = turn.clip(0, len(values) - 1)
        return values[inside] * ((turn == inside) & (self._owner[inside] == self._owner))[:, None]

    def _by_interview(self, weights: Float[np.ndarray, "turns"]) -> sparse.csr_matrix:
        """Returns the matrix that sums over each interview's turns with these weights."""
        return sparse.csr_matrix((weights, (self._owner, np.arange(len(weights)))), (len(self._lengths), len(weights)))

    def _sum_by_interview(self, values: Float[np.ndarray, "turns items"]) -> Float[np.ndarray, "interviews items"]:
        return self._by_interview(np.ones(len(values))) @ values

    def _counts(self, vocabulary: Vocabulary | None) -> dict[str, sparse.csr_matrix]:
        """Returns the term counts of each distinct turn and of each interview."""
        by_turn = self.terms.in_buckets(_BUCKETS) if vocabulary is None else self.terms.of_vocabulary(vocabulary)
        return {"turn": by_turn, "interview": self.has_text @ by_turn}

    def _lexicon(self, model: RidgeModel) -> _Lexicon:
        return _Lexicon(self._counts(model.vocabulary), model.idf)

    def _text_features(self, lexicon: _Lexicon) -> dict[str, Any]:
        """Returns the features of each distinct turn: its embedding and, if enabled, its TF-IDF vector."""
        features = {"turn_vectors": self._vectors}
        if self._config.lexical:
            features["turn_terms"] = lexicon.features("turn")
        return features

    def _interview_features(self, lexicon: _Lexicon) -> dict[str, Any]:
        """Returns the enabled features of each whole interview: its mean embedding and its TF-IDF vector."""
        if not self._config.whole_interview:
            return {}
        features = {"interview_vectors": self.mean_vectors}
        if self._config.lexical:
            features["interview_terms"] = lexicon.features("interview")
        return features

    def _item_features(self, lexicon: _Lexicon, rows: Rows) -> Iterator[dict[str, Any]]:
        """Yields for each item the turn features of the interviews `rows`, averaged under that item's attention."""
        features = self._text_features(lexicon)
        for attention in self._attention.T:
            weights = self._by_interview(attention)[rows] @ self._window
            yield {name: weights @ x for name, x in features.items()}

    def _text_values(self, model: RidgeModel) -> Float[np.ndarray, "texts items"]:
        """Returns the linear model's output for each distinct turn and item, before attention."""
        return np.sum([x @ model.weights[name] for name, x in self._text_features(self._lexicon(model)).items()], 0)

    def _turn_values(self, model: RidgeModel) -> Float[np.ndarray, "turns items"]:
        """Returns the linear model's output for each turn, averaged over the window that starts at that turn."""
        return self._window @ self._text_values(model)


def _best_penalty(errors: Float[np.ndarray, "penalties rows items"], spread: Float[np.ndarray, "rows items"]) -> int:
    """Returns the index of the penalty that leaves the least share of variance in the items and the total.

    The items together count as much as the total.
    """
    items = np.square(errors).mean((1, 2)) / (spread.var() + 1e-12)
    total = np.square(errors.sum(2)).mean(1) / (spread.sum(1).var() + 1e-12)
    return int(np.argmin(items + total))


def _kernel(features: Any, target_variance: float = 1.0) -> tuple[Float[np.ndarray, "rows rows"], float]:
    """Returns the rows' inner products, and the weight that scales their variance to `target_variance`."""
    kernel = features @ features.T
    kernel = (kernel.toarray() if sparse.issparse(kernel) else kernel).astype(float)
    variance = kernel.diagonal().mean() - kernel.mean()
    return kernel, target_variance / variance if variance > 1e-6 else 0.0
