"""From a config to a finished run folder, for either method."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data.splits import SPLITS, Fold, make_folds, run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import require
from psych_core.evaluation.conformal import check_calibration_size
from psych_core.evaluation.results import COLUMNS, Predictions
from psych_core.runs import identity
from psych_core.runs.folder import FORMAT_VERSION, RunFolder, absolute
from psych_core.runs.outputs import write_csv, write_json
from psych_core.runs.store import ModelStore
from psych_core.runs.study import Study
from psych_core.runs.sweeps import Arm, C, arms
from psych_core.runtime import hosts
from psych_core.runtime.cache import digest
from psych_core.runtime.devices import keep_compiled_programs, profiled
from psych_core.runtime.progress import bar, say

F = TypeVar("F", bound=RunFolder)


class Plan(Generic[C]):
    """A config with its corpus read, checked and split."""

    def __init__(self, config: C, make_study: Callable[[C], Study]) -> None:
        self._config, self._make_study, self._arms = config, make_study, arms(config)
        self._first = make_study(self._arms[0].config)
        self._roster = self._first.examples
        self._folds = make_folds(self._roster.for_splitting(), config)
        check_calibration_size(self._folds, config.uncertainty.level)
        self._facts: dict[str, Any] = {}
        self._encoders: set[str] = set()
        for arm, study, folds in self._studies():
            enough = all(len(fold.train) >= 2 and len(fold.dev) for fold in folds)
            require(enough, f"sweep: {arm.suffix} leaves a fold without training or dev examples.")
            self._facts[arm.suffix] = study.facts()
            self._encoders |= {encoder.name for encoder in study.encoders()}

    def prepare(self, embed: bool) -> str:
        """The corpus's summary. `embed` also fills the embedding cache for every arm."""
        if embed:
            keep_compiled_programs()
            for _, study, _ in self._studies():
                study.embed()
        return self._first.summary()

    def run(self, kind: type[F], workdir: str | Path | None, profile: bool = False) -> F:
        """Trains what `workdir` lacks and writes the outputs. A finished folder is left untouched."""
        config, examples = self._config, self._roster
        say(self._first.summary())
        name = f"{config.method}-{digest([identity.essentials(config), examples.fingerprint])[:8]}"
        path = absolute(workdir or f"runs/{name}")
        revisions = {name: Checkpoint(name).revision for name in sorted(self._encoders)}
        manifest = identity.new_manifest(config, examples, self._facts, revisions)
        store = ModelStore(path, config.checkpoint_seconds)
        if identity.check_same(kind, path, config, manifest) and _is_finished(kind(path), store):
            say(f"{path} is finished already.")
            return kind(path)

        say(f"Run folder: {path}")
        keep_compiled_programs()
        with identity.locked(path):
            started = identity.check_same(kind, path, config, manifest)
            hosts.wait_for_all()
            if hosts.is_writer() and not started:
                identity.start(path, config, manifest)
            with profiled(path / "profile") if profile else contextlib.nullcontext():
                tables = dict(self._predict(store))
            if hosts.is_writer():
                self._write(kind, path, tables)
            hosts.wait_for_all()
        return kind(path)

    def _studies(self) -> Iterator[tuple[Arm[C], Study, list[Fold]]]:
        """One arm at a time, so that a long sweep needs the memory of two."""
        for arm in self._arms:
            study = self._first if arm is self._arms[0] else self._make_study(arm.config)
            require(study.examples.ids == self._roster.ids, f"sweep: {arm.suffix} changes which examples are read.")
            yield arm, study, [fold.restricted(study.usable) for fold in self._folds]

    def _predict(self, store: ModelStore) -> Iterator[tuple[str, pd.DataFrame | None]]:
        """Each run's rows of `predictions.csv` by its name: models first, in the config's order."""
        references: list[tuple[str, Fold, Predictions]] = []
        for arm, study, folds in self._studies():
            trained = {fold.run_name(variant): block for variant, fold, block in study.train(folds, store, arm.suffix)}
            for variant in (name + arm.suffix for name in study.variants):
                for fold in folds:
                    block = trained[fold.run_name(variant)]
                    yield fold.run_name(variant), None if block is None else _rows(variant, fold, block)
            if arm.changes_data or arm is self._arms[0]:
                suffix = arm.suffix * arm.changes_data
                for fold in bar("References", "fold", folds):
                    references += [(name + suffix, fold, block) for name, block in study.references(fold).items()]
        yield from ((fold.run_name(variant), _rows(variant, fold, block)) for variant, fold, block in references)

    def _write(self, kind: type[RunFolder], path: epath.Path, tables: dict[str, pd.DataFrame | None]) -> None:
        manifest = kind(path).manifest | {"failed": [name for name, table in tables.items() if table is None]}
        write_json(path / "manifest.json", manifest)
        write_csv(path / "splits.csv", _splits(self._folds, np.array(self._roster.ids)))
        write_csv(path / "examples.csv", self._roster.table())
        write_csv(path / "labels.csv", self._first.labels().long().drop(columns="prediction"))
        write_csv(path / "predictions.csv", pd.concat(tables.values(), ignore_index=True))
        folder = kind(path)
        metrics = {"format_version": FORMAT_VERSION, "synthetic": manifest["synthetic"]}
        write_json(path / "metrics.json", metrics | {"variants": folder._results.metrics()})
        folder.report()


def _is_finished(folder: RunFolder, store: ModelStore) -> bool:
    if not all((folder.path / name).exists() for name in identity.OUTPUTS):
        return False
    runs = (run_name(variant, *run) for variant in folder.variants for run in folder._results.by_variant[variant])
    return all(store.find_model(name) for name in runs)


def _rows(variant: str, fold: Fold, block: Predictions) -> pd.DataFrame:
    splits = np.repeat(SPLITS[1:], [len(getattr(fold, split)) * len(block.targets) for split in SPLITS[1:]])
    return block.long().assign(variant=variant, seed=fold.seed, fold=fold.index, split=splits)[list(COLUMNS)]


def _splits(folds: Sequence[Fold], ids: np.ndarray) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({"seed": fold.seed, "fold": fold.index, "id": ids[getattr(fold, split)], "split": split})
        for fold in folds
        for split in SPLITS
    )
