"""What PMLF's report shows for a rating scale, in order."""

from psych_core.report import curves, methods, scale_tables, scales, sections
from psych_core.report.findings import Findings, SectionMaker
from psych_core.report.page import Section


def _totals(findings: Findings) -> Section:
    results = findings.results
    predictions = results.pooled(results.reported, results.split)
    return Section("Totals", [curves.totals(predictions, findings.scale, results.reported)])


def _items(findings: Findings) -> Section:
    summaries = findings.summaries()
    errors = scale_tables.item_errors(summaries, findings.scale)
    return Section("Items", [] if errors.empty else [scale_tables.by_item(errors, summaries)])


def _inside(findings: Findings) -> Section:
    variant = findings.results.described
    histories = [fitted.history for fitted in findings.models(variant) if fitted.history]
    if not histories:
        return Section("Inside the model")
    return Section("Inside the model", [sections.learning_curves(histories, f"{variant}'s runs.", "dev total MAE")])


def _corpus(findings: Findings) -> Section:
    folder = findings.folder
    table = scale_tables.corpus(folder.examples, folder.truth, findings.scale, ("examples", "seconds"))
    return Section("The corpus", [table])


SECTIONS: tuple[SectionMaker, ...] = (
    sections.result,
    sections.comparisons,
    sections.differences,
    sections.sweep,
    methods.tuning,
    scales.uncertainty,
    _totals,
    *scales.VALIDITY_SECTIONS,
    _items,
    sections.subgroups_and_confounds,
    _inside,
    _corpus,
    methods.methods,
    sections.provenance,
)
