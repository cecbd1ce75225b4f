"""The tables of results by subgroup. Each leaves out what would rest on only a few people, and says so."""

from collections.abc import Mapping, Sequence

import numpy as np

from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import Scale
from psych_core.evaluation import class_validity, disclosure, scale_validity
from psych_core.evaluation.estimates import Estimate, Sample
from psych_core.evaluation.results import Results
from psych_core.evaluation.statistics import Flags
from psych_core.evaluation.subgroups import subgroups
from psych_core.evaluation.totals import rounded
from psych_core.report.page import Element, estimates_table

WHY_ABSENT = (
    f"To protect privacy, a row is left out if one of its figures would rest on fewer than {SMALLEST_GROUP} people, "
    "such as a subgroup's few cases, or if it would let a reader work out such a figure by subtraction."
)
_WHY_NO_AUC = f"An AUC is also left undefined if it would compare fewer than {SMALLEST_GROUP} cases or controls."
_HIDDEN = Estimate(np.nan, np.nan, np.nan)


def screening_at_cutoff(results: Results, scale: Scale, cutoff: float) -> list[Element]:
    """Returns the table of screening at a scale's cut-off in each subgroup, as a list that is empty without any."""
    sample = results.sample(results.reported)
    whole = scale_validity.whole(sample, scale)
    groups = subgroups(results.examples, whole.ids)
    rows, hides_an_auc = {}, False
    for group in disclosure.for_cutoff(groups, whole, cutoff):
        rows[group.label] = scale_validity.screening(sample.among(group.ids), scale, cutoff)
        members = whole.among(group.ids)
        ill_by_seed = [rounded(pooled.truth[:, -1]) >= cutoff for pooled in members.seeds]
        hides_an_auc |= _hide_auc_of_few(rows[group.label], members, ill_by_seed)
    return _table(f"Screening with {results.reported} in each subgroup.", "subgroup", rows, len(groups), hides_an_auc)


def screening_of_classes(results: Results) -> list[Element]:
    """Returns the table of how well each class is detected in each subgroup, as a list that is empty without any."""
    sample = results.sample(results.reported)
    targets = sample.seeds[0].targets
    groups = subgroups(results.examples, sample.ids)
    shown_groups, shown_classes = disclosure.for_classes(groups, sample)
    rows, hides_an_auc = {}, False
    for group in shown_groups:
        members = sample.among(group.ids)
        by_class = class_validity.screening(members)
        for name in shown_classes:
            rows[f"{group.label}, {name}"] = by_class[name]
            ill_by_seed = [pooled.truth[:, targets.index(name)] == 1 for pooled in members.seeds]
            hides_an_auc |= _hide_auc_of_few(by_class[name], members, ill_by_seed)
    caption = "Each class against the rest, in each subgroup."
    return _table(caption, "subgroup and class", rows, len(groups) * len(targets), hides_an_auc)


def _hide_auc_of_few(row: dict[str, Estimate], members: Sample, ill_by_seed: Sequence[Flags]) -> bool:
    """Blanks the AUC in a subgroup's row if it rests on a few people, and returns whether it did."""
    rests_on_few = disclosure.auc_rests_on_few(members, ill_by_seed)
    if rests_on_few:
        row["AUC"] = _HIDDEN
    return rests_on_few


def _table(
    caption: str, label: str, rows: Mapping[str, Mapping[str, Estimate]], possible_rows: int, hides_an_auc: bool
) -> list[Element]:
    """Returns the table `screening_subgroups` with the reasons for what it lacks, or a sentence if it has no row."""
    if not possible_rows:
        return []
    if not rows:
        return [f"Screening by subgroup is not shown. {WHY_ABSENT}"]
    if len(rows) < possible_rows:
        caption += f" {WHY_ABSENT}"
    if hides_an_auc:
        caption += f" {_WHY_NO_AUC}"
    return [estimates_table("screening_subgroups", caption, label, rows)]
