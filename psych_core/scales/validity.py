"""How predicted scores agree with the labels: as measurements, as a screen, and as change within people."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Sample
from psych_core.evaluation.results import Predictions, Results, ratio
from psych_core.evaluation.statistics import Resampled, Values, Weights
from psych_core.evaluation.subgroups import subgroups
from psych_core.report import charts, curves
from psych_core.report.page import Element, Figure, estimates_table
from psych_core.scales.scale import Scale


def rounded(scores: np.ndarray) -> np.ndarray:
    """True scores are whole, so predictions are rounded before they meet a category or a cut-off."""
    return np.floor(scores + 0.5)


def agreement(sample: Sample, scale: Scale, variant: str) -> Iterator[Element]:
    """Of the total, of its bands and of each item."""
    found = sample.estimates(lambda own, weights: statistics.agreement(*_totals(own), weights))
    caption = (
        f"Agreement of {variant}'s totals with the labels. The bias is predicted less true, and the limits hold 95% of "
        "such differences. A calibration slope over 1 means that predictions vary too little."
    )
    yield estimates_table("agreement", caption, "statistic", {name: {"value": one} for name, one in found.items()})

    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    lines = [found[name].value for name in ("bias", "lower limit of agreement", "upper limit of agreement")]
    curves.bland_altman(left, *_totals(sample.seeds[0]), lines)
    curves.calibration(right, *_totals(sample.seeds[0]))
    yield Figure(
        "agreement", f"{variant}'s totals under the first seed. Calibration is in groups of like predictions.", figure
    )

    scored = np.isfinite(sample.seeds[0].prediction).any(0)
    unscored = [name for name, has in zip(scale.names, scored, strict=False) if not has]
    kappas = sample.estimates(functools.partial(_kappas, scale))
    if kappas := {name: one for name, one in kappas.items() if name not in unscored}:
        caption = "Cohen's kappa with quadratic weights, of rounded scores."
        yield estimates_table("kappa", caption, "of", {name: {"weighted kappa": one} for name, one in kappas.items()})


def screening(results: Results, scale: Scale, variant: str) -> Iterator[Element]:
    """Every variant at the scale's cut-off, and one in each subgroup and at every other cut-off."""
    cutoff = scale.cutoff
    if cutoff is None:
        return

    def statistic(own: Predictions, weights: Weights) -> dict[str, Resampled]:
        truth, predicted = _totals(own)
        shares = statistics.screening(truth >= cutoff, rounded(predicted) >= cutoff, weights)
        return shares | {"AUC": statistics.auc(truth >= cutoff, predicted, weights)}

    found = {name: Sample.of(results, name).estimates(statistic) for name in results.by_variant}
    yield estimates_table("screening", f"Screening for a total of {cutoff:g} or more.", "variant", found)
    sample = Sample.of(results, variant)
    if groups := subgroups(results.examples, results.ids(variant, results.split)):
        found = {label: sample.among(ids).estimates(statistic) for label, ids in groups.items()}
        yield estimates_table("screening_subgroups", f"The same for {variant} in each subgroup.", "subgroup", found)

    truth, predicted = _totals(sample.seeds[0])
    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    curves.roc(left, truth >= cutoff, predicted)
    curves.decision_curve(right, truth >= cutoff, [rounded(predicted) >= cutoff] * len(curves.THRESHOLDS))
    caption = (
        f"{variant} under the first seed. A score is no probability, so the decision curve is that of its cut-off."
    )
    yield Figure("screening", caption, figure)


def change(sample: Sample, examples: pd.DataFrame, scale: Scale, variant: str) -> Iterator[Element]:
    """The change of the total, and response. A total counts from the scale's lowest."""
    if VISIT not in examples:
        return
    paired = within_people.pairs(sample, examples)
    if paired.people.empty:
        yield "Nobody has two labelled visits among these examples, so change is not defined."
        return

    def responds(totals: np.ndarray) -> np.ndarray:
        before, after = totals[:, [len(scale.items), -1]].T - scale.low.sum()
        return (after <= before / 2) & (before > 0)

    def statistic(own: Predictions, weights: Weights) -> dict[str, Resampled]:
        truth, predicted = within_people.change(own, -1)
        means = {
            "true change": truth,
            "predicted change": predicted,
            "MAE of the change": np.abs(predicted - truth),
            "MAE of predicting no change": np.abs(truth),
            "share that respond": responds(own.truth),
            "share predicted to respond": responds(own.prediction),
        }
        found = {name: ratio(weights @ values, weights.sum(1)) for name, values in means.items()}
        agrees = statistics.agreement(truth, predicted, weights)
        found |= {f"{name} of the change": agrees[name] for name in ("ICC(2,1)", "Pearson r")}
        shares = statistics.screening(responds(own.truth), responds(own.prediction), weights)
        return found | {f"{name} for response": value for name, value in shares.items()}

    caption = (
        f"{variant}'s totals at each later visit against the first, in {len(paired.people):,} people. "
        "Response is a fall by half or more."
    )
    rows = {name: {"value": one} for name, one in paired.estimates(statistic).items()}
    yield estimates_table("change", caption, "statistic", rows)
    figure, (axes,) = charts.panels(1, height=3.4)
    curves.against_truth(axes, *within_people.change(max(paired.seeds, key=lambda own: len(own.ids)), -1), "change")
    yield Figure("change", "Change of the total within people, under one seed.", figure)


def _totals(predictions: Predictions) -> tuple[Values, Values]:
    return predictions.truth[:, -1], predictions.prediction[:, -1]


def _kappas(scale: Scale, own: Predictions, weights: Weights) -> dict[str, Resampled]:
    found = {}
    if scale.bands:
        starts = [band.min for band in scale.bands]
        truth, predicted = (np.searchsorted(starts, rounded(totals), "right") for totals in _totals(own))
        found["severity bands"] = statistics.weighted_kappa(truth.astype(float), predicted.astype(float), weights)
    for item, name in enumerate(scale.names):
        found[name] = statistics.weighted_kappa(rounded(own.truth[:, item]), rounded(own.prediction[:, item]), weights)
    return found
