"""The `Estimator` and `Corpus` protocols, and the optional abilities that an estimator can have."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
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
    """The parts of a corpus that an experiment uses. Each method's class adds the content and the labels."""

    @property
    def examples(self) -> Examples:
        """The ids, people and other metadata of the corpus's examples."""

    @property
    def usable(self) -> Bool[np.ndarray, "examples"]:
        """Marks the examples that can be used. An arm of a sweep may leave some out, such as those of another class."""

    def check(self, folds: int) -> None:
        """Raises `InputError` if the corpus cannot be trained on with this number of folds."""

    def summary(self) -> str:
        """Returns a description of what was read, to print for the user."""

    def turns_table(self) -> pd.DataFrame:
        """Returns `turns.csv`, which shows the turns or the clips as they were read."""

    def structure(self) -> pd.DataFrame:
        """Returns what the blind baseline `structure` sees of each example: how much it has of what, and how long."""

    def recording_means(self) -> pd.DataFrame:
        """Returns the mean and SD of each example's face and voice features, with NaN for what it lacks."""

    def facts(self) -> Any:
        """Returns a dataclass of what predicting and reporting need to know about the corpus, without its text."""

    def truth(self) -> Predictions:
        """Returns every example's labels as `Predictions`, in which the labels also fill the predicted values."""

    def content_hashes(self) -> list[str]:
        """Returns a short hash of each example's content, which does not depend on its id."""

    def words_by_example(self) -> list[str]:
        """Returns each example's words as one text, which is empty for an example that has only recordings."""

    def texts_to_embed(self, config: Any) -> list[str]:
        """Returns the texts that will be embedded, whose languages the model `encoder.name` has to know."""

    def with_name_mask(self, mask: NameMask | None) -> "Corpus":
        """Returns a copy of the corpus whose names are hidden by `mask` before a text encoder reads it."""

    def is_brief(self) -> Bool[np.ndarray, "examples"]:
        """Marks the examples that have so little content that somebody else may have the same by chance."""

    def labelled(self, rows: Rows) -> Labelled | None:
        """Returns which of the scale's items have labels among `rows`, or None if there is no scale."""

    def predictions(self, fitted: Fitted, rows: Rows, values: Float[np.ndarray, "rows outputs"]) -> Predictions:
        """Combines a model's item scores or class probabilities with the ids and labels of `rows`."""


class Estimator(Protocol):
    """A way of predicting: a network, a baseline or a user's own model. It is built from the config alone."""

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Fits and yields each run's model, in any order. It may learn only from a fold's training and dev rows.

        The caller stores what is yielded. `store` is for checkpoints, and for the models of earlier stages.
        """

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Applies one fitted model to some rows of any corpus, and returns its predictions."""


@runtime_checkable
class Explainer(Protocol):
    """An estimator that can say what drove its predictions."""

    def explain(self, models: Iterable[Fitted], corpus: Any) -> Any:
        """Returns the effect of each turn, or of each modality and task, on the models' mean prediction."""


@runtime_checkable
class UsesEncoders(Protocol):
    """An estimator that reads frozen encoders. Their files become part of the run folder's identity."""

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Returns the configs of the encoders that the estimator needs for a corpus."""

    def embed(self, corpus: Any) -> object:
        """Runs those encoders on the corpus, so that their outputs are cached."""


@runtime_checkable
class JoinsArms(Protocol):
    """An estimator that can fit all arms of a sweep over one of `per_run_fields` in one call. See `Run.changes`."""

    per_run_fields: tuple[str, ...]


@runtime_checkable
class MayHoldRows(Protocol):
    """An estimator whose models may contain their training rows, as nearest neighbours do. It is never exported."""

    may_hold_rows: bool


@runtime_checkable
class LearnsTerms(Protocol):
    """An estimator with weights for words. It is not exported if those include words that only a few people used."""

    knows_rare_terms: bool
