"""The paired difference between two models' figures, with its interval over people."""

from typing import NamedTuple

import numpy as np

from psych_core.evaluation.bootstrap import CROSS_VALIDATED_DIFFERENCE_VARIANCE, mean_where_defined, percentile_interval
from psych_core.evaluation.estimates import Sample, Statistic


class Difference(NamedTuple):
    """The first variant's metric minus the second's, with its 95% interval, over the people that both predict."""

    people: int
    value: float
    low: float
    high: float

    def verdict(self, higher_is_better: bool) -> str:
        """Returns whether the first variant is "better", "worse" or "within noise", judging by the interval."""
        if not (self.low > 0 or self.high < 0):
            return "within noise"
        return "better" if (self.low > 0) == higher_is_better else "worse"


def bootstrap_difference(first: Sample, second: Sample, statistic: Statistic, name: str) -> Difference:
    """Returns one of a statistic's values in the first sample minus that in the second, which has the same people."""
    value = float(np.subtract(*(mean_where_defined(sample.by_seed(statistic)[name]) for sample in (first, second))))
    people = len(first.people)
    low, high = percentile_interval(first.resampled(statistic)[name] - second.resampled(statistic)[name], people)
    if first.is_cross_validated or second.is_cross_validated:
        low, high = (value + CROSS_VALIDATED_DIFFERENCE_VARIANCE**0.5 * (end - value) for end in (low, high))
    return Difference(people, value, low, high)
