"""The report's sections for a rating scale: agreement, screening, change within people, and intervals."""

from collections.abc import Callable

import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import Scale
from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import scale_validity as validity
from psych_core.evaluation.results import Results
from psych_core.evaluation.totals import LEAST_ASSESSED, rounded
from psych_core.report import charts, curves, subgroup_tables
from psych_core.report.findings import Findings, SectionMaker
from psych_core.report.page import Element, Figure, Section, Table, estimates_table, single_estimates_table


def uncertainty(findings: Findings) -> Section:
    """Returns the section on how often each variant's intervals contain the true score. It is empty without them."""
    results, conformal = findings.results, findings.conformal
    if not conformal.level:
        return Section("Uncertainty")
    rows = [
        {"variant": variant} | validity.interval_coverage(results, variant, findings.scale, conformal)
        for variant in results.by_variant
    ]
    caption = f"Coverage and mean width of {conformal.level:.0%} conformal intervals on the {results.split} split."
    return Section("Uncertainty", [Table("uncertainty", caption, pd.DataFrame(rows))])


def agreement(results: Results, scale: Scale) -> Section:
    """Returns the section on how the predicted total, severity bands and items agree with the labels."""
    variant = results.reported
    sample = results.sample(variant)
    whole = validity.whole(sample, scale)
    elements: list[Element] = []
    prorated, left_out = validity.partly_assessed(sample) & whole.ids, sample.ids - whole.ids
    if prorated or left_out:
        elements.append(
            f"Agreement and screening need whole totals. A sum of at least {LEAST_ASSESSED:.0%} of the items is "
            f"prorated to the whole scale's range, which was done for {len(prorated):,} examples. "
            f"{len(left_out):,} examples have fewer items, and are left out here."
        )
    estimates = validity.agreement(sample, scale)
    caption = (
        f"Agreement of the labels with the totals of {variant}. The bias is predicted minus true, and the limits hold "
        "95% of such differences. The correlation and the slope compare people of the same fold, and a slope over 1 "
        "means that predictions vary too little. "
        "The concordance is Lin's. The intercept is estimated with the slope fixed at 1."
    )
    elements.append(single_estimates_table("agreement", caption, "statistic", estimates))
    if len(whole.seeds[0].ids) >= SMALLEST_GROUP:
        figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
        lines = [estimates[name].value for name in ("bias", "lower limit of agreement", "upper limit of agreement")]
        curves.bland_altman(left, *validity.totals_of(whole.seeds[0]), lines)
        curves.calibration(right, *validity.totals_of(whole.seeds[0]))
        caption = f"The totals of {variant} for the first seed. Calibration is in groups of similar predictions."
        elements.append(Figure("agreement", caption, figure))
    kappas = validity.kappas(sample, scale)
    if kappas:
        caption = "Cohen's kappa with quadratic weights, of rounded scores."
        elements.append(single_estimates_table("kappa", caption, "rating", kappas, "weighted kappa"))
    return Section("Agreement", elements)


def screening(results: Results, scale: Scale) -> Section:
    """Returns the section on screening at the scale's cut-off, for every variant and by subgroup.

    It is empty if the scale has no cut-off.
    """
    variant, cutoff = results.reported, scale.cutoff
    if cutoff is None:
        return Section("Screening")
    variants = dict.fromkeys([variant, *results.by_variant])
    rows = {name: validity.screening(results.sample(name), scale, cutoff) for name in variants}
    caption = f"Screening for a total of {cutoff:g} or more. The AUC compares people of the same fold."
    elements: list[Element] = [estimates_table("screening", caption, "variant", rows)]
    elements += subgroup_tables.screening_at_cutoff(results, scale, cutoff)
    whole = validity.whole(results.sample(variant), scale)
    truth, predicted = validity.totals_of(whole.seeds[0])
    if len(truth) >= SMALLEST_GROUP:
        ill = rounded(truth) >= cutoff
        figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
        curves.roc(left, ill, predicted, whole.seeds[0].fold)
        curves.decision_curve(right, ill, [rounded(predicted) >= cutoff] * len(curves.THRESHOLDS))
        caption = (
            f"ROC and decision curves of {variant}, for the first seed. A score is not a probability, so the decision "
            "curve uses the scale's cut-off at every threshold."
        )
        elements.append(Figure("screening", caption, figure))
    return Section("Screening", elements)


def change(results: Results, scale: Scale) -> Section:
    """Returns the section on change in the total and on treatment response. It is empty without visits."""
    title, variant = "Change over time", results.reported
    if VISIT not in results.examples:
        return Section(title)
    sample = results.sample(variant)
    paired = validity.paired_totals(sample, results.examples, scale)
    elements: list[Element] = [*within_people.left_out(sample, paired, results.examples)]
    if len(paired.people) < SMALLEST_GROUP:
        return Section(title, [*elements, within_people.TOO_FEW])
    caption = (
        f"The totals of {variant} at each later visit against the baseline, in {len(paired.people):,} people, over the "
        "items that both visits have. A person responds if the total has fallen by half or more at their last visit."
    )
    elements.append(single_estimates_table("change", caption, "statistic", validity.change(paired)))
    figure, (axes,) = charts.panels(1, height=3.4)
    largest_seed = max(paired.seeds, key=lambda pooled: len(pooled.ids))
    curves.against_truth(axes, *validity.changes_of(largest_seed), "change")
    elements.append(Figure("change", "Predicted against true change in the total, for one seed.", figure))
    return Section(title, elements)


def _of_findings(section: Callable[[Results, Scale], Section]) -> SectionMaker:
    """Turns a function of the results and the scale into a function of a report's `Findings`."""
    return lambda findings: section(findings.results, findings.scale)


# These sections need only predictions, so the report on another site has them too.
VALIDITY = (agreement, screening, change)
VALIDITY_SECTIONS = tuple(map(_of_findings, VALIDITY))
