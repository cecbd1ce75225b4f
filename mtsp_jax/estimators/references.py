"""What a model has to beat: the training mean, the training median, and TF-IDF with ridge regression."""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from jaxtyping import Float
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from mtsp_jax.data.scale import Scale
from mtsp_jax.estimators.objective import filled_fractions, mean_fractions
from mtsp_jax.estimators.ridge import ridge_by_person
from mtsp_jax.model.losses import as_labels
from psych_core.data.splits import Fold

NAMES = ("mean", "median", "tfidf")
_CHINESE = "\u3400-\u9fff"


def term_counts(texts: Sequence[str], features: int = 2**18) -> scipy.sparse.csr_matrix:
    """Hashed counts of words and word pairs. Each Chinese character counts as a word."""
    words = rf"[{_CHINESE}]|[^\W{_CHINESE}]+"
    hasher = HashingVectorizer(
        token_pattern=words, ngram_range=(1, 2), n_features=features, alternate_sign=False, norm=None, dtype=np.float32
    )
    return hasher.transform(texts)


def reference_scores(
    counts: scipy.sparse.csr_matrix,
    scores: Float[np.ndarray, "interviews items"],
    totals: Float[np.ndarray, "interviews"],
    people: Sequence[str],
    scale: Scale,
    fold: Fold,
) -> dict[str, Float[np.ndarray, "held_out items"]]:
    """Each reference's item scores for the held-out rows, from the training rows alone."""
    labels = as_labels(scores, totals, scale)
    mean = mean_fractions(labels, fold.train)
    targets = filled_fractions(labels, fold.train)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An item that no row has.
        median = np.nanmedian(np.where(labels.assessed, labels.items, np.nan)[fold.train], axis=0)
    median = np.where(np.isnan(median), np.median(targets, axis=0), median)

    seen = np.flatnonzero(counts[fold.train].getnnz(axis=0) >= 2)
    tfidf = np.broadcast_to(mean, (len(fold.held_out), len(mean)))
    if len(seen):
        weigher = TfidfTransformer(sublinear_tf=True)
        train = weigher.fit_transform(counts[fold.train][:, seen])
        held_out = weigher.transform(counts[fold.held_out][:, seen])
        coefficients, intercept = ridge_by_person(train, targets, np.asarray(people)[fold.train], scale.span)
        tfidf = (held_out @ coefficients + intercept).clip(0, 1)
    fractions = dict(zip(NAMES, np.broadcast_arrays(mean, median, tfidf), strict=True))
    return {name: scale.low + scale.span * fraction for name, fraction in fractions.items()}
