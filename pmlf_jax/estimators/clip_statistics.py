"""A linear model on clip statistics: the reference `logistic`, which a network may also be blended with."""

import numpy as np
from jaxtyping import Bool, Float

from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.logistic import LinearModel, Problem
from psych_core.data.splits import Fold, Rows

Views = Bool[np.ndarray, "views modalities tasks"]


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
    ) -> tuple[LinearModel, Float[np.ndarray, "held_out views classes"]]:
        """The model of the training and dev rows, and its logits for the held-out ones.

        The dev rows' logits come from the training rows alone. `balanced` weights classes by their rarity.
        """
        problem = Problem(self.features, corpus.labels, corpus.multi_label, balanced)
        rows = fold.train_and_dev
        kept = keeps[self._modality, self._task]
        setting = problem.search(rows, corpus.examples.people[rows], self._modality, kept, [fold.seed, fold.index])
        model = problem.fit(rows, setting)
        logits = self.logits(model, fold.held_out, views)
        logits[: len(fold.dev)] = self.logits(problem.fit(fold.train, setting), fold.dev, views)
        return model, logits

    def logits(self, model: LinearModel, rows: Rows, views: Views) -> Float[np.ndarray, "rows views classes"]:
        """What is missing, or hidden from a view, counts as the training mean."""
        centred = np.nan_to_num(self.features[rows] - model.mean)
        by_view = [centred @ (model.kernel * view[self._modality, self._task, None]) for view in views]
        return np.stack(by_view, 1) + model.bias
