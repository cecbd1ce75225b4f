"""The sources that the variants `stacked` and `measures` have in a corpus of interviews."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus, Ratings
from mtsp_jax.data.measures import measures_of
from mtsp_jax.data.transcripts.turns import INTERVIEWER
from mtsp_jax.estimators.attention_ridge import AttentionRidge, RidgeModel
from mtsp_jax.estimators.calibration import Calibration, Sample, calibrate
from mtsp_jax.estimators.evidence import attention_ridge
from psych_core.config import SMALLEST_GROUP, EncoderConfig
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import ratio
from psych_core.estimators.ridge import MOST_EXACT_ROWS
from psych_core.estimators.scored import learned_items
from psych_core.estimators.sources import (
    EVIDENCE,
    MEASURES,
    NGRAMS,
    RATINGS,
    TEXT,
    Features,
    Outputs,
    Source,
    Terms,
    Training,
)
from psych_core.estimators.stacked import Stacked, StackedModel


class MeasuresAlone(Stacked):
    """The variant `measures`, which is a ridge regression on the named measures."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """Returns the settings of the sentence encoder, which is that of the variant `evidence`."""
        return [self._config.evidence_encoder]

    def embed(self, corpus: Corpus) -> dict[str, Source]:
        """Returns the measures, which are the participant's, unless the model is to read only the interviewer."""
        return {} if corpus.speakers == INTERVIEWER else {MEASURES: Features.of(measures_of(corpus, self._config))}


class StackedInterviews(MeasuresAlone):
    """The variant `stacked`, on an interview's terms, embeddings, measures and any ratings."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.knows_rare_terms = config.evidence.term_people < SMALLEST_GROUP
        self._term_people = max(config.evidence.term_people, 1)
        settings = dataclasses.replace(
            config.evidence, lexical=True, whole_interview=True, term_people=self._term_people
        )
        with_settings = dataclasses.replace(config, evidence=settings)
        self._ridge = functools.lru_cache(maxsize=1)(lambda corpus: attention_ridge(corpus, with_settings))

    def embed(self, corpus: Corpus) -> dict[str, Source]:
        """Returns every source that the corpus has."""
        ridge = self._ridge(corpus)
        has_turns = np.array([bool(turns) for turns in corpus.turns])
        sources: dict[str, Source] = super().embed(corpus) | {
            NGRAMS: Terms(ridge.terms, ridge.has_text, self._term_people),
            TEXT: Features(np.where(has_turns[:, None], ridge.mean_vectors, np.nan)),
            EVIDENCE: _Attended(ridge, has_turns),
        }
        if corpus.ratings:
            sources[RATINGS] = _Rated(corpus, corpus.ratings)
        return sources

    def explain(self, models: Iterable[Fitted], corpus: Corpus) -> list[Float[np.ndarray, "_ items"]]:
        """Returns for each interview the points that each turn adds to each item through its words.

        A turn's effect is the weighted sum of the sources' predictions minus that sum without the turn. The measures
        and the ratings belong to no turn, and are held as they are. An item that no model learned has NaN.
        """
        ridge = self._ridge(corpus)
        effects = np.zeros((sum(map(len, corpus.turns)), len(corpus.scale.items)))
        learned = np.zeros(len(corpus.scale.items))
        for fitted in models:
            model = as_record(StackedModel, fitted.model)
            merged, mean = _as_one_ridge(model)
            effects += ridge.turn_effects(merged, mean) * learned_items(fitted)[None]
            learned += learned_items(fitted)
        points = ratio(effects * corpus.scale.span[None], learned[None])
        return np.split(points, np.cumsum([len(turns) for turns in corpus.turns])[:-1])


def _as_one_ridge(model: StackedModel) -> tuple[RidgeModel, np.ndarray]:
    """Adds up the weighted sources of text, which are linear in the same features. Returns that with its mean."""
    terms, vectors, weight = model.sources[NGRAMS], model.sources[TEXT], model.weights
    of_vectors = vectors["factor"][:, None] * vectors["weights"]
    weights = {
        "interview_terms": weight[NGRAMS] * terms["weights"],
        "interview_vectors": weight[TEXT] * of_vectors,
        "turn_terms": 0 * terms["weights"],
        "turn_vectors": 0 * of_vectors,
    }
    intercept = weight[NGRAMS] * terms["intercept"] + weight[TEXT] * (
        vectors["intercept"] - vectors["mean"] @ of_vectors
    )
    idf = dict.fromkeys(("turn", "interview"), terms["idf"])
    if EVIDENCE in model.sources:
        attended = as_record(RidgeModel, model.sources[EVIDENCE])
        weights = {name: values + weight[EVIDENCE] * attended.weights[name] for name, values in weights.items()}
        intercept, idf = intercept + weight[EVIDENCE] * attended.intercept, attended.idf
    mean = sum(weight[name] * model.means[name] for name in (NGRAMS, TEXT, EVIDENCE) if name in weight)
    return RidgeModel(weights, intercept, idf, terms["vocabulary"]), np.asarray(mean)


class _Attended:
    """The ridge regression of the variant `evidence`, as a source. It needs the inner products of all its rows."""

    most_rows = MOST_EXACT_ROWS

    def __init__(self, ridge: AttentionRidge, has: np.ndarray) -> None:
        self._ridge, self.has = ridge, has

    def fit(self, training: Training) -> tuple[Any, Outputs]:
        return self._ridge.fit(*training)

    def predict(self, model: Any) -> Outputs:
        return self._ridge.predict(as_record(RidgeModel, model))


class _Rated:
    """A language model's ratings as the variant `rater` calibrates them, as a source."""

    def __init__(self, corpus: Corpus, ratings: Ratings) -> None:
        self._scale, self.has = corpus.scale, ratings.has
        self._sample = Sample(ratings.completed(corpus.scale), corpus.scores, corpus.totals, corpus.examples.people)

    def fit(self, training: Training) -> tuple[Any, Outputs]:
        calibration, left_out = calibrate(self._sample.rows(training.rows), self._scale, None)
        return calibration, self._fractions(left_out)

    def predict(self, model: Any) -> Outputs:
        return self._fractions(as_record(Calibration, model)(self._sample.ratings, self._scale))

    def _fractions(self, scores: Outputs) -> Outputs:
        return np.asarray((scores - self._scale.low[None]) / self._scale.span[None])
