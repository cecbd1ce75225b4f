"""Turns the trainer's runs into fitted models, for every estimator that is a network."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from psych_core.data.splits import Run
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.store import ModelStore
from psych_core.training.method import Trained
from psych_core.training.trainer import Trainer


def fit_networks(
    trainer: Trainer,
    runs: Sequence[Run],
    store: ModelStore,
    finish: Callable[[Run, Trained], Fitted],
    title: str = "Training",
) -> Iterator[tuple[Run, Fitted]]:
    """Trains runs together as one cohort, and yields each run's model and training history when it ends.

    Args:
        trainer: The trainer of the network on the corpus.
        runs: The runs to train, which the run folder does not have yet.
        store: Where checkpoints are kept.
        finish: Makes the model of a run that trained well. A run whose loss diverged gets no model.
        title: The title of the progress bar.
    """
    for run, trained in trainer.fit(runs, store, title):
        fitted = Fitted(None) if trained.failed else finish(run, trained)
        yield run, dataclasses.replace(fitted, history=trained.history, best_epoch=trained.best_epoch)
