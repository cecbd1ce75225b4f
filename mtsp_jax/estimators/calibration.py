"""Moves a language model's ratings towards a clinic's scores, as far as the labelled people support.

There is a small set of designs, from the ratings as they are to ignoring them. Each predicts every person from the
others, and the calibration is their mean, weighted by how likely each makes those people's scores. Few people leave
it between the ratings and their offsets, and many let the best design take over.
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
_ITEMS_WEIGHT = 0.5  # Of the items' error beside the total's.
_CURVE_PEOPLE = (0, 5, 10, 20, 40, 80, 160, 320)
_CURVE_DRAWS = 20


class Calibration(NamedTuple):
    """A score is `slope` times the rating, plus `share` times another model's score, plus an offset."""

    slope: Float[Any, ""]
    share: Float[Any, ""]
    offsets: Float[np.ndarray, "*rows items"]

    def __call__(self, ratings: Scores, scale: Scale, other: Scores | float = 0.0) -> Scores:
        return (self.slope * ratings + self.share * other + self.offsets).clip(scale.low, scale.low + scale.span)


class Sample(NamedTuple):
    """Labelled interviews. A score that is not assessed is NaN, and so are all of a row that has only a total."""

    ratings: Scores
    scores: Scores
    totals: Float[np.ndarray, "rows"]
    people: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Sample":
        """Some of them."""
        return Sample(*(column[chosen] for column in self))

    def targets(self, scale: Scale) -> Scores:
        """What the ratings miss of a total is shared, by their ranges, among its items that have no score."""
        is_unknown = np.isnan(self.scores) & items_in_total(self.scores, self.totals)
        missed = self.totals - np.nansum(self.scores, 1) - (self.ratings * is_unknown).sum(1)
        share = ratio(missed, is_unknown @ scale.span, 0.0)
        return np.where(is_unknown, self.ratings + np.outer(share, scale.span), self.scores)

    def errors(self, predicted: Scores) -> tuple[float, float]:
        """The MAE of the total, and of the items; 0 if no item is assessed."""
        assessed = np.isfinite(self.scores)
        totals = (predicted * items_in_total(self.scores, self.totals)).sum(1)
        items = np.abs(predicted - self.scores)[assessed]
        return np.abs(totals - self.totals).mean(), items.sum() / max(len(items), 1)


class _Design(NamedTuple):
    prior: float
    slope: float = 1.0
    offset: float = 1.0  # The share of each item's bias that is taken off.
    share: float = 0.0

    def calibration(self, mean_rating: np.ndarray, mean_score: np.ndarray) -> Calibration:
        offsets = (1 - self.slope) * mean_rating + self.offset * (mean_score - mean_rating)
        return Calibration((1 - self.share) * self.slope, self.share, (1 - self.share) * offsets)


def _designs(can_blend: bool) -> list[_Design]:
    designs = [_Design(0.3, offset=0.0), _Design(0.25, offset=0.5), _Design(0.25), _Design(0.1, slope=0.0)]
    designs += [_Design(0.1 / len(_SLOPES), slope) for slope in _SLOPES]
    blends = list(itertools.product((0.5, 1.0), _SHARES)) if can_blend else []
    return designs + [_Design(0.1 / len(blends), slope, share=share) for slope, share in blends]


def calibrate(sample: Sample, scale: Scale, other: Scores | None = None) -> tuple[Calibration, Scores]:
    """The calibration, and each row's score with the offsets of the other people.

    `other` has another model's scores for the rows, each made without its person, to blend with.
    """
    targets = sample.targets(scale)
    known = np.isfinite(targets)
    terms = np.where(known, sample.ratings, 0), np.nan_to_num(targets), known * 1.0
    sums = [term.sum(0) for term in terms]
    of_others = [term.sum(0) - pd.DataFrame(term).groupby(sample.people).transform("sum").to_numpy() for term in terms]
    means, left_out_means = ([ratio(total, count, 0.0) for total in totals] for *totals, count in (sums, of_others))

    designs, blended = _designs(other is not None), 0.0 if other is None else other
    left_out = [design.calibration(*left_out_means) for design in designs]
    errors = np.array([sample.errors(one(sample.ratings, scale, blended)) for one in left_out])
    # Errors as if Laplace's, a draw for each person.
    log_likelihood = -len(set(sample.people)) * np.log(errors + 1e-6) @ [1, _ITEMS_WEIGHT]
    weights = scipy.special.softmax(log_likelihood + np.log([design.prior for design in designs]))

    def mean(each: list[Calibration]) -> Calibration:
        return Calibration(*(np.tensordot(weights, field, 1) for field in zip(*each, strict=True)))

    return mean([design.calibration(*means) for design in designs]), mean(left_out)(sample.ratings, scale, blended)


def error_by_people(sample: Sample, scale: Scale, random: np.random.Generator) -> Float[np.ndarray, "sizes 2"]:
    """Numbers of labelled people, each with the total's MAE among the sample's other people, over random draws."""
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
