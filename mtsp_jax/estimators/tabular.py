"""Turns interviews into a table of features, so that a user's scikit-learn or Flax model can be fitted to them."""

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
    """A `Tabular` that represents each interview by the mean embedding of its turns."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def features(self, corpus: Corpus, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """Returns each interview's mean turn embedding, and its width. An interview without turns gets NaN."""
        embedded = corpus.embedded(TextEncoder(self._config.encoder, self._config.precision))
        width = embedded.vectors.shape[1]
        means = [embedded.vectors[turns].mean(0) if len(turns) else np.full(width, np.nan) for turns in embedded.turns]
        return np.array(means), {"text": width}

    def kind(self, corpus: Corpus) -> str:
        """Returns the kind of target, which for MTSP is always item scores."""
        return SCORES

    def targets(self, corpus: Corpus, rows: Rows) -> Shares:
        """Returns the item scores of `rows` as fractions of each item's range, with missing items filled in."""
        return filled_fractions(corpus.fractions, rows)

    def values(self, corpus: Corpus, shares: Shares) -> Shares:
        """Converts predicted fractions of each item's range to scores in the scale's units."""
        return corpus.scale.scores(shares)

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """Returns the settings of the one text encoder that embeds the turns."""
        return [self._config.encoder]
