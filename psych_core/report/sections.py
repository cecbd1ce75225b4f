"""The sections that every report has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psych_core.errors import require
from psych_core.evaluation.comparison import paired_difference, read_foreign
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import Fitter, confound_predictions, groups_of, subgroup_columns
from psych_core.fields import dotted
from psych_core.report import charts
from psych_core.report.page import Element, Figure, Section, Table
from psych_core.runs.folder import RunFolder, mean_and_sd
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say

_FEW_PEOPLE = 30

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
        first, *others = (
            (title, mean_and_sd(metrics[name]) if name in metrics else "–") for name, title in titles.items()
        )
        rows.append(
            dict([(label, variant), first, ("95% interval", _span(*metrics[next(iter(titles))]["interval"])), *others])
        )
    return pd.DataFrame(rows)


def result(folder: RunFolder, titles: Mapping[str, str], caption: str, notes: Sequence[str] = ()) -> Section:
    """The headline, in words, as a table and as a chart."""
    results, found = folder._results, summaries(folder)
    metric, title = next(iter(results.scorer.headline.items()))
    elements: list[Element] = [f"Failed, and left out: {name}." for name in folder.manifest["failed"]]
    for variant in results.models[:1]:
        rivals = [name for name in found if name not in results.models and _comparable(results, name, variant)]
        best = (max if results.scorer.higher_is_better else min)(rivals, key=lambda name: found[name][metric]["mean"])
        difference = paired_difference(results, variant, best, metric)
        verdict = {"within noise": "within noise of", "better": "better than", "worse": "worse than"}
        elements.append(
            f"On {difference.people:,} {results.split} people, {variant} has a {title} of "
            f"{found[variant][metric]['mean']:.3f}. That is "
            f"{verdict[difference.verdict(results.scorer.higher_is_better)]} the best reference, {best}, at "
            f"{found[best][metric]['mean']:.3f} (95% interval of the difference: {_span(*difference[2:])})."
            + " With so few people, the intervals are if anything too narrow."
            * (difference.people < _FEW_PEOPLE)
        )
    method = f" Mean ± SD over {len(folder.config.seeds)} seed(s); the interval is from a bootstrap over people."
    is_reference = [variant not in results.models for variant in found]
    chart = charts.intervals({name: metrics[metric] for name, metrics in found.items()}, is_reference, title)
    elements += [
        *notes,
        Table("results", f"{caption} on the {results.split} split.{method}", metric_table(found, titles)),
    ]
    return Section(
        "Result", [*elements, Figure("results", f"The {title} and its 95% interval. References are grey.", chart)]
    )


def differences(folder: RunFolder) -> Section:
    """The main variant against every other that has the same targets; in a sweep, within each arm as well."""
    results = folder._results
    pairs = [(main_variant(folder), other) for other in results.by_variant if results.models]
    for variant in results.models:
        name, suffix = split_name(variant)
        if name == split_name(main_variant(folder))[0] and suffix:
            pairs += [(variant, other) for other in results.by_variant if split_name(other)[1] == suffix]
    pairs = [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1] and _comparable(results, *pair)]
    return Section("Differences", [_difference_table("differences", results, pairs)] if pairs else [])


def main_variant(folder: RunFolder) -> str:
    """The variant that the detailed figures show: the first `full` one, or else the first."""
    return min(folder.variants, key=lambda variant: split_name(variant)[0] != "full")


def sweep(folder: RunFolder, caption: str) -> Section:
    """Each swept value's dev and test result. A setting is to be chosen by the first."""
    results, rows = folder._results, []
    (metric, title), dev, test = (
        next(iter(results.scorer.headline.items())),
        summaries(folder, "dev"),
        summaries(folder),
    )
    for entry in folder.config.sweep:
        field = entry.partition("=")[0].strip()
        for variant in results.models:
            name, suffix = split_name(variant)
            if not suffix or suffix.startswith(f"[{field}="):
                value = suffix[len(field) + 2 : -1] or f"{dotted(folder.config)[field]} (as configured)"
                scores = {f"dev {title}": dev[variant][metric], f"{results.split} {title}": test[variant][metric]}
                rows.append(
                    {"field": field, "value": value, "variant": name} | {k: mean_and_sd(v) for k, v in scores.items()}
                )
    return Section(
        "Sweep", [Table("sweep", f"{caption} Choose a setting by its dev result.", pd.DataFrame(rows))] if rows else []
    )


def comparisons(folder: RunFolder, sources: Sequence[str | Path], total: str | None = None) -> Section:
    """Other models' predictions, scored against this run's truth on the people that both have."""
    split, scorer, elements = folder._results.split, folder._results.scorer, list[Element]()
    for index, source in enumerate(sources, 1):
        foreign = read_foreign(source, folder.predictions, split, total)
        results = Results(pd.concat([folder.predictions, foreign.rows]), folder.examples, scorer)
        theirs = [name for name in foreign.rows.variant.unique() if results.ids(name, split)]
        pairs = [
            (ours, other)
            for ours in folder.variants[:5]
            for other in theirs
            if total or _comparable(results, ours, other)
        ]
        require(pairs, f"compare: {source} has other classes than this run.")
        notes = [
            f"{len(ids):,} ids are only in {side}, and are left out: {', '.join(ids)}."
            for side, ids in (("this run", foreign.only_ours), (foreign.name, foreign.only_theirs))
            if ids
        ]
        notes += [f"{foreign.name} has another truth for {foreign.other_truth} ids; this run's is used."] * bool(
            foreign.other_truth
        )
        shared = results.ids(folder.variants[0], split) & results.ids(theirs[0], split)
        found = {name: results.tally(name, split, shared).summary() for name in dict.fromkeys(np.ravel(pairs).tolist())}
        table = Table(
            f"comparison_{index}",
            f"{foreign.name} and this run, on the ids in both.",
            metric_table(found, scorer.headline),
        )
        paired = _difference_table(f"comparison_{index}_differences", results, pairs)
        elements += [*notes, table, paired]
        say("\n".join([*notes, paired.frame.round(3).to_string(index=False)]))
    return Section("Other models", elements)


def subgroups(folder: RunFolder, fit: Fitter, targets: Sequence[str]) -> Section:
    """The main variant's result in each subgroup, and the confound check for `targets`."""
    results, variant, found = folder._results, main_variant(folder), {}
    headline = dict(list(results.scorer.headline.items())[:1])
    examples = results.examples.loc[sorted(results.ids(variant, results.split))]
    for column in subgroup_columns(examples):
        for group, members in examples.groupby(groups_of(results.examples[column])):
            label = f"{column}: {group} ({members.person.nunique()} people)"
            found[label] = results.tally(variant, results.split, members.index).summary()
    elements: list[Element] = (
        [Table("subgroups", f"{variant} by subgroup.", metric_table(found, headline, "subgroup"))] if found else []
    )

    truth = folder._truth[list(targets)]
    truth = truth[truth.sum(axis=1) > 0] if len(targets) > 1 else truth  # Only the variant's own classes.
    confounds = Results(
        pd.concat(confound_predictions(results, truth, folder.splits, fit)), folder.examples, results.scorer
    )
    found = {name: confounds.tally(name, results.split).summary() for name in confounds.by_variant}
    own = summaries(folder)
    constant = next(name for name in own if name not in results.models and _comparable(results, name, variant))
    caption = (
        "Confound check: a linear model that sees only these columns, on the same splits. The nearer it comes to "
        f"{variant}, the more of that result may be due to who was recorded."
    )
    table = metric_table(found | {name: own[name] for name in (constant, variant)}, headline, "predicted from")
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


def _difference_table(name: str, results: Results, pairs: Sequence[tuple[str, str]]) -> Table:
    metric, title = next(iter(results.scorer.headline.items()))
    found = [paired_difference(results, *pair, metric) for pair in pairs]
    rows = [
        (*pair, one.people, one.value, _span(one.low, one.high), one.verdict(results.scorer.higher_is_better))
        for pair, one in zip(pairs, found, strict=True)
    ]
    caption = f"Paired differences in {title}. The intervals are not corrected for making several comparisons."
    return Table(
        name,
        caption,
        pd.DataFrame(rows, columns=["variant", "against", "people", "difference", "95% interval", "variant is"]),
    )


def _comparable(results: Results, first: str, second: str) -> bool:
    return results.targets(first) == results.targets(second)


def _span(low: float, high: float) -> str:
    return "–" if pd.isna(low) else f"{low:.3f} to {high:.3f}"
