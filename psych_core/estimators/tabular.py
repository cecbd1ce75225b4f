"""A corpus as a table with one vector of cached features for each example, which a user's own model learns from."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.splits import Rows
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.nn.layers import Standardiser

SCORES, ONE_CLASS, SEVERAL_CLASSES = "scores", "one class", "several classes"
Features = Float[np.ndarray, "examples features"]
Shares = Float[np.ndarray, "rows outputs"]  # Fractions of each item's range, or each class's probability.


class Tabular(Protocol):
    """A method's corpus as a table."""

    def features(self, corpus: Any, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """NaN is missing. With them comes each source's width, which lays another corpus out alike."""

    def kind(self, corpus: Any) -> str:
        """`SCORES`, `ONE_CLASS` or `SEVERAL_CLASSES`."""

    def targets(self, corpus: Any, rows: Rows) -> Shares:
        """What is to be learned from some rows."""

    def values(self, corpus: Any, shares: Shares) -> Shares:
        """What `Corpus.predictions` takes."""

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Those behind the features."""


class OnFeatures:
    """Features are standardised on the rows that a model learns from, and a missing one is then 0."""

    def __init__(self, table: Tabular) -> None:
        self._table = table

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Those behind the features."""
        return self._table.encoders(corpus)

    def embed(self, corpus: Any) -> object:
        """Fills their caches."""
        return self._table.features(corpus)

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Applies one run's model."""
        features, _ = self._table.features(corpus, fitted.model["widths"])
        x = standardised(features[rows], as_record(Standardiser, fitted.model["standardiser"]))
        return corpus.predictions(
            fitted, rows, self._table.values(corpus, self._shares(fitted.model["own"], x, corpus))
        )

    def _shares(self, own: Any, x: Features, corpus: Any) -> Shares:
        raise NotImplementedError


def standardiser_of(features: Features) -> Standardiser:
    table = pd.DataFrame(features)
    return Standardiser.of(table.mean().fillna(0).to_numpy(), table.std(ddof=0).fillna(0).to_numpy())


def standardised(features: Features, standardiser: Standardiser) -> Features:
    return np.nan_to_num((features - standardiser.mean[None]) / standardiser.deviation[None])
