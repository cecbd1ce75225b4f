"""Fits runs in as few cohorts as their configs allow, and chooses each one's setting for `tune`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from psych_core.config.fields import dotted
from psych_core.config.roles import CORPUS, fields_with
from psych_core.data.splits import Fold, Run
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.interface import Corpus, Estimator, JoinsArms
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.registry import Registry
from psych_core.estimators.store import ModelStore
from psych_core.estimators.sweeps import grid
from psych_core.estimators.thresholds import choose_thresholds
from psych_core.evaluation.outcome import Outcome
from psych_core.evaluation.results import loss
from psych_core.runtime.progress import say


class Job(NamedTuple):
    """Runs that have one kind of estimator, and one config apart from their own `changes`."""

    config: Any
    corpus: Corpus
    runs: list[Run]


class Fitter:
    """Fits the jobs of an experiment with that `config` into a store.

    `tuned` gathers each run's chosen setting, and `thresholds` its decision thresholds, by the run's name.
    """

    def __init__(self, registry: Registry, config: Any, store: ModelStore, outcome: Outcome) -> None:
        self._registry = registry
        self._shared = dotted(config)
        self._store = store
        self._outcome = outcome
        self.tuned: dict[str, dict[str, str]] = {}
        self.thresholds: dict[str, list[float]] = {}

    def __call__(self, jobs: Iterable[Job]) -> Iterator[tuple[Run, Predictions | None]]:
        """Fits the jobs, and yields each run with its predictions for the held-out rows, or with None if it failed.

        A run whose model is in the store already is not fitted again.
        """
        for job in self._joined(itertools.chain.from_iterable(map(self._tune, jobs))):
            estimator = self._estimator(job)
            for run, fitted in self._store.fitted(job.runs, functools.partial(self._fit, estimator, job.corpus)):
                held_out = None if fitted.failed else _held_out(estimator, job.corpus, run, fitted)
                if held_out:
                    self.thresholds[run.name] = _thresholds(job, run, fitted, held_out)
                yield run, held_out

    def _estimator(self, job: Job) -> Estimator:
        return self._registry.estimator(job.runs[0].variant, job.config)

    def _fit(self, estimator: Estimator, corpus: Corpus, runs: Sequence[Run]) -> Iterator[tuple[Run, Fitted]]:
        """Fits runs, and notes with each model which of the scale's items its training rows had."""
        for run, fitted in estimator.fit(corpus, runs, self._store):
            yield run, _with_labelled(corpus, run, fitted)

    def _joined(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Merges jobs whose configs differ only in fields that their estimator can vary from run to run.

        Such runs share one compiled program. A job with a corpus of its own is yielded at once, so that a long sweep
        never holds more than two corpora.
        """
        joined: dict[Any, Job] = {}
        for job in jobs:
            estimator = self._estimator(job)
            changes = {name: value for name, value in dotted(job.config).items() if value != self._shared[name]}
            if not isinstance(estimator, JoinsArms) or changes.keys() & fields_with(CORPUS, job.config):
                yield job
                continue
            per_run = {name: changes.pop(name) for name in estimator.per_run_fields if name in changes}
            config = job.config.replace({name: self._shared[name] for name in per_run})
            runs = joined.setdefault((type(estimator), config), Job(config, job.corpus, [])).runs
            runs.extend(dataclasses.replace(run, changes=per_run) for run in job.runs)
        yield from joined.values()

    def _tune(self, job: Job) -> Iterator[Job]:
        """Tries each setting of `tune` on each run's dev rows, and yields a job for each setting that some runs chose.

        No trial is given any other held-out row.
        """
        settings = settings_for(job, self._registry)
        if settings == [{}]:
            yield job
            return
        trials = [[_trial(run, number) for run in job.runs] for number in range(len(settings))]
        losses = {}
        trial_jobs = (
            Job(job.config.replace(setting), job.corpus, runs) for setting, runs in zip(settings, trials, strict=True)
        )
        for cohort in self._joined(trial_jobs):
            for run, scored in self._store.fitted(cohort.runs, functools.partial(self._score, cohort)):
                losses[run.name] = float(scored.model["loss"])
        best = np.nan_to_num([[losses[run.name] for run in runs] for runs in trials], nan=np.inf).argmin(0)
        for number in sorted(set(best)):
            chose_it = itertools.compress(job.runs, best == number)
            runs = [dataclasses.replace(run, trial=_trial_name(number)) for run in chose_it]
            self.tuned |= {run.name: settings[number] for run in runs}
            say(f"tune: {len(runs)} run(s) chose {', '.join(map('='.join, settings[number].items()))}.")
            yield Job(job.config.replace(settings[number]), job.corpus, runs)

    def _score(self, job: Job, runs: Sequence[Run]) -> Iterator[tuple[Run, Fitted]]:
        """Fits the trials of one setting, and yields their loss on the dev rows in place of their models."""
        estimator = self._estimator(job)
        for run, fitted in self._fit(estimator, job.corpus, runs):
            value = np.inf
            if not fitted.failed:
                dev = _held_out(estimator, job.corpus, run, fitted)
                value = loss(self._outcome.with_thresholds(_thresholds(job, run, fitted, dev)), dev)
            yield run, Fitted({"loss": np.float64(value)})


def settings_for(job: Job, registry: Registry) -> list[dict[str, str]]:
    """Returns the settings that `tune` tries for a job. A baseline is tuned in the fields that it depends on."""
    is_baseline = job.runs[0].variant in registry.baselines
    return grid(job.config, registry.baseline_fields) if is_baseline else grid(job.config)


def _trial(run: Run, number: int) -> Run:
    """Returns a run for trying one setting, whose fold has no test or calibration rows."""
    fold = Fold(run.fold.seed, run.fold.index, run.fold.train, run.fold.dev)
    return Run(run.variant, fold, run.arm + _trial_name(number))


def _trial_name(number: int) -> str:
    return f"[trial {number + 1}]"


def _thresholds(job: Job, run: Run, fitted: Fitted, held_out: Predictions) -> list[float]:
    """Returns a run's decision thresholds, which no test label affects. A scale has none."""
    corpus, fold = job.corpus, run.fold
    if corpus.labelled(fold.train):
        return []
    known, rows = held_out.rows(np.arange(len(fold.dev))), fold.dev
    if fitted.left_out is not None:
        known = Predictions.joined([corpus.predictions(fitted, fold.train, fitted.left_out), known])
        rows = fold.train_and_dev
    no_values = np.zeros((len(fold.train_and_dev), len(known.targets)))
    counts = corpus.predictions(fitted, fold.train_and_dev, no_values).truth.sum(0)
    people = len(set(corpus.examples.people[rows]))
    return list(choose_thresholds(known, counts / counts.sum(), people, job.config.decision).round(6).tolist())


def _with_labelled(corpus: Corpus, run: Run, fitted: Fitted) -> Fitted:
    """Returns the model with a note of which of the scale's items its training rows had."""
    return dataclasses.replace(fitted, labelled=fitted.labelled or corpus.labelled(run.fold.train))


def _held_out(estimator: Estimator, corpus: Corpus, run: Run, fitted: Fitted) -> Predictions:
    """Returns a model's predictions for its run's held-out rows, using the stored ones if it has them."""
    fitted = _with_labelled(corpus, run, fitted)
    if fitted.held_out is None:
        return estimator.predict(fitted, corpus, run.fold.held_out)
    return corpus.predictions(fitted, run.fold.held_out, fitted.held_out)
