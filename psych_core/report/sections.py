"""The sections that every report has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from psych_core.estimators.sweeps import split_name
from psych_core.evaluation import disclosure
from psych_core.evaluation.comparison import on_shared_examples, paired_difference, span
from psych_core.evaluation.results import Results, summarised
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.evaluation.subgroups import subgroups as subgroups_of
from psych_core.report import charts
from psych_core.report.findings import Findings, Summaries
from psych_core.report.page import Element, Figure, Section, Table
from psych_core.report.subgroup_tables import WHY_ABSENT
from psych_core.report.summary import mean_and_sd
from psych_core.runs.sharing import LOCAL_MODEL, shareable_counts
from psych_core.runtime.folders import names_a_folder


def metric_table(
    summaries: Mapping[str, dict[str, Any]], titles: Mapping[str, str], label: str = "variant"
) -> pd.DataFrame:
    """Returns a table with a row for each summary: each metric's mean ± SD, and the first metric's 95% interval.

    `titles` maps the metrics to show to their column heads, and `label` is the head of the first column.
    """
    rows = []
    for variant, metrics in summaries.items():
        cells = [(title, mean_and_sd(metrics[name]) if name in metrics else "–") for name, title in titles.items()]
        cells.insert(1, ("95% interval", span(*metrics[next(iter(titles))]["interval"])))
        rows.append({label: variant} | dict(cells))
    return pd.DataFrame(rows)


def result(findings: Findings, titles: Mapping[str, str] | None = None, in_paper: str = "") -> Section:
    """Returns the section with the main result in words, as a table and as a chart.

    `titles` names the metrics for the table, in place of the outcome's headline metrics.
    """
    folder, results, summaries = findings.folder, findings.results, findings.summaries()
    metric, title = next(iter(results.outcome.headline.items()))
    elements: list[Element] = [*findings.remarks]
    if len(results.models) > 1:
        elements.append(
            f"predict, evaluate and export use {results.described}. The differences, plots and subgroups below "
            f"describe {results.reported}."
        )
    caption = (
        f"Each variant and baseline on the {results.split} split. Mean ± SD over {len(folder.config.seeds)} "
        "seed(s); the interval is over people."
    )
    is_baseline = [variant in results.baselines for variant in summaries]
    chart = charts.intervals({name: metrics[metric] for name, metrics in summaries.items()}, is_baseline, title)
    elements.append(Table("results", caption, metric_table(summaries, titles or results.outcome.headline), in_paper))
    elements.append(Figure("results", f"The {title} and its 95% interval. Baselines are grey.", chart))
    return Section("Result", elements)


def differences(findings: Findings) -> Section:
    """Returns the section that compares each model with its best baseline, and the reported model with the others."""
    folder, results = findings.folder, findings.results
    best = results.reported
    others = [variant for variant in results.models if variant != best]
    pairs = [(variant, results.best_baseline(variant)) for variant in (best, *others)]
    caption = "Each variant against the best baseline" + (
        " in the same arm of the sweep." if folder.config.sweep else "."
    )
    tables = [difference_table("differences", caption, results, pairs)]
    pairs = [(best, other) for other in others if results.comparable(best, other)]
    if pairs:
        caption = f"The variant {best} against each of the other variants."
        tables.append(difference_table("differences_of_variants", caption, results, pairs))
    return Section("Differences", tables)


def sweep(findings: Findings, in_paper: str = "") -> Section:
    """Returns the section with each swept value's development and test result. It is empty without a sweep."""
    folder, results = findings.folder, findings.results
    metric, title = next(iter(results.outcome.headline.items()))
    rows = []
    for entry in folder.config.sweep:
        field = entry.partition("=")[0].strip()
        for variant in results.models:
            name, suffix = split_name(variant)
            if not suffix or suffix.startswith(f"[{field}="):
                value = suffix[len(field) + 2 : -1] or "as configured"
                row = {"field": field, "value": value, "variant": name}
                for split in ("dev", results.split):
                    row[f"{split} {title}"] = mean_and_sd(findings.metrics[variant][split][metric])
                rows.append(row)
    caption = "One setting changed at a time. Choose a setting by its development (dev) result."
    return Section("Sweep", [Table("sweep", caption, pd.DataFrame(rows), in_paper)] if rows else [])


def comparisons(findings: Findings) -> Section:
    """Returns the section that compares other models' predictions with this run's, on the people that both have."""
    elements: list[Element] = []
    for number, (name, results, pairs, foreign) in enumerate(findings.comparisons, 1):
        for side, ids in (("this run", foreign.only_ours), (name, foreign.only_theirs)):
            if ids:
                elements.append(f"{len(ids):,} ids are only in {side}, and are left out.")
        if foreign.other_truth:
            elements.append(f"{name} has different labels for {foreign.other_truth} ids; this run's labels are used.")
        summaries: Summaries = {}
        for pair in pairs:
            for variant, sample in zip(pair, on_shared_examples(results, *pair), strict=True):
                summaries[variant] = summaries.get(variant) or summarised(sample, results.outcome)
        caption = f"This run and {name}, on the ids in both."
        elements.append(Table(f"comparison_{number}", caption, metric_table(summaries, results.outcome.headline)))
        elements.append(
            difference_table(f"comparison_{number}_differences", f"This run against {name}.", results, pairs)
        )
    return Section("Other models", elements)


def by_subgroup(results: Results, variant: str) -> list[Element]:
    """Returns the table of a variant's main metric in each subgroup, as a list that is empty without subgroups."""
    sample = results.sample(variant)
    groups = subgroups_of(results.examples, sample.ids)
    if not groups:
        return []
    if isinstance(results.outcome, ScaleOutcome):
        shown = disclosure.for_total_error(groups, sample)
    else:
        shown = disclosure.for_class_average(groups, sample)
    metric, title = next(iter(results.outcome.headline.items()))
    if not shown:
        return [f"The {title} of {variant} by subgroup is not shown. {WHY_ABSENT}"]
    caption = f"{variant} by subgroup."
    if len(shown) < len(groups):
        caption += f" {WHY_ABSENT}"
    summaries = {group.label: summarised(sample.among(group.ids), results.outcome) for group in shown}
    return [Table("subgroups", caption, metric_table(summaries, {metric: title}, "subgroup"))]


def subgroups(findings: Findings) -> Section:
    """Returns the section with each subgroup's result."""
    return Section("Subgroups", by_subgroup(findings.results, findings.results.reported))


def learning_curves(histories: Sequence[Sequence[dict[str, Any]]], caption: str, dev_label: str) -> Figure:
    """Returns a figure of the training loss and the development score by epoch, with a line for each run."""
    series = {"loss": "training loss", "dev": dev_label}
    figure, axes = charts.panels(len(series), width=4.2)
    for panel, (key, label) in zip(axes, series.items(), strict=True):
        for history in histories:
            values = [logs.get(key, np.nan) for logs in history]
            panel.plot(np.arange(1, len(values) + 1), values, ".-", markersize=2, color=charts.COLOURS[0], alpha=0.6)
        panel.set(xlabel="epoch", ylabel=label)
    return Figure("learning_curves", caption, figure)


def encoder_names(manifest: Mapping[str, Any]) -> list[str]:
    """Returns the names of a run's encoders, without the path of a local one."""
    names = (name.partition(" (")[0] for name in manifest["encoder_hashes"])
    return list(dict.fromkeys(LOCAL_MODEL if names_a_folder(name) else name for name in names))


def provenance(findings: Findings) -> Section:
    """Returns the section that lists the data, software versions and devices needed to repeat the run."""
    manifest = findings.folder.manifest
    facts = (
        {name: manifest[name] for name in ("source", "data_hash", "precision")}
        | shareable_counts(manifest["counts"])
        | manifest["versions"]
    )
    facts |= {
        "devices": f"{len(manifest['devices'])} x {manifest['devices'][0]}",
        "encoders": ", ".join(encoder_names(manifest)),
    }
    table = pd.DataFrame({"property": list(facts), "value": [str(value) for value in facts.values()]})
    return Section("This run", [Table("run", "The corpus and the software. config.json has every setting.", table)])


def difference_table(name: str, caption: str, results: Results, pairs: Sequence[tuple[str, str]]) -> Table:
    """Returns the table of the paired difference in the main metric for each pair of variants."""
    title = next(iter(results.outcome.headline.values()))
    rows = []
    for pair in pairs:
        difference = paired_difference(results, *pair)
        verdict = difference.verdict(results.outcome.higher_is_better)
        rows.append((*pair, difference.people, difference.value, span(difference.low, difference.high), verdict))
    caption += f" Paired differences in {title}; the intervals are not corrected for making several comparisons."
    columns = ["variant", "against", "people", "difference", "95% interval", "conclusion"]
    return Table(name, caption, pd.DataFrame(rows, columns=columns))
