"""What a model has to beat: the largest class, and logistic regression on clip statistics."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.linear import ClipStatistics, LinearModel
from pmlf_jax.report.metrics import probabilities
from psych_core.config import EncoderConfig
from psych_core.data.splits import Rows, Run
from psych_core.evaluation.results import Predictions
from psych_core.runs.fitted import Fitted, as_record
from psych_core.runs.store import ModelStore


class Majority:
    """Gives everybody each class's share of the labels."""

    def __init__(self, config: Config) -> None:
        pass

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Counts each fold's classes."""
        for run in runs:
            counts = corpus.labels[run.fold.train].sum(0)
            yield run, Fitted({"shares": counts / counts.sum()})

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """The same probabilities for every row."""
        return corpus.predictions(fitted, rows, np.tile(fitted.model["shares"], (len(rows), 1)))


class LogisticModel(NamedTuple):
    """A linear model, and the features that it takes of each modality."""

    linear: LinearModel
    widths: dict[str, Int[np.ndarray, ""]]


class Logistic:
    """Logistic regression on each feature's mean and SD in each task."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._statistics = functools.lru_cache(maxsize=1)(self._new_statistics)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Fits each fold."""
        recordings = self.embed(corpus)
        statistics = ClipStatistics(recordings)
        widths = {name: np.array(width) for name, width in recordings.widths.items()}
        everything = np.ones((len(widths), recordings.tasks), bool)
        for run in runs:
            linear = statistics.fit(corpus.labels, corpus.multi_label, everything, run.fold)
            yield run, Fitted(LogisticModel(linear, widths))

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Applies one run's weights."""
        model = as_record(LogisticModel, fitted.model)
        statistics = self._statistics(corpus, tuple((name, int(width)) for name, width in sorted(model.widths.items())))
        everything = np.ones((1, len(model.widths), len(corpus.tasks)), bool)
        logits = statistics.logits(model.linear, rows, everything)[:, 0]
        return corpus.predictions(fitted, rows, probabilities(logits, corpus.multi_label))

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """The text encoder, if there are words."""
        return [self._config.encoder] if any(corpus.words) else []

    def embed(self, corpus: Corpus) -> Recordings:
        """Embeds the words."""
        return corpus.features(self._config)

    def _new_statistics(self, corpus: Corpus, widths: tuple[tuple[str, int], ...]) -> ClipStatistics:
        return ClipStatistics(with_widths(self.embed(corpus), dict(widths), corpus.name))
