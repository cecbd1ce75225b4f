"""Decides which subgroups a report may show, so that no figure by subgroup rests on only a few people.

A figure has one or more bases, which are the examples that it is computed from. The base of a sensitivity is the cases,
and that of a PPV is those who were flagged. A subgroup is shown only if its part of every base is empty or has at least
`SMALLEST_GROUP` people. The same must hold for what a reader can get by subtraction: everybody minus the shown
subgroups of a column, and the difference between the subgroups of two columns, such as sex and gender.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from psych_core.config import SMALLEST_GROUP
from psych_core.evaluation.estimates import Pooled, Sample
from psych_core.evaluation.scale_validity import totals_of
from psych_core.evaluation.statistics import Flags
from psych_core.evaluation.subgroups import Subgroup
from psych_core.evaluation.totals import rounded

Base = np.ndarray  # The ids of the examples that a figure rests on, in one seed.
Parts = Int[np.ndarray, "rows"]  # The number of each row's subgroup in one column. The hidden ones all have 0.


def are_few(people: np.ndarray) -> bool:
    """Tells whether some rows, given by the person of each, belong to somebody but to too few people to show."""
    return 0 < len(pd.unique(people)) < SMALLEST_GROUP


def showable(groups: Sequence[Subgroup], bases: Sequence[Base], person: pd.Series) -> list[Subgroup]:
    """Returns the subgroups for which figures with these bases may be shown.

    Where subtraction would give a hidden subgroup away, the smallest of the column's others are hidden with it. Of two
    columns that give each other away, the first is shown. `person` is indexed by id.
    """
    people = pd.factorize(person)[0]
    rows_by_base = [person.index.get_indexer(base) for base in bases]
    shown_columns: list[Parts] = []

    def parts_of(chosen: Sequence[Subgroup]) -> Parts:
        parts = np.zeros(len(person), int)
        for number, group in enumerate(chosen, 1):
            parts[person.index.get_indexer(group.ids)] = number
        return parts

    def is_large(group: Subgroup) -> bool:
        is_member = person.index.isin(group.ids)
        return not any(are_few(people[rows][is_member[rows]]) for rows in rows_by_base)

    def is_revealing(parts: Parts) -> bool:
        return any(
            singles_out(parts[rows], [other[rows] for other in shown_columns], people[rows]) for rows in rows_by_base
        )

    labels: set[str] = set()
    for column in dict.fromkeys(group.column for group in groups):
        kept = [group for group in groups if group.column == column and is_large(group)]
        kept.sort(key=lambda group: len(group.ids), reverse=True)
        while kept and is_revealing(parts_of(kept)):
            kept.pop()
        if kept:
            shown_columns.append(parts_of(kept))
            labels.update(group.label for group in kept)
    return [group for group in groups if group.label in labels]


def singles_out(parts: Parts, other_columns: Sequence[Parts], people: np.ndarray) -> bool:
    """Tells whether a column's parts single out a few people, by themselves or set against another column's."""
    if any(are_few(people[parts == part]) for part in np.unique(parts)):
        return True
    return any(_differ_by_few(parts, other, people) for other in other_columns)


def _differ_by_few(parts: Parts, other: Parts, people: np.ndarray) -> bool:
    """Tells whether some parts of one column and some parts of another hold the same people, except for a few."""
    numbers = np.unique(parts)[1:]  # A union and its complement differ alike, so the first part is never needed.
    sizes = np.bincount(other)
    for count in range(1, len(numbers) + 1):
        for chosen in itertools.combinations(numbers, count):
            in_union = np.isin(parts, chosen)
            is_mostly_inside = np.bincount(other, in_union) > sizes / 2
            if are_few(people[in_union != is_mostly_inside[other]]):
                return True
    return False


def for_total_error(groups: Sequence[Subgroup], sample: Sample) -> list[Subgroup]:
    """Returns the subgroups whose error in the total may be shown."""
    bases = [pooled.ids[np.isfinite(pooled.truth[:, -1] + pooled.prediction[:, -1])] for pooled in sample.seeds]
    return showable(groups, bases, sample.person)


def for_cutoff(groups: Sequence[Subgroup], whole: Sample, cutoff: float) -> list[Subgroup]:
    """Returns the subgroups whose screening at a cut-off may be shown. `whole` holds the whole totals."""
    bases = []
    for pooled in whole.seeds:
        truth, predicted = totals_of(pooled)
        bases += _screening_bases(pooled, rounded(truth) >= cutoff, rounded(predicted) >= cutoff)
    return showable(groups, bases, whole.person)


def for_classes(groups: Sequence[Subgroup], sample: Sample) -> tuple[list[Subgroup], list[str]]:
    """Returns the subgroups and the classes whose screening may be shown, chosen to give the most rows.

    The rarest classes may be hidden in all subgroups. Together they are then checked as one more class, since their
    figures follow from those of the others.
    """
    classes = sample.seeds[0].targets
    commonest_first = np.argsort(-Pooled.joined(sample.seeds).truth.sum(0), kind="stable")
    choices = []
    for count in range(len(classes), 0, -1):
        is_shown = np.isin(np.arange(len(classes)), commonest_first[:count])
        shown_groups = showable(groups, _class_bases(sample, is_shown), sample.person)
        choices.append((shown_groups, np.array(classes)[is_shown].tolist()))
        if len(shown_groups) == len(groups):  # Hiding more classes could gain nothing.
            break
    return max(choices, key=lambda choice: len(choice[0]) * len(choice[1]))


def for_class_average(groups: Sequence[Subgroup], sample: Sample) -> list[Subgroup]:
    """Returns the subgroups for which an average over the classes, such as macro-F1, may be shown.

    Such an average gives a class of one person as much weight as any other. The subgroups are chosen among those of
    the screening table, so that the two tables cannot be set against each other.
    """
    every_class = np.ones(len(sample.seeds[0].targets), bool)
    return showable(for_classes(groups, sample)[0], _class_bases(sample, every_class), sample.person)


def _class_bases(sample: Sample, is_shown: Bool[np.ndarray, "classes"]) -> list[Base]:
    """Returns the bases of the screening figures of each shown class, and of the other classes taken as one."""
    bases = []
    for pooled in sample.seeds:
        ill, flagged = pooled.truth == 1, pooled.decision == 1
        for target in np.flatnonzero(is_shown):
            bases += _screening_bases(pooled, ill[:, target], flagged[:, target])
        bases += _screening_bases(pooled, ill[:, ~is_shown].any(1), flagged[:, ~is_shown].any(1))
    return bases


def _screening_bases(pooled: Pooled, ill: Flags, flagged: Flags) -> list[Base]:
    """Returns the bases of the sensitivity, specificity, PPV and NPV.

    Any three of these figures give the fourth, so they are shown or hidden together.
    """
    return [pooled.ids[rows] for rows in (ill, ~ill, flagged, ~flagged)]


def auc_rests_on_few(sample: Sample, ill_by_seed: Sequence[Flags]) -> bool:
    """Tells whether a subgroup's AUC rests on a few cases or controls, since it compares only people of one fold.

    An AUC does not follow from the other figures, or from other subgroups' AUCs, so it can be hidden by itself.
    """
    for pooled, ill in zip(sample.seeds, ill_by_seed, strict=True):
        is_compared = np.isin(pooled.fold, np.intersect1d(pooled.fold[ill], pooled.fold[~ill]))
        people = sample.person[pooled.ids].to_numpy()
        if are_few(people[is_compared & ill]) or are_few(people[is_compared & ~ill]):
            return True
    return False
