"""The sections of PMLF's report when a rating scale's scores are predicted. `SECTIONS` lists them in order."""

from psych_core.report import confounds, curves, measures, methods, scale_tables, scales, sections, tripod
from psych_core.report.findings import Findings, SectionMaker
from psych_core.report.page import Section


def _totals(findings: Findings) -> Section:
    """Returns the section that plots predicted against true total scores."""
    results = findings.results
    predictions = results.pooled(results.reported, results.split)
    return Section("Total scores", [curves.totals(predictions, findings.scale, results.reported)])


def _items(findings: Findings) -> Section:
    """Returns the section with the error on each item, which is empty if there are no item scores."""
    summaries = findings.summaries()
    errors = scale_tables.item_errors(summaries, findings.scale)
    return Section("Item scores", [] if errors.empty else [scale_tables.by_item(errors, summaries)])


def _inside(findings: Findings) -> Section:
    """Returns the section with a network's learning curves, which is empty if it has none."""
    variant = findings.network
    histories = [fitted.history for fitted in findings.models(variant) if fitted.history]
    if not histories:
        return Section("Training")
    caption = f"Learning curves for each run of {variant}."
    return Section("Training", [sections.learning_curves(histories, caption, "dev total MAE")])


def _corpus(findings: Findings) -> Section:
    """Returns the section that describes the sample and its scores."""
    folder = findings.folder
    table = scale_tables.corpus(folder.examples, folder.truth, findings.scale, ("examples", "seconds"))
    return Section("Sample characteristics", [confounds.characteristics(findings), table])


SECTIONS: tuple[SectionMaker, ...] = (
    sections.result,
    sections.comparisons,
    sections.differences,
    confounds.shortcuts,
    measures.measures,
    measures.sources,
    sections.sweep,
    methods.tuning,
    scales.uncertainty,
    _totals,
    *scales.VALIDITY_SECTIONS,
    _items,
    sections.subgroups,
    _inside,
    _corpus,
    methods.methods,
    tripod.checklist,
    sections.provenance,
)
