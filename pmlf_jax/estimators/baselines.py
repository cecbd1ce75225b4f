"""The baselines that a model has to beat: the majority class, and a linear model on clip statistics.

Like any model, they learn from the training and the dev rows. The predictions for the dev rows come from a fit that
leaves those rows out.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.clip_statistics import ClipStatistics, statistics_as_trained, widths_of
from pmlf_jax.estimators.logistic import LinearModel
from pmlf_jax.estimators.targets import targets_of
from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.splits import Rows, Run
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore
from psych_core.runtime.progress import bar


class Majority:
    """The majority-class baseline, which gives everybody each class's share of the known labels as its probability."""

    def __init__(self, config: Config) -> None:
        pass

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Counts the classes in each run's fold, and yields the run with its fitted shares."""
        for run in runs:
            fold = run.fold
            shares = _shares(corpus, fold.train_and_dev)
            held_out = np.tile(shares, (len(fold.held_out), 1))
            held_out[: len(fold.dev)] = _shares(corpus, fold.train)
            yield run, Fitted({"shares": shares}, held_out)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the fitted class shares as the probabilities of every row."""
        return corpus.predictions(fitted, rows, np.tile(fitted.model["shares"], (len(rows), 1)))


def _shares(corpus: Corpus, rows: Rows) -> Float[np.ndarray, "classes"]:
    """Returns each class's share of the labels in `rows`."""
    counts = corpus.labels[rows].sum(0)
    return counts / counts.sum()


class StoredLinear(NamedTuple):
    """What is stored of a linear baseline: the model, and how many features it expects of each modality."""

    linear: LinearModel
    widths: dict[str, Int[np.ndarray, ""]]


class Linear:
    """The linear baseline on each feature's mean and SD in each task.

    It is logistic regression for classes, and ridge regression for a scale.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._statistics = functools.lru_cache(maxsize=1)(self._new_statistics)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Chooses the penalty and fits the model for each run's fold, weighting the classes if the network does."""
        recordings = self.embed(corpus)
        statistics = ClipStatistics(recordings, corpus.table)
        widths = {name: np.array(width) for name, width in widths_of(recordings, corpus).items()}
        everything = np.ones((len(widths), recordings.tasks), bool)
        balanced = self._config.loss.class_weights
        targets = targets_of(corpus, self._config)
        for run in bar(runs[0].variant, "fold", runs, delay=2):
            fit = statistics.fit(corpus, run.fold, everything[None], everything, balanced)
            held_out, left_out = targets.values(fit.held_out[:, 0]), targets.values(fit.train)
            yield run, Fitted(StoredLinear(fit.model, widths), held_out, left_out=left_out)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions of one run's linear model for some rows of a corpus."""
        model = as_record(StoredLinear, fitted.model)
        statistics = self._statistics(corpus, tuple((name, int(width)) for name, width in sorted(model.widths.items())))
        everything = np.ones((1, len(model.widths), len(corpus.tasks)), bool)
        logits = statistics.logits(model.linear, rows, everything)[:, 0]
        return corpus.predictions(fitted, rows, targets_of(corpus, self._config).values(logits))

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the configs of the pretrained encoders that the corpus's features need."""
        return corpus.encoders(self._config)

    def embed(self, corpus: Corpus) -> Recordings:
        """Encodes the corpus's text and speech, and returns the features of every clip."""
        return corpus.features(self._config)

    def _new_statistics(self, corpus: Corpus, widths: tuple[tuple[str, int], ...]) -> ClipStatistics:
        """Computes a corpus's clip statistics, with the modalities and widths that a stored model expects."""
        return statistics_as_trained(self.embed(corpus), corpus, dict(widths))
