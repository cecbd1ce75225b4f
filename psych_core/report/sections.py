"""The sections that every report has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psych_core.errors import require
from psych_core.evaluation.comparison import on_shared_examples, paired_difference, read_foreign, span
from psych_core.evaluation.results import Results, summarised
from psych_core.evaluation.subgroups import Fitter, confound_predictions
from psych_core.evaluation.subgroups import subgroups as subgroups_of
from psych_core.report import charts
from psych_core.report.page import Element, Figure, Section, Table
from psych_core.runs.folder import RunFolder
from psych_core.runs.sharing import LOCAL_MODEL, shareable_counts
from psych_core.runs.summary import mean_and_sd
from psych_core.runs.sweeps import split_name
from psych_core.runtime.folders import names_a_folder
from psych_core.runtime.progress import say

_MOST_COMPARED = 5

Summaries = dict[str, dict[str, Any]]  # By variant and metric.


def summaries(folder: RunFolder, split: str | None = None) -> Summaries:
    """Each variant's metrics for a split; by default the reported one."""
    split = split or folder._results.split
    return {variant: splits[split] for variant, splits in folder._with_the_choice.items() if split in splits}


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
        elements.append(
            f"predict, evaluate and export use {results.described}. The differences, plots and subgroups below "
            f"describe {results.reported}."
        )
    caption += (
        f" on the {results.split} split. Mean ± SD over {len(folder.config.seeds)} seed(s); the interval is over "
        "people."
    )
    is_reference = [variant in results.references for variant in found]
    chart = charts.intervals({name: metrics[metric] for name, metrics in found.items()}, is_reference, title)
    elements.append(Table("results", caption, metric_table(found, titles), in_paper))
    elements.append(Figure("results", f"The {title} and its 95% interval. References are grey.", chart))
    return Section("Result", elements)


def differences(folder: RunFolder) -> Section:
    """Every model against its arm's best reference, the best on dev first; then that one against the other models."""
    results = folder._results
    best = results.reported
    others = [variant for variant in results.models if variant != best]
    pairs = [(variant, results.best_reference(variant)) for variant in (best, *others)]
    caption = "Each variant against the best reference" + (" of its own arm." if folder.config.sweep else ".")
    tables = [_difference_table("differences", caption, results, pairs)]
    if pairs := [(best, other) for other in others if results.comparable(best, other)]:
        tables.append(
            _difference_table(
                "differences_of_variants", f"The other variants, and {best} against each.", results, pairs
            )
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
                value = suffix[len(field) + 2 : -1] or "as configured"
                row = {"field": field, "value": value, "variant": name}
                for split in ("dev", results.split):
                    row[f"{split} {title}"] = mean_and_sd(folder.metrics[variant][split][metric])
                rows.append(row)
    caption = "One setting changed at a time. Choose a setting by its dev result."
    return Section("Sweep", [Table("sweep", caption, pd.DataFrame(rows), in_paper)] if rows else [])


def comparisons(folder: RunFolder, sources: Sequence[str | Path], total: str | None = None) -> Section:
    """Other models' predictions, scored against this run's truth on the people that both have."""
    ours = folder._results
    split, scorer = ours.split, ours.scorer
    chosen = list(dict.fromkeys([ours.reported, *ours.models]))[:_MOST_COMPARED]
    own_rows = pd.concat(
        predictions.long().assign(variant=variant, seed=seed, fold=fold, split=part)
        for variant in chosen
        for (seed, fold), splits in ours.runs_of(variant).items()
        for part, predictions in splits.items()
    )
    elements: list[Element] = []
    for index, source in enumerate(sources, 1):
        name = f"other {index}"  # A path may hold a patient's name, so only the terminal shows it.
        foreign = read_foreign(source, name, folder.predictions, split, total)
        results = Results(pd.concat([own_rows, foreign.rows]), folder.examples, scorer)
        theirs = [variant for variant in foreign.rows.variant.unique() if results.ids(variant, split)]
        pairs = [(one, other) for one in chosen for other in theirs if total or results.comparable(one, other)]
        require(pairs, f"compare: {source} has other classes than this run.")
        say(f"In the report, {source} is called {name}.")
        for side, ids in (("this run", foreign.only_ours), (name, foreign.only_theirs)):
            if ids:
                elements.append(f"{len(ids):,} ids are only in {side}, and are left out.")
                say(f"{len(ids):,} ids are only in {side}, and are left out: {', '.join(ids)}.")
        if foreign.other_truth:
            elements.append(f"{name} has another truth for {foreign.other_truth} ids; this run's is used.")
            say(str(elements[-1]))
        found: Summaries = {}
        for pair in pairs:
            for variant, sample in zip(pair, on_shared_examples(results, *pair), strict=True):
                found[variant] = found.get(variant) or summarised(sample, scorer)
        caption = f"This run and {name}, on the ids in both."
        paired = _difference_table(f"comparison_{index}_differences", f"This run against {name}.", results, pairs)
        elements += [Table(f"comparison_{index}", caption, metric_table(found, scorer.headline)), paired]
        say(paired.frame.round(3).to_string(index=False))
    return Section("Other models", elements)


def by_subgroup(results: Results, variant: str) -> list[Element]:
    """The main metric in each subgroup, if there are any."""
    sample = results.sample(variant)
    groups = subgroups_of(results.examples, sample.ids)
    found = {label: summarised(sample.among(ids), results.scorer) for label, ids in groups.items()}
    titles = dict([next(iter(results.scorer.headline.items()))])
    return [Table("subgroups", f"{variant} by subgroup.", metric_table(found, titles, "subgroup"))] if found else []


def subgroups(folder: RunFolder, fit: Fitter, targets: Sequence[str]) -> Section:
    """The result in each subgroup, and the confound check for `targets`."""
    results = folder._results
    variant = results.reported
    titles = dict([next(iter(results.scorer.headline.items()))])
    elements = by_subgroup(results, variant)

    truth = folder._truth[list(targets)]
    truth = truth[truth.sum(axis=1) > 0] if len(targets) > 1 else truth  # Only the variant's own classes.
    confounds = Results(
        pd.concat(confound_predictions(results, truth, folder.splits, fit)), folder.examples, results.scorer
    )
    found = {name: confounds.summary(name, results.split) for name in confounds.by_variant}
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


def encoder_names(manifest: Mapping[str, Any]) -> list[str]:
    """Returns the names of a run's encoders, without the path of a local one."""
    names = (name.partition(" (")[0] for name in manifest["encoder_hashes"])
    return list(dict.fromkeys(LOCAL_MODEL if names_a_folder(name) else name for name in names))


def provenance(folder: RunFolder) -> Section:
    """What is needed to repeat the run."""
    manifest = folder.manifest
    facts = (
        {name: manifest[name] for name in ("source", "data_hash", "precision")}
        | shareable_counts(manifest["counts"])
        | manifest["versions"]
    )
    facts |= {
        "devices": f"{len(manifest['devices'])} x {manifest['devices'][0]}",
        "encoders": ", ".join(encoder_names(manifest)),
    }
    table = pd.DataFrame({"what": list(facts), "value": [str(value) for value in facts.values()]})
    return Section("This run", [Table("run", "The corpus and the software. config.json has every setting.", table)])


def _difference_table(name: str, caption: str, results: Results, pairs: Sequence[tuple[str, str]]) -> Table:
    title = next(iter(results.scorer.headline.values()))
    rows = []
    for pair in pairs:
        found = paired_difference(results, *pair)
        verdict = found.verdict(results.scorer.higher_is_better)
        rows.append((*pair, found.people, found.value, span(found.low, found.high), verdict))
    caption += f" Paired differences in {title}; the intervals are not corrected for making several comparisons."
    columns = ["variant", "against", "people", "difference", "95% interval", "variant is"]
    return Table(name, caption, pd.DataFrame(rows, columns=columns))
