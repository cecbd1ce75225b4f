"""What is predicted, a scale's scores or classes, and all that follows from that alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.evaluation.bootstrap import mean_where_defined
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Statistic
from psych_core.evaluation.predictions import Predictions
from psych_core.evaluation.results import Results, Scorer
from psych_core.report.page import Section

ByModel = Float[np.ndarray, "models rows targets"]  # Each of a variant's models' predictions, in the order of its runs.


def averaged(by_model: ByModel) -> Float[np.ndarray, "rows targets"]:
    """Returns the mean of the models that give a prediction."""
    return mean_where_defined(by_model)


@dataclass(frozen=True)
class Served:
    """All that applying a variant needs besides its models' arrays. It has nothing of any one person.

    Attributes:
        runs: Each model's name in the store, and the fields that `tune` chose for it.
        level: The coverage of its intervals or class sets; 0 if it has none.
        margins: For each target, the interval's half width, or the probability from which a class is in a set.
        margins_by_run: Each model's own margins, if the models vote on class sets.
        thresholds: For several diagnoses at once: the probability from which each is given.
    """

    runs: dict[str, dict[str, str]]
    level: float = 0.0
    margins: list[float] = field(default_factory=list)
    thresholds: list[float] = field(default_factory=list)
    note: str = ""
    margins_by_run: list[list[float]] = field(default_factory=list)


class Outcome(Protocol):
    """A rating scale, or a set of classes."""

    description: str  # Such as "the items and the total of PHQ-8".

    def scorer(self, thresholds: Sequence[float] = ()) -> Scorer:
        """Its metrics. Without `thresholds`, each run's come from its dev rows."""

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """`Served.margins`, averaged over several sets of predictions whose labels the models never saw."""

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """`Served.thresholds`."""

    def columns(self, by_model: ByModel, served: Served) -> pd.DataFrame:
        """What `predict` writes after the id."""

    def coverage(self, by_model: ByModel, served: Served) -> Statistic:
        """How often those intervals or sets hold the truth, and how large they are, in a sample of the same rows."""

    def recalibrated(self, known: Predictions, others: Predictions) -> dict[str, Any]:
        """The predictions of `others` under each simple correction, by its name, as fitted to `known`."""

    def sections(self, results: Results, variant: str) -> Iterator[Section]:
        """Agreement, calibration, screening and change over time."""
