"""The report's sections on who was studied, on shortcuts, and on what is left of the result after the covariates."""

import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.evaluation import blind, matching
from psych_core.evaluation.comparison import span
from psych_core.evaluation.differences import Difference
from psych_core.evaluation.estimates import only
from psych_core.evaluation.shortcuts import CONSTANT, TOGETHER, Shortcuts
from psych_core.evaluation.subgroups import groups_of, shown_groups
from psych_core.report.findings import Findings
from psych_core.report.page import Element, Section, Table, estimates_table, single_estimates_table


def characteristics(findings: Findings) -> Table:
    """Returns the table of the whole sample's size and covariates. It describes no group of only a few people."""
    examples, covariates = findings.results.examples, findings.shortcuts.covariates
    rows = [("people", f"{examples.person.nunique():,}"), ("examples", f"{len(examples):,}")]
    for name, values in covariates.items():
        if values.dtype.kind != "f":
            shares = shown_groups(groups_of(examples[name]), examples.person).value_counts()
            rows += [
                (f"{name}: {group}", f"{count:,} ({count / len(examples):.0%})") for group, count in shares.items()
            ]
        elif examples.person[values.notna()].nunique() >= SMALLEST_GROUP:
            rows.append((f"{name}, mean (SD)", f"{values.mean():.1f} ({values.std():.1f})"))
    caption = "The whole sample. A covariate is counted once for each example."
    return Table("sample", caption, pd.DataFrame(rows, columns=["characteristic", "value"]))


def shortcuts(findings: Findings) -> Section:
    """Returns the section that sets the model beside each blind baseline."""
    compared = findings.shortcuts
    rows = {}
    for name, standing in compared.standings.items():
        rows[name] = {
            compared.title: standing.estimate,
            "against guessing": "" if name == CONSTANT else _in_words(compared, standing.over_constant),
            "the model against it": _in_words(compared, standing.of_model),
        }
    of_model = _in_words(compared, compared.model_over_constant)
    rows[findings.results.reported] = {
        compared.title: compared.model,
        "against guessing": of_model,
        "the model against it": "",
    }
    caption = (
        "Linear models that see nothing of what the participant said or how, on the model's people and folds. "
        "A long pause or a short interview can be a real symptom, so a good figure here does not make the model wrong."
    )
    elements: list[Element] = [estimates_table("confounds", caption, "predicted from", rows)]
    if compared.has(blind.COVARIATES):
        elements += [_added_value(compared), *_with_covariates_equal(findings)]
    return Section("Shortcuts and confounds", elements)


def _in_words(compared: Shortcuts, difference: Difference) -> str:
    return f"{difference.verdict(compared.higher_is_better)} ({span(difference.low, difference.high)})"


def _added_value(compared: Shortcuts) -> Table:
    together, difference = compared.added_value
    rows = {
        "the covariates": {compared.title: compared.standings[blind.COVARIATES].estimate, "against the covariates": ""},
        TOGETHER: {compared.title: together, "against the covariates": _in_words(compared, difference)},
    }
    caption = "What the model adds to the covariates. The two are combined within each fold, without its test examples."
    return estimates_table("added_value", caption, "predicted from", rows)


def _with_covariates_equal(findings: Findings) -> list[Element]:
    """Returns the partial correlation for a scale, and for classes the results and the balance of matched people."""
    results, covariates = findings.results, findings.shortcuts.covariates
    sample = results.sample(results.reported)
    if findings.folder.scale:
        caption = "The correlation of the predicted with the true total, before and after allowing for the covariates."
        return [
            single_estimates_table(
                "partial_correlation", caption, "statistic", matching.partial_correlation(sample, covariates)
            )
        ]
    rows, balance = {}, []
    for matched in matching.matched_people(sample, covariates):
        label = " against ".join(matched.classes)
        estimates = matched.sample.estimates(only(results.outcome.metrics, "macro_f1"), ["macro_f1"])
        rows[label] = {"pairs": matched.pairs, "macro-F1": estimates["macro_f1"]}
        balance += [(label, name, *differences) for name, differences in matched.balance.items()]
    if not rows:
        return [f"Fewer than {SMALLEST_GROUP} pairs of people can be matched on the covariates, so none are compared."]
    caption = (
        "The same held-out predictions, for pairs of people who differ in their class, in no category, and by at most "
        f"{matching.CALIPER:g} SD in any number. Between two classes, guessing gives about 0.5."
    )
    columns = ["comparison", "covariate", "before matching", "after matching"]
    balance_caption = "The size of the standardised difference between the classes. Under 0.1 counts as balanced."
    return [
        estimates_table("matched", caption, "comparison", rows),
        Table("balance", balance_caption, pd.DataFrame(balance, columns=columns)),
    ]
