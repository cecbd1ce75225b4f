"""95% confidence intervals: bootstrap intervals that resample people, and exact intervals for proportions."""

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.stats
from jaxtyping import Float

RESAMPLES = 2_000
_BATCH = 250
_TAIL = 0.025
# In cross-validation each person helps to train the models that the others are tested with, which ties their errors
# together in a way that resampling misses (Bates, Hastie and Tibshirani, 2024). This can double the variance of a
# difference between two similar models. A single metric varies mostly with the people, and needs less.
# `benchmarks.coverage` measures the coverage that these factors give.
CROSS_VALIDATED_VARIANCE, CROSS_VALIDATED_DIFFERENCE_VARIANCE = 1.25, 2.0


def resamples(people: int) -> Iterator[Float[np.ndarray, "resamples people"]]:
    """Yields batches of bootstrap resamples, each as the number of times that every person is drawn.

    The same number of people always gets the same resamples.
    """
    random = np.random.default_rng(0)
    for start in range(0, RESAMPLES, _BATCH):
        size = min(_BATCH, RESAMPLES - start)
        drawn = random.integers(people, size=(size, people)) + people * np.arange(size)[:, None]
        yield np.bincount(drawn.ravel(), minlength=size * people).reshape(size, people).astype(float)


def percentile_interval(
    resampled: Float[np.ndarray, "resamples"], people: int, variance_factor: float = 1.0
) -> tuple[float, float]:
    """Returns the expanded percentile interval (Hesterberg, 2015), which allows for a small sample as Student's t does.

    Resamples in which the statistic has no value, such as the recall of a class that was not drawn, are left out.
    """
    values = resampled[np.isfinite(resampled)]
    if people < 2 or not len(values):
        return np.nan, np.nan
    tail = scipy.stats.norm.cdf(scipy.stats.t.ppf(_TAIL, people - 1) * np.sqrt(variance_factor * people / (people - 1)))
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def exact_interval(share: float, size: float) -> tuple[float, float]:
    """Returns the Clopper-Pearson interval for a proportion of `size` independent cases. `size` may be fractional."""
    if not (np.isfinite(share) and size > 0):
        return np.nan, np.nan
    hits = share * size
    low = scipy.stats.beta.ppf(_TAIL, hits, size - hits + 1) if share > 0 else 0.0
    high = scipy.stats.beta.ppf(1 - _TAIL, hits + 1, size - hits) if share < 1 else 1.0
    return float(low), float(high)


def effective_size(share: float, variance: float, cases_by_person: Float[np.ndarray, "people"]) -> float:
    """Returns a proportion's effective sample size when one person's cases are correlated (Korn and Graubard, 1998).

    With one case for each person, this is the number of people. A proportion of 0 or 1 shows nothing about that
    correlation, so each person's cases then count as one.
    """
    cases, people = cases_by_person.sum(), np.count_nonzero(cases_by_person)
    if not people:
        return 0.0
    if people == 1 or not 0 < share < 1:
        return float(cases**2 / np.square(cases_by_person).sum())
    size = min(share * (1 - share) / variance, cases) if variance > 0 else cases
    quantiles = scipy.stats.t.ppf(_TAIL, [max(cases, people) - 1, people - 1])
    return float(size * (quantiles[0] / quantiles[1]) ** 2)


def mean_where_defined(values: Float[np.ndarray, "seeds *rest"]) -> Float[np.ndarray, "*rest"]:
    """Returns the mean over the first axis, usually the seeds, ignoring NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(values, 0))
