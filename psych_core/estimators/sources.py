"""The sources of the variant `stacked`: kinds of content, each of which gets a ridge regression of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool, Float

from psych_core.data.splits import Rows
from psych_core.errors import require
from psych_core.estimators.ridge import ridge_by_person
from psych_core.estimators.terms import TermCounts, idf_of, tfidf

NGRAMS, TEXT, SPEECH, VOICE, FACE = "ngrams", "text_embeddings", "speech_embeddings", "voice_statistics", "face"
MEASURES, TABLE, EVIDENCE, RATINGS = "measures", "feature_table", "evidence", "ratings"
TITLES = {
    NGRAMS: "words and word pairs",
    TEXT: "text embeddings",
    SPEECH: "speech embeddings",
    VOICE: "MFCCs or other voice features",
    FACE: "facial features",
    MEASURES: "named measures",
    TABLE: "features from the table",
    EVIDENCE: "each item's own turns",
    RATINGS: "the language model's ratings",
}
_LEAST_KNOWN = 0.25
_LARGEST_Z = 4.0  # A named feature is cut off at this many SDs, since one failed measurement can be far out.

Outputs = Float[np.ndarray, "_rows outputs"]


class Training(NamedTuple):
    """What a source learns from.

    Attributes:
        rows: The examples.
        targets: Their item scores as fractions of each item's range, or 1 for each of their classes.
        people: Their people.
        units: The factor that converts each target to its own units.
    """

    rows: Rows
    targets: Float[np.ndarray, "rows outputs"]
    people: np.ndarray
    units: Float[np.ndarray, "outputs"]

    def among(self, chosen: np.ndarray) -> "Training":
        """Returns the part that `chosen` indexes or masks."""
        return Training(self.rows[chosen], self.targets[chosen], self.people[chosen], self.units)


class Source(Protocol):
    """One kind of content of one corpus. `has` marks the examples that have it.

    A source with an attribute `most_rows` is left out of a fold that has more rows than that.
    """

    has: Bool[np.ndarray, "examples"]

    def fit(self, training: Training) -> tuple[Any, Outputs]:
        """Returns a model, and each training row's prediction from a fit that leaves out its person."""

    def predict(self, model: Any) -> Outputs:
        """Applies a model, which may be of another corpus, to every example. It may give NaN for one."""


class Features:
    """A source with a vector for each example. A missing value counts as the mean of the training rows.

    Args:
        values: The vectors, with NaN for what is missing.
        names: The features' names, by which a model finds its own in another corpus. Embeddings have none.
    """

    def __init__(self, values: Float[np.ndarray, "examples features"], names: Sequence[str] = ()) -> None:
        self._values, self._names = values, list(names)
        self.has = np.asarray(np.isfinite(values).any(1))

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Features":
        """Returns the source of a table's named columns."""
        return cls(table.to_numpy(float), list(table))

    def fit(self, training: Training) -> tuple[Any, Outputs]:
        """Standardises the features on the training rows, and fits the ridge regression."""
        values = pd.DataFrame(self._values[training.rows].astype(float))
        mean, deviation = values.mean().fillna(0).to_numpy(), values.std(ddof=0).fillna(0).to_numpy()
        model = {"mean": mean, "factor": 1 / np.where(deviation > 1e-6 * np.abs(mean) + 1e-12, deviation, np.inf)}
        if self._names:
            model["names"] = np.frombuffer("\n".join(self._names).encode(), np.uint8)
        ridge = ridge_by_person(_standardised(values.to_numpy(), model), *training[1:])
        return model | {"weights": ridge.weights, "intercept": ridge.intercept}, ridge.left_out

    def predict(self, model: Any) -> Outputs:
        """Returns every example's prediction, or NaN if it lacks most of the features that the model relies on."""
        values = self._values
        if "names" in model:
            values = pd.DataFrame(values, columns=self._names).reindex(columns=names_in(model)).to_numpy()
        width, importance = len(model["mean"]), np.square(model["weights"]).sum(1)
        require(values.shape[1] == width, "The input has another number of features than the model was trained on.")
        has_enough = np.isfinite(values) @ importance >= _LEAST_KNOWN * importance.sum()
        predicted = _standardised(values, model) @ model["weights"] + model["intercept"][None]
        return np.where(has_enough[:, None], predicted, np.nan)


def names_in(model: Any) -> list[str]:
    """Returns the names of the features that a model of `Features` was fitted to."""
    return np.asarray(model["names"]).tobytes().decode().split("\n")


def _standardised(values: np.ndarray, model: Any) -> np.ndarray:
    scores = np.nan_to_num(values - model["mean"][None]) * model["factor"][None]
    return np.asarray(scores.clip(-_LARGEST_Z, _LARGEST_Z) if "names" in model else scores)


class Terms:
    """A source of the words and word pairs that enough training people used, as TF-IDF vectors.

    Args:
        terms: The terms of the corpus's distinct texts.
        has_text: How often each example has each of those texts.
        fewest_people: How many training people must have used a term.
    """

    def __init__(self, terms: TermCounts, has_text: scipy.sparse.csr_matrix, fewest_people: int) -> None:
        self._terms, self._has_text, self._fewest_people = terms, has_text, max(fewest_people, 1)
        self._counts = has_text @ terms.counts
        self.has = self._counts.getnnz(axis=1) > 0

    def fit(self, training: Training) -> tuple[Any, Outputs]:
        """Chooses the terms on the training rows, and fits the ridge regression."""
        vocabulary = self._terms.vocabulary(self._counts[training.rows], training.people, self._fewest_people)
        counts = self._has_text[training.rows] @ self._terms.of_vocabulary(vocabulary)
        idf = idf_of(counts)
        ridge = ridge_by_person(tfidf(counts, idf), *training[1:])
        model = {"vocabulary": vocabulary, "idf": idf, "weights": ridge.weights.astype(np.float32)}
        return model | {"intercept": ridge.intercept}, ridge.left_out

    def predict(self, model: Any) -> Outputs:
        """Returns every example's prediction."""
        features = tfidf(self._has_text @ self._terms.of_vocabulary(model["vocabulary"]), model["idf"])
        return np.asarray(features @ model["weights"] + model["intercept"][None])
