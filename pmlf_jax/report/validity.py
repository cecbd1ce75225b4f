"""Each class against the rest: screening, calibration, net benefit, and change within people."""

import functools
from collections.abc import Iterator

import pandas as pd

from pmlf_jax.report.metrics import answers
from psych_core.config import SMALLEST_GROUP
from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Estimate, Pooled, Resampled, Sample, Share, Weights
from psych_core.evaluation.predictions import ratio
from psych_core.evaluation.results import Results
from psych_core.evaluation.subgroups import subgroups
from psych_core.report import charts, curves
from psych_core.report.page import Element, Figure, estimates_table


def screening(results: Results, variant: str) -> Iterator[Element]:
    """A class is flagged when it is the variant's answer."""
    sample, classes = results.sample(variant), results.targets(variant)

    def by_class(sample: Sample) -> dict[str, dict[str, Estimate]]:
        return {name: sample.estimates(functools.partial(_screening, k)) for k, name in enumerate(classes)}

    caption = f"Each class against the rest, for {variant}. The AUC compares people of the same fold."
    yield estimates_table("screening", caption, "class", by_class(sample))
    groups = subgroups(results.examples, sample.ids)
    rows = {
        f"{label}, {name}": found
        for label, ids in groups.items()
        for name, found in by_class(sample.among(ids)).items()
    }
    if rows:
        yield estimates_table("screening_subgroups", "The same in each subgroup.", "subgroup and class", rows)
    rows = {name: sample.estimates(functools.partial(_calibration, k)) for k, name in enumerate(classes)}
    caption = (
        "Calibration of each class's probability. A slope under 1 is overconfidence; without any error it is not "
        "defined. The intercept holds the slope at 1."
    )
    yield estimates_table("calibration", caption, "class", rows)

    first = sample.seeds[0]
    if len(first.ids) < SMALLEST_GROUP:
        return
    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    decisions, panels = charts.panels(len(classes), columns=2 if len(classes) < 5 else 3, width=3.6)
    for name, truth, predicted, panel in zip(classes, first.truth.T, first.prediction.T, panels, strict=True):
        curves.roc(left, truth == 1, predicted, first.fold, name)
        curves.calibration(right, truth, predicted)
        curves.decision_curve(panel, truth == 1, [predicted >= threshold for threshold in curves.THRESHOLDS], name)
    figure.legend(loc="outside right upper")
    yield Figure("screening", f"The first seed of {variant}.", figure)
    yield Figure(
        "decision_curves", "Decision curves: flagging a class from a probability on, or flagging all.", decisions
    )


def change(sample: Sample, examples: pd.DataFrame, variant: str) -> Iterator[Element]:
    """How a class's probability moves when a person gains the label, loses it, or neither."""
    if VISIT not in examples:
        return
    paired = within_people.pairs(sample, examples)
    yield from within_people.left_out(sample, paired, examples)
    if paired.people.empty:
        yield within_people.NOBODY
        return
    rows = {name: paired.estimates(functools.partial(_change, k)) for k, name in enumerate(sample.seeds[0].targets)}
    caption = f"Change of the probability since the baseline under {variant}, in {len(paired.people):,} people."
    yield estimates_table("change", caption, "class", rows)


def _screening(target: int, pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
    ill, flagged = pooled.truth[:, target] == 1, answers(pooled.terms, len(pooled.targets))[:, target]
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
