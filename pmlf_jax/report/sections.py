"""PMLF's report: the paper's tables and figures for a run folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmlf_jax.data import mmh
from pmlf_jax.estimators.linear import fit_logistic
from pmlf_jax.estimators.variants import NO_TASK
from pmlf_jax.report.metrics import probabilities
from pmlf_jax.report.uncertainty import calibration_error, least_probabilities
from psych_core.evaluation.conformal import people_needed
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import groups_of, subgroup_columns
from psych_core.report import charts, sections
from psych_core.report.page import Element, Figure, Section, Table
from psych_core.runs.folder import RunFolder
from psych_core.runs.sweeps import split_name

_SEVEN = {"macro_f1": "macro-F1", "accuracy": "accuracy"} | {
    f"{average}_{name.lower()}": f"{average} {name}"
    for average, names in (("macro", ("precision", "recall")), ("weighted", ("precision", "recall", "F1")))
    for name in names
}
_MOST_PANELS = 8
# Accuracy and macro-F1 on MMH's test split, from the paper's Table 3.
_PUBLISHED = {
    "Gemini-3, zero-shot from text": (0.5753, 0.3556), "Fan et al.": (0.8817, 0.5446), "DepMamba": (0.8763, 0.4596),
    "Kumar et al.": (0.8871, 0.5803), "DNet": (0.8925, 0.5637), "PMLF, transformer": (0.8978, 0.5763),
    "PMLF, mamba": (0.9032, 0.6742), "PMLF, resnet": (0.9140, 0.6813), "PMLF, resnet_transformer": (0.9194, 0.6997),
}  # fmt: skip


def report_sections(folder: RunFolder, compare: Sequence[str | Path]) -> Iterator[Section]:
    """Macro-F1 and recall lead, since accuracy hides a small class."""
    results, found = folder._results, sections.summaries(folder)
    recalls = {f"recall/{name}": f"recall {name}" for name in folder._truth.columns}
    yield sections.result(
        folder, {"macro_f1": "macro-F1"} | recalls | {"accuracy": "accuracy"}, "Each variant and reference"
    )
    if not folder.variants:
        return
    variant = sections.main_variant(folder)
    yield sections.comparisons(folder, compare)
    yield sections.differences(folder)
    table = Table("table3", "Table 3. The paper's seven metrics.", sections.metric_table(found, _SEVEN))
    yield Section("Classes", [table, _confusions(results, found), *_comorbid(results)])
    yield Section("Ablations", list(_ablations(found)))
    by_classes = any(entry.startswith("classes") for entry in folder.config.sweep)
    yield sections.sweep(
        folder, "Table 5. Retrained on some of the classes." if by_classes else "One setting changed at a time."
    )
    if folder.manifest["source"] == mmh.SOURCE:
        frame = pd.DataFrame(
            [(name, *values) for name, values in _PUBLISHED.items()], columns=["model", "accuracy", "macro-F1"]
        )
        yield Section(
            "Published figures", [Table("published", "Cited from the PMLF paper's Table 3, not measured here.", frame)]
        )
    if level := folder.config.uncertainty.level:
        yield Section("Uncertainty", list(_coverage(results, level)))
    yield Section("Missing at prediction", [_missing(folder, variant)])
    yield sections.subgroups(folder, _class_from_confounds, results.targets(variant))
    yield Section("Inside the model", list(_inside(folder, variant)))
    yield Section("The corpus", [_corpus(folder)])
    yield sections.provenance(folder)


def _confusions(results: Results, found: dict[str, dict[str, Any]]) -> Figure:
    shown = results.models[:_MOST_PANELS]
    figure, axes = charts.panels(len(shown), height=3.1)
    for variant, panel in zip(shown, axes, strict=True):
        classes = results.targets(variant)
        counts = np.array(
            [[found[variant][f"confusion/{true}/{chosen}"]["mean"] for chosen in classes] for true in classes]
        )
        charts.heat_map(panel, counts / counts.sum(1, keepdims=True).clip(1e-9), classes, counts.round(1))
        panel.set(title=variant, xlabel="predicted", ylabel="true")
    return Figure("confusion", "Confusion matrices: counts averaged over seeds, shaded by each row's share.", figure)


def _comorbid(results: Results) -> list[Table]:
    found = {}
    for variant in results.by_variant:
        block = results.pooled(variant, results.split)
        if len(ids := block.ids[np.nansum(block.truth, 1) > 1]):
            found[variant] = results.tally(variant, results.split, ids).summary()
    titles = {"weighted_f1": "weighted F1", "weighted_recall": "weighted recall", "accuracy": "all diagnoses right"}
    return [Table("comorbid", "People with several diagnoses.", sections.metric_table(found, titles))] if found else []


def _ablations(found: dict[str, dict[str, Any]]) -> Iterator[Element]:
    def with_full(pattern: str) -> dict[str, dict[str, Any]]:
        chosen = {name: summary for name, summary in found.items() if re.match(pattern, name)}
        return chosen | {name: found[name] for name in found if chosen and split_name(name)[0] == "full"}

    if chosen := with_full(NO_TASK):
        yield Table("table4", "Table 4. Retrained without each task.", sections.metric_table(chosen, _SEVEN))
    for name, pattern, caption in (
        ("figure4", "modalities_", "Figure 4. Retrained on some modalities: a is audio, v the face, and t text."),
        ("figure5", f"(?!{NO_TASK})no_", "Figure 5. Retrained without some of the modules."),
    ):
        if chosen := with_full(pattern):
            titles = {
                key: _SEVEN[key] for key in ("macro_f1", "accuracy", "macro_precision", "macro_recall", "weighted_f1")
            }
            series = {variant: [summary[key]["mean"] for key in titles] for variant, summary in chosen.items()}
            yield Figure(name, caption, charts.grouped_bars(list(titles.values()), series, "score"))


def _coverage(results: Results, level: float) -> Iterator[Element]:
    rows, too_few = [], set()
    for variant, runs in results.by_variant.items():
        least = [least_probabilities([splits["calibration"]], level) for splits in runs.values()]
        sets = np.concatenate(
            [s[results.split].prediction >= floor for s, floor in zip(runs.values(), least, strict=True)]
        )
        block = results.pooled(variant, results.split)
        covered = pd.DataFrame(
            np.where(block.truth == 1, sets, np.nan), columns=[f"coverage {name}" for name in block.targets]
        )
        overall = {"variant": variant, "coverage": covered.stack().mean(), "set size": sets.sum(1).mean()}
        rows.append(overall | covered.mean().to_dict() | {"calibration error": calibration_error(block)})
        counts = np.min([np.nansum(splits["calibration"].truth, 0) for splits in runs.values()], 0)
        too_few |= set(np.array(block.targets)[counts < people_needed(level)])
    if too_few:
        yield (
            f"There are too few people for {level:.0%} coverage of {', '.join(sorted(too_few))}: a class needs "
            f"{people_needed(level)} calibration examples. Where it has fewer, it is in every set."
        )
    yield Table("uncertainty", f"Coverage and mean size of {level:.0%} conformal class sets.", pd.DataFrame(rows))


def _missing(folder: RunFolder, variant: str) -> Table:
    """The stored views of each run, scored as if each were a variant."""
    results, facts, tables = folder._results, folder._arm(variant)[1], []
    names = ["nothing", *facts["modalities"], *(f"task {task}" for task in facts["tasks"])]
    for (seed, fold), splits in results.by_variant[variant].items():
        ends = np.cumsum([len(block.ids) for block in splits.values()])
        by_split = np.split(folder._model(variant, (seed, fold)).extras["views"], ends[:-1])
        for (split, block), views in zip(splits.items(), by_split, strict=True):
            for view, name in enumerate(names):
                prediction = splits["dev"].prediction if split == "dev" != results.split else views[:, view]
                tables.append(
                    block._replace(prediction=prediction).long().assign(variant=name, seed=seed, fold=fold, split=split)
                )
    hidden = Results(pd.concat(tables), folder.examples, results.scorer)
    found = {name: hidden.tally(name, results.split).summary() for name in names}
    caption = f"{variant} when a modality or task is absent at prediction, without retraining."
    return Table("missing", caption, sections.metric_table(found, results.scorer.headline, "absent"))


def _inside(folder: RunFolder, variant: str) -> Iterator[Element]:
    blocks = folder._results.by_variant
    histories = [folder._history(variant, run) for run in blocks[variant]]
    yield sections.learning_curves(histories, "learning_curves", f"Stage 2 of {variant}'s runs.", "1 less dev macro-F1")
    paired = [name for name in folder.variants if split_name(name)[0] in ("baseline", "full")]
    shown = sorted(paired or [variant], key=lambda name: split_name(name)[::-1])[:_MOST_PANELS]
    figure, axes = charts.panels(len(shown), columns=2, height=3.1, width=4.2)
    for name, panel in zip(shown, axes, strict=True):
        run, splits = next(iter(blocks[name].items()))
        truth = np.concatenate([block.truth for block in splits.values()])[: charts.MOST_POINTS]
        points = charts.t_sne(folder._model(name, run).outputs["features"][: charts.MOST_POINTS])
        for members, label in zip(truth.T == 1, folder._results.targets(name), strict=True):
            colour = charts.COLOURS[list(folder._truth.columns).index(label) % len(charts.COLOURS)]
            panel.scatter(*points[members].T, 16, colour, label=label, linewidths=0)
        panel.set(title=name, xticks=[], yticks=[])
        panel.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    yield Figure("figure6", "Figure 6. t-SNE of the fused features, for one run's held-out examples.", figure)


def _corpus(folder: RunFolder) -> Table:
    examples, rows = folder._results.examples, []
    groups = pd.DataFrame({name: groups_of(examples[name]) for name in subgroup_columns(examples)}, examples.index)
    for name, has in folder._truth.items():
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
    return Table("table2", "Table 2. The corpus by class.", pd.DataFrame(rows))


def _class_from_confounds(features: np.ndarray, truth: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Balanced, since a model that always answers the largest class would hide a confound."""
    weights, bias = fit_logistic(features, truth == 1, multi_label=False, inverse_penalty=1.0)
    return probabilities(held_out @ weights + bias - np.log(truth.mean(0).clip(1e-3)), multi_label=False)
