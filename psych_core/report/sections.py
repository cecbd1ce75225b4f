"""The sections that every report has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psych_core.errors import require
from psych_core.evaluation.comparison import paired_difference, read_foreign, span
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import Fitter, confound_predictions
from psych_core.evaluation.subgroups import subgroups as subgroups_of
from psych_core.fields import dotted
from psych_core.report import charts
from psych_core.report.page import Element, Figure, Section, Table
from psych_core.runs.folder import RunFolder
from psych_core.runs.summary import mean_and_sd
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say

_MOST_COMPARED = 5

Summaries = dict[str, dict[str, Any]]  # By variant and metric.


def summaries(folder: RunFolder, split: str | None = None) -> Summaries:
    """Each variant's metrics for a split; by default the reported one."""
    split = split or folder._results.split
    return {variant: splits[split] for variant, splits in folder.metrics.items() if split in splits}


def metric_table(
    found: Mapping[str, dict[str, Any]], titles: Mapping[str, str], label: str = "variant"
) -> pd.DataFrame:
    """Mean ± SD of each metric, and the first one's interval."""
    rows = []
    for variant, metrics in found.items():
        cells = [(title, mean_and_sd(metrics[name]) if name in metrics else "–") for name, title in titles.items()]
        cells.insert(1, ("95% interval", span(*metrics[next(iter(titles))]["interval"])))
        rows.append({label: variant} | dict(cells))
    return pd.DataFrame(rows)


def result(folder: RunFolder, titles: Mapping[str, str], caption: str, in_paper: str = "") -> Section:
    """The headline, in words, as a table and as a chart."""
    results, found = folder._results, summaries(folder)
    metric, title = next(iter(results.scorer.headline.items()))
    elements: list[Element] = [*folder._remarks()]
    if len(results.models) > 1:
        elements.append(f"The differences, plots and subgroups below describe {results.best_on_dev}.")
    caption += (
        f" on the {results.split} split. Mean ± SD over {len(folder.config.seeds)} seed(s); the interval is from a "
        "bootstrap over people."
    )
    is_reference = [variant in results.references for variant in found]
    chart = charts.intervals({name: metrics[metric] for name, metrics in found.items()}, is_reference, title)
    elements.append(Table("results", caption, metric_table(found, titles), in_paper))
    elements.append(Figure("results", f"The {title} and its 95% interval. References are grey.", chart))
    return Section("Result", elements)


def differences(folder: RunFolder) -> Section:
    """Every model against its arm's best reference, the best on dev first; then that one against the other models."""
    results = folder._results
    best = results.best_on_dev
    others = [variant for variant in results.models if variant != best]
    pairs = [(variant, results.best_reference(variant)) for variant in (best, *others)]
    caption = "Each variant against the best reference" + (" of its own arm." if folder.config.sweep else ".")
    tables = [_difference_table("differences", caption, results, pairs)]
    if pairs := [(best, other) for other in others if results.comparable(best, other)]:
        tables.append(
            _difference_table("differences_of_variants", f"{best} against the other variants.", results, pairs)
        )
    return Section("Differences", tables)


def sweep(folder: RunFolder, in_paper: str) -> Section:
    """Each swept value's dev and test result. A setting is to be chosen by the first."""
    results = folder._results
    metric, title = next(iter(results.scorer.headline.items()))
    rows = []
    for entry in folder.config.sweep:
        field = entry.partition("=")[0].strip()
        for variant in results.models:
            name, suffix = split_name(variant)
            if not suffix or suffix.startswith(f"[{field}="):
                value = suffix[len(field) + 2 : -1] or f"{dotted(folder.config)[field]} (as configured)"
                row = {"field": field, "value": value, "variant": name}
                for split in ("dev", results.split):
                    row[f"{split} {title}"] = mean_and_sd(folder.metrics[variant][split][metric])
                rows.append(row)
    caption = "One setting changed at a time. Choose a setting by its dev result."
    return Section("Sweep", [Table("sweep", caption, pd.DataFrame(rows), in_paper)] if rows else [])


def comparisons(folder: RunFolder, sources: Sequence[str | Path], total: str | None = None) -> Section:
    """Other models' predictions, scored against this run's truth on the people that both have."""
    split, scorer, best = folder._results.split, folder._results.scorer, folder._results.best_on_dev
    chosen = list(dict.fromkeys([best, *folder.variants]))[:_MOST_COMPARED]
    elements: list[Element] = []
    for index, source in enumerate(sources, 1):
        foreign = read_foreign(source, folder.predictions, split, total)
        results = Results(pd.concat([folder.predictions, foreign.rows]), folder.examples, scorer)
        theirs = [name for name in foreign.rows.variant.unique() if results.ids(name, split)]
        pairs = [(ours, other) for ours in chosen for other in theirs if total or results.comparable(ours, other)]
        require(pairs, f"compare: {source} has other classes than this run.")
        notes = [
            f"{len(ids):,} ids are only in {side}, and are left out: {', '.join(ids)}."
            for side, ids in (("this run", foreign.only_ours), (foreign.name, foreign.only_theirs))
            if ids
        ]
        if foreign.other_truth:
            notes.append(f"{foreign.name} has another truth for {foreign.other_truth} ids; this run's is used.")
        shared = results.ids(best, split) & results.ids(theirs[0], split)
        found = {name: results.tally(name, split, shared).summary() for name in dict.fromkeys(np.ravel(pairs).tolist())}
        table = Table(
            f"comparison_{index}",
            f"{foreign.name} and this run, on the ids in both.",
            metric_table(found, scorer.headline),
        )
        paired = _difference_table(
            f"comparison_{index}_differences", f"This run against {foreign.name}.", results, pairs
        )
        elements += [*notes, table, paired]
        say("\n".join([*notes, paired.frame.round(3).to_string(index=False)]))
    return Section("Other models", elements)


def by_subgroup(results: Results, variant: str) -> list[Element]:
    """The main metric in each subgroup, if there are any."""
    groups = subgroups_of(results.examples, results.ids(variant, results.split))
    found = {label: results.tally(variant, results.split, ids).summary() for label, ids in groups.items()}
    titles = dict([next(iter(results.scorer.headline.items()))])
    return [Table("subgroups", f"{variant} by subgroup.", metric_table(found, titles, "subgroup"))] if found else []


def subgroups(folder: RunFolder, fit: Fitter, targets: Sequence[str]) -> Section:
    """The result of the best model on dev in each subgroup, and the confound check for `targets`."""
    results = folder._results
    variant = results.best_on_dev
    titles = dict([next(iter(results.scorer.headline.items()))])
    elements = by_subgroup(results, variant)

    truth = folder._truth[list(targets)]
    truth = truth[truth.sum(axis=1) > 0] if len(targets) > 1 else truth  # Only the variant's own classes.
    confounds = Results(
        pd.concat(confound_predictions(results, truth, folder.splits, fit)), folder.examples, results.scorer
    )
    found = {name: confounds.tally(name, results.split).summary() for name in confounds.by_variant}
    own = summaries(folder)
    constant = next(name for name in results.references if results.comparable(name, variant))
    caption = (
        "Confound check: a linear model that sees only these columns, on the same splits. The nearer it comes to "
        f"{variant}, the more of that result may be due to who was recorded."
    )
    table = metric_table(found | {name: own[name] for name in (constant, variant)}, titles, "predicted from")
    return Section("Subgroups and confounds", [*elements, Table("confounds", caption, table)])


def learning_curves(histories: Sequence[Sequence[dict[str, Any]]], caption: str, dev_label: str) -> Figure:
    """A line for each run."""
    series = {"loss": "training loss", "dev": dev_label}
    figure, axes = charts.panels(len(series), width=4.2)
    for panel, (key, label) in zip(axes, series.items(), strict=True):
        for history in histories:
            values = [logs.get(key, np.nan) for logs in history]
            panel.plot(np.arange(1, len(values) + 1), values, ".-", markersize=2, color=charts.COLOURS[0], alpha=0.6)
        panel.set(xlabel="epoch", ylabel=label)
    return Figure("learning_curves", caption, figure)


def provenance(folder: RunFolder) -> Section:
    """What is needed to repeat the run."""
    manifest = folder.manifest
    facts = (
        {name: manifest[name] for name in ("source", "data_hash", "precision")}
        | manifest["counts"]
        | manifest["versions"]
    )
    facts |= {
        "devices": f"{len(manifest['devices'])} x {manifest['devices'][0]}",
        "encoders": ", ".join(manifest["encoder_hashes"]),
    }
    table = pd.DataFrame({"what": list(facts), "value": [str(value) for value in facts.values()]})
    return Section("This run", [Table("run", "The corpus and the software. config.json has every setting.", table)])


def _difference_table(name: str, caption: str, results: Results, pairs: Sequence[tuple[str, str]]) -> Table:
    metric, title = next(iter(results.scorer.headline.items()))
    rows = []
    for pair in pairs:
        found = paired_difference(results, *pair, metric)
        verdict = found.verdict(results.scorer.higher_is_better)
        rows.append((*pair, found.people, found.value, span(found.low, found.high), verdict))
    caption += f" Paired differences in {title}; the intervals are not corrected for making several comparisons."
    columns = ["variant", "against", "people", "difference", "95% interval", "variant is"]
    return Table(name, caption, pd.DataFrame(rows, columns=columns))
