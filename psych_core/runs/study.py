"""What a method knows of one config and its corpus."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool

from psych_core.config import EncoderConfig
from psych_core.data.examples import Examples
from psych_core.data.splits import Fold
from psych_core.evaluation.results import Predictions
from psych_core.runs.store import ModelStore


class Study(Protocol):
    """Making one reads and checks the corpus. Nothing is embedded until `embed` or `train`."""

    examples: Examples
    variants: tuple[str, ...]
    usable: Bool[np.ndarray, "examples"]  # An arm may leave examples out, such as those of another class.

    def summary(self) -> str:
        """What was read, for the user."""

    def facts(self) -> dict[str, Any]:
        """What predicting and reporting need to know of the corpus, as JSON and without any of its text."""

    def labels(self) -> Predictions:
        """Every example's truth, for all of the corpus's targets. Its predictions are not used."""

    def encoders(self) -> list[EncoderConfig]:
        """The text encoders that the variants use."""

    def embed(self) -> None:
        """Fills the embedding cache."""

    def references(self, fold: Fold) -> dict[str, Predictions]:
        """Each reference's predictions for the fold's held-out rows."""

    def train(
        self, folds: Sequence[Fold], store: ModelStore, suffix: str
    ) -> Iterator[tuple[str, Fold, Predictions | None]]:
        """Each variant's predictions for each fold's held-out rows; None for a run that failed."""
