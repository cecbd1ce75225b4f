"""The interface of every way of predicting, and what it is given and gives back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float

from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.examples import Examples
from psych_core.data.scales.labels import Labelled
from psych_core.data.splits import Rows, Run
from psych_core.encoders.names import NameMask
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore


class Corpus(Protocol):
    """What an experiment needs of a corpus. Each method's own class also has the content and the labels."""

    @property
    def examples(self) -> Examples:
        """Who is in it."""

    @property
    def usable(self) -> Bool[np.ndarray, "examples"]:
        """An arm of a sweep may leave examples out, such as those of another class."""

    def check(self, folds: int) -> None:
        """Raises `InputError` if it cannot be trained on."""

    def summary(self) -> str:
        """What was read, for the user."""

    def facts(self) -> Any:
        """A dataclass of what predicting and reporting need to know of it, without any of its text."""

    def truth(self) -> Predictions:
        """Every example's labels, in place of the predictions too."""

    def content_hashes(self) -> list[str]:
        """A short hash of what each example says or shows, whatever its id."""

    def words_by_example(self) -> list[str]:
        """All that each example says, as one text. It is empty for an example that has only recordings."""

    def texts_to_embed(self, config: Any) -> list[str]:
        """The texts whose languages `encoder.name` has to know."""

    def with_name_mask(self, mask: NameMask | None) -> "Corpus":
        """Returns the corpus whose words reach a text encoder through that mask."""

    def is_brief(self) -> Bool[np.ndarray, "examples"]:
        """Marks the examples that have so little content that somebody else may have the same by chance."""

    def labelled(self, rows: Rows) -> Labelled | None:
        """Which of a scale's items some rows have; None without a scale."""

    def predictions(self, fitted: Fitted, rows: Rows, values: Float[np.ndarray, "rows outputs"]) -> Predictions:
        """A model's item scores or class probabilities, with the rows' ids and truth."""


class Estimator(Protocol):
    """A network, a baseline or a user's own model. It is made from the config alone."""

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run's model, in any order. It may learn from a fold's training and dev rows, and no others.

        The caller stores what is yielded. `store` is for checkpoints, and for the models of earlier stages.
        """

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Applies one model to any corpus."""


@runtime_checkable
class Explainer(Protocol):
    """An estimator that can say what drove its predictions."""

    def explain(self, models: Iterable[Fitted], corpus: Any) -> Any:
        """The effect of each turn, or of each modality and task, on the mean of the models' predictions."""


@runtime_checkable
class UsesEncoders(Protocol):
    """An estimator that reads frozen encoders. Their files become part of the run folder's identity."""

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """The encoders that it needs for a corpus."""

    def embed(self, corpus: Any) -> object:
        """Fills their caches."""


@runtime_checkable
class JoinsArms(Protocol):
    """An estimator that fits, in one call, the arms of a sweep over any of these fields. See `Run.changes`."""

    per_run_fields: tuple[str, ...]


@runtime_checkable
class MayHoldRows(Protocol):
    """An estimator whose models may contain their training rows, as nearest neighbours do. It is never exported."""

    may_hold_rows: bool


@runtime_checkable
class LearnsTerms(Protocol):
    """An estimator with weights for words. It is not exported if those include words that only a few people used."""

    knows_rare_terms: bool
