"""`Experiment`, the face that a finished run folder or an exported model shows to Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epath

from psych_core.study import evaluate, export, predict, reporting
from psych_core.study.evaluate import Evaluation
from psych_core.study.method import Source
from psych_core.study.study import Study


class Experiment:
    """A finished run folder or an exported model, as `train` and `load` return it.

    Attributes:
        path: The folder.
        config: The config that it was trained with.
        manifest: The content of `manifest.json`, such as the library versions and the runs that failed.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.path = study.folder.path
        self.config = study.folder.config
        self.manifest = study.folder.manifest

    @property
    def variants(self) -> list[str]:
        """The names of the variants that have a trained model, without the baselines."""
        return self.study.variants

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures by variant, split and metric. Each has `mean`, `sd`, `interval` and `seeds`, or NaN for these."""
        return dict(self.study.figures["variants"])

    @property
    def predictions(self) -> pd.DataFrame:
        """The held-out predictions, with a row for each variant, run, example and target. An export has none."""
        return self.study.folder.predictions

    @property
    def splits(self) -> pd.DataFrame:
        """The split that each example was in, for each seed and fold. An export has none."""
        return self.study.folder.splits

    @property
    def examples(self) -> pd.DataFrame:
        """Each example's id, person, length and subgroup columns. An export has none."""
        return self.study.folder.examples

    def summary(self) -> str:
        """Returns the main metrics beside the baselines', as a table for a terminal."""
        return reporting.summary_of(self.study).text()

    def report(self, compare: Sequence[str | Path] = ()) -> epath.Path:
        """Writes the report again."""
        return reporting.write_report(self.study, compare)

    def predict(
        self,
        path: Source | Sequence[str],
        variant: str | None = None,
        *,
        evidence: bool = False,
        page: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Predicts for new people. Nothing of them stays in the caches, except a server's answers."""
        return predict.predict(self.study, path, variant, evidence, page, overrides)

    def evaluate(
        self,
        path: Source,
        output: str | Path | None = None,
        variant: str | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        other_people: bool = False,
    ) -> Evaluation:
        """Applies the frozen variant and its baselines to a labelled corpus, leaving out people it was trained on."""
        return evaluate.evaluate(self.study, path, output, variant, overrides, other_people)

    def export(self, output: str | Path, variant: str | None = None) -> epath.Path:
        """Writes a folder to hand over, which `load` opens. It has nothing of any one person."""
        return export.export(self.study, output, variant)

    def _repr_html_(self) -> str:
        return reporting.summary_of(self.study).html()
