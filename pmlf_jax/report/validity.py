"""Each class against the rest: screening, calibration, net benefit, and change within people."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from psych_core.data.visits import VISIT
from psych_core.evaluation import change as within_people
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Estimate, Sample
from psych_core.evaluation.results import Predictions, Results, ratio
from psych_core.evaluation.statistics import Resampled, Weights
from psych_core.evaluation.subgroups import subgroups
from psych_core.report import charts, curves
from psych_core.report.page import Element, Figure, estimates_table


def screening(results: Results, variant: str) -> Iterator[Element]:
    """A class is flagged when it is the variant's answer."""
    sample, classes = Sample.of(results, variant), results.targets(variant)
    answered = _with_answers(results, variant)

    def by_class(sample: Sample) -> dict[str, dict[str, Estimate]]:
        return {name: sample.estimates(functools.partial(_screening, k)) for k, name in enumerate(classes)}

    yield estimates_table("screening", f"{variant}, for each class against the rest.", "class", by_class(answered))
    groups = subgroups(results.examples, results.ids(variant, results.split))
    rows = {
        f"{label}, {name}": found
        for label, ids in groups.items()
        for name, found in by_class(answered.among(ids)).items()
    }
    if rows:
        yield estimates_table("screening_subgroups", "The same in each subgroup.", "subgroup and class", rows)
    rows = {name: sample.estimates(functools.partial(_calibration, k)) for k, name in enumerate(classes)}
    caption = (
        "Calibration of each class's probability. A slope under 1 is overconfidence; without any error it is not "
        "defined."
    )
    yield estimates_table("calibration", caption, "class", rows)

    first = sample.seeds[0]
    figure, (left, right) = charts.panels(2, width=3.8, height=3.2)
    decisions, panels = charts.panels(len(classes), columns=2 if len(classes) < 5 else 3, width=3.6)
    for name, truth, predicted, panel in zip(classes, first.truth.T, first.prediction.T, panels, strict=True):
        curves.roc(left, truth == 1, predicted, name)
        curves.calibration(right, truth, predicted)
        curves.decision_curve(panel, truth == 1, [predicted >= threshold for threshold in curves.THRESHOLDS], name)
    figure.legend(loc="outside right upper")
    yield Figure("screening", f"{variant} under the first seed.", figure)
    yield Figure(
        "decision_curves", "Decision curves: flagging a class from a probability on, or flagging all.", decisions
    )


def change(sample: Sample, examples: pd.DataFrame, variant: str) -> Iterator[Element]:
    """How a class's probability moves when a person gains the label, loses it, or neither."""
    if VISIT not in examples:
        return
    paired = within_people.pairs(sample, examples)
    if paired.people.empty:
        yield "Nobody has two labelled visits among these examples, so change is not defined."
        return

    def statistic(target: int, own: Predictions, weights: Weights) -> dict[str, Resampled]:
        truth, predicted = within_people.change(own, target)
        cases = {"label lost": truth < 0, "label the same": truth == 0, "label gained": truth > 0}
        means = {name: ratio(weights @ (predicted * case), weights @ case) for name, case in cases.items()}
        return means | {"Pearson r": statistics.agreement(truth, predicted, weights)["Pearson r"]}

    rows = {name: paired.estimates(functools.partial(statistic, k)) for k, name in enumerate(sample.seeds[0].targets)}
    caption = (
        f"Change of {variant}'s probability from the first visit to a later one, in {len(paired.people):,} people."
    )
    yield estimates_table("change", caption, "class", rows)


def _with_answers(results: Results, variant: str) -> Sample:
    """Each class twice: with its probability, and then with whether it was the answer."""
    scorer: Any = results.scorer

    def doubled(run: tuple[int, int], own: Predictions) -> Predictions:
        answers = scorer.decisions(own, results.by_variant[variant][run].get("dev"))
        return Predictions(own.ids, own.targets * 2, np.tile(own.truth, 2), np.hstack([own.prediction, answers]))

    return Sample.of(results, variant, doubled)


def _screening(target: int, own: Predictions, weights: Weights) -> dict[str, Resampled]:
    ill, flagged = own.truth[:, target] == 1, own.prediction[:, len(own.targets) // 2 + target] == 1
    return statistics.screening(ill, flagged, weights) | {
        "AUC": statistics.auc(ill, own.prediction[:, target], weights)
    }


def _calibration(target: int, own: Predictions, weights: Weights) -> dict[str, Resampled]:
    truth, predicted = own.truth[:, target], own.prediction[:, target]
    brier = ratio(weights @ (predicted - truth) ** 2, weights.sum(1))
    return statistics.logistic_calibration(truth == 1, predicted, weights) | {"Brier score": brier}
