"""The tables of PMLF's report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from pmlf_jax.data.corpus import Facts
from psych_core.config import SMALLEST_GROUP
from psych_core.evaluation.results import Results, summarised
from psych_core.evaluation.subgroups import groups_of, shown_groups, subgroup_columns
from psych_core.report import sections
from psych_core.report.page import Table

# Accuracy and macro-F1 on MMH's test split, from the paper's Table 3.
_PUBLISHED = {
    "Gemini-3, zero-shot from text": (0.5753, 0.3556), "Fan et al.": (0.8817, 0.5446), "DepMamba": (0.8763, 0.4596),
    "Kumar et al.": (0.8871, 0.5803), "DNet": (0.8925, 0.5637), "PMLF, transformer": (0.8978, 0.5763),
    "PMLF, mamba": (0.9032, 0.6742), "PMLF, resnet": (0.9140, 0.6813), "PMLF, resnet_transformer": (0.9194, 0.6997),
}  # fmt: skip


def published() -> Table:
    """The paper's figures for MMH."""
    rows = [(name, *values) for name, values in _PUBLISHED.items()]
    frame = pd.DataFrame(rows, columns=["model", "accuracy", "macro-F1"])
    return Table("published", "Cited from the PMLF paper, not measured here.", frame, "Table 3")


def comorbid(results: Results) -> list[Table]:
    """The result among people with several diagnoses, if there are enough of them."""
    found = {}
    for variant in results.by_variant:
        several = results.sample(variant).mapped(lambda pooled: pooled.rows(pooled.truth.sum(1) > 1))
        if len(several.people) >= SMALLEST_GROUP:
            found[variant] = summarised(several, results.outcome)
    titles = {"weighted_f1": "weighted F1", "weighted_recall": "weighted recall", "accuracy": "all diagnoses right"}
    return [Table("comorbid", "People with several diagnoses.", sections.metric_table(found, titles))] if found else []


def missing(results: Results, facts: Facts, views_by_run: Sequence[Float[np.ndarray, "_ views classes"]]) -> Table:
    """The stored views of each run, scored as if each were a variant. Thresholds stay those of the whole dev rows."""
    variant = results.described
    names = ["nothing", *facts.modalities, *(f"task {task}" for task in facts.tasks)]
    tables = []
    for ((seed, fold), splits), views in zip(results.by_variant[variant].items(), views_by_run, strict=True):
        ends = np.cumsum([len(rows.ids) for rows in splits.values()])
        for (split, rows), own in zip(splits.items(), np.split(views, ends[:-1]), strict=True):
            for view, name in enumerate(names):
                seen = rows._replace(prediction=own[:, view]) if split == results.split else rows
                tables.append(seen.long().assign(variant=name, seed=seed, fold=fold, split=split))
    hidden = Results(pd.concat(tables), results.examples.reset_index(), results.outcome)
    found = {name: hidden.summary(name, results.split) for name in names}
    caption = f"{variant} when a modality or task is absent at prediction, without retraining."
    return Table("missing", caption, sections.metric_table(found, results.outcome.headline, "absent"))


def corpus(examples: pd.DataFrame, truth: pd.DataFrame) -> Table:
    """Each class's size, length of recording and subgroups. Both tables have a row for each id."""
    rows = []
    groups = {name: shown_groups(groups_of(examples[name]), examples.person) for name in subgroup_columns(examples)}
    for name, has in truth.items():
        members = examples.loc[has.index[has == 1]]
        row = {"class": name, "examples": len(members), "people": members.person.nunique()}
        if members.person.nunique() >= SMALLEST_GROUP:
            row["median seconds"] = members.length.median()
            for column, values in groups.items():
                row |= _shares(column, values, members)
        rows.append(row)
    caption = f"The corpus by class. A column's shares are left out if one would be of under {SMALLEST_GROUP} people."
    return Table("table2", caption, pd.DataFrame(rows), "Table 2")


def _shares(column: str, groups: pd.Series, members: pd.DataFrame) -> dict[str, str]:
    """The other shares would give a small one away, so all of the column's are then left out."""
    of_members = groups.reindex(members.index)
    if (members.person.groupby(of_members.fillna("")).nunique() < SMALLEST_GROUP).any():
        return {}
    return {f"{column}: {group}": f"{(of_members == group).mean():.0%}" for group in sorted(set(groups))}
