"""Estimators that use a language model's ratings, either unchanged or calibrated to a clinic's scores."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Citations, Corpus, Ratings
from mtsp_jax.estimators.attention_ridge import RidgeModel
from mtsp_jax.estimators.calibration import Calibration, Sample, calibrate, error_by_people
from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.evidence import Evidence, attention_ridge
from psych_core.config import EncoderConfig
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows, Run
from psych_core.errors import InputError
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.scored import learned_items
from psych_core.estimators.store import ModelStore


@runtime_checkable
class ReadsRatings(Protocol):
    """An estimator whose corpus must have `ratings`."""

    def ratings(self, corpus: Corpus) -> Ratings:
        """Returns the language model's ratings of each interview."""


class ZeroShot:
    """The baseline `zero_shot`, which predicts the language model's ratings without changing them."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def ratings(self, corpus: Corpus) -> Ratings:
        """Returns the language model's ratings of each interview."""
        assert corpus.ratings
        return corpus.ratings

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with a placeholder model, since this baseline learns nothing."""
        for run in runs:
            yield run, Fitted({"items": len(corpus.scale.items)})

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions for the interviews `rows`, which are based on their ratings.

        An item without a rating gets no score, and the total is then prorated from the other items.
        """
        predictions = corpus.predictions(fitted, rows, self._values(fitted, corpus, rows))
        predictions.prediction[:, :-1][np.isnan(self.ratings(corpus).scores[rows])] = np.nan
        return predictions

    def _values(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> np.ndarray:
        """Returns the ratings of the interviews `rows`, with missing items filled in."""
        return self.ratings(corpus).completed(corpus.scale)[rows]

    def explain(self, models: Iterable[Fitted], corpus: Corpus) -> Citations:
        """Returns the turns that the language model cited for the items that have scores.

        Raises InputError if the ratings came from a table, which has no citations.
        """
        citations = self.ratings(corpus).citations
        if citations is None:
            raise InputError("evidence: a table of ratings cites no turns. Name a server with --config.rater.endpoint.")
        learned = np.any([learned_items(fitted) for fitted in models], 0)
        return Citations([weights * learned for weights in citations.weights], citations.did_not_come_up & learned)


class RaterModel(NamedTuple):
    """The stored model of one run, which holds no rating and no citation.

    `ridge` is the ridge regression of the variant `evidence`, if that is blended in.
    """

    calibration: Calibration
    ridge: RidgeModel | None = None


class Rater(ZeroShot):
    """The variant `rater`, which calibrates a language model's ratings on the training and dev rows.

    `calibration.py` describes the method.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._evidence = Evidence(config)
        self.knows_rare_terms = config.rater.blend and self._evidence.knows_rare_terms
        self._ridge = functools.lru_cache(maxsize=1)(lambda corpus: attention_ridge(corpus, config))

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with its calibration. The score of a dev row is made with that row's person left out."""
        scale = corpus.scale
        everybody = Sample(self.ratings(corpus).completed(scale), corpus.scores, corpus.totals, corpus.examples.people)
        for run in runs:
            fold = run.fold
            sample = everybody.rows(fold.train_and_dev)
            ridge, other = None, None
            if self._config.rater.blend:
                targets = filled_fractions(corpus.fractions, fold.train_and_dev)
                ridge, fractions = self._ridge(corpus).fit(fold.train_and_dev, targets, sample.people, scale.span)
                other = scale.scores(fractions.clip(0, 1))
            calibration, left_out = calibrate(sample, scale, other)
            model = RaterModel(calibration, ridge)
            held_out = self._scores(model, corpus, fold.held_out)
            held_out[: len(fold.dev)] = left_out[len(fold.train) :]
            missed = np.c_[sample.ratings - sample.scores, np.nansum(sample.ratings - sample.targets(scale), 1)]
            diagnostics = Diagnostics(
                bias=pd.DataFrame(missed).mean().to_numpy(),
                error_by_people=error_by_people(sample, scale, np.random.default_rng([fold.seed, fold.index])),
                shares=np.array([calibration.slope, calibration.share]),
            )
            yield run, Fitted(model, held_out, diagnostics)

    def _values(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> np.ndarray:
        return self._scores(as_record(RaterModel, fitted.model), corpus, rows)

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """Returns the encoder settings of the variant `evidence` if that is blended in, and otherwise none."""
        return self._evidence.encoders(corpus) if self._config.rater.blend else []

    def embed(self, corpus: Corpus) -> object:
        """Embeds the corpus's turns if the variant `evidence` is blended in, and otherwise does nothing."""
        return self._ridge(corpus) if self._config.rater.blend else None

    def _scores(self, model: RaterModel, corpus: Corpus, rows: Rows) -> np.ndarray:
        """Returns the calibrated item scores of the interviews `rows`, blended with the model's ridge if it has one."""
        ratings = self.ratings(corpus).completed(corpus.scale)[rows]
        if model.ridge is None:
            return model.calibration(ratings, corpus.scale)
        fractions = self._ridge(corpus).predict(model.ridge)[rows]
        return model.calibration(ratings, corpus.scale, corpus.scale.scores(fractions.clip(0, 1)))
