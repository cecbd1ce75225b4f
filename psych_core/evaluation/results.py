"""`predictions.csv` as arrays, and metrics as functions of sums over people."""

import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.evaluation.bootstrap import interval
from psych_core.runs.sweeps import split_name

COLUMNS = ("variant", "seed", "fold", "split", "id", "target", "truth", "prediction")


class Predictions(NamedTuple):
    """One run's predictions for one split. Unknown truth is NaN."""

    ids: np.ndarray
    targets: tuple[str, ...]
    truth: Float[np.ndarray, "examples targets"]
    prediction: Float[np.ndarray, "examples targets"]

    @classmethod
    def joined(cls, parts: Iterable["Predictions"]) -> "Predictions":
        """Several with the same targets, end to end."""
        ids, targets, truth, prediction = zip(*parts, strict=True)
        return cls(np.concatenate(ids), targets[0], np.concatenate(truth), np.concatenate(prediction))

    def rows(self, chosen: np.ndarray) -> "Predictions":
        """Some of the examples."""
        return Predictions(self.ids[chosen], self.targets, self.truth[chosen], self.prediction[chosen])

    def long(self) -> pd.DataFrame:
        """A row for each example and target."""
        return pd.DataFrame(
            {
                "id": np.repeat(self.ids, len(self.targets)),
                "target": np.tile(self.targets, len(self.ids)),
                "truth": self.truth.ravel(),
                "prediction": self.prediction.ravel(),
            }
        )


class Scorer(Protocol):
    """A method's metrics. As functions of sums they pool over people, and a bootstrap is one matrix product."""

    headline: dict[str, str]  # Metrics and their titles, the main one first.
    higher_is_better: bool

    def statistics(self, predictions: Predictions, dev: Predictions | None) -> Float[np.ndarray, "examples statistics"]:
        """Each example's terms of the sums. `dev` is the same run's dev split."""

    def metrics(self, sums: Float[np.ndarray, "... statistics"], targets: tuple[str, ...]) -> dict[str, np.ndarray]:
        """Every metric; NaN where it has no example."""


@dataclass(frozen=True)
class Tally:
    """A variant's sums for each seed and person."""

    scorer: Scorer
    targets: tuple[str, ...]
    people: pd.Index
    sums: Float[np.ndarray, "seeds people statistics"]

    def by_seed(self) -> dict[str, Float[np.ndarray, "seeds"]]:
        """Each metric, pooled over the people of a seed."""
        return self.scorer.metrics(self.sums.sum(1), self.targets)

    def means(self, weights: Float[np.ndarray, "... people"]) -> dict[str, Float[np.ndarray, "..."]]:
        """Each metric's mean over seeds, with each person counted as often as `weights` says."""
        metrics = self.scorer.metrics(np.tensordot(weights, self.sums, (-1, 1)), self.targets)
        return {
            name: np.ma.masked_invalid(values).mean(-1, keepdims=True).filled(np.nan)[..., 0]
            for name, values in metrics.items()
        }

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each metric's mean and SD over seeds, and its 95% interval over people."""
        by_seed = self.by_seed()
        low, high = interval(lambda weights: np.array([*self.means(weights).values()]), len(self.people))
        return {
            name: {
                "mean": pd.Series(values).mean(),
                "sd": pd.Series(values).std(),
                "interval": [low[index], high[index]],
                "seeds": values.tolist(),
            }
            for index, (name, values) in enumerate(by_seed.items())
        }


class Results:
    """The predictions of several variants, and the person of each id."""

    def __init__(
        self, table: pd.DataFrame, examples: pd.DataFrame, scorer: Scorer, references: Collection[str] = ()
    ) -> None:
        self.scorer = scorer
        self._references = references
        self.examples = examples.set_index("id")
        self.by_variant: dict[str, dict[tuple[int, int], dict[str, Predictions]]] = {}
        for (variant, seed, fold, split), rows in table.groupby(list(COLUMNS[:4]), sort=False):
            self.by_variant.setdefault(variant, {}).setdefault((seed, fold), {})[split] = _wide(rows)

    @functools.cached_property
    def split(self) -> str:
        """The split to report: `test`, unless it has no known truth."""
        tests = (predictions for variant in self.by_variant for _, predictions in self.runs(variant, "test"))
        return "test" if any(np.isfinite(predictions.truth).any() for predictions in tests) else "dev"

    @property
    def models(self) -> list[str]:
        """The variants that are not references."""
        return [variant for variant in self.by_variant if split_name(variant)[0] not in self._references]

    @property
    def references(self) -> list[str]:
        """The variants that the models have to beat."""
        return [variant for variant in self.by_variant if variant not in self.models]

    @functools.cached_property
    def best_on_dev(self) -> str:
        """The model that a report describes. One with other targets than the first, such as fewer classes, is not."""
        rivals = [name for name in self.models if self.comparable(name, self.models[0])]
        return self._best(rivals, "dev") if len(rivals) > 1 else rivals[0]

    def best_reference(self, variant: str) -> str:
        """The hardest reference to beat on the reported split, among those of the variant's own arm of a sweep."""
        arm = split_name(variant)[1]
        own = [name for name in self.references if split_name(name)[1] == arm]
        shared = [name for name in self.references if not split_name(name)[1]]
        return self._best(own or shared or self.references, self.split)

    def comparable(self, first: str, second: str) -> bool:
        """Whether two variants predict the same targets."""
        return self.targets(first) == self.targets(second)

    def _best(self, variants: list[str], split: str) -> str:
        metric = next(iter(self.scorer.headline))
        scores = pd.Series({name: np.mean(self.tally(name, split).by_seed()[metric]) for name in variants})
        return scores.sort_values(ascending=not self.scorer.higher_is_better, kind="stable").index[0]

    def runs(self, variant: str, split: str) -> Iterator[tuple[tuple[int, int], Predictions]]:
        """A variant's predictions for a split, by seed and fold."""
        return ((key, splits[split]) for key, splits in self.by_variant[variant].items() if split in splits)

    def targets(self, variant: str) -> tuple[str, ...]:
        """The items or classes that a variant predicts."""
        return next(
            predictions.targets for splits in self.by_variant[variant].values() for predictions in splits.values()
        )

    def ids(self, variant: str, split: str) -> set[str]:
        """The examples that a variant predicts in a split, under any seed."""
        return {name for _, predictions in self.runs(variant, split) for name in predictions.ids}

    def pooled(self, variant: str, split: str) -> Predictions:
        """All of a variant's predictions for a split, end to end."""
        return Predictions.joined(predictions for _, predictions in self.runs(variant, split))

    def tally(self, variant: str, split: str, ids: Collection[str] | None = None) -> Tally:
        """A variant's sums for a split, over `ids` if given."""
        kept = self.examples.person[self.examples.index.isin(self.ids(variant, split) if ids is None else ids)]
        people = pd.Index(sorted(set(kept)))
        by_seed: dict[int, np.ndarray] = {}
        for key, predictions in self.runs(variant, split):
            statistics = self.scorer.statistics(predictions, self.by_variant[variant][key].get("dev"))
            person = people.get_indexer(kept.reindex(predictions.ids))
            sums = by_seed.setdefault(key[0], np.zeros((len(people), statistics.shape[1])))
            np.add.at(sums, person[person >= 0], statistics[person >= 0])
        return Tally(self.scorer, predictions.targets, people, np.array([*by_seed.values()]))

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Every variant's summary for the dev and test splits."""
        return {
            variant: {
                split: self.tally(variant, split).summary() for split in ("dev", "test") if self.ids(variant, split)
            }
            for variant in self.by_variant
        }


def loss(scorer: Scorer, predictions: Predictions) -> float:
    """The main metric of some dev predictions, with its sign set so that less is better."""
    metrics = scorer.metrics(scorer.statistics(predictions, predictions).sum(0), predictions.targets)
    value = float(metrics[next(iter(scorer.headline))])
    return -value if scorer.higher_is_better else value


def ratio(numerator: np.ndarray, denominator: np.ndarray, empty: float = np.nan) -> np.ndarray:
    """A quotient that is `empty` where the denominator is 0."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), empty)


def _wide(rows: pd.DataFrame) -> Predictions:
    (row, ids), (column, targets) = pd.factorize(rows.id), pd.factorize(rows.target)
    values = np.full((2, len(ids), len(targets)), np.nan)
    values[:, row, column] = rows[["truth", "prediction"]].to_numpy(float).T
    return Predictions(np.asarray(ids, object), tuple(targets), *values)
