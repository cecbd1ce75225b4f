"""Words and word pairs, and their TF-IDF weights. A model knows only the terms that several people used."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sparse
from jaxtyping import Float, Int
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32

_CHINESE = "\u3400-\u9fff"
_WORD = rf"[{_CHINESE}]|[^\W{_CHINESE}]+"  # Each Chinese character counts as a word.

# A vocabulary is the sorted 64-bit hashes of a model's terms. It holds no text, and the hashes are long enough that no
# other term is mistaken for one of them.
Vocabulary = Int[np.ndarray, "vocabulary"]


class TermCounts:
    """Counts the words and word pairs of some texts. `counts` has a row for each text and a column for each term."""

    def __init__(self, texts: Sequence[str]) -> None:
        counter = CountVectorizer(token_pattern=_WORD, ngram_range=(1, 2), dtype=np.float32)
        # A dummy text is added and then dropped, because CountVectorizer fails if no text has a word.
        self.counts: sparse.csr_matrix = counter.fit_transform([*texts, "a"])[:-1]
        self._terms = counter.get_feature_names_out().tolist()
        hashes = b"".join(hashlib.blake2b(term.encode(), digest_size=8).digest() for term in self._terms)
        self._hashes = np.frombuffer(hashes, "<i8")

    def vocabulary(self, counts: sparse.csr_matrix, people: np.ndarray, fewest_people: int) -> Vocabulary:
        """Returns the terms that enough people used. `counts` has a row for each training interview."""
        person, _ = pd.factorize(people)
        rows_of_person = sparse.csr_matrix((np.ones(len(person)), (person, np.arange(len(person)))))
        is_common = (rows_of_person @ counts).getnnz(axis=0) >= fewest_people
        return np.unique(np.append(self._hashes[is_common], 0))  # An empty array cannot be stored.

    def of_vocabulary(self, vocabulary: Vocabulary) -> sparse.csr_matrix:
        """Returns each text's counts of a vocabulary's terms. All other terms are dropped."""
        return self._in_columns(pd.Index(vocabulary).get_indexer(self._hashes), len(vocabulary))

    def in_buckets(self, buckets: int) -> sparse.csr_matrix:
        """Returns each text's counts of all terms, hashed into buckets, for a model that has no vocabulary."""
        return self._in_columns(np.array([abs(murmurhash3_32(term)) % buckets for term in self._terms]), buckets)

    def _in_columns(self, column_of_term: Int[np.ndarray, "all_terms"], columns: int) -> sparse.csr_matrix:
        """Returns each text's counts with every term added into its assigned column. A negative column drops it."""
        known_terms = np.flatnonzero(column_of_term >= 0)
        entries = np.ones(len(known_terms), np.float32), (known_terms, column_of_term[known_terms])
        return self.counts @ sparse.csr_matrix(entries, (len(column_of_term), columns))


def idf_of(counts: sparse.csr_matrix) -> Float[np.ndarray, "terms"]:
    """Returns each term's smoothed inverse document frequency, or zero for a term that no text has."""
    having = counts.getnnz(axis=0)
    return np.where(having, 1 + np.log((1 + counts.shape[0]) / (1 + having)), 0).astype(np.float32)


def term_frequency(count: Float[np.ndarray, "entries"]) -> Float[np.ndarray, "entries"]:
    """Returns the sublinear term frequency, 1 + log(count), or zero where the count is zero."""
    return np.where(count > 0, 1 + np.log(np.maximum(count, 1)), 0)


def tfidf(counts: sparse.csr_matrix, idf: Float[np.ndarray, "terms"]) -> sparse.csr_matrix:
    """Returns each text's TF-IDF vector, scaled to unit length."""
    weighted = counts.tocsr(copy=True)
    weighted.data = term_frequency(weighted.data) * idf[weighted.indices]
    return normalize(weighted)
