"""A linear model on clip statistics: the baseline `logistic` or `ridge`, which a network may also build on."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.logistic import LinearModel, Problem, candidate_weights, scaling_of
from pmlf_jax.estimators.targets import LOGITS_PER_RANGE
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Fold, Rows
from psych_core.estimators.ridge import ridge_by_person

Views = Bool[np.ndarray, "views modalities tasks"]


class LinearFit(NamedTuple):
    """The model of a fold's training and dev rows. No row's logits here come from its own label."""

    model: LinearModel
    held_out: Float[np.ndarray, "held_out views outputs"]
    train: Float[np.ndarray, "train outputs"]


class ClipStatistics:
    """For each modality and task, each feature's mean and SD within a clip, averaged over the example's clips."""

    def __init__(self, recordings: Recordings) -> None:
        columns, modalities, tasks = [], [], []
        for modality, moments in enumerate(recordings.moments.values()):
            for task in range(recordings.tasks):
                clips = (recordings.task == task) & (moments.usable > 0) & (recordings.example >= 0)
                total = np.zeros((recordings.examples, 2 * moments.mean.shape[1]), np.float32)
                np.add.at(total, recordings.example[clips], np.hstack([moments.mean[clips], moments.deviation[clips]]))
                count = np.bincount(recordings.example[clips], minlength=recordings.examples).astype(np.float32)
                columns.append(total / np.where(count, count, np.nan)[:, None])
                modalities += [modality] * total.shape[1]
                tasks += [task] * total.shape[1]
        self.features = np.hstack(columns)
        self._modality = np.array(modalities)
        self._task = np.array(tasks)

    def fit(
        self, corpus: Corpus, fold: Fold, views: Views, keeps: Bool[np.ndarray, "modalities tasks"], balanced: bool
    ) -> LinearFit:
        """Logistic regression, or for a scale ridge. `balanced` weights classes by their rarity."""
        rows, seeds = fold.train_and_dev, [fold.seed, fold.index]
        kept, people = keeps[self._modality, self._task], corpus.examples.people[rows]
        if isinstance(corpus, ScoredCorpus):
            model, left_out = self._ridge(corpus, rows, kept)
            without_dev, _ = self._ridge(corpus, fold.train, kept)
        else:
            problem = Problem(self.features, corpus.labels, corpus.multi_label, balanced)
            setting = problem.search(rows, people, self._modality, kept, seeds)
            model, without_dev = problem.fit(rows, setting), problem.fit(fold.train, setting)
            left_out = problem.left_out(rows, people, setting, seeds)
        logits = self.logits(model, fold.held_out, views)
        logits[: len(fold.dev)] = self.logits(without_dev, fold.dev, views)
        return LinearFit(model, logits, left_out[: len(fold.train)])

    def _ridge(
        self, corpus: ScoredCorpus, rows: Rows, kept: Bool[np.ndarray, "features"]
    ) -> tuple[LinearModel, Float[np.ndarray, "rows items"]]:
        """With the weighting of modalities whose totals are nearest when a person is left out."""
        targets, found = LOGITS_PER_RANGE * filled_fractions(corpus.fractions, rows), []
        for feature_weights in candidate_weights(self._modality, kept):
            mean, factor = scaling_of(self.features[rows], feature_weights)
            x = np.nan_to_num(self.features[rows] - mean) * factor
            ridge = ridge_by_person(x, targets, corpus.examples.people[rows], corpus.scale.span)
            found.append((LinearModel(mean, factor[:, None] * ridge.weights, ridge.intercept), ridge.left_out))
        return min(found, key=lambda fit: np.square((fit[1] - targets) @ corpus.scale.span).sum())

    def logits(self, model: LinearModel, rows: Rows, views: Views) -> Float[np.ndarray, "rows views classes"]:
        """What is missing, or hidden from a view, counts as the training mean."""
        centred = np.nan_to_num(self.features[rows] - model.mean)
        by_view = [centred @ (model.kernel * view[self._modality, self._task, None]) for view in views]
        return np.stack(by_view, 1) + model.bias
