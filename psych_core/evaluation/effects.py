"""Estimates how each measure differs between the groups, or goes with the total, and which of that is beyond chance."""

import numpy as np
import pandas as pd
import scipy.stats
from jaxtyping import Float

from psych_core.config import SMALLEST_GROUP
from psych_core.data.scales.scale import TOTAL
from psych_core.estimators.thresholds import healthy_class
from psych_core.evaluation import blind
from psych_core.evaluation.estimates import Estimate

FALSE_DISCOVERIES = 0.05
_LARGEST_Z = 4.0
_UNKNOWN = Estimate(np.nan, np.nan, np.nan)
_COLUMNS = ["measure", "comparison", "people", "cases", "controls", "effect", "adjusted", "p"]


def effects(measures: pd.DataFrame, labels: pd.DataFrame, covariates: pd.DataFrame, person: pd.Series) -> pd.DataFrame:
    """Returns a row for each measure and comparison, from the least likely to be chance.

    For classes, each diagnosis is compared with the healthy class, and the effect is Cohen's d. For a scale, it is the
    correlation with the total. `adjusted` allows for the covariates, and `q` is its false discovery rate, after
    Benjamini and Hochberg. Nothing is estimated for a group of only a few people.

    Args:
        measures: The measures, by id.
        labels: The labelled examples' totals, or 1 for each of their classes, by id.
        covariates: The covariates, by id.
        person: Each id's person.
    """
    rows = []
    for comparison, target in _comparisons(labels).items():
        people, is_scale = pd.factorize(person[target.index])[0], comparison == TOTAL
        others, x = blind.as_features(covariates.loc[target.index]).to_numpy(), target.to_numpy(float)
        table = measures.loc[target.index]
        for name, y in zip(table, table.to_numpy().T, strict=True):
            known = np.isfinite(y)
            groups = [known] if is_scale else [known & (x == 1), known & (x == 0)]
            if min(len(set(people[group])) for group in groups) < SMALLEST_GROUP or not np.ptp(y[known]):
                continue
            means = (
                [""] * 2 if is_scale else [f"{y[group].mean():.3g} ({y[group].std(ddof=1):.2g})" for group in groups]
            )
            known_data = x[known], y[known], people[known], is_scale
            effect, _ = _effect(*known_data, others[known, :0])
            rows.append(
                (name, comparison, len(set(people[known])), *means, effect, *_effect(*known_data, others[known]))
            )
    table = pd.DataFrame(rows, columns=_COLUMNS).sort_values("p", kind="stable")
    return table.assign(q=scipy.stats.false_discovery_control(table.p.to_numpy(float)))


def _comparisons(labels: pd.DataFrame) -> dict[str, pd.Series]:
    """Returns what the measures are set against, by its name: the total, or 1 for a diagnosis and 0 for health."""
    if list(labels) == [TOTAL]:
        return {TOTAL: labels[TOTAL]}
    healthy = labels.columns[healthy_class(list(labels), labels.sum().to_numpy())]
    return {
        f"{name} against {healthy}": has[(has + labels[healthy]) == 1]
        for name, has in labels.items()
        if name != healthy
    }


def _effect(
    x: np.ndarray, y: np.ndarray, people: np.ndarray, is_scale: bool, others: Float[np.ndarray, "rows covariates"]
) -> tuple[Estimate, float]:
    """Returns the effect of `x` on the measure `y` at equal `others`, and its p-value.

    The p-value is the larger of those for the measure and for its ranks, so that a few outliers make no finding.
    """
    y = y.clip(y.mean() - _LARGEST_Z * y.std(), y.mean() + _LARGEST_Z * y.std())
    design, columns = np.c_[np.ones(len(x)), others], np.c_[x, y, scipy.stats.rankdata(y)]
    coefficients, _, rank, _ = np.linalg.lstsq(design, columns)
    left_x, left_y, left_ranks = (columns - design @ coefficients).T
    freedom = len(set(people)) - rank - 1
    if freedom < 2 or left_x.std() < 1e-6 * x.std() or left_y.std() < 1e-6 * y.std() or not x.std():
        return _UNKNOWN, 1.0
    (slope, error), (rank_slope, rank_error) = (
        _slope(left_x, left, people, int(rank)) for left in (left_y, left_ranks)
    )
    p = 2 * scipy.stats.t.sf(min(abs(slope) / error, abs(rank_slope) / rank_error), freedom)
    if is_scale:
        unit, limit = left_y.std() / left_x.std(), 1.0
    else:
        within = y - np.where(x == 1, y[x == 1].mean(), y[x == 0].mean())
        unit, limit = max(np.sqrt(np.square(within).sum() / (len(y) - 2)), 0.01 * y.std()), np.inf
    margin = scipy.stats.t.ppf(0.975, freedom) * error
    return Estimate(*(np.array([slope, slope - margin, slope + margin]) / unit).clip(-limit, limit).tolist()), float(p)


def _slope(x: np.ndarray, y: np.ndarray, people: np.ndarray, fitted: int) -> tuple[float, float]:
    """Returns the slope of two residuals, and the larger of its usual and its jackknife standard error."""
    slope = x @ y / (x @ x)
    usual = np.sqrt(np.square(y - slope * x).sum() / (len(x) - fitted - 1) / (x @ x))
    products, squares = np.bincount(people, x * y), np.bincount(people, x * x)
    without = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-12)
    return float(slope), float(max(usual, np.linalg.norm(without - slope), 1e-12))
