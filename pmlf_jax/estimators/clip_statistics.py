"""A linear model on clip statistics: the baseline `logistic` or `ridge`, which a network may also build on."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.estimators.logistic import LinearModel, Problem, candidate_weights, scaling_of
from pmlf_jax.estimators.targets import LOGITS_PER_RANGE
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Fold, Rows
from psych_core.errors import require
from psych_core.estimators.ridge import ridge_by_person

_TABLE = "table"

Views = Bool[np.ndarray, "views modalities tasks"]


class LinearFit(NamedTuple):
    """A linear model fitted to a fold, and logits for the fold's rows that never depend on a row's own label.

    Attributes:
        model: The model of the training and dev rows together.
        held_out: The logits of the held-out rows in each view. The dev rows' come from a fit to the training rows.
        train: The logits of each training row, from a fit that left out its person.
    """

    model: LinearModel
    held_out: Float[np.ndarray, "held_out views outputs"]
    train: Float[np.ndarray, "train outputs"]


class ClipStatistics:
    """A table of summary features with one row for each example, and the linear models that are fitted to it.

    For each modality and task, the table has each feature's mean and SD within a clip, averaged over the example's
    clips. They are NaN where the example has no usable clip. The user's own `table` of features counts as one more
    modality, in the first task.
    """

    def __init__(self, recordings: Recordings, table: pd.DataFrame | None = None) -> None:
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
        if table is not None and table.shape[1]:
            columns.append(table.to_numpy())
            modalities += [len(recordings.moments)] * table.shape[1]
            tasks += [0] * table.shape[1]
        self.features = np.hstack(columns)
        self._modality = np.array(modalities)
        self._task = np.array(tasks)

    def fit(
        self, corpus: Corpus, fold: Fold, views: Views, keeps: Bool[np.ndarray, "modalities tasks"], balanced: bool
    ) -> LinearFit:
        """Fits a logistic regression to a fold, or a ridge regression if the corpus is scored on a scale.

        Args:
            corpus: The source of the labels, and of each example's person.
            fold: The rows to learn from and to predict.
            views: The modalities and tasks that each prediction of the held-out rows may see.
            keeps: The modalities and tasks that the model may learn from.
            balanced: Whether to weight the classes by their rarity.
        """
        rows, seeds = fold.train_and_dev, [fold.seed, fold.index]
        feature_mask, people = keeps[self._modality, self._task], corpus.examples.people[rows]
        if isinstance(corpus, ScoredCorpus):
            model, left_out = self._ridge(corpus, rows, feature_mask)
            without_dev, _ = self._ridge(corpus, fold.train, feature_mask)
        else:
            problem = Problem(self.features, corpus.labels, corpus.multi_label, balanced)
            setting = problem.search(rows, people, self._modality, feature_mask, seeds)
            model, without_dev = problem.fit(rows, setting), problem.fit(fold.train, setting)
            left_out = problem.left_out(rows, people, setting, seeds)
        logits = self.logits(model, fold.held_out, views)
        logits[: len(fold.dev)] = self.logits(without_dev, fold.dev, views)
        return LinearFit(model, logits, left_out[: len(fold.train)])

    def _ridge(
        self, corpus: ScoredCorpus, rows: Rows, feature_mask: Bool[np.ndarray, "features"]
    ) -> tuple[LinearModel, Float[np.ndarray, "rows items"]]:
        """Fits a ridge regression, and returns it with each row's prediction when its person is left out.

        Of the candidate weightings of the modalities, it takes the one whose left-out totals are nearest the truth.
        """
        targets, fits = LOGITS_PER_RANGE * filled_fractions(corpus.fractions, rows), []
        for feature_weights in candidate_weights(self._modality, feature_mask):
            mean, factor = scaling_of(self.features[rows], feature_weights)
            x = np.nan_to_num(self.features[rows] - mean) * factor
            ridge = ridge_by_person(x, targets, corpus.examples.people[rows], corpus.scale.span)
            fits.append((LinearModel(mean, factor[:, None] * ridge.weights, ridge.intercept), ridge.left_out))
        return min(fits, key=lambda fit: np.square((fit[1] - targets) @ corpus.scale.span).sum())

    def logits(self, model: LinearModel, rows: Rows, views: Views) -> Float[np.ndarray, "rows views classes"]:
        """Returns a linear model's logits for some rows, in each view.

        A feature that is missing, or hidden from a view, counts as its training mean.
        """
        centred = np.nan_to_num(self.features[rows] - model.mean)
        by_view = [centred @ (model.kernel * view[self._modality, self._task, None]) for view in views]
        return np.stack(by_view, 1) + model.bias


def widths_of(recordings: Recordings, corpus: Corpus) -> dict[str, int]:
    """Returns the number of features of each modality, and of the user's table if there is one."""
    return recordings.widths | ({_TABLE: corpus.table.shape[1]} if corpus.table.shape[1] else {})


def statistics_as_trained(recordings: Recordings, corpus: Corpus, widths: dict[str, int]) -> ClipStatistics:
    """Returns a corpus's statistics with the columns that a stored model expects, given by `widths_of` in training."""
    has_table = _TABLE in widths
    require(corpus.table.shape[1] or not has_table, f"{corpus.name} lacks the model's columns of features.")
    return ClipStatistics(with_widths(recordings, widths, corpus.name), corpus.table if has_table else None)
