"""The verb `evaluate`: a frozen model and its baselines on a labelled corpus from elsewhere."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data import statement
from psych_core.data.splits import run_name
from psych_core.errors import require
from psych_core.estimators.interface import Corpus
from psych_core.estimators.predictions import COLUMNS
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.comparison import headline
from psych_core.evaluation.outcome import ByModel, PredictionRule
from psych_core.evaluation.results import STATISTICS_VERSION, Results
from psych_core.evaluation.transfer import profile
from psych_core.files.outputs import Output
from psych_core.files.store import FORMAT_VERSION
from psych_core.files.writing import as_csv, as_json
from psych_core.report import charts, external
from psych_core.report.page import report_files
from psych_core.report.summary import Summary
from psych_core.runs.sharing import Redactor
from psych_core.runtime.progress import say
from psych_core.study import screening, serving
from psych_core.study.contents import joining_copies, was_trained_on
from psych_core.study.method import NewInput, Source
from psych_core.study.study import Study

_TRAINED_ON = (
    "The model was trained on these people, to judge by their content, id or person. If the same ids mean other people "
    "here, pass --other_people."
)


@dataclass(frozen=True)
class Evaluation:
    """What `Experiment.evaluate` found.

    Attributes:
        predictions: A table with the columns of a run folder's `predictions.csv`, and `warning`.
        metrics: The figures by variant, split and metric, as an experiment has them. The only split is `test`.
        path: The folder that the report went to, or None if nothing was written.
    """

    predictions: pd.DataFrame
    metrics: dict[str, Any]
    path: epath.Path | None
    _summary: Summary = dataclasses.field(repr=False)

    def summary(self) -> str:
        """Returns the main metrics beside the baselines', as a table for a terminal."""
        return self._summary.text()

    def _repr_html_(self) -> str:
        return self._summary.html()


def evaluate(
    study: Study,
    source: Source,
    output: str | Path | None,
    variant: str | None,
    overrides: Mapping[str, Any] | None,
    other_people: bool,
) -> Evaluation:
    """Scores a model on the examples that are new to it. `Experiment.evaluate` describes the arguments."""
    destination = _open_output(output, source) if output else None
    variant = serving.chosen_variant(study, variant)
    config = serving.config_for_input(study, variant, overrides, labelled=True)
    corpus = study.method.read_new(study, NewInput(source, variant, config, labelled=True))
    statement.show(corpus.examples.account)
    screened = screening.screen(study, variant, config, corpus)
    is_scored, left_out = _scored_rows(study, variant, corpus, screened, other_people)

    variants = [name for name in study.with_baselines(variant) if study.method.can_apply(name, corpus)]
    rules = {name: serving.prediction_rule(study, name) for name in variants}
    predicted = {name: serving.predicted(study, name, rules[name], config, corpus, is_scored) for name in variants}
    tables = [mean.rows(is_scored).long().assign(variant=name) for name, (mean, _) in predicted.items()]
    predictions = pd.concat(tables, ignore_index=True).assign(seed=0, fold=0, split="test")[list(COLUMNS)]
    warnings = pd.Series(screened.column, corpus.examples.ids)
    predictions["warning"] = warnings[predictions.id].to_numpy()
    thresholds = {run_name(name, 0, 0): rules[name].thresholds for name in variants}
    outcome = study.outcome(variant).with_thresholds(rules[variant].thresholds)
    baselines = [split_name(name)[0] for name in variants[1:]]
    examples = joining_copies(corpus).table()
    results = Results(predictions, examples[is_scored], outcome, baselines, thresholds=thresholds)

    metrics, synthetic = results.metrics(), study.folder.manifest["synthetic"]
    remarks = [*left_out, *([headline(results)] if baselines else []), *filter(None, [rules[variant].note])]
    headings = {"test": "Results of the frozen models here."}
    summary = Summary(metrics, results.outcome.headline, headings, remarks, synthetic)
    if destination is None:
        return Evaluation(predictions, metrics, None, summary)

    _, by_model = predicted[variant]
    report = _report(study, corpus, results, remarks, rules[variant], by_model[:, is_scored])
    version = {"format_version": FORMAT_VERSION}
    figures = {"statistics_version": STATISTICS_VERSION, "synthetic": synthetic, "variants": metrics}
    files = {
        "evaluation.json": as_json(version | {"variant": variant, "warnings": left_out}),
        "predictions.csv": as_csv(predictions),
        "examples.csv": as_csv(examples.assign(warning=screened.column)),
        "metrics.json": as_json(version | figures),
    }
    destination.write_folder(files | report)
    return Evaluation(predictions, metrics, destination.path, summary)


def _open_output(output: str | Path, source: Source) -> Output:
    """Checks that a folder may take the evaluation, before any work is done."""
    path = Path(output)
    require(not (path / "config.json").exists(), f"output: {path} holds a run or a model. Choose another folder.")
    require(not path.is_file(), f"output: {path} is a file. Name a folder.")
    return Output(output, "evaluate", [] if isinstance(source, pd.DataFrame) else [source])


def _scored_rows(
    study: Study, variant: str, corpus: Corpus, screened: screening.Screening, other_people: bool
) -> tuple[np.ndarray, list[str]]:
    """Marks the examples that the figures come from, and says in sentences which are left out or unusual."""
    is_labelled = corpus.usable & np.array(corpus.examples.labelled)
    require(is_labelled.any(), "input: no example has a label that the model knows.")
    reasons = screened.reasons.copy()
    reasons[was_trained_on(study, variant, corpus, other_people)] = _TRAINED_ON
    is_scored = is_labelled & (reasons == "")
    left_out = [
        f"{count:,} of {is_labelled.sum():,} labelled examples are left out. {reason}"
        for reason, count in Counter(reasons[is_labelled & ~is_scored]).items()
    ]
    require(is_scored.any(), f"input: nothing is left to evaluate. {' '.join(left_out)}")
    for warning, count in Counter(filter(None, screened.warnings[is_scored])).items():
        left_out.append(f"{count:,} of the {is_scored.sum():,} examples that are scored have a warning. {warning}")
    for sentence in left_out:
        say(sentence)
    return is_scored, left_out


def _report(
    study: Study, corpus: Corpus, results: Results, remarks: list[str], rule: PredictionRule, by_model: ByModel
) -> dict[str, bytes]:
    """Returns the files of the report on the other site, by name."""
    folder, variant = study.folder, results.reported
    truth = corpus.truth()
    labels = pd.DataFrame(truth.truth, truth.ids, list(truth.targets)).loc[results.examples.index]
    coverage = results.sample(variant).estimates(results.outcome.coverage(by_model, rule)) if rule.level else {}
    findings = external.SiteFindings(
        folder=folder,
        results=results,
        examples=corpus.examples,
        remarks=remarks,
        expected=study.expected_metrics(variant)[study.split],
        training_profile=serving.training_profile(study, variant),
        site_profile=profile(results.examples, labels, folder.scale),
        level=rule.level,
        coverage=coverage,
    )
    title = f"{folder.config.method.upper()} on another corpus"
    with charts.style():
        sections = list(external.sections(findings))
        return report_files(title, folder.manifest["synthetic"], sections, Redactor(folder.config))
