"""Estimates any statistic of held-out predictions: pooled within a seed, averaged over seeds, with an interval."""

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
    """A proportion, such as a sensitivity, as its numerator `hits` and denominator `cases`. Its interval is exact."""

    hits: np.ndarray  # Both arrays have a count for each row.
    cases: np.ndarray

    def under(self, weights: Weights) -> Resampled:
        """Returns the proportion when each row counts as often as `weights` says."""
        return ratio(weights @ self.hits, weights @ self.cases)


@dataclass(frozen=True)
class Pooled:
    """The labelled predictions of all the folds of one seed.

    Attributes:
        fold: Each row's fold. Scores of different folds come from different models, and must not be ranked together.
        decision: Each row's rounded scores, or 1 for each of its predicted classes.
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
        """Concatenates several pools that have the same targets."""
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return dataclasses.replace(parts[0], **arrays)

    def rows(self, chosen: np.ndarray) -> "Pooled":
        """Returns the pool of the rows that `chosen` indexes or masks."""
        return dataclasses.replace(self, **{name: getattr(self, name)[chosen] for name in _ARRAYS})


_ARRAYS = ("ids", "truth", "prediction", "fold", "decision", "weight")
Statistic = Callable[[Pooled, Weights], Mapping[str, Resampled | Share]]


def only(statistic: Statistic, name: str) -> Statistic:
    """Returns a statistic that gives only the value called `name` of another statistic."""
    return lambda pooled, weights: {name: statistic(pooled, weights)[name]}


def values_of(statistic: Statistic, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Applies a statistic under `weights`, and converts each `Share` among its values to numbers."""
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
        """The ids of the examples that occur in any seed."""
        return {name for pooled in self.seeds for name in pooled.ids}

    @functools.cached_property
    def people(self) -> pd.Index:
        """The people who occur in any seed, in sorted order."""
        return pd.Index(sorted(set(self.person[list(self.ids)])))

    @property
    def is_cross_validated(self) -> bool:
        """Whether the rows come from several folds."""
        return any(len(np.unique(pooled.fold)) > 1 for pooled in self.seeds)

    def mapped(self, change: Callable[[Pooled], Pooled]) -> "Sample":
        """Returns the sample with the function `change` applied to each seed's rows."""
        return Sample([change(pooled) for pooled in self.seeds], self.person)

    def among(self, ids: Collection[str]) -> "Sample":
        """Returns the sample restricted to the examples in `ids`."""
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
        """Returns each statistic's mean over seeds in each bootstrap resample, which draws whole people."""
        people = len(self.people)
        draws = bootstrap.resamples(people) if people else [np.ones((1, 0))]
        batches = [self._values(statistic, counts) for counts in draws]
        by_name = {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}
        return {name: bootstrap.mean_where_defined(values) for name, values in by_name.items()}

    def estimates(self, statistic: Statistic, means_of_shares: Collection[str] = ()) -> dict[str, Estimate]:
        """Returns each of a statistic's values, averaged over seeds, with its 95% interval.

        A `Share` gets an exact interval. So do the `means_of_shares`, such as macro-F1, with an effective sample size
        from their bootstrap variance. All others get a bootstrap percentile interval, or none if every resample gives
        the same value.
        """
        resampled = self.resampled(statistic)
        observed = [statistic(pooled, pooled.weight[None]) for pooled in self.seeds]
        variance_factor = bootstrap.CROSS_VALIDATED_VARIANCE if self.is_cross_validated else 1.0
        estimates = {}
        for name, by_seed in self.by_seed(statistic).items():
            value = float(bootstrap.mean_where_defined(by_seed))
            shares = [share for share in (values[name] for values in observed) if isinstance(share, Share)]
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
    def _person_indices(self) -> list[Int[np.ndarray, "_"]]:
        """For each seed, the position of each row's person in `people`."""
        return [self.people.get_indexer(self.person[pooled.ids]) for pooled in self.seeds]

    def _values(self, statistic: Statistic, counts: np.ndarray) -> dict[str, Float[np.ndarray, "seeds resamples"]]:
        """Evaluates a statistic for each seed and resample. `counts` says how often a resample has each person."""
        by_seed = []
        for pooled, person_index in zip(self.seeds, self._person_indices, strict=True):
            by_seed.append(values_of(statistic, pooled, counts[:, person_index] * pooled.weight))
        return {name: np.array([values[name] for values in by_seed]) for name in by_seed[0]}

    def _by_person(self, by_seed: Sequence[np.ndarray]) -> Float[np.ndarray, "seeds people"]:
        """Returns the weighted sum of each person's rows, for each seed."""
        rows = zip(self.seeds, self._person_indices, by_seed, strict=True)
        return np.array(
            [
                np.bincount(person_index, pooled.weight * values, len(self.people))
                for pooled, person_index, values in rows
            ],
            float,
        )

    def _size_of_share(self, value: float, shares: Sequence[Share]) -> float:
        """Returns the effective sample size of a proportion, from how its hits and cases cluster within people."""
        hits, cases = (
            self._by_person([share.hits for share in shares]),
            self._by_person([share.cases for share in shares]),
        )
        totals = cases.sum(1, keepdims=True)
        influence = ratio(hits - ratio(hits.sum(1, keepdims=True), totals) * cases, totals)
        variance = np.square(bootstrap.mean_where_defined(influence)).sum()
        return bootstrap.effective_size(value, float(variance), cases.max(0))

    def _size_of_mean(self, value: float, resampled: Resampled, variance_factor: float) -> float:
        """Returns the effective sample size of a mean of proportions, from its bootstrap variance."""
        rows = self._by_person([np.ones(len(pooled.ids)) for pooled in self.seeds]).max(0)
        return bootstrap.effective_size(value, variance_factor * float(np.nanvar(resampled)), rows)
