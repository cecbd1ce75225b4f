"""How predicted scores agree with the labels: as measurements, as a screen, and as change within people."""

import functools

import numpy as np
import pandas as pd

from psych_core.data.scales.labels import items_in_total
from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import ratio
from psych_core.evaluation import change as within_people
from psych_core.evaluation import statistics
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Estimate, Pooled, Resampled, Sample, Share, Weights
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_intervals import half_widths, intervals
from psych_core.evaluation.statistics import Values
from psych_core.evaluation.totals import on_common_items, rounded, with_whole_totals


def whole(sample: Sample, scale: Scale) -> Sample:
    """Returns the examples that have a total of the whole scale, prorated if need be, with that as their total."""
    return sample.mapped(lambda pooled: with_whole_totals(pooled, scale))


def partly_assessed(sample: Sample) -> set[str]:
    """Returns the ids whose total is the sum of only some items."""
    pooled = Pooled.joined(sample.seeds)
    return set(pooled.ids[~items_in_total(pooled.truth[:, :-1], pooled.truth[:, -1]).all(1)])


def agreement(sample: Sample, scale: Scale) -> dict[str, Estimate]:
    """Returns the agreement, the correlation and the calibration of the whole totals."""
    return whole(sample, scale).estimates(_agreement)


def kappas(sample: Sample, scale: Scale) -> dict[str, Estimate]:
    """Returns the weighted kappa of the severity bands, and of each item that has scores."""
    of_bands = whole(sample, scale).estimates(functools.partial(_kappa_of_bands, scale)) if scale.bands else {}
    by_item = sample.estimates(functools.partial(_kappas_of_items, scale))
    is_scored = np.isfinite(sample.seeds[0].prediction[:, :-1]).any(0)
    return of_bands | {name: by_item[name] for name in np.array(scale.names)[is_scored].tolist()}


def screening(sample: Sample, scale: Scale, cutoff: float) -> dict[str, Estimate]:
    """Returns the sensitivity, specificity, predictive values and AUC for detecting a total of `cutoff` or more."""

    def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
        truth, predicted = totals_of(pooled)
        ill = rounded(truth) >= cutoff
        auc = statistics.auc(ill, predicted, pooled.fold, weights)
        return {**statistics.screening(ill, rounded(predicted) >= cutoff), "AUC": auc}

    return whole(sample, scale).estimates(statistic)


def paired_totals(sample: Sample, examples: pd.DataFrame, scale: Scale) -> Sample:
    """Returns each later visit's total beside that of the baseline visit, over the items that both visits have."""
    return within_people.pairs(sample, examples).mapped(lambda pooled: on_common_items(pooled, scale))


def change(paired: Sample) -> dict[str, Estimate]:
    """Returns the statistics of the change at every later visit, and of response at each person's last one."""
    return paired.estimates(_change) | within_people.last_visits(paired).estimates(_response)


def interval_coverage(results: Results, variant: str, scale: Scale, conformal: Conformal) -> dict[str, float]:
    """Returns the coverage and the mean width of a variant's intervals, each from its own run's calibration people."""
    covered: dict[int, list[np.ndarray]] = {}
    widths: dict[int, list[np.ndarray]] = {}
    for (seed, _), splits in results.by_variant[variant].items():
        predictions = splits[results.split]
        half = half_widths([splits["calibration"]], conformal)
        error = np.abs(predictions.prediction - predictions.truth)
        low, high = intervals(predictions.prediction, half, scale)
        covered.setdefault(seed, []).append(np.where(np.isnan(error), np.nan, error <= half + 1e-6))
        widths.setdefault(seed, []).append(high - low)
    figures = {}
    for part, columns in (("item", slice(-1)), ("total", slice(-1, None))):
        for name, by_seed in (("coverage", covered), ("width", widths)):
            means = [pd.Series(np.concatenate(runs)[:, columns].ravel()).mean() for runs in by_seed.values()]
            figures[f"{part} {name}"] = float(np.mean(means))
    return figures


def totals_of(pooled: Pooled) -> tuple[Values, Values]:
    """Returns the true and the predicted totals."""
    return pooled.truth[:, -1], pooled.prediction[:, -1]


def changes_of(paired: Pooled) -> tuple[Values, Values]:
    """Returns the true and the predicted change in the total, from one seed's result of `paired_totals`."""
    return paired.truth[:, 1] - paired.truth[:, 0], paired.prediction[:, 1] - paired.prediction[:, 0]


def _agreement(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the statistics of agreement and association between the true and predicted totals."""
    truth, predicted = totals_of(pooled)
    of_agreement = statistics.agreement(truth, predicted, weights)
    return of_agreement | statistics.association(truth, predicted, pooled.fold, weights)


def _kappa_of_bands(scale: Scale, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the weighted kappa between the severity bands of the true and the predicted totals."""
    starts = [band.min for band in scale.bands]
    truth, predicted = (np.searchsorted(starts, rounded(totals), "right") for totals in totals_of(pooled))
    return {"severity bands": statistics.weighted_kappa(truth.astype(float), predicted.astype(float), weights)}


def _kappas_of_items(scale: Scale, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns each item's weighted kappa between the true and the rounded predicted scores."""
    truth, predicted = rounded(pooled.truth), rounded(pooled.prediction)
    return {
        name: statistics.weighted_kappa(truth[:, k], predicted[:, k], weights) for k, name in enumerate(scale.names)
    }


def _change(paired: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the mean true and predicted change in the total, and how well the two agree."""
    truth, predicted = changes_of(paired)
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
    """Returns how well treatment response is predicted. A person responds if the total falls by half or more."""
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
