"""What MTSP's report shows, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from mtsp_jax.data.scale import TOTAL, Scale
from mtsp_jax.model.graph import task_edges
from mtsp_jax.report import figures, tables
from psych_core.report import charts, sections
from psych_core.report.page import Element, Figure, Section
from psych_core.runs.folder import RunFolder

_MOST_SERIES = 8


def report_sections(folder: RunFolder, scale: Scale, compare: Sequence[str | Path]) -> Iterator[Section]:
    """The result first, then how far to trust it, then the paper's analyses."""
    results, found = folder._results, sections.summaries(folder)
    yield sections.result(folder, results.scorer.headline, "Table 2. Each variant and reference")
    if not folder.variants:
        return
    yield sections.comparisons(folder, compare, TOTAL)
    yield sections.differences(folder)
    yield sections.sweep(folder, "Table 5. One setting changed at a time.")
    yield Section("Published figures", tables.published(folder.manifest["source"], scale))
    if level := folder.config.uncertainty.level:
        yield Section("Uncertainty", [tables.coverage(results, scale, level)])

    variant = sections.main_variant(folder)
    block = results.pooled(variant, results.split)
    totals = tables.dev_and_test(sections.summaries(folder, "dev"), sections.summaries(folder, "test"))
    yield Section("Totals", [totals, figures.predicted_against_true(block, variant), *tables.screening(results, scale)])
    if np.isfinite(block.truth[:, :-1]).any():
        shown = (
            found
            if len(found) <= _MOST_SERIES
            else {n: found[n] for n in found if n == variant or n not in folder.variants}
        )
        errors = {name: [summary[f"mae/{item}"]["mean"] for item in scale.names] for name, summary in shown.items()}
        bars = Figure("figure4", "Figure 4. MAE for each item.", charts.grouped_bars(scale.names, errors, "MAE"))
        yield Section("Items", [tables.by_item(shown, scale), bars, figures.by_severity(block, scale, variant)])
    yield sections.subgroups(folder, _total_from_confounds, [TOTAL])
    yield Section("Inside the model", list(_inside(folder, scale, variant)))
    yield Section(
        "The corpus",
        [tables.corpus(folder.examples, folder._truth, scale), *figures.equal_totals(folder._truth, scale)],
    )
    yield sections.provenance(folder)


def _inside(folder: RunFolder, scale: Scale, variant: str) -> Iterator[Element]:
    runs = folder._results.by_variant[variant]
    run, splits = next(iter(runs.items()))
    trained = folder._model(variant, run)
    histories = [folder._history(variant, run) for run in runs]
    yield sections.learning_curves(
        histories, "learning_curves", f"Learning curves of {variant}'s runs.", "dev total MAE"
    )
    if trained.constants["self_paced"]:
        yield figures.self_pacing(trained, scale.names, variant)
    if trained.constants["graph"]:
        yield figures.learned_graph(trained, task_edges(scale), scale.names, variant)
    contrast = [name for name in ("total", "subscore") if run in folder._results.by_variant.get(name, ())]
    features = {name: folder._model(name, run).outputs["features"] for name in dict.fromkeys([*contrast, variant])}
    yield figures.embeddings(features, np.concatenate([block.truth for block in splits.values()]))


def _total_from_confounds(features: np.ndarray, totals: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    return Ridge().fit(features, totals).predict(held_out).reshape(-1, 1)
