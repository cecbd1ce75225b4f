"""A frozen model and its references on a labelled corpus from elsewhere."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data.splits import FINAL, run_name
from psych_core.errors import require
from psych_core.evaluation.comparison import headline
from psych_core.evaluation.results import COLUMNS, Results
from psych_core.report import charts, external
from psych_core.report.page import write_report
from psych_core.runs.estimator import Corpus
from psych_core.runs.outputs import absolute, write_csv, write_json
from psych_core.runs.serving import ServingFolder, profile
from psych_core.runs.store import FORMAT_VERSION
from psych_core.runs.summary import Summary
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say

CONTENTS = "contents.csv"  # In a run folder: a hash of each example's content.


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    `predictions` and `metrics` are as a run folder's; `path` is None if nothing was written.
    """

    predictions: pd.DataFrame
    metrics: dict[str, Any]
    path: epath.Path | None
    _summary: Summary = dataclasses.field(repr=False)

    def summary(self) -> str:
        """The main metrics beside the references', as a table for a terminal."""
        return self._summary.text()

    def _repr_html_(self) -> str:
        return self._summary.html()


def check_output(output: str | Path | None) -> None:
    """An evaluation's files have the names of a run folder's, and must not take their place."""
    if output:
        path = absolute(output)
        require(not (path / "config.json").exists(), f"output: {path} holds a run or a model. Choose another folder.")
        is_ours = (path / "evaluation.json").exists() or not (path / "predictions.csv").exists()
        require(is_ours and not path.is_file(), f"output: {path} holds other results. Choose another folder.")


def evaluate(
    folder: ServingFolder, variants: list[str], config: Any, corpus: Corpus, output: str | Path | None
) -> Evaluation:
    """`variants` are a model and then its references."""
    say(corpus.summary())
    variant, examples = variants[0], corpus.examples.table()
    is_scored = corpus.usable & np.array(corpus.examples.labelled)
    require(is_scored.any(), "input: no example has a label that the model knows.")
    tables = [folder._predicted(name, config, corpus).rows(is_scored).long().assign(variant=name) for name in variants]
    predictions = pd.concat(tables, ignore_index=True).assign(seed=0, fold=0, split="test")[list(COLUMNS)]
    outcome, served = folder._outcome(variant), folder._served(variant)
    references = [split_name(name)[0] for name in variants[1:]]
    results = Results(predictions, examples, outcome.scorer(served.thresholds), references)
    metrics, synthetic = results.metrics(), folder.manifest["synthetic"]

    warnings = list(_overlap(folder, variant, corpus, is_scored))
    for warning in warnings:
        say(warning)
    remarks = [*warnings, *([headline(results)] if results.references else []), *filter(None, [served.note])]
    summary = Summary(
        metrics, results.scorer.headline, {"test": "Results of the frozen models here."}, remarks, synthetic
    )
    if not output:
        return Evaluation(predictions, metrics, None, summary)

    path = absolute(output)
    write_json(path / "evaluation.json", {"format_version": FORMAT_VERSION, "variant": variant, "warnings": warnings})
    write_csv(path / "predictions.csv", predictions)
    write_csv(path / "examples.csv", examples)
    write_json(path / "metrics.json", {"format_version": FORMAT_VERSION, "synthetic": synthetic, "variants": metrics})
    truth = corpus.truth()
    here = profile(examples, pd.DataFrame(truth.truth, columns=list(truth.targets)))
    with charts.style():
        sections = external.sections(folder, results, remarks, here, corpus.examples, int(is_scored.sum()))
        write_report(path, f"{config.method.upper()} on another corpus", synthetic, list(sections))
    return Evaluation(predictions, metrics, path, summary)


def contents_of(corpus: Corpus) -> pd.DataFrame:
    """The table that a run folder keeps as `CONTENTS`."""
    return pd.DataFrame({"id": corpus.examples.ids, "hash": corpus.content_hashes()})


def _overlap(folder: ServingFolder, variant: str, corpus: Corpus, is_scored: np.ndarray) -> Iterator[str]:
    """An exported model cannot tell, since it has nothing of its people."""
    if folder._is_export:
        return
    splits = folder.splits
    is_final = run_name(variant, 0, FINAL) in folder._served(variant).runs
    trained = splits.id if is_final else splits.id[splits.split.isin(["train", "dev"])]
    here = contents_of(corpus)[is_scored]
    same = pd.Series(False, here.index)
    if (folder.path / CONTENTS).exists():
        contents = folder._table(CONTENTS)
        same = here.hash.isin(contents.hash[contents.id.isin(trained)])
    name = split_name(variant)[0]
    if same.any():
        yield (
            f"Warning: {name} was trained on {same.sum():,} of these {len(here):,} examples, so its errors here are "
            "too small."
        )
    if count := (here.id.isin(trained) & ~same).sum():
        yield (
            f"Warning: {count:,} examples have the id of one that {name} was trained on. If they are the same "
            "people, this is no external test."
        )
