"""A run folder together with its method, and what follows from the two: variants, arms, results and figures."""

import contextlib
import functools
import json
from dataclasses import dataclass
from typing import Any

from psych_core.errors import require
from psych_core.estimators.interface import Estimator
from psych_core.estimators.sweeps import Arm, arms, split_name
from psych_core.evaluation.blind import covariates_of
from psych_core.evaluation.checks import Check, all_checks
from psych_core.evaluation.outcome import Outcome
from psych_core.evaluation.results import CHOSEN, STATISTICS_VERSION, Results
from psych_core.evaluation.shortcuts import Shortcuts
from psych_core.runs import checksums
from psych_core.runs.folder import RunFolder
from psych_core.runs.old_formats import defaults as old_defaults
from psych_core.runs.old_formats import tables as old_tables
from psych_core.study.method import MethodSpec


@dataclass(frozen=True, eq=False)
class Study:
    """A finished experiment or an exported model. It changes nothing on disk, and each verb is a function of it."""

    method: MethodSpec
    folder: RunFolder

    @functools.cached_property
    def results(self) -> Results:
        """The predictions that the figures come from, which leave out a seed with a failed run."""
        folder = self.folder
        failed, baselines = folder.manifest["failed"], self.method.registry.baselines
        return Results(
            folder.predictions,
            folder.examples,
            self.outcome(),
            baselines,
            failed,
            folder.config.primary,
            folder.thresholds,
        )

    @functools.cached_property
    def trained(self) -> Results:
        """The predictions of every run that has a model."""
        if not self.folder.manifest["failed"]:
            return self.results
        folder, baselines = self.folder, self.method.registry.baselines
        return Results(folder.predictions, folder.examples, self.outcome(), baselines, thresholds=folder.thresholds)

    @functools.cached_property
    def shortcuts(self) -> Shortcuts:
        """The reported model beside the blind baselines. Only a folder with a trained model has them."""
        folder = self.folder
        covariates = covariates_of(folder.examples, folder.config.data)
        return Shortcuts(self.results, folder.blind_predictions, covariates, folder.truth, folder.splits)

    @functools.cached_property
    def checks(self) -> list[Check]:
        """The entries of `checks.json`, which say whether the result can be believed."""
        stored = {entry["name"]: Check(**entry) for entry in self.folder.manifest["checks"]}
        if self.folder.is_export or not self.results.models:
            return list(stored.values())
        return all_checks(self.shortcuts, stored)

    @property
    def stored_checks(self) -> list[Check]:
        """The checks as `checks.json` has them, or as they are worked out now if the folder lacks that file."""
        with contextlib.suppress(OSError, TypeError, ValueError):
            return [Check(**entry) for entry in json.loads(checksums.read_whole(self.folder.path, "checks.json"))]
        return self.checks

    @property
    def variants(self) -> list[str]:
        """The variants that have a trained model, without the baselines."""
        return [self.folder.manifest["variant"]] if self.folder.is_export else self.trained.models

    @property
    def stored_variants(self) -> list[str]:
        """The variants and the baselines whose models the folder has."""
        if self.folder.is_export:
            return list(self.folder.manifest["served"])
        return (
            list(self.trained.by_variant) if old_tables.has_models_of_baselines(self.folder.manifest) else self.variants
        )

    @property
    def split(self) -> str:
        """The split that the figures are reported for."""
        return str(self.folder.manifest["split"]) if self.folder.is_export else self.results.split

    @functools.cached_property
    def figures(self) -> dict[str, Any]:
        """The content of `metrics.json`, computed again if an earlier release's statistics are stored there."""
        stored = self.folder.stored_figures
        is_current = stored.get("statistics_version") == STATISTICS_VERSION
        return stored if is_current or self.folder.is_export else self.computed_figures()

    @property
    def reported_metrics(self) -> dict[str, Any]:
        """Every variant's metrics, after those of choosing a variant within each fold if the headline is of that."""
        chosen = self.figures.get("chosen_in_each_fold")
        return ({CHOSEN: chosen} if chosen else {}) | self.figures["variants"]

    def computed_figures(self) -> dict[str, Any]:
        """Computes the content of `metrics.json` from the folder's tables."""
        results, manifest = self.results, self.folder.manifest
        figures = {
            "format_version": manifest["format_version"],
            "statistics_version": STATISTICS_VERSION,
            "synthetic": manifest["synthetic"],
            "variants": results.metrics(),
        }
        if results.models:
            figures["described"] = results.described
        if results.models and results.reported == CHOSEN:
            figures["chosen_in_each_fold"] = {split: results.summary(CHOSEN, split) for split in ("dev", "test")}
        return figures

    def expected_metrics(self, variant: str) -> dict[str, Any]:
        """Returns a variant's metrics by split. If it was chosen among several, they are those of the choosing."""
        figures = self.figures
        require(variant in figures["variants"], f"Every seed of {variant} had a run that failed, so it has no figures.")
        if variant == figures.get("described") and "chosen_in_each_fold" in figures:
            return dict(figures["chosen_in_each_fold"])
        return dict(figures["variants"][variant])

    def arm_of(self, variant: str) -> Arm[Any]:
        """Returns the arm of the sweep that a variant or a baseline belongs to, or the first arm for an empty name."""
        _, suffix = split_name(variant)
        every_arm = arms(self.folder.config)
        for arm in every_arm:
            if suffix in (arm.suffix, arm.baseline_suffix(self.method.registry.baseline_fields)):
                return arm
        return every_arm[0]

    def config_of(self, variant: str) -> Any:
        """Returns the config that a variant was trained with."""
        return old_defaults.arm_config(self.arm_of(variant).config, variant, self.folder.manifest["format_version"])

    def facts_of(self, variant: str) -> Any:
        """Returns what was recorded of the corpus that a variant was trained on."""
        return self.folder.facts[self.arm_of(variant).suffix]

    def outcome(self, variant: str = "") -> Outcome:
        """Returns what a variant predicts."""
        return self.method.outcome(self.facts_of(variant), list(self.folder.facts.values()))

    def estimator_of(self, variant: str, config: Any = None) -> Estimator:
        """Returns a variant's estimator, under the given config or else the folder's."""
        return self.method.registry.estimator(split_name(variant)[0], config or self.folder.config)

    def with_baselines(self, variant: str) -> list[str]:
        """Returns a variant, and then the stored baselines of its arm."""
        suffix = self.arm_of(variant).baseline_suffix(self.method.registry.baseline_fields)
        baselines = [name for name in self.stored_variants if name not in (*self.variants, variant)]
        return [variant, *(name for name in baselines if split_name(name)[1] == suffix)]
