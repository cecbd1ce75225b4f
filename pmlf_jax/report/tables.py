"""The tables of PMLF's report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from pmlf_jax.data.corpus import Facts
from psych_core.config import SMALLEST_GROUP
from psych_core.evaluation import disclosure
from psych_core.evaluation.results import Results, summarised
from psych_core.evaluation.subgroups import Subgroup, groups_of, shown_groups, subgroup_columns
from psych_core.report import sections
from psych_core.report.page import Table

# The paper's Table 3 gives these values of accuracy and macro-F1 on MMH's test split.
_PUBLISHED = {
    "Gemini-3, zero-shot from text": (0.5753, 0.3556), "Fan et al.": (0.8817, 0.5446), "DepMamba": (0.8763, 0.4596),
    "Kumar et al.": (0.8871, 0.5803), "DNet": (0.8925, 0.5637), "PMLF, transformer": (0.8978, 0.5763),
    "PMLF, mamba": (0.9032, 0.6742), "PMLF, resnet": (0.9140, 0.6813), "PMLF, resnet_transformer": (0.9194, 0.6997),
}  # fmt: skip


def published() -> Table:
    """Returns the table of the results that the paper reports on MMH."""
    rows = [(name, *values) for name, values in _PUBLISHED.items()]
    frame = pd.DataFrame(rows, columns=["model", "accuracy", "macro-F1"])
    caption = "Results on the test split of MMH. They are cited from the PMLF paper, and were not measured here."
    return Table("published", caption, frame, "Table 3")


def comorbid(results: Results) -> list[Table]:
    """Returns the table of results among people with several diagnoses, unless they or the others are few."""
    summaries = {}
    for variant in results.by_variant:
        sample = results.sample(variant)
        several = sample.mapped(lambda pooled: pooled.rows(pooled.truth.sum(1) > 1))
        group = Subgroup("diagnoses", "several", pd.Index(sorted(several.ids)))
        if several.ids and disclosure.showable([group], [pooled.ids for pooled in sample.seeds], sample.person):
            summaries[variant] = summarised(several, results.outcome)
    titles = {"weighted_f1": "weighted F1", "weighted_recall": "weighted recall", "accuracy": "all diagnoses right"}
    caption = "Performance among people with more than one diagnosis."
    return [Table("comorbid", caption, sections.metric_table(summaries, titles))] if summaries else []


def missing(
    results: Results, variant: str, facts: Facts, views_by_run: Sequence[Float[np.ndarray, "_ views classes"]]
) -> Table:
    """Returns the table of a variant's results when each modality or task is withheld.

    `views_by_run` has each run's predictions with nothing, each modality and each task withheld, and each of these is
    scored as if it were a variant. The thresholds remain those chosen with nothing withheld.
    """
    names = ["nothing", *facts.modalities, *(f"task {task}" for task in facts.tasks)]
    tables = []
    for ((seed, fold), splits), views in zip(results.by_variant[variant].items(), views_by_run, strict=True):
        ends = np.cumsum([len(rows.ids) for rows in splits.values()])
        for (split, rows), split_views in zip(splits.items(), np.split(views, ends[:-1]), strict=True):
            for view, name in enumerate(names):
                view_rows = rows._replace(prediction=split_views[:, view]) if split == results.split else rows
                tables.append(view_rows.long().assign(variant=name, seed=seed, fold=fold, split=split))
    thresholds = {run: values for name in names for run, values in results.thresholds_as(variant, name).items()}
    view_results = Results(pd.concat(tables), results.examples.reset_index(), results.outcome, thresholds=thresholds)
    summaries = {name: view_results.summary(name, results.split) for name in names}
    caption = f"Performance of {variant} when one modality or task is withheld at prediction, without retraining."
    return Table("missing", caption, sections.metric_table(summaries, results.outcome.headline, "absent"))


def corpus(examples: pd.DataFrame, truth: pd.DataFrame) -> Table:
    """Returns the table of each class's size, length of recording and subgroups.

    `examples` and `truth` both have a row for each id.
    """
    members = {name: examples.loc[has_class.index[has_class == 1]] for name, has_class in truth.items()}
    rows = {}
    for name, of_class in members.items():
        rows[name] = {"class": name, "examples": len(of_class), "people": of_class.person.nunique()}
        if of_class.person.nunique() >= SMALLEST_GROUP:
            rows[name]["median seconds"] = of_class.length.median()
    shown_columns: list[pd.Series] = []
    for column in subgroup_columns(examples):
        groups = shown_groups(groups_of(examples[column]), examples.person)
        if groups.empty:
            continue
        parts = pd.Series(pd.factorize(groups)[0], groups.index)
        shown_classes = _classes_with_shares(members, parts, shown_columns)
        for name in shown_classes:
            of_members = groups[members[name].index]
            rows[name] |= {f"{column}: {group}": f"{(of_members == group).mean():.0%}" for group in sorted(set(groups))}
        if shown_classes:
            shown_columns.append(parts)
    caption = (
        "Characteristics of the sample, by class. To protect privacy, a class's percentages for a characteristic are "
        f"left out if any of them would describe fewer than {SMALLEST_GROUP} people, or would let a reader work out "
        "such a percentage by subtraction."
    )
    return Table("table2", caption, pd.DataFrame(rows.values()), "Table 2")


def _classes_with_shares(
    members: Mapping[str, pd.DataFrame], parts: pd.Series, shown_columns: Sequence[pd.Series]
) -> list[str]:
    """Returns the classes whose percentages in one column may be shown. `parts` numbers each example's subgroup.

    Other tables give each subgroup's size, so the hidden classes must together have no small subgroup either.
    """

    def is_revealing(names: Sequence[str]) -> bool:
        if not names:
            return False
        person = pd.concat([members[name].person for name in names])
        others = [column[person.index].to_numpy() for column in shown_columns]
        return disclosure.singles_out(parts[person.index].to_numpy(), others, person.to_numpy())

    shown = [name for name in members if len(members[name]) and not is_revealing([name])]
    shown.sort(key=lambda name: len(members[name]), reverse=True)
    while shown and is_revealing([name for name in members if name not in shown]):
        shown.pop()
    return shown
