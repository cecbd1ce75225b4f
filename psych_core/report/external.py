"""The report on a frozen model at another site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.examples import Examples
from psych_core.evaluation.comparison import paired_difference, span
from psych_core.evaluation.estimates import NOT_DEFINED, Estimate
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import groups_of, shown_groups, subgroup_columns
from psych_core.evaluation.transfer import (
    FEWEST_TO_RECALIBRATE,
    RECALIBRATION_FOLDS,
    recalibrated,
    standardised_difference,
)
from psych_core.report import classes, methods, scales
from psych_core.report.page import Element, Section, Table, single_estimates_table
from psych_core.report.sections import by_subgroup, metric_table
from psych_core.runs.folder import RunFolder

_TOO_FEW = (
    f"Fewer than {SMALLEST_GROUP} people were scored, so any result could reveal something about an individual. This "
    "report is meant for sharing and therefore shows none. The results are in metrics.json and predictions.csv."
)


@dataclass(frozen=True)
class SiteFindings:
    """What `evaluate` found at another site.

    Attributes:
        folder: The run folder or the export that holds the model.
        results: The predictions of the model and its baselines for the examples that were scored.
        examples: All the examples that were read at the site.
        remarks: The result in words.
        expected: The model's held-out metrics where it was trained.
        training_profile: The size of the training corpus, and the mean and SD of its lengths and labels.
        site_profile: The same statistics for the examples that were scored.
        level: The coverage that the model's intervals or class sets were made for, or 0 without them.
        coverage: Their coverage and size at the site.
    """

    folder: RunFolder
    results: Results
    examples: Examples
    remarks: Sequence[str]
    expected: dict[str, Any]
    training_profile: dict[str, Any]
    site_profile: dict[str, Any]
    level: float
    coverage: dict[str, Estimate]


def sections(findings: SiteFindings) -> Iterator[Section]:
    """Yields the sections of the report on another site, in order."""
    results, scale = findings.results, findings.folder.scale
    variant = results.reported
    if findings.site_profile["people"] < SMALLEST_GROUP:
        yield Section("Result", [_TOO_FEW])
        yield _methods(findings)
        return
    summaries = {name: results.summary(name) for name in results.by_variant}
    summaries[f"{variant}, where it was trained"] = findings.expected
    caption = "The frozen model and its baselines at this site, and its held-out result where it was trained."
    table = Table("results", caption, metric_table(summaries, results.outcome.headline))
    yield Section("Result", [*findings.remarks, table])
    yield Section("How the corpora differ", [_differences(findings)])
    yield Section("Uncertainty", [_uncertainty(findings)])
    yield Section("Recalibration", [_recalibration(results)])
    if scale:
        yield from (section(results, scale) for section in scales.VALIDITY)
    else:
        yield from (section(results) for section in classes.VALIDITY)
    yield Section("Subgroups", by_subgroup(results, variant))
    yield _methods(findings)


def _differences(findings: SiteFindings) -> Table:
    """Returns the table that compares the training corpus with the site's in size, length, labels and subgroups."""
    training, site = findings.training_profile, findings.site_profile
    rows = [(name, f"{training[name]:,}", f"{site[name]:,}", "") for name in ("examples", "people")]
    for name, site_spread in site["spreads"].items():
        training_spread = training["spreads"].get(name, [np.nan, np.nan])
        difference = standardised_difference(training_spread, site_spread)
        shown = f"{difference:z.2f}" if np.isfinite(difference) else NOT_DEFINED
        rows.append((name, _mean_and_sd(*training_spread), _mean_and_sd(*site_spread), shown))
    if not findings.folder.is_export:
        rows += _subgroup_shares(findings.folder.examples, findings.results.examples)
    caption = (
        "Mean ± SD of the length, in turns or seconds, and of the labels. A standardised difference beyond about "
        "0.2 in either direction deserves attention."
    )
    columns = ["characteristic", "training", "this site", "standardised difference"]
    return Table("corpora", caption, pd.DataFrame(rows, columns=columns))


def _subgroup_shares(training: pd.DataFrame, site: pd.DataFrame) -> Iterator[tuple[str, str, str, str]]:
    """Yields a table row for each subgroup, with its percentage of the training corpus and of the site's."""
    for column in (name for name in subgroup_columns(site) if name in training):
        groups = groups_of(pd.concat([training[column], site[column]], ignore_index=True))
        corpora = zip((training, site), np.split(groups.to_numpy(), [len(training)]), strict=True)
        shares = [
            shown_groups(pd.Series(names, corpus.index), corpus.person).value_counts() / len(corpus)
            for corpus, names in corpora
        ]
        for group, pair in pd.concat(shares, axis=1).sort_index().iterrows():
            training_share, site_share = ("few or none" if pd.isna(share) else f"{share:.0%}" for share in pair)
            yield f"{column}: {group}", training_share, site_share, ""


def _mean_and_sd(mean: float | None, deviation: float | None) -> str:
    return NOT_DEFINED if pd.isna(deviation) else f"{mean:.2f} ± {deviation:.2f}"


def _uncertainty(findings: SiteFindings) -> Element:
    """Returns the table of coverage at the site, or a sentence if the model has no intervals or class sets."""
    if not findings.level:
        return "The model has no intervals. Train it with final or uncertainty.level to get them."
    caption = f"Coverage and size, at this site, of the model's {findings.level:.0%} intervals or class sets."
    return single_estimates_table("uncertainty", caption, "statistic", findings.coverage)


def _recalibration(results: Results) -> Element:
    """Returns the table of what recalibrating to the site would gain, or a sentence if there are too few people."""
    corrected = recalibrated(results, results.reported)
    if corrected is None:
        return f"With fewer than {FEWEST_TO_RECALIBRATE} people, the gain of a recalibration is {NOT_DEFINED}."
    rows = []
    for name in corrected.by_variant:
        gain = paired_difference(corrected, name, "none")
        rows.append((name, corrected.main_metric(name), gain.value, span(gain.low, gain.high)))
    title = next(iter(results.outcome.headline.values()))
    caption = (
        f"The effect of recalibrating {results.reported} to this site, by {RECALIBRATION_FOLDS}-fold cross-validation "
        "over its people."
    )
    return Table("recalibration", caption, pd.DataFrame(rows, columns=["correction", title, "change", "95% interval"]))


def _methods(findings: SiteFindings) -> Section:
    """Returns the Methods section: a paragraph on the evaluation, and the table of who was left out."""
    results, trained, examples = findings.results, findings.training_profile, findings.examples
    scored = len(results.examples)
    developed_on = "a corpus of " if trained.get("counts_untrained_examples") else ""
    paragraph = (
        f"We applied the frozen variant {results.reported} of {findings.folder.config.method.upper()}, which predicts "
        f"{results.outcome.description} and was developed on {developed_on}{trained['examples']:,} examples of "
        f"{trained['people']:,} people, to {scored:,} labelled examples. Nothing was refitted, except under "
        f"Recalibration. {methods.INTERVALS}"
    )
    flow = methods.left_out(examples.all_counts, len(examples.ids), sum(examples.labelled), scored)
    return Section("Methods", [paragraph, flow])
