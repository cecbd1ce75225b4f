"""Recordings as a table, for a user's own model."""

from collections.abc import Mapping
from typing import Any

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.clip_statistics import ClipStatistics
from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows
from psych_core.estimators.tabular import ONE_CLASS, SCORES, SEVERAL_CLASSES, Features, Shares


class StatisticsTable:
    """The `Tabular` whose features are the clip statistics that `logistic` has."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def features(self, corpus: Corpus, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """A task or modality that an example lacks is NaN."""
        recordings = corpus.features(self._config)
        if widths:
            recordings = with_widths(recordings, dict(widths), corpus.name)
        return ClipStatistics(recordings).features, recordings.widths

    def kind(self, corpus: Corpus) -> str:
        """Scores, or whether an example may have several classes."""
        if isinstance(corpus, ScoredCorpus):
            return SCORES
        return SEVERAL_CLASSES if corpus.multi_label else ONE_CLASS

    def targets(self, corpus: Corpus, rows: Rows) -> Shares:
        """Fractions of each item's range, or 1 for each class that a row has."""
        if isinstance(corpus, ScoredCorpus):
            return filled_fractions(corpus.fractions, rows)
        return corpus.labels[rows].astype(float)

    def values(self, corpus: Corpus, shares: Shares) -> Shares:
        """Scores in the scale's units, or probabilities."""
        return corpus.scale.scores(shares) if isinstance(corpus, ScoredCorpus) else shares

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Those of the features."""
        return corpus.encoders(self._config)
