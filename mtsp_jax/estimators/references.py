"""What a model has to beat: the mean, the median, and TF-IDF with ridge regression.

Like any model they learn from the training and the dev rows. A dev row's own prediction is made without its person.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse
from jaxtyping import Float, Int

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.estimators.terms import idf_of, term_counts, tfidf
from psych_core.data.splits import Rows, Run
from psych_core.evaluation.results import Predictions
from psych_core.runs.fitted import Fitted, as_record
from psych_core.runs.store import ModelStore
from psych_core.scales.labels import filled_fractions
from psych_core.scales.ridge import ridge_by_person

_BUCKETS = 2**18
_FEWEST_INTERVIEWS = 2  # That a term must be in.


class TfidfModel(NamedTuple):
    """Predicts each item as a fraction of its range, from the hashed `terms`."""

    terms: Int[np.ndarray, "terms"]
    idf: Float[np.ndarray, "terms"]
    weights: Float[np.ndarray, "terms items"]
    intercept: Float[np.ndarray, "items"]


class Tfidf:
    """Ridge regression on the whole transcript's words and word pairs."""

    def __init__(self, config: Config) -> None:
        self._counts = functools.lru_cache(maxsize=1)(_interview_counts)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Chooses the penalty by leaving out one person at a time."""
        for run in runs:
            fold = run.fold
            rows = fold.train_and_dev
            counts = self._counts(corpus)[rows]
            terms = np.flatnonzero(counts.getnnz(axis=0) >= _FEWEST_INTERVIEWS)
            if not len(terms):  # An empty array cannot be stored. A term that no row has leaves the intercept.
                terms = counts.getnnz(axis=0).argmin(keepdims=True)
            idf = idf_of(counts[:, terms])
            targets = filled_fractions(corpus.fractions, rows)
            people = corpus.examples.people[rows]
            ridge = ridge_by_person(tfidf(counts[:, terms], idf), targets, people, corpus.scale.span)
            model = TfidfModel(terms, idf, ridge.weights.astype(np.float32), ridge.intercept)
            held_out = self._scores(model, corpus, fold.held_out)
            held_out[: len(fold.dev)] = corpus.scale.scores(ridge.left_out[len(fold.train) :].clip(0, 1))
            yield run, Fitted(model, held_out)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Applies one run's weights."""
        return corpus.predictions(fitted, rows, self._scores(as_record(TfidfModel, fitted.model), corpus, rows))

    def _scores(self, model: TfidfModel, corpus: Corpus, rows: Rows) -> Float[np.ndarray, "rows items"]:
        features = tfidf(self._counts(corpus)[rows][:, model.terms], model.idf)
        return corpus.scale.scores((features @ model.weights + model.intercept).clip(0, 1))


def _interview_counts(corpus: Corpus) -> sparse.csr_matrix:
    return term_counts(["\n".join(turn.text for turn in turns) for turns in corpus.turns], _BUCKETS)
