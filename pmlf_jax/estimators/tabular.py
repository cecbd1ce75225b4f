"""Presents recordings as a table of features, for a user's own model."""

from collections.abc import Mapping
from typing import Any

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.clip_statistics import statistics_as_trained, widths_of
from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows
from psych_core.estimators.tabular import ONE_CLASS, SCORES, SEVERAL_CLASSES, Features, Shares


class StatisticsTable:
    """A `Tabular` whose features are the clip statistics that the baseline `logistic` uses."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def features(self, corpus: Corpus, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """Returns each example's clip statistics, and the width of each modality's frames.

        The statistics of a task or modality that an example lacks are NaN. `widths` are those that a stored model
        expects.
        """
        recordings = corpus.features(self._config)
        expected = dict(widths or widths_of(recordings, corpus))
        return statistics_as_trained(recordings, corpus, expected).features, expected

    def kind(self, corpus: Corpus) -> str:
        """Returns the kind of the corpus's targets: scores, one class for each example, or several."""
        if isinstance(corpus, ScoredCorpus):
            return SCORES
        return SEVERAL_CLASSES if corpus.multi_label else ONE_CLASS

    def targets(self, corpus: Corpus, rows: Rows) -> Shares:
        """Returns the rows' scores as fractions of each item's range, or 1 for each class that a row has."""
        if isinstance(corpus, ScoredCorpus):
            return filled_fractions(corpus.fractions, rows)
        return corpus.labels[rows].astype(float)

    def values(self, corpus: Corpus, shares: Shares) -> Shares:
        """Converts a model's outputs to scores in the scale's units. Class probabilities are returned unchanged."""
        return corpus.scale.scores(shares) if isinstance(corpus, ScoredCorpus) else shares

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the configs of the pretrained encoders that the corpus's features need."""
        return corpus.encoders(self._config)
