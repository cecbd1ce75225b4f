"""The closed-form start: ridge regression on what each item attends to, and on the whole interview."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sparse
from jaxtyping import Float
from sklearn.preprocessing import normalize

from mtsp_jax.config import EvidenceConfig
from mtsp_jax.estimators.references import term_counts
from mtsp_jax.estimators.ridge import KernelRidge
from psych_core.data.splits import Rows
from psych_core.packing import unroll

_BUCKETS = 2**16
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_EMPHASIS = {"interview_vectors": 0.5}  # The mean embedding has few directions, which would otherwise dominate.
_WINDOW = (1.0, 1.0, 0.5, 0.5)  # An attended turn is often a question, so the turns after it count too.

Model = dict[str, Any]  # `idf` by level, `intercept`, and for each kind of feature a (features, items) kernel.


class AttentionRidge:
    """A corpus's turns as unit embeddings and hashed n-grams, and each item's attention over them."""

    def __init__(
        self,
        vectors: Float[np.ndarray, "texts features"],
        texts: Sequence[str],
        turns: Sequence[np.ndarray],
        queries: Float[np.ndarray, "items features"],
        config: EvidenceConfig,
    ) -> None:
        self._config, self._vectors, self._text = config, vectors, np.concatenate(turns).astype(int)
        self._lengths = np.array([len(interview) for interview in turns])
        self._owner, _ = unroll(self._lengths)
        self._attention = np.exp((vectors @ queries.T - 1)[self._text].astype(float) / config.temperature)
        self._attention /= self._by_interview(np.ones(len(self._text))).dot(self._attention)[self._owner]

        # Row i of `window` spreads turn i's attention over the texts of that turn and of those that follow.
        turn, window = np.arange(len(self._text)), sparse.csr_matrix((len(self._text), len(vectors)))
        for step, weight in enumerate(_WINDOW[: 1 + config.following]):
            kept = turn[: max(len(turn) - step, 0)]
            kept = kept[self._owner[kept] == self._owner[kept + step]]
            window += sparse.csr_matrix((np.full(len(kept), weight), (kept, self._text[kept + step])), window.shape)
        self._window = normalize(window, "l1")
        every_turn = sparse.csr_matrix((np.ones(len(turn)), (self._owner, self._text)), (len(turns), len(vectors)))
        self._has_text, self._mean_vectors = every_turn, normalize(every_turn, "l1") @ vectors
        self._counts = {"turn": term_counts(texts, _BUCKETS)}
        self._counts["interview"] = every_turn @ self._counts["turn"]

    def fit(
        self, rows: Rows, targets: Float[np.ndarray, "rows items"], people: np.ndarray, span: Float[np.ndarray, "items"]
    ) -> tuple[Model, Float[np.ndarray, "rows items"]]:
        """The model, and each row's prediction with its person left out, which also chooses the one penalty."""
        seen = {"turn": np.unique(self._has_text[rows].indices), "interview": rows}
        idf = {level: _idf(self._counts[level][members]) for level, members in seen.items()}
        shared = {name: x[rows] for name, x in self._interview_features(idf).items()}
        shared_kernels = {name: _kernel(x, _EMPHASIS.get(name, 1.0)) for name, x in shared.items()}

        fits = []
        for target, own in zip(targets.T, self._item_features(idf, rows), strict=True):
            kernels = shared_kernels | {name: _kernel(x) for name, x in own.items()}
            ridge = KernelRidge(np.sum([kernel * weight for kernel, weight in kernels.values()], 0), people)
            by_penalty = [(ridge.left_out(target[:, None], p), *ridge.fit(target[:, None], p)) for p in _PENALTIES]
            fits.append((by_penalty, {name: weight for name, (_, weight) in kernels.items()}))
        left_out = np.array([[fit[0][:, 0] for fit in by_penalty] for by_penalty, _ in fits]).transpose(1, 2, 0)
        errors, spread = (left_out - targets) * span, (targets - targets.mean(0)) * span
        best = np.argmin(
            np.square(errors).mean((1, 2)) / (spread.var() + 1e-12)
            + np.square(errors.sum(2)).mean(1) / (spread.sum(1).var() + 1e-12)
        )

        columns: dict[str, list[np.ndarray]] = {name: [] for name in fits[0][1]}
        for (by_penalty, weights), own in zip(fits, self._item_features(idf, rows), strict=True):
            for name, x in (shared | own).items():
                columns[name].append(x.T @ by_penalty[best][1] * weights[name])
        model = {name: np.hstack(found).astype(np.float32) for name, found in columns.items()}
        intercept = np.concatenate([by_penalty[best][2] for by_penalty, _ in fits])
        return model | {"idf": idf, "intercept": intercept}, left_out[best]

    def predict(self, model: Model) -> Float[np.ndarray, "interviews items"]:
        """Each item as a fraction of its range."""
        attended = self._by_interview(np.ones(len(self._text))) @ (self._attention * self._turn_values(model))
        return (
            sum((x @ model[name] for name, x in self._interview_features(model["idf"]).items()), attended)
            + model["intercept"]
        )

    def influence(self, models: Sequence[Model]) -> list[Float[np.ndarray, "turns items"]]:
        """For each interview, each item's attention to each turn: negative where the turn lowers the models' mean.

        It is scaled by the item's share of the turn's attention, since some turns are a little like every item.
        """
        values = np.mean([self._turn_values(model) for model in models], 0)
        pooled = (self._by_interview(np.ones(len(self._text))) @ (self._attention * values))[self._owner]
        own = self._attention**2 / self._attention.sum(1, keepdims=True)
        return np.split(np.copysign(own, values - pooled), np.cumsum(self._lengths)[:-1])

    def _by_interview(self, weights: Float[np.ndarray, "turns"]) -> sparse.csr_matrix:
        return sparse.csr_matrix((weights, (self._owner, np.arange(len(weights)))), (len(self._lengths), len(weights)))

    def _text_features(self, idf: dict[str, np.ndarray]) -> dict[str, Any]:
        lexical = {"turn_terms": _tfidf(self._counts["turn"], idf["turn"])} if self._config.lexical else {}
        return {"turn_vectors": self._vectors} | lexical

    def _interview_features(self, idf: dict[str, np.ndarray]) -> dict[str, Any]:
        lexical = (
            {"interview_terms": _tfidf(self._counts["interview"], idf["interview"])} if self._config.lexical else {}
        )
        return {"interview_vectors": self._mean_vectors} | lexical if self._config.whole_interview else {}

    def _item_features(self, idf: dict[str, np.ndarray], rows: Rows) -> Iterator[dict[str, Any]]:
        features = self._text_features(idf)
        for attention in self._attention.T:
            weights = self._by_interview(attention)[rows] @ self._window
            yield {name: weights @ x for name, x in features.items()}

    def _turn_values(self, model: Model) -> Float[np.ndarray, "turns items"]:
        return self._window @ sum(x @ model[name] for name, x in self._text_features(model["idf"]).items())


def _idf(counts: sparse.csr_matrix) -> Float[np.ndarray, "buckets"]:
    """Smoothed, and zero for a term that no training text has."""
    having = counts.getnnz(axis=0)
    return np.where(having, 1 + np.log((1 + counts.shape[0]) / (1 + having)), 0).astype(np.float32)


def _tfidf(counts: sparse.csr_matrix, idf: Float[np.ndarray, "buckets"]) -> sparse.csr_matrix:
    weighted = counts.tocsr(copy=True)
    weighted.data = (1 + np.log(weighted.data)) * idf[weighted.indices]
    return normalize(weighted)


def _kernel(features: Any, emphasis: float = 1.0) -> tuple[Float[np.ndarray, "rows rows"], float]:
    """Inner products, and the weight that gives them a variance of `emphasis`."""
    kernel = features @ features.T
    kernel = (kernel.toarray() if sparse.issparse(kernel) else kernel).astype(float)
    variance = kernel.diagonal().mean() - kernel.mean()
    return kernel, emphasis / variance if variance > 1e-6 else 0.0
