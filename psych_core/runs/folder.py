"""A run folder or an exported model on disk, as a read-only record."""

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.config import ExperimentConfig
from psych_core.data.scales.labels import Labelled, labelled_items
from psych_core.data.scales.scale import Scale
from psych_core.errors import InputError, require
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.store import ModelStore
from psych_core.estimators.thresholds import THRESHOLDS, by_run
from psych_core.files.writing import absolute, read_csv
from psych_core.runs import checksums
from psych_core.runs.manifest import read_json, read_manifest, with_nan
from psych_core.runs.old_formats import defaults as old_defaults
from psych_core.runs.old_formats import models as old_models
from psych_core.runs.old_formats import tables as old_tables

MEASURES = "measures.csv"
CONTENTS = "contents.csv"  # This table has a hash of each example's content.
_NUMBERS = {"seed": int, "fold": int, "truth": float, "prediction": float, "length": float, "threshold": float}


@dataclass(frozen=True, eq=False)
class RunFolder:
    """The contents of a run folder, upgraded to the current format. Tables are read when they are first used.

    Attributes:
        path: The folder.
        manifest: The content of `manifest.json`.
        config: The typed config of its method.
        facts: What was recorded of the corpus, for each arm of a sweep by the arm's suffix.
    """

    path: epath.Path
    manifest: dict[str, Any]
    config: Any
    facts: dict[str, Any]

    @classmethod
    def open(
        cls, workdir: str | Path | epath.Path, config_type: type[ExperimentConfig], facts_type: Any
    ) -> "RunFolder":
        """Opens a run folder, and reads its config and corpus facts as the given types of its method."""
        path, manifest = absolute(workdir), read_manifest(workdir)
        config = old_defaults.stored_config(config_type, read_json(path / "config.json"), manifest["format_version"])
        facts = {suffix: facts_type.from_json(content) for suffix, content in manifest["facts"].items()}
        return cls(path, manifest, config, facts)

    @property
    def is_export(self) -> bool:
        """Whether this is an exported model, which has models and metrics but no tables."""
        return "export_version" in self.manifest

    @property
    def scale(self) -> Scale | None:
        """The rating scale, or None if classes are predicted."""
        return next(iter(self.facts.values())).scale

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """The table `predictions.csv`, without the rows of the blind baselines."""
        table = self._all_predictions
        table = table[~table.variant.isin(self.manifest["blind"])].reset_index(drop=True)
        return old_tables.upgraded_predictions(self.manifest, table, self.labelled_items)

    @functools.cached_property
    def blind_predictions(self) -> pd.DataFrame:
        """The rows of the blind baselines in `predictions.csv`."""
        return self._all_predictions[self._all_predictions.variant.isin(self.manifest["blind"])]

    @functools.cached_property
    def thresholds(self) -> dict[str, list[float]]:
        """Each run's decision thresholds, by its name. A scale has none, and neither has a folder of old."""
        is_stored = THRESHOLDS in checksums.recorded(self.path) or (self.path / THRESHOLDS).exists()
        return by_run(self.table(THRESHOLDS)) if is_stored else {}

    @functools.cached_property
    def measures(self) -> pd.DataFrame:
        """Each example's named measures, by id. It has no columns unless a variant was trained on them."""
        if MEASURES not in checksums.recorded(self.path):
            return pd.DataFrame()
        return self.table(MEASURES).set_index("id").replace("", np.nan).astype(float)

    @functools.cached_property
    def _all_predictions(self) -> pd.DataFrame:
        return self.table("predictions.csv")

    @functools.cached_property
    def splits(self) -> pd.DataFrame:
        """The table `splits.csv`."""
        return self.table("splits.csv")

    @functools.cached_property
    def examples(self) -> pd.DataFrame:
        """The table `examples.csv`."""
        return self.table("examples.csv")

    @functools.cached_property
    def truth(self) -> pd.DataFrame:
        """Every example's labels, training rows included, with a row for each id and a column for each target."""
        labels = self.table("labels.csv")
        return labels.pivot(index="id", columns="target", values="truth")[labels.target.unique()]

    @functools.cached_property
    def contents(self) -> pd.DataFrame | None:
        """Each id with the hash of its content, or None for a folder that does not have them."""
        return self.table(CONTENTS) if (self.path / CONTENTS).exists() else None

    @functools.cached_property
    def stored_figures(self) -> dict[str, Any]:
        """The content of `metrics.json`, which may have been computed by an earlier release."""
        with self._output("metrics.json") as content:
            return dict(with_nan(json.loads(content)))

    @functools.cached_property
    def store(self) -> ModelStore:
        """The folder's models and checkpoints."""
        upgrades = old_models.upgrades(self.config.method, self.scale)
        return ModelStore(self.path, self.config.checkpoint_seconds, upgrades)

    def table(self, name: str) -> pd.DataFrame:
        """Reads one of the folder's CSV files."""
        require(not self.is_export, f"{self.path} is an exported model, which has no tables. Use its run folder.")
        with self._output(name) as content:
            return read_csv(content, _NUMBERS)

    def model(self, name: str) -> Fitted:
        """Reads the fitted model of the run called `name`, such as `full/seed0-fold0`."""
        fitted = self.store.model(name)
        is_mtsp_run = self.config.method == "mtsp" and not self.is_export
        return old_tables.with_labelled(fitted, name, self.labelled_items) if is_mtsp_run else fitted

    def labelled_items(self, *runs: tuple[int, int]) -> Labelled:
        """Returns which items have labels in the training rows of any of `runs`, each a (seed, fold) pair."""
        train = self.splits[self.splits.split == "train"]
        ids = train.id[pd.MultiIndex.from_frame(train[["seed", "fold"]]).isin(runs)]
        truth = self.truth.loc[ids.unique()].to_numpy()
        return labelled_items(truth[:, :-1], truth[:, -1])

    @contextlib.contextmanager
    def _output(self, name: str) -> Iterator[bytes]:
        """Yields an output's content, and raises `InputError` if it is missing, changed or cannot be parsed."""
        try:
            yield checksums.read_whole(self.path, name)
        except (OSError, ValueError):
            raise InputError(
                f"{self.path / name} is missing, damaged or edited. Run the training command again to rewrite it."
            ) from None
