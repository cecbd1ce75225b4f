"""Paired differences between variants, and the headline that states the main one in words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.evaluation.bootstrap import CROSS_VALIDATED_DIFFERENCE_VARIANCE, percentile_interval
from psych_core.evaluation.estimates import Estimate, Sample, only
from psych_core.evaluation.results import CHOSEN, Results

_FEW_PEOPLE = 30


class Difference(NamedTuple):
    """The first variant's metric less the second's, over the people that both predict."""

    people: int
    value: float
    low: float
    high: float

    def verdict(self, higher_is_better: bool) -> str:
        """What the interval says of the first variant."""
        if not (self.low > 0 or self.high < 0):
            return "within noise"
        return "better" if (self.low > 0) == higher_is_better else "worse"


def on_shared_examples(results: Results, first: str, second: str) -> tuple[Sample, Sample]:
    """Returns two variants' predictions for the examples that both have, with each example weighted alike in both.

    If their seeds tested different people, a mean over seeds would weight those people differently in each. The seeds
    are then merged.
    """
    samples = results.sample(first), results.sample(second)
    shared = samples[0].ids & samples[1].ids
    one, other = (sample.among(shared) for sample in samples)
    tested = [[set(pooled.ids) for pooled in sample.seeds] for sample in (one, other)]
    if tested[0] == tested[1] or all(ids == shared for ids in tested[0] + tested[1]):
        return one, other
    return one.merged(), other.merged()


def paired_difference(results: Results, first: str, second: str) -> Difference:
    """Returns the difference in the main metric. Both variants are scored on each resample of people."""
    samples = on_shared_examples(results, first, second)
    outcome, people = results.outcome, len(samples[0].people)
    metric = next(iter(outcome.headline))
    statistic = only(outcome.metrics, metric)
    one, other = (sample.estimates(statistic, outcome.means_of_shares)[metric] for sample in samples)
    resampled = [sample.resampled(statistic)[metric] for sample in samples]
    value = one.value - other.value
    if metric in outcome.means_of_shares:
        low, high = _difference_of_shares(one, other, pd.Series(resampled[0]), pd.Series(resampled[1]))
    else:
        low, high = percentile_interval(resampled[0] - resampled[1], people)
        if any(sample.is_cross_validated for sample in samples):
            widening = CROSS_VALIDATED_DIFFERENCE_VARIANCE**0.5
            low, high = (value + widening * (end - value) for end in (low, high))
    return Difference(people, value, low, high)


def _difference_of_shares(one: Estimate, other: Estimate, first: pd.Series, second: pd.Series) -> tuple[float, float]:
    """Combines two exact intervals through the correlation of their resamples (Newcombe, 1998).

    Percentiles alone are too narrow when a model makes few errors.
    """
    correlation = first.corr(second) if min(first.std(), second.std()) > 1e-9 else 0.0

    def reach(a: float, b: float) -> float:
        return float(np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0)))

    difference = one.value - other.value
    below, above = (
        reach(one.value - one.low, other.high - other.value),
        reach(one.high - one.value, other.value - other.low),
    )
    return difference - below, difference + above


def headline(results: Results) -> str:
    """Returns the result in words: what to expect of the described model, beside the best baseline."""
    title = next(iter(results.outcome.headline.values()))
    variant = results.reported
    baseline = results.best_baseline(variant)
    difference = paired_difference(results, variant, baseline)
    verdict = difference.verdict(results.outcome.higher_is_better)
    sentences = []
    if len(results.candidates) > 1:
        which = "variants" if results.candidates == results.models else "variants with its classes"
        sentences.append(f"Of the {len(results.candidates)} {which}, {results.described} did best on the dev rows.")
    if variant == CHOSEN:
        sentences.append(
            "Those rows are other folds' test rows, so its own test result flatters it. What to expect of it is the "
            "result of choosing a variant within each fold, on that fold's dev rows."
        )
    ours, theirs = results.main_metric(variant), results.main_metric(baseline)
    sentences += [
        f"On {difference.people:,} {results.split} people, {variant} has a {title} of {ours:.3f}.",
        f"That is {verdict} {'of' if verdict == 'within noise' else 'than'} the best baseline, {baseline}, at "
        f"{theirs:.3f} (95% interval of the difference: {span(difference.low, difference.high)}).",
    ]
    if difference.people < _FEW_PEOPLE:
        sentences.append("With so few people, the intervals are if anything too narrow.")
    return " ".join(sentences)


def span(low: float, high: float) -> str:
    """An interval as text."""
    return "–" if pd.isna(low) else f"{low:.3f} to {high:.3f}"
