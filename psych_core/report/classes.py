"""The report's sections for classes: screening, calibration, change within people, and class sets."""

from collections.abc import Callable

import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import class_validity as validity
from psych_core.evaluation.estimates import Pooled
from psych_core.evaluation.results import Results
from psych_core.report import charts, curves, subgroup_tables
from psych_core.report.findings import Findings, SectionMaker
from psych_core.report.page import Element, Figure, Section, Table, estimates_table


def uncertainty(findings: Findings) -> Section:
    """Returns the section on how often each variant's class sets contain the true class. It is empty without sets."""
    results, conformal = findings.results, findings.conformal
    if not conformal.level:
        return Section("Uncertainty")
    rows, too_few = [], set[str]()
    for variant in results.by_variant:
        figures, small_classes = validity.set_coverage(results, variant, conformal)
        rows.append({"variant": variant} | figures)
        too_few.update(small_classes)
    elements: list[Element] = []
    if too_few:
        elements.append(
            f"There are too few people for {conformal.level:.0%} coverage of {', '.join(sorted(too_few))}: a class "
            f"needs {conformal.people_needed} calibration people. In a fold that has fewer, it is in every set."
        )
    caption = f"Coverage and mean size of {conformal.level:.0%} conformal class sets."
    return Section("Uncertainty", [*elements, Table("uncertainty", caption, pd.DataFrame(rows))])


def screening(results: Results) -> Section:
    """Returns the section on how well each class is detected, overall and by subgroup, and on its calibration."""
    variant = results.reported
    sample = results.sample(variant)
    caption = f"Each class against the rest, for {variant}. The AUC compares people of the same fold."
    elements: list[Element] = [estimates_table("screening", caption, "class", validity.screening(sample))]
    elements += subgroup_tables.screening_of_classes(results)
    caption = (
        "Calibration of each class's probability. A slope under 1 means overconfidence. The slope is not defined if "
        "the class is separated perfectly. The intercept is estimated with the slope fixed at 1."
    )
    elements.append(estimates_table("calibration", caption, "class", validity.calibration(sample)))
    if len(sample.seeds[0].ids) >= SMALLEST_GROUP:
        elements += _curves(sample.seeds[0], variant)
    return Section("Screening and calibration", elements)


def change(results: Results) -> Section:
    """Returns the section on how each class's probability changes between visits. It is empty without visits."""
    title, variant = "Change over time", results.reported
    if VISIT not in results.examples:
        return Section(title)
    sample = results.sample(variant)
    paired = within_people.pairs(sample, results.examples)
    left_out = within_people.left_out(sample, paired, results.examples)
    if len(paired.people) < SMALLEST_GROUP:
        return Section(title, [*left_out, within_people.TOO_FEW])
    caption = f"Change in the probabilities of {variant} since the baseline visit, in {len(paired.people):,} people."
    return Section(title, [*left_out, estimates_table("change", caption, "class", validity.change(paired))])


def _curves(pooled: Pooled, variant: str) -> list[Figure]:
    """Returns two figures for one seed: the classes' ROC and calibration curves, and their decision curves."""
    classes = pooled.targets
    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    decisions, panels = charts.panels(len(classes), columns=2 if len(classes) < 5 else 3, width=3.6)
    for name, truth, predicted, panel in zip(classes, pooled.truth.T, pooled.prediction.T, panels, strict=True):
        curves.roc(left, truth == 1, predicted, pooled.fold, name)
        curves.calibration(right, truth, predicted)
        curves.decision_curve(panel, truth == 1, [predicted >= threshold for threshold in curves.THRESHOLDS], name)
    figure.legend(loc="outside right upper")
    curves_caption = f"ROC and calibration curves of {variant}, for the first seed."
    decisions_caption = "Decision curves: the net benefit of flagging a class at each threshold, or flagging everybody."
    return [Figure("screening", curves_caption, figure), Figure("decision_curves", decisions_caption, decisions)]


def _of_findings(section: Callable[[Results], Section]) -> SectionMaker:
    """Turns a function of the results into a function of a report's `Findings`."""
    return lambda findings: section(findings.results)


# These sections need only predictions, so the report on another site has them too.
VALIDITY = (screening, change)
VALIDITY_SECTIONS = tuple(map(_of_findings, VALIDITY))
