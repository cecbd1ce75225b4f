"""The sections of MTSP's report, in order: the result, then how far to trust it, then the paper's analyses."""

import functools
from typing import Any

import numpy as np

from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.variants import FIGURE_6
from mtsp_jax.report import figures, tables
from mtsp_jax.report.calibration import calibration
from psych_core.estimators.fitted import as_record
from psych_core.estimators.scored import learned_items
from psych_core.estimators.sweeps import split_name
from psych_core.report import charts, confounds, curves, measures, methods, scale_tables, scales, sections, tripod
from psych_core.report.findings import Findings, SectionMaker
from psych_core.report.page import Element, Figure, Section

_MOST_SERIES = 8


def _published(findings: Findings) -> Section:
    """Builds the section with the paper's published results for this corpus."""
    return Section(
        "Results published in the paper", tables.published(findings.folder.manifest["source"], findings.scale)
    )


def _totals(findings: Findings) -> Section:
    """Builds the section on the total score, with its errors and a plot of predicted and true totals."""
    results = findings.results
    errors = tables.dev_and_test(findings.summaries("dev"), findings.summaries("test"))
    plot = curves.totals(results.pooled(results.reported, results.split), findings.scale, results.reported)
    return Section("Total scores", [errors, plot])


def _items(findings: Findings) -> Section:
    """Builds the section on the errors of the items that have scores.

    If there are many variants, only the reported one and the baselines are shown.
    """
    results, summaries = findings.results, findings.summaries()
    variant = results.reported
    shown = summaries if len(summaries) <= _MOST_SERIES else [variant, *results.baselines]
    errors = scale_tables.item_errors({name: summaries[name] for name in shown}, findings.scale)
    if errors.empty:
        return Section("Item scores")
    bars = charts.grouped_bars(list(errors.index), errors.to_dict("list"), "MAE")
    elements: list[Element] = [
        scale_tables.by_item(errors, summaries, "Table 3"),
        Figure(
            "figure4", "Mean absolute error (MAE) of each item's predicted score. Lower is better.", bars, "Figure 4"
        ),
    ]
    if variant in errors:
        predictions = results.pooled(variant, results.split)
        elements.append(figures.by_severity(predictions, results.examples.person, findings.scale, variant))
    return Section("Item scores", elements)


def _calibration(findings: Findings) -> Section:
    """Builds the section on calibrating a language model's ratings, which is empty if no variant does that.

    It shows the variant that the report describes if that calibrates ratings, and otherwise the first one that does.
    """
    title = "Calibrating the language model's ratings"
    if not any(facts.ratings for facts in findings.folder.facts.values()):
        return Section(title)
    for variant in dict.fromkeys([findings.results.described, *findings.results.models]):
        runs = (as_record(Diagnostics, fitted.diagnostics) for fitted in findings.models(variant))
        first = next(runs)
        if first.bias is not None:
            return Section(title, list(calibration([first, *runs], findings.scale, variant)))
    return Section(title)


def _inside(findings: Findings) -> Section:
    """Builds the section with a network's learning curves and the diagnostics of its first run."""
    results, scale = findings.results, findings.scale
    variant = findings.network
    run, splits = next(iter(results.by_variant[variant].items()))
    fitted = findings.model(variant, run)
    diagnostics, learned = as_record(Diagnostics, fitted.diagnostics), learned_items(fitted)
    elements: list[Element] = []
    if fitted.history:
        histories = [model.history for model in findings.models(variant)]
        caption = f"Progress of each training run of {variant}. An epoch is one pass through the training set."
        elements.append(sections.learning_curves(histories, caption, "dev total MAE"))
    if diagnostics.self_paced and learned.any():
        elements.append(figures.self_pacing(fitted, scale.names, learned, variant))
    if diagnostics.attention is not None and learned.any():
        elements.append(figures.learned_graph(fitted, diagnostics.attention, scale, learned, variant))
    if diagnostics.features is not None:
        features: dict[str, Any] = {variant: diagnostics.features}
        for name in (contrasted + split_name(variant)[1] for contrasted in FIGURE_6):
            if run in results.by_variant.get(name, ()):
                features[name] = as_record(Diagnostics, findings.model(name, run).diagnostics).features
        truth = np.concatenate([predictions.truth for predictions in splits.values()])
        elements.append(figures.embeddings(features, truth))
    return Section("Training and learned features", elements)


def _corpus(findings: Findings) -> Section:
    """Builds the section that describes the corpus and how symptoms differ among people with equal totals."""
    folder, scale = findings.folder, findings.scale
    table = scale_tables.corpus(folder.examples, folder.truth, scale, ("interviews", "turns"), "Table 4")
    return Section(
        "Sample characteristics",
        [
            confounds.characteristics(findings),
            table,
            *figures.equal_totals(folder.truth, findings.results.examples.person, scale),
        ],
    )


SECTIONS: tuple[SectionMaker, ...] = (
    functools.partial(sections.result, in_paper="Table 2"),
    sections.comparisons,
    sections.differences,
    confounds.shortcuts,
    measures.measures,
    measures.sources,
    functools.partial(sections.sweep, in_paper="Table 5"),
    methods.tuning,
    _published,
    scales.uncertainty,
    _totals,
    *scales.VALIDITY_SECTIONS,
    _items,
    _calibration,
    sections.subgroups,
    _inside,
    _corpus,
    methods.methods,
    tripod.checklist,
    sections.provenance,
)
