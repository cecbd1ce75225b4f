"""Sets a model beside the blind baselines, and measures what it adds to the covariates."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special

from psych_core.data.scales.scale import TOTAL
from psych_core.estimators.predictions import Predictions, ratio
from psych_core.evaluation import blind, statistics
from psych_core.evaluation.bootstrap import mean_where_defined
from psych_core.evaluation.differences import Difference, bootstrap_difference
from psych_core.evaluation.estimates import Estimate, Pooled, Resampled, Sample, Weights
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome

CONSTANT, TOGETHER = "the constant", "the covariates and the model together"
_NEARLY_PERFECT_AUC, _NEARLY_PERFECT_ERROR = 0.95, 0.3  # The error is a share of the constant's.
_PRIOR_PEOPLE = 10  # The weights of a combination are pulled towards their defaults as if by this many people.


class Standing(NamedTuple):
    """How a blind baseline does.

    Attributes:
        estimate: Its total MAE or its AUC.
        over_constant: Its paired difference from the constant.
        of_model: The model's paired difference from it.
        is_nearly_perfect: Whether it gives the total, or any one class, away almost without error.
    """

    estimate: Estimate
    over_constant: Difference
    of_model: Difference
    is_nearly_perfect: bool


class Shortcuts:
    """The reported model and the blind baselines, on the same examples.

    Classes are compared by their mean AUC and not by macro-F1, in which even a coin beats the commonest class.

    Args:
        results: The models' predictions.
        stored: The blind baselines' rows of `predictions.csv`.
        covariates: The covariates of each example, from which further blind baselines are fitted.
        truth: Every example's labels.
        splits: The table `splits.csv`.

    Attributes:
        title: The name of the figure that is compared.
        higher_is_better: Whether a higher figure is a better one.
        columns: The names of the baselines that each see one covariate.
    """

    def __init__(
        self,
        results: Results,
        stored: pd.DataFrame,
        covariates: pd.DataFrame,
        truth: pd.DataFrame,
        splits: pd.DataFrame,
    ) -> None:
        self.results, self.covariates = results, covariates
        self.higher_is_better = not isinstance(results.outcome, ScaleOutcome)
        self.title = "AUC" if self.higher_is_better else "total MAE"
        self.columns = {f"{name} alone": name for name in covariates}
        targets = blind.targets_of(truth[list(results.targets(results.reported))])
        features = {label: blind.as_features(covariates[[name]]) for label, name in self.columns.items()}
        features[CONSTANT] = pd.DataFrame({"nothing": 0.0}, covariates.index)
        if not len(stored):  # A folder of an earlier release has no blind baselines, but has what two of them need.
            lengths = np.log1p(results.examples[["length"]])
            features |= {blind.COVARIATES: blind.as_features(covariates), blind.STRUCTURE: blind.as_features(lengths)}
        features = {name: table for name, table in features.items() if table.shape[1]}
        fitted = blind.blind_predictions(features, results.examples.person, targets, splits)
        self._blind = Results(pd.concat([stored, fitted]), results.examples.reset_index(), results.outcome)

    def has(self, name: str) -> bool:
        """Tells whether a blind baseline could be fitted."""
        return name in self._blind.by_variant

    @functools.cached_property
    def model(self) -> Estimate:
        """The reported model's figure."""
        return self._model.estimates(rank_or_error)[self.title]

    @functools.cached_property
    def model_over_constant(self) -> Difference:
        """The reported model's paired difference from the constant."""
        return self._difference(self._model, self._sample(CONSTANT))

    @functools.cached_property
    def standings(self) -> dict[str, Standing]:
        """How the constant, each blind baseline and each covariate alone does, by name."""
        names = [name for name in (CONSTANT, blind.COVARIATES, *self.columns, *blind.BLIND[1:]) if self.has(name)]
        return {name: self._standing(self._sample(name)) for name in names}

    @functools.cached_property
    def added_value(self) -> tuple[Estimate, Difference]:
        """The figure of the covariates and the model together, and its paired difference from the covariates alone.

        The two predictions are combined within each fold, with weights that are fitted on its dev examples.
        """
        split, tables = self.results.split, []
        for run, of_model in self.results.runs_of(self.results.reported).items():
            of_covariates = self._blind.by_variant[blind.COVARIATES][run]
            if split in of_covariates:
                together = _combined(of_covariates["dev"], of_model["dev"], of_covariates[split], of_model[split])
                tables.append(together.long().assign(variant=TOGETHER, seed=run[0], fold=run[1], split=split))
        together_results = Results(pd.concat(tables), self.results.examples.reset_index(), self.results.outcome)
        sample = together_results.sample(TOGETHER, split)
        return sample.estimates(rank_or_error)[self.title], self._difference(sample, self._sample(blind.COVARIATES))

    @functools.cached_property
    def _model(self) -> Sample:
        return self.results.sample(self.results.reported)

    def _sample(self, name: str) -> Sample:
        """Returns a blind baseline's predictions for the model's examples, under the seeds that the model has."""
        runs = self._blind.by_variant[name]
        seeds = list(dict.fromkeys(seed for seed, _ in runs))
        sample = self._blind.sample(name, self.results.split).among(self._model.ids)
        finished = {seed for seed, _ in self.results.runs_of(self.results.reported)}
        return dataclasses.replace(
            sample, seeds=[pooled for seed, pooled in zip(seeds, sample.seeds, strict=False) if seed in finished]
        )

    def _standing(self, sample: Sample) -> Standing:
        estimate, constant = sample.estimates(rank_or_error)[self.title], self._sample(CONSTANT)
        over_constant = self._difference(sample, constant)
        if self.higher_is_better:
            is_nearly_perfect = any(
                mean_where_defined(auc) >= _NEARLY_PERFECT_AUC for auc in sample.by_seed(_aucs).values()
            )
        else:
            is_nearly_perfect = estimate.value <= _NEARLY_PERFECT_ERROR * (estimate.value - over_constant.value)
        beats_constant = over_constant.verdict(self.higher_is_better) == "better"
        return Standing(
            estimate, over_constant, self._difference(self._model, sample), is_nearly_perfect and beats_constant
        )

    def _difference(self, first: Sample, second: Sample) -> Difference:
        shared = first.ids & second.ids
        return bootstrap_difference(first.among(shared), second.among(shared), rank_or_error, self.title)


def rank_or_error(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns a figure that needs no thresholds: a scale's total MAE, or the classes' mean AUC."""
    if pooled.targets[-1] != TOTAL:
        return {"AUC": mean_where_defined(np.array(list(_aucs(pooled, weights).values())))}
    error = np.abs(pooled.prediction[:, -1] - pooled.truth[:, -1])
    return {"total MAE": ratio(weights @ np.nan_to_num(error), weights @ np.isfinite(error))}


def _aucs(pooled: Pooled, weights: Weights) -> dict[str, Resampled]:
    """Returns the AUC of each class against the rest."""
    columns = zip(pooled.targets, pooled.truth.T, pooled.prediction.T, strict=True)
    return {name: statistics.auc(truth == 1, score.round(9), pooled.fold, weights) for name, truth, score in columns}


def _combined(first_dev: Predictions, second_dev: Predictions, first: Predictions, second: Predictions) -> Predictions:
    """Adds up two models' departures from their mean dev predictions, with weights that fit the dev examples.

    The result has the examples and the targets of `first`. For classes, the predictions are added as logarithms.
    """
    is_scale = first.targets == (TOTAL,)

    def stacked(one: Predictions, other: Predictions) -> np.ndarray:
        values = np.array(
            [one.prediction, other.prediction[pd.Index(other.ids).get_indexer(one.ids), -len(one.targets) :]]
        )
        return values if is_scale else np.log(values.clip(1e-6))

    dev = stacked(first_dev, second_dev)
    centres = dev.mean(1, keepdims=True)

    def together(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        summed = centres[0] + np.tensordot(weights, values - centres, 1)
        return summed if is_scale else scipy.special.softmax(summed, axis=1)

    def loss(weights: np.ndarray) -> float:
        fit, truth = together(dev, weights), first_dev.truth
        misfit = (
            np.square(fit - truth).sum() / (2 * truth.var() + 1e-9)
            if is_scale
            else -(truth * np.log(fit + 1e-12)).sum()
        )
        return float(misfit + _PRIOR_PEOPLE * np.square(weights - 0.7).sum() / 2)

    weights = scipy.optimize.minimize(loss, np.full(2, 0.7), bounds=[(0, None)] * 2).x
    return first._replace(prediction=together(stacked(first, second), weights))
