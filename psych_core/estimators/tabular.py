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
from psych_core.nn.standardiser import Standardiser

SCORES, ONE_CLASS, SEVERAL_CLASSES = "scores", "one class", "several classes"
Features = Float[np.ndarray, "examples features"]
Shares = Float[np.ndarray, "rows outputs"]  # Fractions of each item's range, or each class's probability.


class Tabular(Protocol):
    """Presents a method's corpus as a table of features and targets."""

    def features(self, corpus: Any, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """Returns a feature vector for each example, with NaN for a missing value, and the width of each source.

        Passing those `widths` back gives another corpus the same columns.
        """

    def kind(self, corpus: Any) -> str:
        """Returns the kind of target that a corpus has: `SCORES`, `ONE_CLASS` or `SEVERAL_CLASSES`."""

    def targets(self, corpus: Any, rows: Rows) -> Shares:
        """Returns the training targets of `rows`, between 0 and 1."""

    def values(self, corpus: Any, shares: Shares) -> Shares:
        """Converts a model's outputs to the item scores or class probabilities that `Corpus.predictions` takes."""

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Returns the configs of the encoders that compute the features."""


class OnFeatures:
    """A base class for estimators that predict from one feature vector for each example.

    Features are standardised on the rows that a model learns from, and a missing feature then becomes 0.
    """

    def __init__(self, table: Tabular) -> None:
        self._table = table

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Returns the configs of the encoders that compute the features."""
        return self._table.encoders(corpus)

    def embed(self, corpus: Any) -> object:
        """Computes the corpus's features, so that the encoders' outputs are cached."""
        return self._table.features(corpus)

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Applies one run's model to `rows` of a corpus, and returns its predictions."""
        features, _ = self._table.features(corpus, fitted.model["widths"])
        x = standardised(features[rows], as_record(Standardiser, fitted.model["standardiser"]))
        shares = self._shares(fitted.model["own"], x, corpus)  # "own" is the stored name of the user's model.
        return corpus.predictions(fitted, rows, self._table.values(corpus, shares))

    def _shares(self, stored_model: Any, x: Features, corpus: Any) -> Shares:
        """Applies a stored model to standardised features, and returns its outputs between 0 and 1."""
        raise NotImplementedError


def standardiser_of(features: Features) -> Standardiser:
    """Returns the standardiser with each feature's mean and standard deviation, ignoring missing values."""
    table = pd.DataFrame(features)
    return Standardiser.of(table.mean().fillna(0).to_numpy(), table.std(ddof=0).fillna(0).to_numpy())


def standardised(features: Features, standardiser: Standardiser) -> Features:
    """Standardises the features, and replaces missing values with 0."""
    return np.nan_to_num((features - standardiser.mean[None]) / standardiser.deviation[None])
