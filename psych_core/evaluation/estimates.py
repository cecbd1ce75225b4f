"""Any statistic of held-out predictions, pooled within a seed, averaged over seeds, and with its interval."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from psych_core.estimators.predictions import Predictions, ratio
from psych_core.evaluation import bootstrap

NOT_DEFINED = "not defined"

Weights = Float[np.ndarray, "resamples rows"]  # How often each row counts.
Resampled = Float[np.ndarray, "resamples"]


class Share(NamedTuple):
    """A statistic that is some cases out of others, such as a sensitivity. It gets an exact interval."""

    hits: np.ndarray  # For each row.
    cases: np.ndarray

    def under(self, weights: Weights) -> Resampled:
        """Returns the share when each row counts as often as `weights` says."""
        return ratio(weights @ self.hits, weights @ self.cases)


@dataclass(frozen=True)
class Pooled:
    """The labelled predictions of all the folds of one seed.

    Attributes:
        fold: Each row's fold. Scores of different folds come from different models, and must not be ranked together.
        decision: What each row was given in the end: its rounded scores, or 1 for each of its classes.
        weight: How much each row counts. It is 1 unless several seeds' rows have been merged.
    """

    ids: np.ndarray
    targets: tuple[str, ...]
    truth: Float[np.ndarray, "rows _"]
    prediction: Float[np.ndarray, "rows _"]
    fold: Int[np.ndarray, "rows"]
    decision: Float[np.ndarray, "rows _"]
    weight: Float[np.ndarray, "rows"]

    @classmethod
    def of(cls, predictions: Predictions, decision: np.ndarray, fold: int = 0) -> "Pooled":
        """Returns the labelled rows of one run's predictions."""
        rows = len(predictions.ids)
        pooled = cls(*predictions, fold=np.full(rows, fold), decision=decision.astype(float), weight=np.ones(rows))
        return pooled.rows(np.isfinite(predictions.truth).any(1))

    @classmethod
    def joined(cls, parts: Sequence["Pooled"]) -> "Pooled":
        """Puts several with the same targets end to end."""
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return dataclasses.replace(parts[0], **arrays)

    def rows(self, chosen: np.ndarray) -> "Pooled":
        """Returns some of the rows."""
        return dataclasses.replace(self, **{name: getattr(self, name)[chosen] for name in _ARRAYS})


_ARRAYS = ("ids", "truth", "prediction", "fold", "decision", "weight")
Statistic = Callable[[Pooled, Weights], Mapping[str, Resampled | Share]]


def only(statistic: Statistic, name: str) -> Statistic:
    """Returns a statistic that gives just one of another's values."""
    return lambda pooled, weights: {name: statistic(pooled, weights)[name]}


def values_of(statistic: Statistic, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Applies a statistic, and works out those of its values that are shares."""
    values = statistic(pooled, weights).items()
    return {name: value.under(weights) if isinstance(value, Share) else value for name, value in values}


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if not np.isfinite(self.value):
            return NOT_DEFINED
        return f"{self.value:z.2f}" + (f" ({self.low:z.2f} to {self.high:z.2f})" if np.isfinite(self.low) else "")


@dataclass(frozen=True)
class Sample:
    """Each seed's labelled predictions, and the person of each id."""

    seeds: Sequence[Pooled]
    person: pd.Series

    @functools.cached_property
    def ids(self) -> set[str]:
        """The examples of any seed."""
        return {name for pooled in self.seeds for name in pooled.ids}

    @functools.cached_property
    def people(self) -> pd.Index:
        """The people of any seed."""
        return pd.Index(sorted(set(self.person[list(self.ids)])))

    @property
    def is_cross_validated(self) -> bool:
        """Whether the rows come from several folds."""
        return any(len(np.unique(pooled.fold)) > 1 for pooled in self.seeds)

    def mapped(self, change: Callable[[Pooled], Pooled]) -> "Sample":
        """Returns the sample with a change made to each seed's rows."""
        return Sample([change(pooled) for pooled in self.seeds], self.person)

    def among(self, ids: Collection[str]) -> "Sample":
        """Returns the sample of only some examples."""
        return self.mapped(lambda pooled: pooled.rows(pd.Index(pooled.ids).isin(ids)))

    def merged(self) -> "Sample":
        """Returns all seeds' rows as one pool, in which each example counts once however many seeds tested it."""
        pooled = Pooled.joined(self.seeds)
        example, _ = pd.factorize(pooled.ids)
        return Sample([dataclasses.replace(pooled, weight=1 / np.bincount(example)[example])], self.person)

    def by_seed(self, statistic: Statistic) -> dict[str, Float[np.ndarray, "seeds"]]:
        """Returns each seed's value of every statistic."""
        values = self._values(statistic, np.ones((1, len(self.people))))
        return {name: by_seed[:, 0] for name, by_seed in values.items()}

    def resampled(self, statistic: Statistic) -> dict[str, Resampled]:
        """Returns every statistic's mean over seeds in each resample, which draws people with all of their examples."""
        people = len(self.people)
        draws = bootstrap.resamples(people) if people else [np.ones((1, 0))]
        batches = [self._values(statistic, counts) for counts in draws]
        by_name = {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}
        return {name: bootstrap.mean_where_defined(values) for name, values in by_name.items()}

    def estimates(self, statistic: Statistic, means_of_shares: Collection[str] = ()) -> dict[str, Estimate]:
        """Returns every statistic with its interval.

        A `Share` gets an exact interval. So do the `means_of_shares`, such as macro-F1, for the number of independent
        cases that their variance over the resamples is worth. All others get the bootstrap's percentiles, and no
        interval if every resample is alike.
        """
        resampled = self.resampled(statistic)
        as_given = [statistic(pooled, pooled.weight[None]) for pooled in self.seeds]
        variance_factor = bootstrap.CROSS_VALIDATED_VARIANCE if self.is_cross_validated else 1.0
        estimates = {}
        for name, by_seed in self.by_seed(statistic).items():
            value = float(bootstrap.mean_where_defined(by_seed))
            shares = [share for share in (found[name] for found in as_given) if isinstance(share, Share)]
            if not np.isfinite(value):
                low, high = np.nan, np.nan
            elif shares:
                low, high = bootstrap.exact_interval(value, self._size_of_share(value, shares))
            elif name in means_of_shares:
                low, high = bootstrap.exact_interval(value, self._size_of_mean(value, resampled[name], variance_factor))
            else:
                low, high = bootstrap.percentile_interval(resampled[name], len(self.people), variance_factor)
            estimates[name] = Estimate(value, low, high) if high - low > 1e-9 else Estimate(value, np.nan, np.nan)
        return estimates

    @functools.cached_property
    def _owners(self) -> list[Int[np.ndarray, "_"]]:
        """For each seed, each row's place among `people`."""
        return [self.people.get_indexer(self.person[pooled.ids]) for pooled in self.seeds]

    def _values(self, statistic: Statistic, counts: np.ndarray) -> dict[str, Float[np.ndarray, "seeds resamples"]]:
        by_seed = []
        for pooled, owner in zip(self.seeds, self._owners, strict=True):
            by_seed.append(values_of(statistic, pooled, counts[:, owner] * pooled.weight))
        return {name: np.array([values[name] for values in by_seed]) for name in by_seed[0]}

    def _by_person(self, by_seed: Sequence[np.ndarray]) -> Float[np.ndarray, "seeds people"]:
        rows = zip(self.seeds, self._owners, by_seed, strict=True)
        return np.array(
            [np.bincount(owner, pooled.weight * values, len(self.people)) for pooled, owner, values in rows], float
        )

    def _size_of_share(self, value: float, shares: Sequence[Share]) -> float:
        hits, cases = (
            self._by_person([share.hits for share in shares]),
            self._by_person([share.cases for share in shares]),
        )
        totals = cases.sum(1, keepdims=True)
        influence = ratio(hits - ratio(hits.sum(1, keepdims=True), totals) * cases, totals)
        variance = np.square(bootstrap.mean_where_defined(influence)).sum()
        return bootstrap.effective_size(value, float(variance), cases.max(0))

    def _size_of_mean(self, value: float, resampled: Resampled, variance_factor: float) -> float:
        rows = self._by_person([np.ones(len(pooled.ids)) for pooled in self.seeds]).max(0)
        return bootstrap.effective_size(value, variance_factor * float(np.nanvar(resampled)), rows)
