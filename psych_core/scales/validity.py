"""How predicted scores agree with the labels: as measurements, as a screen, and as change within people."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Pooled, Resampled, Sample, Share, Weights
from psych_core.evaluation.predictions import ratio
from psych_core.evaluation.results import Results
from psych_core.evaluation.statistics import Values
from psych_core.evaluation.subgroups import subgroups
from psych_core.report import charts, curves
from psych_core.report.page import Element, Figure, estimates_table
from psych_core.scales.labels import items_in_total
from psych_core.scales.scale import Scale
from psych_core.scales.totals import LEAST_ASSESSED, on_common_items, with_whole_totals


def rounded(scores: np.ndarray) -> np.ndarray:
    """Rounds predictions and prorated totals before they meet a category or a cut-off, since true scores are whole."""
    return np.floor(scores + 0.5)


def agreement(sample: Sample, scale: Scale, variant: str) -> Iterator[Element]:
    """Yields the agreement of the total, of its bands and of each item."""
    whole = _whole(sample, scale)
    yield from _on_prorating(sample, whole)
    estimates = whole.estimates(_agreement)
    caption = (
        f"Agreement of the labels with the totals of {variant}. The bias is predicted less true, and the limits hold "
        "95% of such differences. The correlation and the slope compare people of the same fold, and a slope over 1 "
        "means that predictions vary too little. The intercept holds the slope at 1."
    )
    yield estimates_table("agreement", caption, "statistic", {name: {"value": one} for name, one in estimates.items()})

    if len(whole.people) >= SMALLEST_GROUP and len(whole.seeds[0].ids):
        figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
        lines = [estimates[name].value for name in ("bias", "lower limit of agreement", "upper limit of agreement")]
        curves.bland_altman(left, *_totals(whole.seeds[0]), lines)
        curves.calibration(right, *_totals(whole.seeds[0]))
        caption = f"The totals of {variant} under the first seed. Calibration is in groups of like predictions."
        yield Figure("agreement", caption, figure)

    kappas = whole.estimates(functools.partial(_kappa_of_bands, scale)) if scale.bands else {}
    by_item = sample.estimates(functools.partial(_kappas_of_items, scale))
    is_scored = np.isfinite(sample.seeds[0].prediction[:, :-1]).any(0)
    kappas |= {name: by_item[name] for name in np.array(scale.names)[is_scored].tolist()}
    if kappas:
        caption = "Cohen's kappa with quadratic weights, of rounded scores."
        yield estimates_table("kappa", caption, "of", {name: {"weighted kappa": one} for name, one in kappas.items()})


def screening(results: Results, scale: Scale, variant: str) -> Iterator[Element]:
    """Yields every variant's figures at the scale's cut-off, and one's in each subgroup and at every other cut-off."""
    cutoff = scale.cutoff
    if cutoff is None:
        return

    def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
        truth, predicted = _totals(pooled)
        ill = rounded(truth) >= cutoff
        auc = statistics.auc(ill, predicted, pooled.fold, weights)
        return {**statistics.screening(ill, rounded(predicted) >= cutoff), "AUC": auc}

    samples = {name: _whole(results.sample(name), scale) for name in dict.fromkeys([variant, *results.by_variant])}
    rows = {name: sample.estimates(statistic) for name, sample in samples.items()}
    caption = f"Screening for a total of {cutoff:g} or more. The AUC compares people of the same fold."
    yield estimates_table("screening", caption, "variant", rows)
    sample = samples[variant]
    if groups := subgroups(results.examples, sample.ids):
        rows = {label: sample.among(ids).estimates(statistic) for label, ids in groups.items()}
        yield estimates_table("screening_subgroups", f"The same for {variant} in each subgroup.", "subgroup", rows)

    truth, predicted = _totals(sample.seeds[0])
    if len(truth) < SMALLEST_GROUP:
        return
    ill = rounded(truth) >= cutoff
    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    curves.roc(left, ill, predicted, sample.seeds[0].fold)
    curves.decision_curve(right, ill, [rounded(predicted) >= cutoff] * len(curves.THRESHOLDS))
    caption = f"The first seed of {variant}. A score is no probability, so the decision curve is that of its cut-off."
    yield Figure("screening", caption, figure)


def change(sample: Sample, examples: pd.DataFrame, scale: Scale, variant: str) -> Iterator[Element]:
    """Yields the change of the total since the baseline, and response."""
    if VISIT not in examples:
        return
    paired = within_people.pairs(sample, examples).mapped(lambda pooled: on_common_items(pooled, scale))
    yield from within_people.left_out(sample, paired, examples)
    if paired.people.empty:
        yield within_people.NOBODY
        return
    estimates = paired.estimates(_change) | within_people.last_visits(paired).estimates(_response)
    caption = (
        f"The totals of {variant} at each later visit against the baseline, in {len(paired.people):,} people, over the "
        "items that both visits have. A person responds if the total has fallen by half or more at their last visit."
    )
    yield estimates_table("change", caption, "statistic", {name: {"value": one} for name, one in estimates.items()})
    if len(paired.people) >= SMALLEST_GROUP:
        figure, (axes,) = charts.panels(1, height=3.4)
        curves.against_truth(axes, *_changes(max(paired.seeds, key=lambda pooled: len(pooled.ids))), "change")
        yield Figure("change", "Change of the total within people, under one seed.", figure)


def _whole(sample: Sample, scale: Scale) -> Sample:
    return sample.mapped(lambda pooled: with_whole_totals(pooled, scale))


def _on_prorating(sample: Sample, whole: Sample) -> Iterator[str]:
    pooled = Pooled.joined(sample.seeds)
    partial = set(pooled.ids[~items_in_total(pooled.truth[:, :-1], pooled.truth[:, -1]).all(1)])
    left_out = len(sample.ids - whole.ids)
    if partial or left_out:
        yield (
            f"Agreement and screening need whole totals. A sum of at least {LEAST_ASSESSED:.0%} of the items is "
            f"prorated to the whole scale's range, which was done for {len(partial & whole.ids):,} examples. "
            f"{left_out:,} examples have fewer items, and are left out here."
        )


def _totals(pooled: Pooled) -> tuple[Values, Values]:
    return pooled.truth[:, -1], pooled.prediction[:, -1]


def _changes(paired: Pooled) -> tuple[Values, Values]:
    return paired.truth[:, 1] - paired.truth[:, 0], paired.prediction[:, 1] - paired.prediction[:, 0]


def _agreement(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    truth, predicted = _totals(pooled)
    return statistics.agreement(truth, predicted, weights) | statistics.association(
        truth, predicted, pooled.fold, weights
    )


def _kappa_of_bands(scale: Scale, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    starts = [band.min for band in scale.bands]
    truth, predicted = (np.searchsorted(starts, rounded(totals), "right") for totals in _totals(pooled))
    return {"severity bands": statistics.weighted_kappa(truth.astype(float), predicted.astype(float), weights)}


def _kappas_of_items(scale: Scale, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    truth, predicted = rounded(pooled.truth), rounded(pooled.prediction)
    return {
        name: statistics.weighted_kappa(truth[:, k], predicted[:, k], weights) for k, name in enumerate(scale.names)
    }


def _change(paired: Pooled, weights: Weights) -> dict[str, Resampled]:
    truth, predicted = _changes(paired)
    means = {
        "true change": truth,
        "predicted change": predicted,
        "MAE of the change": np.abs(predicted - truth),
        "MAE of predicting no change": np.abs(truth),
    }
    return {name: ratio(weights @ values, weights.sum(1)) for name, values in means.items()} | {
        "ICC(2,1) of the change": statistics.agreement(truth, predicted, weights)["ICC(2,1)"],
        "Pearson r of the change": statistics.association(truth, predicted, 0 * paired.fold, weights)["Pearson r"],
    }


def _response(paired: Pooled, weights: Weights) -> dict[str, Share]:
    responds, is_predicted = (
        (sums[:, 1] <= sums[:, 0] / 2) & (sums[:, 0] > 0) for sums in (paired.truth, paired.prediction)
    )
    everybody = np.ones(len(responds))
    shares = {
        "share that respond": Share(responds, everybody),
        "share predicted to respond": Share(is_predicted, everybody),
    }
    return shares | {
        f"{name} for response": share for name, share in statistics.screening(responds, is_predicted).items()
    }
