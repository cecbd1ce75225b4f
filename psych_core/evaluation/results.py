"""Groups `predictions.csv` by variant and run, computes its metrics, and chooses the variant to report."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from psych_core.config import STACKED
from psych_core.data.splits import run_name
from psych_core.estimators.predictions import COLUMNS, Predictions
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.bootstrap import mean_where_defined
from psych_core.evaluation.differences import bootstrap_difference
from psych_core.evaluation.estimates import Pooled, Sample, only, values_of
from psych_core.evaluation.outcome import Outcome

STATISTICS_VERSION = 2  # Raise it when a figure's definition changes, so that stored ones are computed again.
CHOSEN = "the choice in each fold"  # This name stands for whichever variant is chosen on each fold's dev rows.

Runs = dict[tuple[int, int], dict[str, Predictions]]  # By seed and fold, and then by split.


class Results:
    """The predictions of several variants, and the person of each id.

    Args:
        table: Rows of `predictions.csv`.
        examples: `examples.csv`.
        outcome: What is predicted, which gives the metrics.
        baselines: The names of the variants that the models have to beat.
        failed: The names of the runs that failed. A seed with such a run has no figure.
        primary: Which model the report describes: the `best` on the development examples, or the `first`.
        thresholds: The decision thresholds of each run that has any, by the run's name.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        examples: pd.DataFrame,
        outcome: Outcome,
        baselines: Collection[str] = (),
        failed: Collection[str] = (),
        primary: str = "best",
        thresholds: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.outcome = outcome
        self.examples = examples.set_index("id")
        self._baselines = baselines
        self._primary = primary
        self._thresholds = thresholds or {}
        self._seeds = table.seed.unique().tolist()
        self.by_variant: dict[str, Runs] = {}
        for (variant, seed, fold, split), rows in table.groupby(list(COLUMNS[:4]), sort=False):
            seed_prefix = run_name(variant, seed, 0).removesuffix("0")
            if not any(name.startswith(seed_prefix) for name in failed):
                runs = self.by_variant.setdefault(variant, {})
                runs.setdefault((seed, fold), {})[split] = Predictions.from_long(rows)

    @functools.cached_property
    def split(self) -> str:
        """The split to report: `test`, or `dev` if no test example has a label."""
        tests = (predictions for variant in self.by_variant for _, predictions in self.runs(variant, "test"))
        return "test" if any(np.isfinite(predictions.truth).any() for predictions in tests) else "dev"

    @property
    def models(self) -> list[str]:
        """The variants that are not baselines."""
        return [variant for variant in self.by_variant if split_name(variant)[0] not in self._baselines]

    @property
    def baselines(self) -> list[str]:
        """The variants that the models have to beat."""
        return [variant for variant in self.by_variant if split_name(variant)[0] in self._baselines]

    @property
    def candidates(self) -> list[str]:
        """The models from which the described one is chosen. They all predict the same targets as the first model."""
        first = self.models[0]
        return [first] if self._primary == "first" else [name for name in self.models if self.comparable(name, first)]

    @functools.cached_property
    def described(self) -> str:
        """The model that the report describes, and that `predict`, `evaluate` and `export` use."""
        return self._chosen({name: self.sample(name, "dev") for name in self.candidates})

    @functools.cached_property
    def reported(self) -> str:
        """The variant whose held-out predictions estimate how well the described model performs.

        That is usually the described model itself. But where one fold's development examples are another's test
        examples, the best model was partly chosen on its test examples, and its own results are optimistic. The
        answer is then `CHOSEN`, unless every fold chose the described model.
        """
        described = self.described
        dev_meets_test = self.ids(described, "dev") & self.ids(described, "test")
        return CHOSEN if dev_meets_test and set(self.choices.values()) != {described} else described

    @functools.cached_property
    def choices(self) -> dict[tuple[int, int], str]:
        """For each seed and fold, the candidate that is chosen on its development examples."""
        samples: dict[tuple[int, int], dict[str, Sample]] = {}
        for variant in self.candidates:
            for run, dev in self.runs(variant, "dev"):
                pooled = Pooled.of(dev, self._outcome_of(variant, run).decisions(dev, dev))
                samples.setdefault(run, {})[variant] = Sample([pooled], self.examples.person)
        return {run: self._chosen(by_variant) for run, by_variant in samples.items()}

    def best_baseline(self, variant: str) -> str:
        """Returns the baseline that does best on the reported split, preferring those of the variant's sweep arm."""
        arm = split_name(variant)[1]
        comparable = [name for name in self.baselines if self.comparable(name, variant)] or self.baselines
        of_its_arm = [name for name in comparable if variant == CHOSEN or split_name(name)[1] == arm]
        shared = [name for name in comparable if not split_name(name)[1]]
        return self._best(of_its_arm or shared or comparable, self.split)

    def comparable(self, first: str, second: str) -> bool:
        """Returns whether two variants predict the same targets."""
        return self.targets(first) == self.targets(second)

    def runs_of(self, variant: str) -> Runs:
        """Returns a variant's predictions by run and split. For `CHOSEN`, each run is that of its fold's choice."""
        if variant == CHOSEN and variant not in self.by_variant:
            return {run: self.by_variant[choice][run] for run, choice in self.choices.items()}
        return self.by_variant[variant]

    def runs(self, variant: str, split: str) -> Iterator[tuple[tuple[int, int], Predictions]]:
        """Yields each (seed, fold) of a variant with its predictions for a split."""
        return ((run, splits[split]) for run, splits in self.runs_of(variant).items() if split in splits)

    def targets(self, variant: str) -> tuple[str, ...]:
        """Returns the names of the items or classes that a variant predicts."""
        return next(predictions.targets for splits in self.runs_of(variant).values() for predictions in splits.values())

    def ids(self, variant: str, split: str) -> set[str]:
        """Returns the ids of the examples that a variant predicts in a split, under any seed."""
        return {name for _, predictions in self.runs(variant, split) for name in predictions.ids}

    def pooled(self, variant: str, split: str) -> Predictions:
        """Returns a variant's predictions for a split, concatenated over all seeds and folds."""
        return Predictions.joined(predictions for _, predictions in self.runs(variant, split))

    def sample(self, variant: str, split: str = "") -> Sample:
        """Returns a variant's labelled predictions for a split, by default the reported one."""
        runs = self.runs_of(variant)
        by_seed: dict[int, list[Pooled]] = {}
        for (seed, fold), predictions in self.runs(variant, split or self.split):
            decision = self._outcome_of(variant, (seed, fold)).decisions(predictions, runs[seed, fold].get("dev"))
            by_seed.setdefault(seed, []).append(Pooled.of(predictions, decision, fold))
        return Sample([Pooled.joined(folds) for folds in by_seed.values()], self.examples.person)

    def main_metric(self, variant: str, split: str = "") -> float:
        """Returns a variant's main metric, averaged over seeds."""
        by_seed = self.sample(variant, split).by_seed(self.outcome.metrics)
        return float(pd.Series(by_seed[next(iter(self.outcome.headline))]).mean())

    def summary(self, variant: str, split: str = "") -> dict[str, dict[str, Any]]:
        """Returns a variant's entry in `metrics.json` for each metric. In `seeds`, a seed with a failed run is NaN."""
        summary = summarised(self.sample(variant, split), self.outcome)
        seeds = list(dict.fromkeys(seed for (seed, _), _ in self.runs(variant, split or self.split)))
        for entry in summary.values():
            entry["seeds"] = pd.Series(entry["seeds"], seeds).reindex(self._seeds).tolist()
        return summary

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Returns the summary of every variant on the development and test splits, by variant, split and metric."""
        return {
            variant: {split: self.summary(variant, split) for split in ("dev", "test") if self.ids(variant, split)}
            for variant in self.by_variant
        }

    def thresholds_as(self, variant: str, name: str) -> dict[str, Sequence[float]]:
        """Returns the thresholds of a variant's runs, for other results in which the variant has that `name`."""
        return {run_name(name, *run): self._thresholds_of(variant, run) for run in self.runs_of(variant)}

    def _thresholds_of(self, variant: str, run: tuple[int, int]) -> Sequence[float]:
        is_a_choice = variant == CHOSEN and variant not in self.by_variant
        return self._thresholds.get(run_name(self.choices[run] if is_a_choice else variant, *run), ())

    def _outcome_of(self, variant: str, run: tuple[int, int]) -> Outcome:
        """Returns the outcome that makes its decisions at one run's thresholds."""
        thresholds = self._thresholds_of(variant, run)
        return self.outcome.with_thresholds(thresholds) if thresholds else self.outcome

    def _chosen(self, samples: Mapping[str, Sample]) -> str:
        """Returns the variant that does best on its sample, or the first of several that tie.

        `stacked` gives way only to a variant that is better beyond noise.
        """
        if len(samples) == 1:
            return next(iter(samples))
        metric, sign = next(iter(self.outcome.headline)), -1 if self.outcome.higher_is_better else 1
        statistic = only(self.outcome.metrics, metric)
        losses = {
            name: sign * mean_where_defined(sample.by_seed(statistic)[metric]) for name, sample in samples.items()
        }
        ranked = sorted(samples, key=lambda name: np.nan_to_num(losses[name], nan=np.inf))
        default = next((name for name in ranked if split_name(name)[0] == STACKED), ranked[0])
        for rival in ranked[: ranked.index(default)]:
            shared = samples[rival].ids & samples[default].ids
            difference = bootstrap_difference(
                samples[rival].among(shared), samples[default].among(shared), statistic, metric
            )
            if difference.verdict(self.outcome.higher_is_better) == "better":
                return rival
        return default

    def _best(self, variants: list[str], split: str) -> str:
        """Returns the variant with the best main metric on a split. The first wins a tie."""
        if len(variants) == 1:
            return variants[0]
        scores = pd.Series({name: self.main_metric(name, split) for name in variants})
        return scores.sort_values(ascending=not self.outcome.higher_is_better, kind="stable").index[0]


def summarised(sample: Sample, outcome: Outcome) -> dict[str, dict[str, Any]]:
    """Returns each metric's mean and SD over seeds, its 95% interval over people, and each seed's value."""
    by_seed = sample.by_seed(outcome.metrics)
    return {
        name: {
            "mean": estimate.value,
            "sd": pd.Series(by_seed[name]).std(),
            "interval": [estimate.low, estimate.high],
            "seeds": by_seed[name].tolist(),
        }
        for name, estimate in sample.estimates(outcome.metrics, outcome.means_of_shares).items()
    }


def loss(outcome: Outcome, predictions: Predictions) -> float:
    """Returns the main metric of some development predictions, with its sign set so that lower is better."""
    pooled = Pooled.of(predictions, outcome.decisions(predictions, predictions))
    value = float(values_of(outcome.metrics, pooled, pooled.weight[None])[next(iter(outcome.headline))][0])
    return -value if outcome.higher_is_better else value
