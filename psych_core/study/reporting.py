"""The verb `report`, and the summary that a terminal or a notebook shows."""

import re
from collections.abc import Sequence
from pathlib import Path

from etils import epath

from psych_core.errors import require
from psych_core.evaluation import foreign
from psych_core.evaluation.checks import WARNING
from psych_core.evaluation.comparison import headline
from psych_core.files.writing import as_json, write_whole
from psych_core.report import charts
from psych_core.report.findings import Findings
from psych_core.report.opening import opening
from psych_core.report.page import report_files
from psych_core.report.sections import difference_table
from psych_core.report.summary import Summary
from psych_core.runs import checksums
from psych_core.runs.sharing import Redactor
from psych_core.runtime.progress import say
from psych_core.study.study import Study

_REPORT_FILES = r"(tables|figures)/\w+\.\w+"


def write_report(study: Study, compare: Sequence[str | Path] = ()) -> epath.Path:
    """Writes `report.html` with its tables and figures, `metrics.json` and `checks.json`. Returns its path."""
    folder, results = study.folder, study.results
    makers = study.method.sections(folder)
    findings = Findings(
        folder=folder,
        results=results,
        metrics=study.reported_metrics,
        remarks=remarks(study),
        facts=study.facts_of(results.described if results.models else ""),
        comparisons=[_compared(study, source, f"other {number}") for number, source in enumerate(compare, 1)],
        checks=study.checks,
        compared=study.shortcuts if results.models else None,
    )
    title = f"{folder.config.method.upper()} on {folder.manifest['source']}"
    with charts.style():
        sections = [make(findings) for make in (makers if results.models else makers[:1])]
        files = report_files(
            title,
            folder.manifest["synthetic"],
            sections,
            Redactor(folder.config),
            opening(findings) if results.models else None,
        )
    files["checks.json"] = as_json([check._asdict() for check in study.checks])
    files["metrics.json"] = as_json(study.figures)
    for name, content in files.items():
        write_whole(folder.path / name, content)
    outdated = {name for name in checksums.recorded(folder.path) if re.fullmatch(_REPORT_FILES, name)} - set(files)
    for name in outdated:
        (folder.path / name).unlink(missing_ok=True)
    checksums.record(folder.path, files, removed=outdated)
    return folder.path / "report.html"


def summary_of(study: Study) -> Summary:
    """Returns the main metrics and the remarks. A sweep's dev results come first, since they choose a setting."""
    folder, config = study.folder, study.folder.config
    folds = f", {config.folds} folds" if config.folds else ""
    headings = {"dev": "Results on the dev split. Choose a setting by these."} if config.sweep else {}
    headings[study.split] = f"Results on the {study.split} split: mean ± SD over {len(config.seeds)} seed(s){folds}."
    sentences = [] if folder.is_export else remarks(study)
    sentences += [
        f"Warning ({check.name}): {check.message}" for check in study.stored_checks if check.status == WARNING
    ]
    return Summary(study.reported_metrics, study.outcome().headline, headings, sentences, folder.manifest["synthetic"])


def remarks(study: Study) -> list[str]:
    """Returns the result in words, with what a reader has to know of it."""
    folder, models = study.folder, study.results.models
    sentences = [f"{name} failed, so that seed has no figure for the variant." for name in folder.manifest["failed"]]
    if models:
        sentences.append(headline(study.results))
    if models and folder.config.final:
        sentences.append("A final model was fitted on everybody. It has no test of its own: expect these errors.")
    notes = (study.method.note(study, variant) for variant in models)
    return [*sentences, *filter(None, notes)]


def _compared(study: Study, source: str | Path, name: str) -> foreign.Comparison:
    """Pairs another model's predictions with this run's. Only the terminal is told its path and any ids."""
    require(study.results.models, f"compare: every run in {study.folder.path} failed, so there is nothing to compare.")
    comparison = foreign.compare(study.results, study.folder.predictions, source, name)
    require(
        not study.folder.manifest["ids_are_rows"]
        or (comparison.foreign.has_truth and not comparison.foreign.other_truth),
        f"compare: this run knows its examples only by their row numbers, and no column truth shows that {source} has "
        "the same rows. Give the corpus a column id.",
    )
    say(f"In the report, {source} is called {name}.")
    for side, ids in (("this run", comparison.foreign.only_ours), (name, comparison.foreign.only_theirs)):
        if ids:
            say(f"{len(ids):,} ids are only in {side}, and are left out: {', '.join(ids)}.")
    if comparison.foreign.other_truth:
        say(f"{name} has another truth for {comparison.foreign.other_truth} ids; this run's is used.")
    say(difference_table("", "", comparison.results, comparison.pairs).frame.round(3).to_string(index=False))
    return comparison
