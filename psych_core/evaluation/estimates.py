"""Any statistic of held-out predictions, averaged over seeds and with its interval over people."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.evaluation.bootstrap import interval
from psych_core.evaluation.results import Predictions, Results
from psych_core.evaluation.statistics import Resampled, Weights

NOT_DEFINED = "not defined"
Change = Callable[[tuple[int, int], Predictions], Predictions]
Statistic = Callable[[Predictions, Weights], dict[str, Resampled]]


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if not np.isfinite(self.value):
            return NOT_DEFINED
        return f"{self.value:z.2f}" + (f" ({self.low:z.2f} to {self.high:z.2f})" if np.isfinite(self.low) else "")


class Sample(NamedTuple):
    """Each seed's labelled predictions, and the person of each id."""

    seeds: Sequence[Predictions]
    person: pd.Series

    @classmethod
    def of(cls, results: Results, variant: str, changed: Change = lambda run, predictions: predictions) -> "Sample":
        """A variant's on the reported split. `changed` sees each run's before they are pooled."""
        by_seed: dict[int, list[Predictions]] = {}
        for run, predictions in results.runs(variant, results.split):
            is_labelled = np.isfinite(predictions.truth).any(1)
            by_seed.setdefault(run[0], []).append(changed(run, predictions).rows(is_labelled))
        return cls([Predictions.joined(folds) for folds in by_seed.values()], results.examples.person)

    def among(self, ids: Collection[str]) -> "Sample":
        """Only some examples."""
        return self._replace(seeds=[own.rows(pd.Index(own.ids).isin(ids)) for own in self.seeds])

    @property
    def people(self) -> pd.Index:
        """Everybody in any seed."""
        return pd.Index(sorted({person for own in self.seeds for person in self.person[own.ids]}))

    def estimates(self, statistic: Statistic) -> dict[str, Estimate]:
        """A resample draws people, each with all of their examples."""
        people = self.people
        owners = [people.get_indexer(self.person[own.ids]) for own in self.seeds]

        def mean_of_seeds(drawn: np.ndarray) -> dict[str, Resampled]:
            found = [statistic(own, drawn[:, owner]) for own, owner in zip(self.seeds, owners, strict=True)]
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Not defined in any seed.
                return {name: np.nanmean([one[name] for one in found], 0) for name in found[0]}

        values = mean_of_seeds(np.ones((1, len(people))))
        low, high = interval(lambda drawn: np.array([*mean_of_seeds(drawn).values()]), len(people))
        found = {name: Estimate(value[0], low[k], high[k]) for k, (name, value) in enumerate(values.items())}
        if at_an_end := [name for name, one in found.items() if one.low == one.high and one.value in (0, 1)]:
            by_person = mean_of_seeds(np.eye(len(people), dtype=np.float32))
            found |= {
                name: _all_or_none(found[name].value, int(np.isfinite(by_person[name]).sum())) for name in at_an_end
            }
        return found


def _all_or_none(share: float, people: int) -> Estimate:
    """Every resample of such a share is alike, so it gets Clopper and Pearson's interval for the people behind it."""
    if not people:
        return Estimate(share, np.nan, np.nan)
    bound = 0.025 ** (1 / people)
    return Estimate(share, bound, 1.0) if share else Estimate(share, 0.0, 1 - bound)
