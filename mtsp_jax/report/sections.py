"""What MTSP's report shows, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.paper import FIGURE_6
from mtsp_jax.report import figures, tables
from mtsp_jax.report.calibration import calibration
from psych_core.report import charts, curves, sections, study
from psych_core.report.page import Element, Figure, Section
from psych_core.runs.fitted import as_record
from psych_core.runs.folder import RunFolder
from psych_core.runs.sweeps import split_name
from psych_core.scales import tables as scale_tables
from psych_core.scales.outcome import total_from_confounds
from psych_core.scales.scale import TOTAL, Scale
from psych_core.scales.scored import learned_items

_MOST_SERIES = 8


def report_sections(folder: RunFolder, scale: Scale, compare: Sequence[str | Path]) -> Iterator[Section]:
    """The result first, then how far to trust it, then the paper's analyses."""
    results, found = folder._results, sections.summaries(folder)
    yield sections.result(folder, results.scorer.headline, "Each variant and reference", "Table 2")
    if not results.models:
        return
    yield sections.comparisons(folder, compare, TOTAL)
    yield sections.differences(folder)
    yield sections.sweep(folder, "Table 5")
    yield study.tuning(folder)
    yield Section("Published figures", tables.published(folder.manifest["source"], scale))
    if folder.config.uncertainty.level:
        yield Section("Uncertainty", [scale_tables.coverage(results, scale, folder._conformal)])

    variant, reported = results.described, results.reported
    predictions = results.pooled(reported, results.split)
    totals = tables.dev_and_test(sections.summaries(folder, "dev"), sections.summaries(folder, "test"))
    yield Section("Totals", [totals, curves.totals(predictions, scale, reported)])
    yield from folder._outcome(variant).sections(results, reported)
    yield Section("Items", list(_items(folder, scale, found)))
    yield Section("Calibrating the ratings", list(_calibration(folder, scale)))
    yield sections.subgroups(folder, total_from_confounds, [TOTAL])
    yield Section("Inside the model", list(_inside(folder, scale, variant)))
    yield Section(
        "The corpus",
        [
            scale_tables.corpus(folder.examples, folder._truth, scale, ("interviews", "turns"), "Table 4"),
            *figures.equal_totals(folder._truth, results.examples.person, scale),
        ],
    )
    yield study.methods(folder)
    yield sections.provenance(folder)


def _items(folder: RunFolder, scale: Scale, found: sections.Summaries) -> Iterator[Element]:
    """Only the variants and the items that have scores. Of many variants, the best on dev and the references."""
    results = folder._results
    best = results.reported
    shown = [name for name in found if len(found) <= _MOST_SERIES or name == best or name in results.references]
    errors = scale_tables.item_errors({name: found[name] for name in shown}, scale)
    if errors.empty:
        return
    yield scale_tables.by_item(errors, found, "Table 3")
    bars = charts.grouped_bars(list(errors.index), errors.to_dict("list"), "MAE")
    yield Figure("figure4", "MAE for each item.", bars, "Figure 4")
    if best in errors:
        yield figures.by_severity(results.pooled(best, results.split), scale, best)


def _calibration(folder: RunFolder, scale: Scale) -> Iterator[Element]:
    """Of the variant that the report describes or else of the first that calibrates, if the corpus was rated."""
    if not any(facts.ratings for facts in folder._facts.values()):
        return
    for variant in dict.fromkeys([folder._results.described, *folder._results.models]):
        runs = (as_record(Diagnostics, fitted.diagnostics) for fitted in folder._models(variant))
        if (first := next(runs)).bias is not None:
            yield from calibration([first, *runs], scale, variant)
            return


def _inside(folder: RunFolder, scale: Scale, variant: str) -> Iterator[Element]:
    """What the first run's diagnostics show, for a model that has any."""
    run, splits = next(iter(folder._results.by_variant[variant].items()))
    fitted = folder._model(variant, run)
    diagnostics = as_record(Diagnostics, fitted.diagnostics)
    if fitted.history:
        histories = [model.history for model in folder._models(variant)]
        yield sections.learning_curves(histories, f"Learning curves of {variant}'s runs.", "dev total MAE")
    learned = learned_items(fitted)
    if diagnostics.self_paced and learned.any():
        yield figures.self_pacing(fitted, scale.names, learned, variant)
    if diagnostics.attention is not None and learned.any():
        yield figures.learned_graph(fitted, diagnostics.attention, scale, learned, variant)
    if diagnostics.features is not None:
        features: dict[str, Any] = {}
        for name in (contrasted + split_name(variant)[1] for contrasted in FIGURE_6):
            if run in folder._results.by_variant.get(name, ()):
                features[name] = as_record(Diagnostics, folder._model(name, run).diagnostics).features
        truth = np.concatenate([rows.truth for rows in splits.values()])
        yield figures.embeddings({variant: diagnostics.features} | features, truth)
