"""What a model has to beat: the largest class, and a linear model on clip statistics.

Like any model they learn from the training and the dev rows. The dev rows' own predictions are made without them.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.clip_statistics import ClipStatistics
from pmlf_jax.estimators.logistic import LinearModel
from pmlf_jax.estimators.targets import targets_of
from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.splits import Rows, Run
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore
from psych_core.runtime.progress import bar


class Majority:
    """Gives everybody each class's share of the labels."""

    def __init__(self, config: Config) -> None:
        pass

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Counts each fold's classes."""
        for run in runs:
            fold = run.fold
            shares = _shares(corpus, fold.train_and_dev)
            held_out = np.tile(shares, (len(fold.held_out), 1))
            held_out[: len(fold.dev)] = _shares(corpus, fold.train)
            yield run, Fitted({"shares": shares}, held_out)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """The same probabilities for every row."""
        return corpus.predictions(fitted, rows, np.tile(fitted.model["shares"], (len(rows), 1)))


def _shares(corpus: Corpus, rows: Rows) -> Float[np.ndarray, "classes"]:
    counts = corpus.labels[rows].sum(0)
    return counts / counts.sum()


class StoredLinear(NamedTuple):
    """A linear model, and the features that it takes of each modality."""

    linear: LinearModel
    widths: dict[str, Int[np.ndarray, ""]]


class Linear:
    """Logistic or, for a scale, ridge regression on each feature's mean and SD in each task."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._statistics = functools.lru_cache(maxsize=1)(self._new_statistics)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Searches and fits each fold. It weights the classes if the network does."""
        recordings = self.embed(corpus)
        statistics = ClipStatistics(recordings)
        widths = {name: np.array(width) for name, width in recordings.widths.items()}
        everything = np.ones((len(widths), recordings.tasks), bool)
        balanced = self._config.loss.class_weights
        targets = targets_of(corpus, self._config)
        for run in bar(runs[0].variant, "fold", runs, delay=2):
            fit = statistics.fit(corpus, run.fold, everything[None], everything, balanced)
            yield run, Fitted(StoredLinear(fit.model, widths), targets.values(fit.held_out[:, 0]))

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Applies one run's weights."""
        model = as_record(StoredLinear, fitted.model)
        statistics = self._statistics(corpus, tuple((name, int(width)) for name, width in sorted(model.widths.items())))
        everything = np.ones((1, len(model.widths), len(corpus.tasks)), bool)
        logits = statistics.logits(model.linear, rows, everything)[:, 0]
        return corpus.predictions(fitted, rows, targets_of(corpus, self._config).values(logits))

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Those of the features."""
        return corpus.encoders(self._config)

    def embed(self, corpus: Corpus) -> Recordings:
        """Encodes the words and the voices."""
        return corpus.features(self._config)

    def _new_statistics(self, corpus: Corpus, widths: tuple[tuple[str, int], ...]) -> ClipStatistics:
        return ClipStatistics(with_widths(self.embed(corpus), dict(widths), corpus.name))
