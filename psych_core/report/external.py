"""The report on a frozen model at another site."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from psych_core.config import SMALLEST_GROUP
from psych_core.data.examples import Examples
from psych_core.evaluation.comparison import paired_difference, span
from psych_core.evaluation.estimates import NOT_DEFINED
from psych_core.evaluation.predictions import Predictions
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import groups_of, shown_groups, subgroup_columns
from psych_core.report import study
from psych_core.report.page import Element, Section, Table, estimates_table
from psych_core.report.sections import by_subgroup, metric_table
from psych_core.runs.outcome import ByModel, Outcome
from psych_core.runs.serving import ServingFolder

_FEWEST_TO_RECALIBRATE, _FOLDS = 10, 5


def sections(
    folder: ServingFolder,
    results: Results,
    remarks: Sequence[str],
    here: dict[str, Any],
    examples: Examples,
    by_model: ByModel,
) -> Iterator[Section]:
    """`here` is the new corpus's profile, and `by_model` has each model's predictions for the scored examples."""
    scored = by_model.shape[1]
    variant, titles = results.models[0], results.scorer.headline
    outcome, served = folder._outcome(variant), folder._served(variant)
    found = {name: results.summary(name, "test") for name in results.by_variant}
    at_home = folder._expected(variant)[folder._split]
    caption = "The frozen model and its references here, and its held-out result where it was trained."
    table = metric_table(found | {f"{variant}, where it was trained": at_home}, titles)
    yield Section("Result", [*remarks, Table("results", caption, table)])
    yield Section("How the corpora differ", _differences(folder, variant, here, results.examples))

    coverage: list[Element] = ["The model has no intervals. Train it with final or uncertainty.level to get them."]
    if served.level:
        rows = results.sample(variant).estimates(outcome.coverage(by_model, served))
        caption = f"Coverage and size here of what was made to cover {served.level:.0%}."
        coverage = [
            estimates_table("uncertainty", caption, "statistic", {name: {"value": one} for name, one in rows.items()})
        ]
    yield Section("Uncertainty", coverage)
    yield Section("Recalibration", [_recalibration(results, variant, outcome)])
    yield from outcome.sections(results, variant)
    yield Section("Subgroups", by_subgroup(results, variant))

    trained = folder._profile(variant)
    # An export of version 1 counted its test and unlabelled examples too.
    developed_on = "a corpus of " if folder.manifest.get("export_version") == 1 else ""
    methods = (
        f"We applied the frozen variant {variant} of {folder.config.method.upper()}, which predicts "
        f"{outcome.description} and was developed on {developed_on}{trained['examples']:,} examples of "
        f"{trained['people']:,} people, to {scored:,} labelled examples. Nothing was refitted, except under "
        f"Recalibration. {study.INTERVALS}"
    )
    yield Section(
        "Methods", [methods, study.left_out(examples.counts, len(examples.ids), sum(examples.labelled), scored)]
    )


def _differences(folder: ServingFolder, variant: str, here: dict[str, Any], examples: pd.DataFrame) -> list[Element]:
    there = folder._profile(variant)
    rows = [(name, f"{there[name]:,}", f"{here[name]:,}", "") for name in ("examples", "people")]
    for name, spread in here["spreads"].items() if here["people"] >= SMALLEST_GROUP else ():
        (mean, deviation), (own_mean, own_deviation) = np.array(
            [there["spreads"].get(name, [np.nan] * 2), spread], float
        )
        pooled = np.sqrt((deviation**2 + own_deviation**2) / 2)
        difference = f"{(own_mean - mean) / pooled:z.2f}" if pooled > 0 else NOT_DEFINED
        rows.append((name, _spread(mean, deviation), _spread(own_mean, own_deviation), difference))
    if not folder._is_export:
        for column in (name for name in subgroup_columns(examples) if name in folder.examples):
            groups = groups_of(pd.concat([folder.examples[column], examples[column]], ignore_index=True))
            corpora = zip((folder.examples, examples), np.split(groups.to_numpy(), [len(folder.examples)]), strict=True)
            shares = [
                shown_groups(pd.Series(names, corpus.index), corpus.person).value_counts() / len(corpus)
                for corpus, names in corpora
            ]
            for group, pair in pd.concat(shares, axis=1).sort_index().iterrows():
                trained_on, seen_here = ("few or none" if pd.isna(share) else f"{share:.0%}" for share in pair)
                rows.append((f"{column}: {group}", trained_on, seen_here, ""))
    caption = (
        "Mean ± SD of the length, in turns or seconds, and of the labels. A standardised difference beyond about "
        "0.2 either way is worth a look."
    )
    return [
        Table("corpora", caption, pd.DataFrame(rows, columns=["what", "training", "here", "standardised difference"]))
    ]


def _spread(mean: float, deviation: float) -> str:
    return f"{mean:.2f} ± {deviation:.2f}" if np.isfinite(deviation) else NOT_DEFINED


def _recalibration(results: Results, variant: str, outcome: Outcome) -> Element:
    """Each person's correction is fitted on other people here, so that the gain is not flattered."""
    own = results.pooled(variant, "test")
    people = results.examples.person[own.ids].to_numpy()
    if len(set(people)) < _FEWEST_TO_RECALIBRATE:
        return f"With fewer than {_FEWEST_TO_RECALIBRATE} people, the gain of a recalibration is {NOT_DEFINED}."
    corrected: dict[str, list[Predictions]] = {"none": [own]}
    for known, others in GroupKFold(_FOLDS, shuffle=True, random_state=0).split(own.ids, groups=people):
        for name, values in outcome.recalibrated(own.rows(known), own.rows(others)).items():
            corrected.setdefault(name, []).append(own.rows(others)._replace(prediction=values))
    tables = (Predictions.joined(parts).long().assign(variant=name) for name, parts in corrected.items())
    compared = Results(
        pd.concat(tables).assign(seed=0, fold=0, split="test"), results.examples.reset_index(), results.scorer
    )
    title = next(iter(results.scorer.headline.values()))
    rows = []
    for name in corrected:
        change = paired_difference(compared, name, "none")
        value = compared.main_metric(name)
        rows.append((name, value, change.value, span(change.low, change.high)))
    caption = f"What correcting {variant} to this site would gain, in {_FOLDS} folds of its people."
    return Table("recalibration", caption, pd.DataFrame(rows, columns=["correction", title, "change", "95% interval"]))
