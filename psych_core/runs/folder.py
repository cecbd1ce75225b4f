"""A run folder or an exported model, opened for reading. `serving.py` applies its models."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic

import pandas as pd
from etils import epath

from psych_core.data.splits import run_name
from psych_core.errors import InputError, require
from psych_core.evaluation.comparison import headline
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.results import CHOSEN, STATISTICS_VERSION, Results, Scorer
from psych_core.files.writing import absolute, read_csv, write_json, write_whole
from psych_core.report import charts
from psych_core.report.page import Section, report_files
from psych_core.runs import checksums, format_1
from psych_core.runs.estimator import Registry
from psych_core.runs.fitted import Fitted
from psych_core.runs.manifest import read_json, read_manifest, with_nan
from psych_core.runs.outcome import Outcome
from psych_core.runs.sharing import Redactor
from psych_core.runs.store import ModelStore
from psych_core.runs.summary import Summary
from psych_core.runs.sweeps import Arm, C, arms, split_name

_REPORT_FILES = r"(tables|figures)/\w+\.\w+"
_NUMBERS = {"seed": int, "fold": int, "truth": float, "prediction": float, "length": float}


class RunFolder(Generic[C]):
    """A finished experiment: its config, tables, metrics and models."""

    _config_type: ClassVar[Any]
    _facts_type: ClassVar[Any]
    _registry: ClassVar[Registry]

    def __init__(self, workdir: str | Path | epath.Path) -> None:
        self.path = absolute(workdir)
        self.manifest = read_manifest(workdir)
        self.config: C = self._config_type.from_stored(read_json(self.path / "config.json"))
        if self.manifest["format_version"] == 1:
            self.config = self.config.from_format_1()
        self._store = ModelStore(self.path, upgrade=self._upgrade)

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`."""
        table = self._table("predictions.csv")
        return self._upgrade_predictions(table) if self.manifest["format_version"] == 1 else table

    @functools.cached_property
    def splits(self) -> pd.DataFrame:
        """`splits.csv`."""
        return self._table("splits.csv")

    @functools.cached_property
    def examples(self) -> pd.DataFrame:
        """`examples.csv`."""
        return self._table("examples.csv")

    @property
    def metrics(self) -> dict[str, Any]:
        """By variant, split and metric: `mean`, `sd`, `interval` and `seeds`. No value is NaN."""
        return dict(self._figures["variants"])

    @functools.cached_property
    def _figures(self) -> dict[str, Any]:
        """The content of `metrics.json`, computed again if an earlier release's statistics are stored there."""
        with self._output("metrics.json") as content:
            stored = with_nan(json.loads(content))
        is_current = stored.get("statistics_version") == STATISTICS_VERSION
        return stored if is_current or self._is_export else self._computed_figures()

    def _computed_figures(self) -> dict[str, Any]:
        results = self._results
        figures = {
            "format_version": self.manifest["format_version"],
            "statistics_version": STATISTICS_VERSION,
            "synthetic": self.manifest["synthetic"],
            "variants": results.metrics(),
        }
        if results.models:
            figures["described"] = results.described
        if results.models and results.reported == CHOSEN:
            figures["chosen_in_each_fold"] = {split: results.summary(CHOSEN, split) for split in ("dev", "test")}
        return figures

    @property
    def _with_the_choice(self) -> dict[str, Any]:
        """`metrics`, after those of choosing a variant within each fold if the headline is of that."""
        chosen = self._figures.get("chosen_in_each_fold")
        return ({CHOSEN: chosen} if chosen else {}) | self.metrics

    def _expected(self, variant: str) -> dict[str, Any]:
        """Returns a variant's metrics by split. If it was chosen among several, they are those of the choosing."""
        require(variant in self.metrics, f"Every seed of {variant} had a run that failed, so it has no figures.")
        is_described = variant == self._figures.get("described")
        return dict((is_described and self._figures.get("chosen_in_each_fold")) or self.metrics[variant])

    @property
    def _split(self) -> str:
        return str(self.manifest["split"]) if self._is_export else self._results.split

    @property
    def variants(self) -> list[str]:
        """The variants that have a trained model."""
        return [self.manifest["variant"]] if self._is_export else self._trained.models

    def summary(self) -> str:
        """The main metrics beside the references', as a table for a terminal."""
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def _summary(self) -> Summary:
        """A sweep's dev results come first, since a setting is to be chosen by them."""
        split = self._split
        folds = f", {self.config.folds} folds" if self.config.folds else ""
        headings = {"dev": "Results on the dev split. Choose a setting by these."} if self.config.sweep else {}
        headings[split] = f"Results on the {split} split: mean ± SD over {len(self.config.seeds)} seed(s){folds}."
        remarks = [] if self._is_export else self._remarks()
        return Summary(self._with_the_choice, self._scorer().headline, headings, remarks, self.manifest["synthetic"])

    @property
    def _is_export(self) -> bool:
        return "export_version" in self.manifest

    def report(self, compare: Sequence[str | Path] = ()) -> epath.Path:
        """Writes `report.html`, with each run folder or `predictions.csv` in `compare` paired by id."""
        with charts.style():
            title = f"{self.config.method.upper()} on {self.manifest['source']}"
            files = report_files(
                title, self.manifest["synthetic"], list(self._sections(compare)), Redactor(self.config)
            )
        for name, content in files.items():
            write_whole(self.path / name, content)
        write_json(self.path / "metrics.json", self._figures)
        written = [*files, "metrics.json"]
        earlier = {name for name in checksums.recorded(self.path) if re.fullmatch(_REPORT_FILES, name)} - set(written)
        for name in earlier:
            (self.path / name).unlink(missing_ok=True)
        checksums.record(self.path, written, removed=earlier)
        return self.path / "report.html"

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        raise NotImplementedError

    def _note(self, variant: str) -> str:
        """What a reader of a variant's results has to know of it; usually nothing."""
        raise NotImplementedError

    def _remarks(self) -> list[str]:
        """The result in words."""
        remarks = [f"{name} failed, so that seed has no figure for the variant." for name in self.manifest["failed"]]
        models = self._results.models
        if models:
            remarks.append(headline(self._results))
        if models and self.config.final:
            remarks.append("A final model was fitted on everybody. It has no test of its own: expect these errors.")
        return remarks + [note for note in map(self._note, models) if note]

    def _upgrade_predictions(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return predictions

    def _outcome(self, variant: str = "") -> Outcome:
        raise NotImplementedError

    def _scorer(self) -> Scorer:
        return self._outcome().scorer()

    def _arm_of(self, variant: str) -> Arm[C]:
        """A variant's or a reference's arm; the first for an empty name."""
        suffix, prefixes = split_name(variant)[1], self._registry.reference_fields
        every = arms(self.config)
        return next((arm for arm in every if suffix in (arm.suffix, arm.reference_suffix(prefixes))), every[0])

    def _facts_of(self, variant: str) -> Any:
        return self._facts[self._arm_of(variant).suffix]

    def _upgrade(self, model: format_1.Model) -> Fitted:
        raise NotImplementedError

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        """What the manifest says of each arm's corpus, by the arm's suffix."""
        return {suffix: self._facts_type.from_json(facts) for suffix, facts in self.manifest["facts"].items()}

    @functools.cached_property
    def _results(self) -> Results:
        """The predictions that the figures come from, which leave out a seed with a failed run."""
        failed, primary = self.manifest["failed"], self.config.primary
        return Results(self.predictions, self.examples, self._scorer(), self._registry.references, failed, primary)

    @functools.cached_property
    def _trained(self) -> Results:
        """The predictions of every run that has a model."""
        if not self.manifest["failed"]:
            return self._results
        return Results(self.predictions, self.examples, self._scorer(), self._registry.references)

    @functools.cached_property
    def _conformal(self) -> Conformal:
        return Conformal.of(self.config.uncertainty, self.examples)

    @functools.cached_property
    def _truth(self) -> pd.DataFrame:
        """Every example's labels, training rows included."""
        labels = self._table("labels.csv")
        return labels.pivot(index="id", columns="target", values="truth")[labels.target.unique()]

    def _table(self, name: str) -> pd.DataFrame:
        require(not self._is_export, f"{self.path} is an exported model, which has no tables. Use its run folder.")
        with self._output(name) as content:
            return read_csv(content, _NUMBERS)

    @contextlib.contextmanager
    def _output(self, name: str) -> Iterator[bytes]:
        try:
            yield checksums.read_whole(self.path, name)
        except (OSError, ValueError):
            raise InputError(
                f"{self.path / name} is missing, damaged or edited. Run the training command again to write it anew."
            ) from None

    @property
    def _stored_variants(self) -> list[str]:
        """Format 1 kept the references' predictions, and not their models."""
        if self._is_export:
            return list(self.manifest["served"])
        return self.variants if self.manifest["format_version"] == 1 else list(self._trained.by_variant)

    def _model(self, variant: str, run: tuple[int, int]) -> Fitted:
        return self._stored_model(run_name(variant, *run))

    def _stored_model(self, name: str) -> Fitted:
        return self._store.model(name)

    def _models(self, variant: str) -> Iterator[Fitted]:
        """A variant's model for each seed and fold, read one at a time."""
        return (
            self._model(variant, run)
            for run in self._results.by_variant.get(variant) or self._trained.by_variant[variant]
        )
