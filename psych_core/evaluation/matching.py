"""Scores held-out predictions again with the covariates held equal: on matched people, or by partial correlation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from psych_core.config import SMALLEST_GROUP
from psych_core.estimators.thresholds import healthy_class
from psych_core.evaluation import blind, statistics
from psych_core.evaluation.estimates import Estimate, Pooled, Resampled, Sample, Weights

CALIPER = 0.3  # Matched people differ by at most this many standard deviations in each number, and in no category.
_NEIGHBOURS = 30


class Matched(NamedTuple):
    """People of one diagnosis, each paired with a healthy person who has like covariates.

    Attributes:
        classes: The diagnosis and the class that it is compared with.
        pairs: The number of pairs.
        sample: The pairs' held-out predictions.
        balance: The standardised difference in each covariate, before and after matching.
    """

    classes: tuple[str, str]
    pairs: int
    sample: Sample
    balance: dict[str, tuple[float, float]]


def matched_people(sample: Sample, covariates: pd.DataFrame) -> Iterator[Matched]:
    """Yields the matched pairs of each diagnosis that has enough of them. A person is in one pair at most."""
    pooled = Pooled.joined(sample.seeds)
    truth = pd.DataFrame(pooled.truth, pooled.ids, pooled.targets).groupby(level=0).first()
    truth = truth[truth.sum(axis=1) == 1]
    truth = truth[~pd.DataFrame({"person": sample.person[truth.index], "class": truth.idxmax(axis=1)}).duplicated()]
    if truth.empty:
        return
    healthy = pooled.targets[healthy_class(pooled.targets, truth.sum().to_numpy())]
    features = _in_calipers(covariates.loc[truth.index])
    for name in (name for name in pooled.targets if name != healthy):
        cases, controls = (truth.index[truth[group] == 1] for group in (name, healthy))
        pairs = _pairs(features.loc[cases], features.loc[controls], sample.person)
        if len(pairs) >= SMALLEST_GROUP:
            matched_cases, matched_controls = map(list, zip(*pairs, strict=True))
            balance = {
                str(column): (_imbalance(values, cases, controls), _imbalance(values, matched_cases, matched_controls))
                for column, values in covariates.items()
            }
            yield Matched((name, healthy), len(pairs), sample.among([*matched_cases, *matched_controls]), balance)


def partial_correlation(sample: Sample, covariates: pd.DataFrame) -> dict[str, Estimate]:
    """Returns the correlation of the true and predicted totals, and what remains of it at equal covariates."""
    features = blind.as_features(covariates)

    def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
        totals = np.c_[pooled.truth[:, -1], pooled.prediction[:, -1]]
        design = np.c_[features.loc[pooled.ids], pd.get_dummies(pooled.fold, dtype=float)]
        residuals = totals - design @ np.linalg.lstsq(design, totals)[0]
        versions = {"correlation": totals, "partial correlation, given the covariates": residuals}
        return {
            name: statistics.association(values[:, 0], values[:, 1], pooled.fold, weights)["Pearson r"]
            for name, values in versions.items()
        }

    return sample.estimates(statistic)


def _in_calipers(covariates: pd.DataFrame) -> pd.DataFrame:
    """Returns the covariates in units of the largest difference that a pair may have. Another category is further."""
    columns = {}
    for name, column in covariates.items():
        if column.dtype.kind == "f":
            columns[name] = ((column - column.mean()) / (CALIPER * (column.std() or 1))).fillna(1e6)
        else:
            columns[name] = pd.Series(10.0 * pd.factorize(column)[0], column.index)
    return pd.DataFrame(columns)


def _pairs(cases: pd.DataFrame, controls: pd.DataFrame, person: pd.Series) -> list[tuple[str, str]]:
    """Pairs cases with controls within the caliper, the closest pairs first, and returns their ids."""
    if cases.empty or controls.empty:
        return []
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(controls)), metric="chebyshev")
    pairs: list[tuple[str, str]] = []
    taken = set[str]()
    while len(cases) and len(controls):
        search.set_params(n_neighbors=min(_NEIGHBOURS, len(controls))).fit(controls.to_numpy())
        distances, nearest = search.kneighbors(cases.to_numpy())
        count = len(pairs)
        for case, rank in zip(
            *np.unravel_index(np.argsort(distances, None, kind="stable"), distances.shape), strict=True
        ):
            pair = cases.index[case], controls.index[nearest[case, rank]]
            people = {person[name] for name in pair}
            if distances[case, rank] <= 1 and len(people) == 2 and not people & taken:
                pairs.append(pair)
                taken |= people
        if len(pairs) == count:
            break
        cases, controls = (table[~person[table.index].isin(taken)] for table in (cases, controls))
    return pairs


def _imbalance(values: pd.Series, cases: pd.Index | list[str], controls: pd.Index | list[str]) -> float:
    """Returns the size of a covariate's standardised difference. For categories, it is that of the most uneven one."""
    numbers = values.to_frame() if values.dtype.kind == "f" else pd.get_dummies(values, dtype=float)
    return float(((numbers.loc[cases].mean() - numbers.loc[controls].mean()) / numbers.std()).abs().max())
