"""Paired differences between variants, and the headline that states the main one in words."""

import numpy as np
import pandas as pd

from psych_core.config import STACKED
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.differences import Difference, bootstrap_difference
from psych_core.evaluation.estimates import Estimate, Sample, only
from psych_core.evaluation.results import CHOSEN, Results

_FEW_PEOPLE = 30


def on_shared_examples(results: Results, first: str, second: str) -> tuple[Sample, Sample]:
    """Returns two variants' predictions for the examples that both have, with each example weighted alike in both.

    If their seeds tested different people, a mean over seeds would weight those people differently in each. The seeds
    are then merged.
    """
    samples = results.sample(first), results.sample(second)
    shared = samples[0].ids & samples[1].ids
    first_sample, second_sample = (sample.among(shared) for sample in samples)
    tested = [[set(pooled.ids) for pooled in sample.seeds] for sample in (first_sample, second_sample)]
    if tested[0] == tested[1] or all(ids == shared for ids in tested[0] + tested[1]):
        return first_sample, second_sample
    return first_sample.merged(), second_sample.merged()


def paired_difference(results: Results, first: str, second: str) -> Difference:
    """Returns the first variant's main metric minus the second's. Both are scored on the same resamples of people."""
    samples = on_shared_examples(results, first, second)
    outcome, people = results.outcome, len(samples[0].people)
    metric = next(iter(outcome.headline))
    statistic = only(outcome.metrics, metric)
    if metric not in outcome.means_of_shares:
        return bootstrap_difference(*samples, statistic, metric)
    first_estimate, second_estimate = (
        sample.estimates(statistic, outcome.means_of_shares)[metric] for sample in samples
    )
    first_resampled, second_resampled = (pd.Series(sample.resampled(statistic)[metric]) for sample in samples)
    low, high = _difference_of_shares(first_estimate, second_estimate, first_resampled, second_resampled)
    return Difference(people, first_estimate.value - second_estimate.value, low, high)


def _difference_of_shares(
    first: Estimate, second: Estimate, first_resampled: pd.Series, second_resampled: pd.Series
) -> tuple[float, float]:
    """Returns the 95% interval of a difference of two proportions, from their exact intervals (Newcombe, 1998).

    The intervals are combined through the correlation of the bootstrap resamples. The bootstrap's percentiles alone
    are too narrow when a model makes few errors.
    """
    correlation = (
        first_resampled.corr(second_resampled) if min(first_resampled.std(), second_resampled.std()) > 1e-9 else 0.0
    )

    def margin(a: float, b: float) -> float:
        return float(np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0)))

    difference = first.value - second.value
    below, above = (
        margin(first.value - first.low, second.high - second.value),
        margin(first.high - first.value, second.value - second.low),
    )
    return difference - below, difference + above


def headline(results: Results) -> str:
    """Returns the main result as a paragraph that compares the described model with the best baseline."""
    title = next(iter(results.outcome.headline.values()))
    variant = results.reported
    baseline = results.best_baseline(variant)
    difference = paired_difference(results, variant, baseline)
    verdict = difference.verdict(results.outcome.higher_is_better)
    sentences = []
    if len(results.candidates) > 1:
        which = "variants" if results.candidates == results.models else "variants with its classes"
        names = [split_name(name)[0] for name in results.candidates]
        if split_name(results.described)[0] == STACKED:
            why = "is used, since no other did better beyond noise"
        else:
            why = f"is used, since it beat {STACKED} beyond noise" if STACKED in names else "did best"
        sentences.append(f"Of the {len(names)} {which}, {results.described} {why} on the development examples.")
    if variant == CHOSEN:
        sentences.append(
            "Those examples are the test examples of other folds, so its own test result is optimistic. Its expected "
            "performance is that of choosing a variant within each fold, on that fold's development examples."
        )
    model_metric, baseline_metric = results.main_metric(variant), results.main_metric(baseline)
    sentences += [
        f"On {difference.people:,} {results.split} people, {variant} has a {title} of {model_metric:.3f}.",
        f"That is {verdict} {'of' if verdict == 'within noise' else 'than'} the best baseline, {baseline}, at "
        f"{baseline_metric:.3f} (95% interval of the difference: {span(difference.low, difference.high)}).",
    ]
    if difference.people < _FEW_PEOPLE:
        sentences.append("With so few people, the intervals are if anything too narrow.")
    return " ".join(sentences)


def span(low: float, high: float) -> str:
    """Formats an interval as "LOW to HIGH", or as a dash if it is not defined."""
    return "–" if pd.isna(low) else f"{low:.3f} to {high:.3f}"
