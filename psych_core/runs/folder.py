"""A run folder, opened for reading."""

import contextlib
import functools
import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic

import numpy as np
import pandas as pd
from etils import epath
from jaxtyping import Float

from psych_core.data.splits import run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import InputError, require, require_choice
from psych_core.evaluation.comparison import headline
from psych_core.evaluation.results import Results, Scorer, ratio
from psych_core.fields import dotted
from psych_core.report import charts
from psych_core.report.page import Section, write_report
from psych_core.runs import checksums, format_1
from psych_core.runs.estimator import Corpus, Estimator, Explainer, Registry, UsesEncoders
from psych_core.runs.fitted import Fitted
from psych_core.runs.outputs import absolute, read_csv
from psych_core.runs.store import FORMAT_VERSION, ModelStore
from psych_core.runs.sweeps import C, arms, split_name
from psych_core.runtime.progress import say

# What may differ between training and predicting: how the input is saved, and where the encoder now is.
_OVERRIDABLE = (
    *("data.encoding", "data.id_column", "data.text_column", "data.interviewer_names", "data.participant_names"),
    *("data.other_names", "data.interviewer_column", "data.participant_column"),
    *("encoder.name", "evidence.encoder", "speech.name", "face_model", "precision"),
    *("data.transcriber", "data.language"),
    *("rater.ratings", "rater.endpoint", "rater.model", "rater.key_variable", "rater.prompts"),
    *("rater.concurrency", "rater.timeout", "rater.retries", "rater.max_tokens"),
)
_TERMINAL_WIDTH = 100
_REPORT_FILES = r"(tables|figures)/\w+\.\w+"
_NUMBERS = {"seed": int, "fold": int, "truth": float, "prediction": float, "length": float}


def read_manifest(workdir: str | Path | epath.Path) -> dict[str, Any]:
    """A run folder's manifest, if this release can read the folder."""
    path = absolute(workdir) / "manifest.json"
    require(path.exists(), f"workdir: {workdir} is not a run folder; it has no manifest.json.")
    manifest = _read_json(path)
    version: Any = manifest.get("format_version")
    require(isinstance(version, int), f"workdir: {workdir} is not a run folder; its manifest.json is another's.")
    require(
        version <= FORMAT_VERSION,
        f"{workdir} has format version {version}, newer than the {FORMAT_VERSION} read here. Upgrade mtsp-pmlf-jax.",
    )
    return manifest


def _read_json(path: epath.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        raise InputError(f"{path} is missing or damaged.") from None


def _with_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nan(part) for key, part in value.items()}
    return list(map(_with_nan, value)) if isinstance(value, list) else math.nan if value is None else value


class RunFolder(Generic[C]):
    """A finished experiment: its config, tables, metrics and models."""

    _config_type: ClassVar[Any]
    _facts_type: ClassVar[Any]
    _registry: ClassVar[Registry]

    def __init__(self, workdir: str | Path | epath.Path) -> None:
        self.path = absolute(workdir)
        self.manifest = read_manifest(workdir)
        self.config: C = self._config_type.of(_read_json(self.path / "config.json"))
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

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        """By variant, split and metric: `mean`, `sd`, `interval` and `seeds`. No value is NaN."""
        with self._output("metrics.json") as content:
            stored = _with_nan(json.loads(content)["variants"])
        # Format 1 also scored the items that a model did not learn.
        is_outdated = self.manifest["format_version"] == 1 and self.predictions.prediction.isna().any()
        return stored | self._results.metrics() if is_outdated else stored

    @property
    def variants(self) -> list[str]:
        """The variants that have a trained model."""
        return self._results.models

    def summary(self) -> str:
        """The main metrics beside the references', as a table for a terminal."""
        split, scorer = self._results.split, self._results.scorer
        rows = {
            variant: {title: mean_and_sd(splits[split][name]) for name, title in scorer.headline.items()}
            for variant, splits in self.metrics.items()
        }
        label = "SYNTHETIC DEMO DATA. " if self.manifest["synthetic"] else ""
        folds = f", {self.config.folds} folds" if self.config.folds else ""
        lines = [f"{label}Results on the {split} split: mean ± SD over {len(self.config.seeds)} seed(s){folds}."]
        lines.append(pd.DataFrame(rows).T.to_string())
        return "\n".join([*lines, *(textwrap.fill(remark, _TERMINAL_WIDTH) for remark in self._remarks())])

    def report(self, compare: Sequence[str | Path] = ()) -> epath.Path:
        """Writes `report.html`, with each run folder or `predictions.csv` in `compare` paired by id."""
        with charts.style():
            title = f"{self.config.method.upper()} on {self.manifest['source']}"
            written = write_report(self.path, title, self.manifest["synthetic"], list(self._sections(compare)))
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
        remarks = [f"Failed, and left out: {name}." for name in self.manifest["failed"]]
        if self.variants:
            remarks.append(headline(self._results))
        return remarks + [note for note in map(self._note, self.variants) if note]

    def _upgrade_predictions(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return predictions

    def _scorer(self) -> Scorer:
        raise NotImplementedError

    def _upgrade(self, model: format_1.Model) -> Fitted:
        raise NotImplementedError

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        """What the manifest says of each arm's corpus, by the arm's suffix."""
        return {suffix: self._facts_type.from_json(facts) for suffix, facts in self.manifest["facts"].items()}

    @functools.cached_property
    def _results(self) -> Results:
        return Results(self.predictions, self.examples, self._scorer(), self._registry.references)

    @functools.cached_property
    def _truth(self) -> pd.DataFrame:
        """Every example's labels, training rows included."""
        labels = self._table("labels.csv")
        return labels.pivot(index="id", columns="target", values="truth")[labels.target.unique()]

    def _table(self, name: str) -> pd.DataFrame:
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

    def _variant(self, variant: str | None, evidence: bool = False) -> str:
        """The variant asked for, or else the first; with `evidence`, the first that can explain itself."""
        require(self.variants, f"Every run in {self.path} failed, so it has no model.")
        variant = variant or next(filter(self._explains, self.variants if evidence else ()), self.variants[0])
        require_choice("variant", variant, self._stored_variants)
        if evidence and not self._explains(variant):
            able = next(filter(self._explains, self._registry.estimators))
            raise InputError(f"evidence: {variant} has none. Train with --config.variants={able}.")
        return variant

    @property
    def _stored_variants(self) -> list[str]:
        """Format 1 kept the references' predictions, and not their models."""
        return self.variants if self.manifest["format_version"] == 1 else list(self._results.by_variant)

    def _explains(self, variant: str) -> bool:
        return isinstance(self._registry.estimator(split_name(variant)[0], self.config), Explainer)

    def _arm(self, variant: str, overrides: Mapping[str, Any] | None = None) -> tuple[C, Any]:
        """The config that a variant was trained with, ready for new people, and its corpus's facts."""
        fields = dotted(self.config)
        for field in overrides or {}:
            require_choice("config field for predicting", field, [name for name in _OVERRIDABLE if name in fields])
        suffix, prefixes = split_name(variant)[1], self._registry.reference_fields
        arm = next(arm for arm in arms(self.config) if suffix in (arm.suffix, arm.reference_suffix(prefixes)))
        return arm.config.for_new_people().replace(overrides or {}), self._facts[arm.suffix]

    def _estimator(self, variant: str, config: C, corpus: Corpus) -> Estimator:
        """A variant's estimator, if the encoders that it needs for `corpus` are those that it was trained with."""
        estimator = self._registry.estimator(split_name(variant)[0], config)
        for encoder in estimator.encoders(corpus) if isinstance(estimator, UsesEncoders) else ():
            require(
                Checkpoint(encoder).revision in self.manifest["encoder_hashes"].values(),
                f"the files of {encoder.name} are not those that {self.path} was trained with.",
            )
        return estimator

    def _mean_prediction(self, variant: str, estimator: Estimator, corpus: Corpus) -> Float[np.ndarray, "rows targets"]:
        """Every row's prediction, averaged over those of the variant's seeds and folds that give one."""
        chosen = f"Predicting with the variant {variant}, from {len(self._results.by_variant[variant])} model(s)."
        best = self._results.best_on_dev
        say(chosen if variant == best else f"{chosen} The report describes {best}, which did best on the dev rows.")
        rows = np.arange(len(corpus.examples.ids))
        found = np.array([estimator.predict(fitted, corpus, rows).prediction for fitted in self._models(variant)])
        return ratio(np.nansum(found, 0), np.isfinite(found).sum(0))

    def _outside(self, output: str | Path) -> epath.Path:
        """A path for something that holds transcript text, which a run folder never does."""
        require(
            self.path not in absolute(output).parents,
            f"output: evidence holds transcript text, so it cannot go in {self.path}.",
        )
        return absolute(output)

    def _marked(self, predictions: pd.DataFrame, variant: str) -> pd.DataFrame:
        """Names the variant in `attrs`, and marks the predictions of a model that has seen only the demo."""
        if self.manifest["synthetic"]:
            say("Warning: this model was trained on SYNTHETIC demo data; its predictions mean nothing for real people.")
            predictions = predictions.assign(synthetic=True)
        predictions.attrs["variant"] = variant
        return predictions

    def _model(self, variant: str, run: tuple[int, int]) -> Fitted:
        return self._store.model(run_name(variant, *run))

    def _models(self, variant: str) -> Iterator[Fitted]:
        """A variant's model for each seed and fold, read one at a time."""
        return (self._model(variant, run) for run in self._results.by_variant[variant])


def mean_and_sd(metric: dict[str, Any]) -> str:
    """`3.48 ± 0.12`, or the mean alone after one seed."""
    if pd.isna(metric["mean"]):
        return "–"
    return f"{metric['mean']:.3f}" + ("" if pd.isna(metric["sd"]) else f" ± {metric['sd']:.3f}")
