"""The report's first screen, which says in a clinician's words what was found and whether it can be believed."""

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.errors import counted
from psych_core.evaluation import class_validity
from psych_core.evaluation.checks import OF_SHORTCUTS, WARNING
from psych_core.evaluation.comparison import paired_difference
from psych_core.evaluation.shortcuts import CONSTANT
from psych_core.report import measures
from psych_core.report.findings import Findings
from psych_core.report.page import Opening

_CHECK_TITLES = {
    "covariates": "Who they are",
    "structure": "Amount of data",
    "channel": "Recording set-up",
    "interviewer": "The interviewer",
    "quality": "Quality",
    "language": "Language",
    "duplicates": "Duplicates",
}
_SIMPLE_MODELS = {
    "mean": "giving everybody the mean score",
    "median": "giving everybody the median score",
    "majority": "always answering the commonest class",
    "tfidf": "a linear model of word counts",
    "logistic": "a logistic regression",
    "ridge": "a linear regression",
    "zero_shot": "the language model's ratings as they are",
}
_MOST_CLASSES_NAMED = 5


def opening(findings: Findings) -> Opening:
    """Returns the verdict, the answers to three questions, and each check's result."""
    answers = {
        "Who was studied": _who(findings),
        "How well the model did": _how_well(findings),
        "Against a simple model": _against_simple(findings),
    }
    if len(findings.effects):
        answers["What differs"] = measures.in_words(findings)
    checks = [(_CHECK_TITLES[check.name], check.status, check.message) for check in findings.checks]
    return Opening(*_verdict(findings), answers, checks)


def _verdict(findings: Findings) -> tuple[str, bool]:
    """Returns the sentence at the top of the report, and whether it is one of doubt."""
    shortcuts = findings.shortcuts
    warnings = [check.name for check in findings.checks if check.status == WARNING]
    rivals = [
        OF_SHORTCUTS[name].replace("the covariates", "who was studied") for name in warnings if name in OF_SHORTCUTS
    ]
    if rivals:
        return (
            f"Do not take this result at face value: it may come from {' or from '.join(rivals)}, and not the illness.",
            True,
        )
    if shortcuts.model_over_constant.verdict(shortcuts.higher_is_better) != "better":
        return "The model is not shown to be better than guessing, so do not rely on its predictions.", True
    if warnings:
        return f"The model is better than guessing, but mind the warning on {' and '.join(warnings)} below.", True
    return "The model is better than guessing, and no check found a shortcut behind that.", False


def _who(findings: Findings) -> str:
    """Says how many people were tested, with their classes or their mean total, and how they were held out."""
    results, folder = findings.results, findings.folder
    sample = results.sample(results.reported)
    truth = folder.truth.loc[sorted(sample.ids)]
    people = len(sample.people)
    size = f"{people:,} people" + (f", with {counted(len(truth), 'example')}," if len(truth) > people else "")
    if folder.scale:
        totals = truth.iloc[:, -1]
        labels = (
            f"Their mean {folder.scale.name} total was {totals.mean():.1f} (SD {totals.std():.1f})."
            if people >= SMALLEST_GROUP
            else ""
        )
    else:
        counts = truth[list(results.targets(results.reported))].sum().astype(int)
        labels = f"Examples by class: {', '.join(f'{count:,} {name}' for name, count in counts.items())}."
    ages = findings.shortcuts.covariates.get("age", pd.Series()).reindex(truth.index).dropna()
    if ages.dtype.kind == "f" and sample.person[ages.index].nunique() >= SMALLEST_GROUP:
        labels += f" The mean age was {ages.mean():.0f} (SD {ages.std():.0f})."
    everybody = folder.examples.person.nunique()
    among = f" The whole corpus has {everybody:,}." if everybody > people else ""
    if results.split == "dev":
        return f"{size} were scored. They also guided the training, so the result is optimistic.{among} {labels}"
    return f"{size} were tested by a model that had not seen them ({folder.config.design}).{among} {labels}".strip()


def _how_well(findings: Findings) -> str:
    """Gives the main result with its interval, and what guessing would give."""
    results, shortcuts = findings.results, findings.shortcuts
    metrics = findings.summaries()[results.reported]

    def with_interval(name: str, form: str) -> str:
        low, high = metrics[name]["interval"]
        interval = f" (95% interval {low:{form}} to {high:{form}})" if np.isfinite(low) else ""
        return f"{metrics[name]['mean']:{form}}{interval}"

    if findings.folder.scale:
        scale, guess = findings.scale, shortcuts.standings[CONSTANT].estimate.value
        return (
            f"The predicted total was off by {with_interval('total_mae', '.1f')} points on average, on a scale from "
            f"{scale.low.sum():g} to {(scale.low + scale.span).sum():g}. Guessing the mean is off by {guess:.1f}."
        )
    by_class = class_validity.screening(results.sample(results.reported))
    found = [
        f"{figures['sensitivity'].value:.0%} of {name}"
        for name, figures in by_class.items()
        if np.isfinite(figures["sensitivity"].value)
    ]
    recognised = f" It recognised {', '.join(found)}." if len(found) <= _MOST_CLASSES_NAMED else ""
    return (
        f"Its AUC was {shortcuts.model}, where guessing gives 0.50 and a perfect test 1.{recognised} Its macro-F1, "
        "which balances missed cases and false alarms from 0 to 1, was "
        f"{with_interval('macro_f1', '.2f')}."
    )


def _against_simple(findings: Findings) -> str:
    """Says whether the model beats the best baseline beyond noise."""
    results = findings.results
    baseline = results.best_baseline(results.reported)
    verdict = paired_difference(results, results.reported, baseline).verdict(results.outcome.higher_is_better)
    words = {"better": "did better than", "worse": "did worse than", "within noise": "is not shown to differ from"}
    title = "mean error" if findings.folder.scale else "macro-F1"
    model, simple = results.main_metric(results.reported), results.main_metric(baseline)
    described = _SIMPLE_MODELS.get(baseline.partition("[")[0], baseline)
    figures = f"{title} {model:.2f} against {simple:.2f}"
    return f"The model {words[verdict]} the best simple one, which is {described} ({figures})."
