"""`Findings`, the input from which every section of a report is built."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from psych_core.config import STACKED
from psych_core.data.scales.scale import Scale
from psych_core.data.splits import run_name
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.blind import targets_of
from psych_core.evaluation.checks import Check
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.effects import effects
from psych_core.evaluation.foreign import Comparison
from psych_core.evaluation.results import Results
from psych_core.evaluation.shortcuts import Shortcuts
from psych_core.report.page import Section
from psych_core.runs.folder import RunFolder

Summaries = dict[str, dict[str, Any]]  # The entries of `metrics.json` for one split, by variant and metric.


@dataclass(frozen=True)
class Findings:
    """A finished experiment with its metrics. Each section of a report is a function of this.

    Attributes:
        folder: The run folder.
        results: Its predictions by variant and run.
        metrics: The figures by variant, split and metric. The choice within each fold comes first, if one is made.
        remarks: The result in words.
        facts: What was recorded of the corpus that the described variant was trained on.
        comparisons: Other models' predictions, paired with this run's.
        checks: The entries of `checks.json`.
        compared: The model beside the blind baselines, unless every run failed.
    """

    folder: RunFolder
    results: Results
    metrics: dict[str, Any]
    remarks: Sequence[str]
    facts: Any
    comparisons: Sequence[Comparison] = ()
    checks: Sequence[Check] = ()
    compared: Shortcuts | None = None

    @property
    def shortcuts(self) -> Shortcuts:
        """The model beside the blind baselines. Only the sections of a report with a trained model may use this."""
        assert self.compared
        return self.compared

    @functools.cached_property
    def effects(self) -> pd.DataFrame:
        """How each named measure differs between the groups or goes with the total. It has no rows without measures."""
        folder, results = self.folder, self.results
        labels = targets_of(folder.truth[list(results.targets(results.reported))])
        return effects(
            folder.measures.reindex(labels.index), labels, self.shortcuts.covariates, results.examples.person
        )

    @property
    def network(self) -> str:
        """The variant whose training the report shows: the described one, unless that is `stacked` beside another."""
        names = (self.results.described, *self.results.models)
        return next((name for name in names if split_name(name)[0] not in (STACKED, "measures")), names[0])

    @property
    def scale(self) -> Scale:
        """The rating scale. Only sections for an experiment that has a scale may use this."""
        assert self.folder.scale
        return self.folder.scale

    @property
    def conformal(self) -> Conformal:
        """The conformal settings of the experiment. Their level is 0 if it has no intervals or class sets."""
        return Conformal.of(self.folder.config.uncertainty, self.folder.examples)

    def summaries(self, split: str = "") -> Summaries:
        """Returns each variant's metrics for a split, by default the reported one."""
        split = split or self.results.split
        return {variant: splits[split] for variant, splits in self.metrics.items() if split in splits}

    def model(self, variant: str, run: tuple[int, int]) -> Fitted:
        """Reads a variant's model for a seed and a fold."""
        return self.folder.model(run_name(variant, *run))

    def models(self, variant: str) -> Iterator[Fitted]:
        """Yields a variant's model for each seed and fold, read one at a time."""
        return (self.model(variant, run) for run in self.results.by_variant[variant])


SectionMaker = Callable[[Findings], Section]
