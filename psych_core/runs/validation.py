"""A frozen model and its references on a labelled corpus from elsewhere."""

import dataclasses
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data.cells import id_key
from psych_core.errors import require
from psych_core.evaluation.comparison import headline
from psych_core.evaluation.predictions import COLUMNS
from psych_core.evaluation.results import STATISTICS_VERSION, Results
from psych_core.files.outputs import Output
from psych_core.files.writing import as_csv, as_json
from psych_core.report import charts, external
from psych_core.report.page import report_files
from psych_core.runs.contents import CONTENTS, corpus_hash, joining_copies, may_be_copies
from psych_core.runs.estimator import Corpus
from psych_core.runs.serving import ServingFolder, profile
from psych_core.runs.sharing import Redactor
from psych_core.runs.store import FORMAT_VERSION
from psych_core.runs.summary import Summary
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say

_TRAINED_ON = (
    "The model was trained on these people, to judge by their content, id or person. If the same ids mean other people "
    "here, pass --other_people."
)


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


def open_output(output: str | Path | None, source: Any) -> Output | None:
    """Opens the folder for an evaluation of the corpus at `source`, if one is wanted."""
    if not output:
        return None
    path = Path(output)
    require(not (path / "config.json").exists(), f"output: {path} holds a run or a model. Choose another folder.")
    require(not path.is_file(), f"output: {path} is a file. Name a folder.")
    return Output(output, "evaluate", [source] if isinstance(source, str | os.PathLike) else [])


def evaluate(
    folder: ServingFolder, variants: list[str], config: Any, corpus: Corpus, output: Output | None, other_people: bool
) -> Evaluation:
    """Scores a model and then its references, the `variants`, on the examples that are new to the model."""
    say(corpus.summary())
    variant = variants[0]
    is_labelled = corpus.usable & np.array(corpus.examples.labelled)
    require(is_labelled.any(), "input: no example has a label that the model knows.")
    reasons = np.where(
        _was_trained_on(folder, variant, corpus, other_people), _TRAINED_ON, folder._why_not_scored(variant, corpus)
    )
    is_scored = is_labelled & (reasons == "")
    counted = Counter(reasons[is_labelled & ~is_scored])
    left_out = [
        f"{count:,} of {is_labelled.sum():,} labelled examples are left out. {why}" for why, count in counted.items()
    ]
    require(is_scored.any(), f"input: nothing is left to evaluate. {' '.join(left_out)}")
    for sentence in left_out:
        say(sentence)

    predicted = {name: folder._predicted(name, config, corpus) for name in variants}
    tables = [mean.rows(is_scored).long().assign(variant=name) for name, (mean, _) in predicted.items()]
    predictions = pd.concat(tables, ignore_index=True).assign(seed=0, fold=0, split="test")[list(COLUMNS)]
    scorers = {name: folder._outcome(variant).scorer(folder._served(name).thresholds) for name in variants}
    references = [split_name(name)[0] for name in variants[1:]]
    examples = joining_copies(corpus).table()
    results = Results(predictions, examples[is_scored], scorers[variant], references, scorers=scorers)
    metrics, synthetic = results.metrics(), folder.manifest["synthetic"]
    remarks = [*left_out, *([headline(results)] if results.references else [])]
    remarks += filter(None, [folder._served(variant).note])
    summary = Summary(
        metrics, results.scorer.headline, {"test": "Results of the frozen models here."}, remarks, synthetic
    )
    if not output:
        return Evaluation(predictions, metrics, None, summary)

    truth = corpus.truth().rows(is_scored)
    labels = pd.DataFrame(truth.truth, columns=list(truth.targets))
    here = profile(examples[is_scored], labels, folder._facts_of(variant).scale)
    with charts.style():
        sections = external.sections(
            folder, results, remarks, here, corpus.examples, predicted[variant][1][:, is_scored]
        )
        title = f"{config.method.upper()} on another corpus"
        report = report_files(title, synthetic, list(sections), Redactor(folder.config))
    version = {"format_version": FORMAT_VERSION}
    figures = {"statistics_version": STATISTICS_VERSION, "synthetic": synthetic, "variants": metrics}
    output.write_folder(
        {
            "evaluation.json": as_json(version | {"variant": variant, "warnings": left_out}),
            "predictions.csv": as_csv(predictions),
            "examples.csv": as_csv(examples),
            "metrics.json": as_json(version | figures),
            **report,
        }
    )
    return Evaluation(predictions, metrics, output.path, summary)


def _was_trained_on(folder: ServingFolder, variant: str, corpus: Corpus, other_people: bool) -> np.ndarray:
    """Marks the examples of the people whom the model was developed on, by their content, their id or their person.

    An export has nothing of its people, and so knows only its training corpus as a whole.
    """
    here = corpus.examples.table().assign(hash=corpus.content_hashes())
    if folder._is_export:
        require(
            folder.manifest.get("corpus_hash") != corpus_hash(here.hash),
            f"input: this is the corpus that {folder.path} was trained on, so its errors here would be far too small.",
        )
        return np.zeros(len(here), bool)
    trained = folder._developed_on(variant)
    is_known = pd.Series(False, here.index)
    if (folder.path / CONTENTS).exists():
        contents = folder._table(CONTENTS)
        is_known |= here.hash.isin(contents.hash[contents.id.isin(trained.id)]) & may_be_copies(
            corpus, here.hash.tolist()
        )
    if not other_people:
        # Without a column of people the id stands for the person, unless it is only the number of a row.
        ours, theirs = trained.person, here.person
        if folder.manifest.get("ids_are_rows"):
            ours = ours[ours != trained.id]
        if corpus.examples.is_numbered:
            theirs = theirs.where(theirs != here.id)
        is_known |= theirs.isin(ours)
        if not (folder.manifest.get("ids_are_rows") or corpus.examples.is_numbered):
            keys, trained_keys = here.id.map(id_key), trained.id.map(id_key)
            both_name_people = (here.person != keys) & (trained.person != trained_keys).any()
            is_known |= keys.isin(trained_keys) & ~both_name_people
    return here.person.isin(here.person[is_known]).to_numpy()
