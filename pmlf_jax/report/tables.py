"""The tables of PMLF's report."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from pmlf_jax.report.uncertainty import calibration_error, least_probabilities
from psych_core.evaluation.conformal import people_needed
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import groups_of, subgroup_columns
from psych_core.report import sections
from psych_core.report.page import Element, Table
from psych_core.runs.folder import RunFolder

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
    """The result among people with several diagnoses, if there are any."""
    found = {}
    for variant in results.by_variant:
        predictions = results.pooled(variant, results.split)
        if len(ids := predictions.ids[np.nansum(predictions.truth, 1) > 1]):
            found[variant] = results.tally(variant, results.split, ids).summary()
    titles = {"weighted_f1": "weighted F1", "weighted_recall": "weighted recall", "accuracy": "all diagnoses right"}
    return [Table("comorbid", "People with several diagnoses.", sections.metric_table(found, titles))] if found else []


def coverage(results: Results, level: float) -> Iterator[Element]:
    """Each run's class sets come from its own calibration people."""
    rows, too_few = [], set()
    for variant, runs in results.by_variant.items():
        sets = np.concatenate(
            [own[results.split].prediction >= least_probabilities([own["calibration"]], level) for own in runs.values()]
        )
        predictions = results.pooled(variant, results.split)
        covered = pd.DataFrame(
            np.where(predictions.truth == 1, sets, np.nan), columns=[f"coverage {name}" for name in predictions.targets]
        )
        overall = {"variant": variant, "coverage": covered.stack().mean(), "set size": sets.sum(1).mean()}
        rows.append(overall | covered.mean().to_dict() | {"calibration error": calibration_error(predictions)})
        counts = np.min([np.nansum(splits["calibration"].truth, 0) for splits in runs.values()], 0)
        too_few |= set(np.array(predictions.targets)[counts < people_needed(level)])
    if too_few:
        yield (
            f"There are too few people for {level:.0%} coverage of {', '.join(sorted(too_few))}: a class needs "
            f"{people_needed(level)} calibration examples. Where it has fewer, it is in every set."
        )
    yield Table("uncertainty", f"Coverage and mean size of {level:.0%} conformal class sets.", pd.DataFrame(rows))


def missing(folder: RunFolder, variant: str, views_by_run: Sequence[Float[np.ndarray, "_ views classes"]]) -> Table:
    """The stored views of each run, scored as if each were a variant. Thresholds stay those of the whole dev rows."""
    results = folder._results
    facts = folder._facts_of(variant)
    names = ["nothing", *facts.modalities, *(f"task {task}" for task in facts.tasks)]
    tables = []
    for ((seed, fold), splits), views in zip(results.by_variant[variant].items(), views_by_run, strict=True):
        ends = np.cumsum([len(rows.ids) for rows in splits.values()])
        for (split, rows), own in zip(splits.items(), np.split(views, ends[:-1]), strict=True):
            for view, name in enumerate(names):
                seen = rows._replace(prediction=own[:, view]) if split == results.split else rows
                tables.append(seen.long().assign(variant=name, seed=seed, fold=fold, split=split))
    hidden = Results(pd.concat(tables), folder.examples, results.scorer)
    found = {name: hidden.tally(name, results.split).summary() for name in names}
    caption = f"{variant} when a modality or task is absent at prediction, without retraining."
    return Table("missing", caption, sections.metric_table(found, results.scorer.headline, "absent"))


def corpus(examples: pd.DataFrame, truth: pd.DataFrame) -> Table:
    """Each class's size, length of recording and subgroups. Both tables have a row for each id."""
    rows = []
    groups = pd.DataFrame({name: groups_of(examples[name]) for name in subgroup_columns(examples)}, examples.index)
    for name, has in truth.items():
        own = examples.loc[has.index[has == 1]]
        row = {
            "class": name,
            "examples": len(own),
            "people": own.person.nunique(),
            "median seconds": own.length.median(),
        }
        for column, values in groups.items():
            row |= {f"{column}: {value}": f"{(values[own.index] == value).mean():.0%}" for value in sorted(set(values))}
        rows.append(row)
    return Table("table2", "The corpus by class.", pd.DataFrame(rows), "Table 2")
