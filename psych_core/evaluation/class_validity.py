"""Each class against the rest: screening, calibration, change within people, and the coverage of class sets."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from psych_core.estimators.predictions import ratio
from psych_core.evaluation import statistics
from psych_core.evaluation.class_sets import calibration_error, least_probabilities
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Estimate, Pooled, Resampled, Sample, Share, Weights
from psych_core.evaluation.results import Results

ByClass = dict[str, dict[str, Estimate]]


def screening(sample: Sample) -> ByClass:
    """Returns each class's sensitivity, specificity, predictive values and AUC. Predicting a class flags it."""
    return _by_class(sample, _screening)


def calibration(sample: Sample) -> ByClass:
    """Returns the calibration slope and intercept of each class's probability, and its Brier score."""
    return _by_class(sample, _calibration)


def change(paired: Sample) -> ByClass:
    """Returns how each class's probability moves when a person gains the label, loses it, or neither."""
    return _by_class(paired, _change)


def set_coverage(results: Results, variant: str, conformal: Conformal) -> tuple[dict[str, float], list[str]]:
    """Returns the coverage and size of a variant's class sets, and the classes with too few people in some fold.

    Each run's sets come from its own calibration people. Figures are pooled within a seed, and then averaged.
    """
    runs, classes = results.by_variant[variant], results.targets(variant)
    thresholds = {run: least_probabilities([splits["calibration"]], conformal) for run, splits in runs.items()}
    seeds = dict.fromkeys(seed for seed, _ in runs)
    by_seed = []
    for seed, pooled in zip(seeds, results.sample(variant).seeds, strict=True):
        sets = pooled.prediction >= np.array([thresholds[seed, fold] for fold in pooled.fold])
        covered = pd.DataFrame(np.where(pooled.truth == 1, sets, np.nan), columns=classes).add_prefix("coverage ")
        overall = {"coverage": covered.stack().mean(), "set size": sets.sum(1).mean()}
        by_seed.append(overall | covered.mean().to_dict() | {"calibration error": calibration_error(pooled)})
    too_few = np.array(classes)[np.min(list(thresholds.values()), 0) == 0]
    return pd.DataFrame(by_seed).mean().to_dict(), too_few.tolist()


def _by_class(sample: Sample, statistic: Callable[[int, Pooled, Weights], Mapping[str, Resampled | Share]]) -> ByClass:
    """Returns the estimates of a statistic for each class. The statistic takes the class's index first."""
    classes = sample.seeds[0].targets
    return {name: sample.estimates(functools.partial(statistic, target)) for target, name in enumerate(classes)}


def _screening(target: int, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
    """Returns the sensitivity, specificity, predictive values and AUC of the class with index `target`."""
    ill, flagged = pooled.truth[:, target] == 1, pooled.decision[:, target] == 1
    auc = statistics.auc(ill, pooled.prediction[:, target], pooled.fold, weights)
    return {**statistics.screening(ill, flagged), "AUC": auc}


def _calibration(target: int, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the calibration slope, calibration intercept and Brier score of the class with index `target`."""
    truth, predicted = pooled.truth[:, target], pooled.prediction[:, target]
    brier = ratio(weights @ (predicted - truth) ** 2, weights.sum(1))
    return statistics.logistic_calibration(truth == 1, predicted, pooled.fold, weights) | {"Brier score": brier}


def _change(target: int, paired: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the mean change in a class's probability for each change of its label, and their correlation."""
    later = len(paired.targets) + target
    truth, predicted = (values[:, later] - values[:, target] for values in (paired.truth, paired.prediction))
    cases = {"label lost": truth < 0, "label the same": truth == 0, "label gained": truth > 0}
    means = {name: ratio(weights @ (predicted * case), weights @ case) for name, case in cases.items()}
    return means | {"Pearson r": statistics.association(truth, predicted, 0 * paired.fold, weights)["Pearson r"]}
