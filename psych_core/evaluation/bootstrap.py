"""95% intervals from resampling people, who may each have several examples."""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.stats
from jaxtyping import Float, Int

RESAMPLES = 2_000


def interval(
    statistic: Callable[[Float[np.ndarray, "resamples people"]], Float[np.ndarray, "... resamples"]], people: int
) -> Float[np.ndarray, "2 ..."]:
    """The percentile interval of a statistic that takes how often each person was drawn.

    Resamples in which the statistic has no value, such as the recall of a class that was not drawn, are left out.
    """
    if people < 2:
        return np.full((2, *statistic(np.ones((1, people))).shape[:-1]), np.nan)

    def of_draws(drawn: Int[np.ndarray, "resamples people"], axis: int) -> np.ndarray:
        return statistic(np.array([np.bincount(row, minlength=people) for row in np.atleast_2d(drawn)], float))

    with warnings.catch_warnings(action="ignore"):  # SciPy and NumPy warn of those resamples.
        found = scipy.stats.bootstrap(
            (np.arange(people),), of_draws, n_resamples=RESAMPLES, batch=250, method="percentile", rng=0
        )
        return np.nanpercentile(found.bootstrap_distribution, [2.5, 97.5], axis=-1)
