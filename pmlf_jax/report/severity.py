"""What PMLF's report shows for a rating scale, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from psych_core.report import curves, sections, study
from psych_core.report.page import Section
from psych_core.runs.folder import RunFolder
from psych_core.scales import tables
from psych_core.scales.outcome import total_from_confounds
from psych_core.scales.scale import TOTAL, Scale


def severity_sections(folder: RunFolder, scale: Scale, compare: Sequence[str | Path]) -> Iterator[Section]:
    """The parts of MTSP's report that do not look inside its model."""
    results, found = folder._results, sections.summaries(folder)
    yield sections.result(folder, results.scorer.headline, "Each variant and reference")
    if not results.models:
        return
    variant, reported = results.described, results.reported
    yield sections.comparisons(folder, compare, TOTAL)
    yield sections.differences(folder)
    yield sections.sweep(folder, "")
    yield study.tuning(folder)
    if folder.config.uncertainty.level:
        yield Section("Uncertainty", [tables.coverage(results, scale, folder._conformal)])
    yield Section("Totals", [curves.totals(results.pooled(reported, results.split), scale, reported)])
    yield from folder._outcome(variant).sections(results, reported)
    errors = tables.item_errors(found, scale)
    yield Section("Items", [] if errors.empty else [tables.by_item(errors, found)])
    yield sections.subgroups(folder, total_from_confounds, [TOTAL])
    if histories := [fitted.history for fitted in folder._models(variant) if fitted.history]:
        yield Section("Inside the model", [sections.learning_curves(histories, f"{variant}'s runs.", "dev total MAE")])
    yield Section("The corpus", [tables.corpus(folder.examples, folder._truth, scale, ("examples", "seconds"))])
    yield study.methods(folder)
    yield sections.provenance(folder)
