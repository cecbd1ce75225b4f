"""Calibrates a language model's ratings to a clinic's scores, as far as the labelled people support.

A small set of candidate designs ranges from keeping the ratings unchanged to ignoring them. Each design predicts every
person from the other people. The calibration is the mean of the designs, weighted by the likelihood that each gives
those people's scores. With few people it stays between the unchanged ratings and the ratings with their bias removed.
With many people the best design takes over.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float

from psych_core.data.scales.labels import items_in_total
from psych_core.data.scales.scale import Scale
from psych_core.estimators.predictions import ratio

Scores = Float[np.ndarray, "rows items"]

_SLOPES = (0.25, 0.5, 0.75, 1.25)
_SHARES = (0.25, 0.5, 0.75, 1.0)
_ITEMS_WEIGHT = 0.5  # The items' error has this weight in the likelihood, and the total's error has 1.
_CURVE_PEOPLE = (0, 5, 10, 20, 40, 80, 160, 320)
_CURVE_DRAWS = 20


class Calibration(NamedTuple):
    """A linear map from ratings to scores, which are clipped to the scale's range.

    A score is `slope` times the rating, plus `share` times another model's score, plus the item's offset.
    """

    slope: Float[Any, ""]
    share: Float[Any, ""]
    offsets: Float[np.ndarray, "*rows items"]

    def __call__(self, ratings: Scores, scale: Scale, other: Scores | float = 0.0) -> Scores:
        return (self.slope * ratings + self.share * other + self.offsets).clip(scale.low, scale.low + scale.span)


class Sample(NamedTuple):
    """The ratings and true scores of labelled interviews.

    A score that was not assessed is NaN, and so is every item score of an interview that has only a total.
    """

    ratings: Scores
    scores: Scores
    totals: Float[np.ndarray, "rows"]
    people: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Sample":
        """Returns the sample of the interviews that an index array or a mask selects."""
        return Sample(*(column[chosen] for column in self))

    def targets(self, scale: Scale) -> Scores:
        """Returns the item scores to calibrate to, with missing ones filled in where the total covers them.

        Such an item gets its rating plus a share of what the ratings miss of the total, in proportion to its range.
        """
        is_unknown = np.isnan(self.scores) & items_in_total(self.scores, self.totals)
        missed = self.totals - np.nansum(self.scores, 1) - (self.ratings * is_unknown).sum(1)
        share = ratio(missed, is_unknown @ scale.span, 0.0)
        return np.where(is_unknown, self.ratings + np.outer(share, scale.span), self.scores)

    def errors(self, predicted: Scores) -> tuple[float, float]:
        """Returns the MAE of the total and the MAE of the items. The latter is 0 if no item was assessed."""
        assessed = np.isfinite(self.scores)
        totals = (predicted * items_in_total(self.scores, self.totals)).sum(1)
        items = np.abs(predicted - self.scores)[assessed]
        return np.abs(totals - self.totals).mean(), items.sum() / max(len(items), 1)


class _Design(NamedTuple):
    """One candidate way to calibrate the ratings.

    Attributes:
        prior: The design's prior weight.
        slope: The factor on a rating's deviation from the mean rating.
        offset: The share of each item's bias that is removed.
        share: The weight of another model's score in the blend.
    """

    prior: float
    slope: float = 1.0
    offset: float = 1.0
    share: float = 0.0

    def calibration(self, mean_rating: np.ndarray, mean_score: np.ndarray) -> Calibration:
        """Returns this design's calibration, given each item's mean rating and mean true score."""
        offsets = (1 - self.slope) * mean_rating + self.offset * (mean_score - mean_rating)
        return Calibration((1 - self.share) * self.slope, self.share, (1 - self.share) * offsets)


def _designs(can_blend: bool) -> list[_Design]:
    """Returns the candidate designs, including blends with another model if `can_blend` is true."""
    designs = [_Design(0.3, offset=0.0), _Design(0.25, offset=0.5), _Design(0.25), _Design(0.1, slope=0.0)]
    designs += [_Design(0.1 / len(_SLOPES), slope) for slope in _SLOPES]
    blends = list(itertools.product((0.5, 1.0), _SHARES)) if can_blend else []
    return designs + [_Design(0.1 / len(blends), slope, share=share) for slope, share in blends]


def calibrate(sample: Sample, scale: Scale, other: Scores | None = None) -> tuple[Calibration, Scores]:
    """Fits a calibration, and returns it with each row's score under offsets estimated from the other people.

    Args:
        sample: The labelled interviews and their ratings.
        scale: The rating scale.
        other: Another model's scores to blend with, each made with that row's person left out.
    """
    targets = sample.targets(scale)
    known = np.isfinite(targets)
    terms = np.where(known, sample.ratings, 0), np.nan_to_num(targets), known * 1.0
    sums = [term.sum(0) for term in terms]
    of_others = [term.sum(0) - pd.DataFrame(term).groupby(sample.people).transform("sum").to_numpy() for term in terms]
    means, left_out_means = ([ratio(total, count, 0.0) for total in totals] for *totals, count in (sums, of_others))

    designs, blended = _designs(other is not None), 0.0 if other is None else other
    left_out = [design.calibration(*left_out_means) for design in designs]
    errors = np.array([sample.errors(candidate(sample.ratings, scale, blended)) for candidate in left_out])
    # This is the Laplace log likelihood of the errors, counting each person once.
    log_likelihood = -len(set(sample.people)) * np.log(errors + 1e-6) @ [1, _ITEMS_WEIGHT]
    weights = scipy.special.softmax(log_likelihood + np.log([design.prior for design in designs]))

    def mean(calibrations: list[Calibration]) -> Calibration:
        return Calibration(*(np.tensordot(weights, field, 1) for field in zip(*calibrations, strict=True)))

    return mean([design.calibration(*means) for design in designs]), mean(left_out)(sample.ratings, scale, blended)


def error_by_people(sample: Sample, scale: Scale, random: np.random.Generator) -> Float[np.ndarray, "sizes 2"]:
    """Returns pairs of a number of labelled people and the total's MAE after calibrating on that many.

    The people are drawn at random, the error is measured on the sample's other people, and the draws are averaged.
    """
    people, curve = np.unique(sample.people), []
    for count in (count for count in _CURVE_PEOPLE if count <= max(len(people) - 5, 0)):
        errors = []
        for _ in range(_CURVE_DRAWS if count else 1):
            is_labelled = np.isin(sample.people, random.choice(people, count, replace=False))
            rest = sample.rows(~is_labelled)
            scores = calibrate(sample.rows(is_labelled), scale)[0](rest.ratings, scale) if count else rest.ratings
            errors.append(rest.errors(scores)[0])
        curve.append((count, np.mean(errors)))
    return np.array(curve)
