"""`predictions.csv` by variant and run, with its metrics and the choice of the variant that a report describes."""

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from psych_core.data.splits import run_name
from psych_core.estimators.predictions import COLUMNS, Predictions
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.estimates import Pooled, Sample, values_of
from psych_core.evaluation.outcome import Outcome

STATISTICS_VERSION = 2  # Raise it when a figure's definition changes, so that stored ones are computed again.
CHOSEN = "the choice in each fold"  # Stands for the variant that did best on each fold's own dev rows.

Runs = dict[tuple[int, int], dict[str, Predictions]]  # By seed and fold, and then by split.


class Results:
    """The predictions of several variants, and the person of each id.

    Args:
        table: Rows of `predictions.csv`.
        examples: `examples.csv`.
        outcome: What is predicted, which gives the metrics.
        baselines: The names of the variants that the models have to beat.
        failed: The names of the runs that failed. A seed with such a run has no figure.
        primary: Which model is described: the `best` on the dev rows, or the `first`.
        outcomes: Outcomes for the variants that have thresholds of their own.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        examples: pd.DataFrame,
        outcome: Outcome,
        baselines: Collection[str] = (),
        failed: Collection[str] = (),
        primary: str = "best",
        outcomes: Mapping[str, Outcome] | None = None,
    ) -> None:
        self.outcome = outcome
        self.examples = examples.set_index("id")
        self._baselines = baselines
        self._primary = primary
        self._outcomes = outcomes or {}
        self._seeds = table.seed.unique().tolist()
        self.by_variant: dict[str, Runs] = {}
        for (variant, seed, fold, split), rows in table.groupby(list(COLUMNS[:4]), sort=False):
            of_this_seed = run_name(variant, seed, 0).removesuffix("0")
            if not any(name.startswith(of_this_seed) for name in failed):
                runs = self.by_variant.setdefault(variant, {})
                runs.setdefault((seed, fold), {})[split] = Predictions.from_long(rows)

    @functools.cached_property
    def split(self) -> str:
        """The split to report: `test`, unless it has no known truth."""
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
        """The models that the described one is chosen from. One with other targets than the first is not among them."""
        first = self.models[0]
        return [first] if self._primary == "first" else [name for name in self.models if self.comparable(name, first)]

    @functools.cached_property
    def described(self) -> str:
        """The model that the report describes, and that `predict`, `evaluate` and `export` use."""
        return self._best(self.candidates, "dev")

    @functools.cached_property
    def reported(self) -> str:
        """Whose held-out predictions tell what to expect of the described model.

        Where one fold's dev rows are another's test rows, the model that is best on all dev rows was partly chosen by
        its test rows, and its own figures flatter it. The answer is then `CHOSEN`, unless every fold agrees.
        """
        described = self.described
        dev_meets_test = self.ids(described, "dev") & self.ids(described, "test")
        return CHOSEN if dev_meets_test and set(self.choices.values()) != {described} else described

    @functools.cached_property
    def choices(self) -> dict[tuple[int, int], str]:
        """For each seed and fold, the candidate that did best on that fold's dev rows. Of equals, the first wins."""
        losses: dict[tuple[int, int], dict[str, float]] = {}
        for variant in self.candidates:
            for run, dev in self.runs(variant, "dev"):
                losses.setdefault(run, {})[variant] = np.nan_to_num(loss(self.outcome, dev), nan=np.inf)
        return {run: min(by_variant, key=by_variant.__getitem__) for run, by_variant in losses.items()}

    def best_baseline(self, variant: str) -> str:
        """The hardest baseline to beat on the reported split, among those of the variant's own arm of a sweep."""
        arm = split_name(variant)[1]
        comparable = [name for name in self.baselines if self.comparable(name, variant)] or self.baselines
        of_its_arm = [name for name in comparable if variant == CHOSEN or split_name(name)[1] == arm]
        shared = [name for name in comparable if not split_name(name)[1]]
        return self._best(of_its_arm or shared or comparable, self.split)

    def comparable(self, first: str, second: str) -> bool:
        """Whether two variants predict the same targets."""
        return self.targets(first) == self.targets(second)

    def runs_of(self, variant: str) -> Runs:
        """Returns the runs of a variant, or of `CHOSEN`."""
        if variant == CHOSEN and variant not in self.by_variant:
            return {run: self.by_variant[choice][run] for run, choice in self.choices.items()}
        return self.by_variant[variant]

    def runs(self, variant: str, split: str) -> Iterator[tuple[tuple[int, int], Predictions]]:
        """A variant's predictions for a split, by seed and fold."""
        return ((run, splits[split]) for run, splits in self.runs_of(variant).items() if split in splits)

    def targets(self, variant: str) -> tuple[str, ...]:
        """The items or classes that a variant predicts."""
        return next(predictions.targets for splits in self.runs_of(variant).values() for predictions in splits.values())

    def ids(self, variant: str, split: str) -> set[str]:
        """The examples that a variant predicts in a split, under any seed."""
        return {name for _, predictions in self.runs(variant, split) for name in predictions.ids}

    def pooled(self, variant: str, split: str) -> Predictions:
        """All of a variant's predictions for a split, end to end."""
        return Predictions.joined(predictions for _, predictions in self.runs(variant, split))

    def sample(self, variant: str, split: str = "") -> Sample:
        """Returns a variant's labelled predictions for a split, by default the reported one."""
        outcome = self._outcomes.get(variant, self.outcome)
        runs = self.runs_of(variant)
        by_seed: dict[int, list[Pooled]] = {}
        for (seed, fold), predictions in self.runs(variant, split or self.split):
            decision = outcome.decisions(predictions, runs[seed, fold].get("dev"))
            by_seed.setdefault(seed, []).append(Pooled.of(predictions, decision, fold))
        return Sample([Pooled.joined(folds) for folds in by_seed.values()], self.examples.person)

    def main_metric(self, variant: str, split: str = "") -> float:
        """Returns a variant's main metric, averaged over seeds."""
        by_seed = self.sample(variant, split).by_seed(self.outcome.metrics)
        return float(pd.Series(by_seed[next(iter(self.outcome.headline))]).mean())

    def summary(self, variant: str, split: str = "") -> dict[str, dict[str, Any]]:
        """Returns each metric's entry in `metrics.json`. Among `seeds`, one with a failed run is NaN."""
        summary = summarised(self.sample(variant, split), self.outcome)
        seeds = list(dict.fromkeys(seed for (seed, _), _ in self.runs(variant, split or self.split)))
        for entry in summary.values():
            entry["seeds"] = pd.Series(entry["seeds"], seeds).reindex(self._seeds).tolist()
        return summary

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Every variant's summary for the dev and test splits."""
        return {
            variant: {split: self.summary(variant, split) for split in ("dev", "test") if self.ids(variant, split)}
            for variant in self.by_variant
        }

    def _best(self, variants: list[str], split: str) -> str:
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
    """The main metric of some dev predictions, with its sign set so that less is better."""
    pooled = Pooled.of(predictions, outcome.decisions(predictions, predictions))
    value = float(values_of(outcome.metrics, pooled, pooled.weight[None])[next(iter(outcome.headline))][0])
    return -value if outcome.higher_is_better else value
