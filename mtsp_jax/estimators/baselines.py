"""The baseline `tfidf`, which is ridge regression on the TF-IDF features of a transcript.

Like the baselines `mean` and `median`, it learns from the training and the dev rows. The prediction for a dev row is
made with that row's person left out.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse
from jaxtyping import Float, Int

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows, Run
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.ridge import ridge_by_person
from psych_core.estimators.store import ModelStore
from psych_core.estimators.terms import TermCounts, Vocabulary, idf_of, tfidf

# A model without a vocabulary hashes its terms into buckets. A term or bucket counts only if enough interviews have it.
_BUCKETS, _FEWEST_INTERVIEWS = 2**18, 2


class TfidfModel(NamedTuple):
    """A fitted TF-IDF baseline, which predicts each item as a fraction of its range.

    `terms` are the columns that it uses, either of its vocabulary or, if it has none, of the hash buckets.
    """

    terms: Int[np.ndarray, "terms"]
    idf: Float[np.ndarray, "terms"]
    weights: Float[np.ndarray, "terms items"]
    intercept: Float[np.ndarray, "items"]
    vocabulary: Vocabulary | None = None


class Tfidf:
    """Ridge regression on the whole transcript's words and word pairs."""

    def __init__(self, config: Config) -> None:
        self._term_people = config.evidence.term_people
        self.knows_rare_terms = self._term_people < SMALLEST_GROUP
        self._terms = functools.lru_cache(maxsize=1)(lambda corpus: TermCounts(corpus.words_by_example()))

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with its fitted model. The penalty is chosen by leaving out one person at a time."""
        for run in runs:
            fold = run.fold
            rows = fold.train_and_dev
            people, vocabulary = corpus.examples.people[rows], None
            if self._term_people:
                every_term = self._terms(corpus)
                vocabulary = every_term.vocabulary(every_term.counts[rows], people, self._term_people)
            counts = self._counts(corpus, vocabulary)[rows]
            terms = np.flatnonzero(counts.getnnz(axis=0) >= _FEWEST_INTERVIEWS)
            if not len(terms):
                # An empty array cannot be stored. With a term that no row has, the model predicts its intercept.
                terms = counts.getnnz(axis=0).argmin(keepdims=True)
            idf = idf_of(counts[:, terms])
            targets = filled_fractions(corpus.fractions, rows)
            ridge = ridge_by_person(tfidf(counts[:, terms], idf), targets, people, corpus.scale.span)
            model = TfidfModel(terms, idf, ridge.weights.astype(np.float32), ridge.intercept, vocabulary)
            held_out = self._scores(model, corpus, fold.held_out)
            held_out[: len(fold.dev)] = corpus.scale.scores(ridge.left_out[len(fold.train) :].clip(0, 1))
            yield run, Fitted(model, held_out)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns one run's predictions for the interviews `rows`."""
        return corpus.predictions(fitted, rows, self._scores(as_record(TfidfModel, fitted.model), corpus, rows))

    def _scores(self, model: TfidfModel, corpus: Corpus, rows: Rows) -> Float[np.ndarray, "rows items"]:
        """Returns the predicted item scores of the interviews `rows`, in the scale's units."""
        features = tfidf(self._counts(corpus, model.vocabulary)[rows][:, model.terms], model.idf)
        return corpus.scale.scores((features @ model.weights + model.intercept).clip(0, 1))

    def _counts(self, corpus: Corpus, vocabulary: Vocabulary | None) -> sparse.csr_matrix:
        """Returns each interview's counts of a vocabulary's terms, or of hash buckets if there is no vocabulary."""
        terms = self._terms(corpus)
        return terms.in_buckets(_BUCKETS) if vocabulary is None else terms.of_vocabulary(vocabulary)
