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
    """Returns each class's sensitivity, specificity, predictive values and AUC. A class is flagged when it is given."""
    return _by_class(sample, _screening)


def calibration(sample: Sample) -> ByClass:
    """Returns the calibration slope and intercept of each class's probability, and its Brier score."""
    return _by_class(sample, _calibration)


def change(paired: Sample) -> ByClass:
    """Returns how each class's probability moves when a person gains the label, loses it, or neither."""
    return _by_class(paired, _change)


def set_coverage(results: Results, variant: str, conformal: Conformal) -> tuple[dict[str, float], list[str]]:
    """Returns the coverage and size of a variant's class sets, and the classes that some fold has too few people of.

    Each run's sets come from its own calibration people. Figures are pooled within a seed, and then averaged.
    """
    runs, classes = results.by_variant[variant], results.targets(variant)
    least = {run: least_probabilities([splits["calibration"]], conformal) for run, splits in runs.items()}
    seeds = dict.fromkeys(seed for seed, _ in runs)
    by_seed = []
    for seed, pooled in zip(seeds, results.sample(variant).seeds, strict=True):
        sets = pooled.prediction >= np.array([least[seed, fold] for fold in pooled.fold])
        covered = pd.DataFrame(np.where(pooled.truth == 1, sets, np.nan), columns=classes).add_prefix("coverage ")
        overall = {"coverage": covered.stack().mean(), "set size": sets.sum(1).mean()}
        by_seed.append(overall | covered.mean().to_dict() | {"calibration error": calibration_error(pooled)})
    too_few = np.array(classes)[np.min(list(least.values()), 0) == 0]
    return pd.DataFrame(by_seed).mean().to_dict(), too_few.tolist()


def _by_class(sample: Sample, statistic: Callable[[int, Pooled, Weights], Mapping[str, Resampled | Share]]) -> ByClass:
    classes = sample.seeds[0].targets
    return {name: sample.estimates(functools.partial(statistic, target)) for target, name in enumerate(classes)}


def _screening(target: int, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
    ill, flagged = pooled.truth[:, target] == 1, pooled.decision[:, target] == 1
    auc = statistics.auc(ill, pooled.prediction[:, target], pooled.fold, weights)
    return {**statistics.screening(ill, flagged), "AUC": auc}


def _calibration(target: int, pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    truth, predicted = pooled.truth[:, target], pooled.prediction[:, target]
    brier = ratio(weights @ (predicted - truth) ** 2, weights.sum(1))
    return statistics.logistic_calibration(truth == 1, predicted, pooled.fold, weights) | {"Brier score": brier}


def _change(target: int, paired: Pooled, weights: Weights) -> dict[str, Resampled]:
    later = len(paired.targets) + target
    truth, predicted = (values[:, later] - values[:, target] for values in (paired.truth, paired.prediction))
    cases = {"label lost": truth < 0, "label the same": truth == 0, "label gained": truth > 0}
    means = {name: ratio(weights @ (predicted * case), weights @ case) for name, case in cases.items()}
    return means | {"Pearson r": statistics.association(truth, predicted, 0 * paired.fold, weights)["Pearson r"]}
