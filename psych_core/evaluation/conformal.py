"""Split conformal prediction (Papadopoulos et al., 2002), calibrated on people who are used for nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import UncertaintyConfig
from psych_core.data.splits import Fold
from psych_core.errors import require


@dataclass(frozen=True)
class Conformal:
    """Computes conformal thresholds at a coverage `level`, given the person of each example.

    One person's examples are alike, so together they count as one (Lee, Barber and Willett, 2023).
    """

    level: float
    person: pd.Series  # The index is the examples' ids.

    @classmethod
    def of(cls, config: UncertaintyConfig, examples: pd.DataFrame) -> "Conformal":
        """Builds one from the `uncertainty` config and a table with the columns `id` and `person`."""
        units = examples.person if config.unit == "people" else examples.id
        return cls(config.level, pd.Series(units.to_numpy(), examples.id.to_numpy()))

    @property
    def people_needed(self) -> int:
        """The fewest calibration people with whom `threshold` is finite."""
        return math.ceil(round(self.level / (1 - self.level), 9))

    def threshold(self, scores: Float[np.ndarray, "examples"], ids: np.ndarray) -> float:
        """Returns the value that a new person's nonconformity score stays within, with probability `level` or more.

        `scores` belong to the calibration examples `ids`. With too few people, the threshold is infinite.
        """
        known = ~np.isnan(scores)
        person, people = pd.factorize(self.person[ids[known]])
        order = np.argsort(scores[known], kind="stable")
        cumulative_people = np.cumsum(1 / np.bincount(person)[person][order])
        rank = np.searchsorted(cumulative_people, self.level * (len(people) + 1) - 1e-7)
        return float(scores[known][order][rank]) if rank < len(cumulative_people) else math.inf

    def check(self, folds: Sequence[Fold]) -> None:
        """Raises `InputError` if any fold has too few calibration people for the coverage level."""
        fewest = min(self.person.iloc[fold.calibration].nunique() for fold in folds)
        require(
            fewest >= self.people_needed,
            f"uncertainty.level: too few people for {self.level:g}. It needs {self.people_needed} calibration people "
            f"and a fold has {fewest}. Lower the level or raise uncertainty.calibration_fraction.",
        )
