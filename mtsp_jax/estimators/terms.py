"""Words and word pairs, hashed so that a stored model holds no text, and their TF-IDF weights."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sparse
from jaxtyping import Float
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

_CHINESE = "\u3400-\u9fff"


def term_counts(texts: Sequence[str], buckets: int) -> sparse.csr_matrix:
    """Hashed counts of words and word pairs. Each Chinese character counts as a word."""
    words = rf"[{_CHINESE}]|[^\W{_CHINESE}]+"
    hasher = HashingVectorizer(
        token_pattern=words, ngram_range=(1, 2), n_features=buckets, alternate_sign=False, norm=None, dtype=np.float32
    )
    return hasher.transform(texts)


def idf_of(counts: sparse.csr_matrix) -> Float[np.ndarray, "terms"]:
    """Smoothed, and zero for a term that no text has."""
    having = counts.getnnz(axis=0)
    return np.where(having, 1 + np.log((1 + counts.shape[0]) / (1 + having)), 0).astype(np.float32)


def term_frequency(count: Float[np.ndarray, "entries"]) -> Float[np.ndarray, "entries"]:
    """One more than a count's logarithm, and zero for none."""
    return np.where(count > 0, 1 + np.log(np.maximum(count, 1)), 0)


def tfidf(counts: sparse.csr_matrix, idf: Float[np.ndarray, "terms"]) -> sparse.csr_matrix:
    """A row of unit length for each text."""
    weighted = counts.tocsr(copy=True)
    weighted.data = term_frequency(weighted.data) * idf[weighted.indices]
    return normalize(weighted)
