"""Interviews as a table, for a user's own model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from psych_core.config import EncoderConfig
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows
from psych_core.encoders.text import TextEncoder
from psych_core.estimators.tabular import SCORES, Features, Shares


class MeanEmbeddings:
    """The `Tabular` whose features are the mean embedding of an interview's turns."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def features(self, corpus: Corpus, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """An interview without a turn has none."""
        embedded = corpus.embedded(TextEncoder(self._config.encoder, self._config.precision))
        width = embedded.vectors.shape[1]
        means = [embedded.vectors[turns].mean(0) if len(turns) else np.full(width, np.nan) for turns in embedded.turns]
        return np.array(means), {"text": width}

    def kind(self, corpus: Corpus) -> str:
        """Items are scores."""
        return SCORES

    def targets(self, corpus: Corpus, rows: Rows) -> Shares:
        """With missing items filled in."""
        return filled_fractions(corpus.fractions, rows)

    def values(self, corpus: Corpus, shares: Shares) -> Shares:
        """In the scale's units."""
        return corpus.scale.scores(shares)

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """The config's."""
        return [self._config.encoder]
