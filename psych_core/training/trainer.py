"""The epoch loop: early stopping, checkpoints and progress, for a cohort of runs.

A cohort is a set of runs whose networks have the same shapes, so that one compiled program serves them all. A lane is
a place on the devices for one of the runs that train at the same time.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from psych_core.config import TrainConfig
from psych_core.data.splits import Run
from psych_core.files.store import TreeStore
from psych_core.runtime import devices, hosts, preemption
from psych_core.runtime.progress import bar, say
from psych_core.training.batches import dropout_key, in_batches, shuffled_batches
from psych_core.training.cohort import Cohort
from psych_core.training.memory import Footprint
from psych_core.training.mesh import Placement
from psych_core.training.method import BatchLoader, Logs, Method, Trained
from psych_core.training.steps import Steps


def learning_rate(config: TrainConfig, epoch: int) -> float:
    """Returns an epoch's learning rate under cosine annealing, as in PyTorch's `CosineAnnealingLR`."""
    floor = config.final_rate_fraction
    return config.learning_rate * (floor + (1 - floor) * (1 + math.cos(math.pi * epoch / config.epochs)) / 2)


@dataclass
class _Progress:
    """The progress of the run in a lane.

    Everything else follows from `history`, so a checkpoint needs only that and the lane's state.
    """

    run: Run
    constants: PyTree
    rates: TrainConfig
    history: list[Logs]

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def best_epoch(self) -> int:
        """Returns the epoch with the lowest dev score, or the latest epoch if there are no dev rows."""
        return int(np.argmin([logs.get("dev", -epoch) for epoch, logs in enumerate(self.history)]))

    @property
    def failed(self) -> bool:
        """Returns whether the latest epoch's loss or dev score is not a finite number."""
        return not np.isfinite([self.history[-1]["loss"], self.history[-1].get("dev", 0)]).all()

    def has_stopped(self, config: TrainConfig) -> bool:
        """Returns whether the run has failed, trained all of its epochs, or run out of patience."""
        out_of_patience = 0 < config.patience < self.epoch - self.best_epoch
        return self.failed or self.epoch == config.epochs or out_of_patience


class Trainer:
    """Trains runs of one method on one loader.

    `lanes` is how many runs train at once. With 0, it is chosen from the number of devices and their memory.
    """

    def __init__(
        self, method: Method, loader: BatchLoader, config: TrainConfig, lanes: int = 0, devices: Sequence[Any] = ()
    ) -> None:
        self._method = method
        self._loader = loader
        self._config = config
        self._wanted_lanes = lanes
        self._devices = devices or jax.devices()
        self._compiled: tuple[Steps, Cohort] | None = None

    def fit(
        self, runs: Sequence[Run], store: TreeStore | None = None, title: str = "Training"
    ) -> Iterator[tuple[Run, Trained]]:
        """Trains the runs, and yields each with its result as it ends.

        Runs resume from their checkpoints in `store`, and save new ones there.
        """
        if runs:
            arm = runs[0].arm if runs[0].arm == runs[-1].arm else ""
            with (
                preemption.deferred(),
                bar(title + arm, "epoch", total=len(runs) * self._config.epochs) as progress_bar,
            ):
                yield from self._train(deque(runs), store, progress_bar)

    def compile(self, runs: Sequence[Run], placement: type[Placement] = Placement) -> tuple[Steps, Cohort]:
        """Returns the steps and a cohort for runs like these, with the first run in every lane.

        Later calls return the same steps and cohort.
        """
        if self._compiled is None:
            start = self._method.init(runs[0])
            steps = Steps(self._method, self._loader, self._config, start.params)
            lanes = self._wanted_lanes or len(self._devices)  # A CPU gains nothing from training several at once.
            if not self._wanted_lanes and len(runs) > lanes and devices.device_memory():
                lanes *= self.footprint(runs[0]).lanes_on_a_device(self._loader)
            placed = placement(len(runs), lanes, self._devices)
            self._compiled = steps, Cohort(steps, self._loader, placed, steps.start(start), start.constants)
        return self._compiled

    def footprint(self, run: Run) -> Footprint:
        """Returns the memory that a run is expected to need."""
        start = self._method.init(run)
        steps = Steps(self._method, self._loader, self._config, start.params)
        plan = self._loader.plan([run.fold.train[: self._config.batch_size]])
        usual = jax.tree.map(lambda x: x[0], plan.usual)
        return Footprint.of(steps, steps.start(start), start.constants, self._loader, usual)

    def _train(self, waiting: deque[Run], store: TreeStore | None, progress_bar: Any) -> Iterator[tuple[Run, Trained]]:
        """Trains the waiting runs epoch by epoch, refilling lanes as runs stop, and yields each finished run.

        Checkpoints are saved when they are due, and before `Preempted` is raised for a request to stop.
        """
        steps, cohort = self.compile(waiting)
        running: dict[int, _Progress] = {}
        saved_at = time.monotonic()
        while waiting or running:
            for lane in range(cohort.lanes):
                if waiting and lane not in running:
                    running[lane] = self._load(steps, cohort, lane, waiting.popleft(), store)
                    progress_bar.update(running[lane].epoch)

            self._epoch(cohort, running)
            progress_bar.set_postfix(
                loss=np.mean([lane_progress.history[-1]["loss"] for lane_progress in running.values()]), refresh=False
            )
            progress_bar.update(len(running))

            stopped = {lane: running.pop(lane) for lane in list(running) if running[lane].has_stopped(self._config)}
            for run, trained in self._finish(steps, cohort, stopped):
                progress_bar.update(self._config.epochs - len(trained.history))
                yield run, trained
            is_due = store is not None and time.monotonic() - saved_at >= store.checkpoint_seconds
            is_due, must_stop = hosts.in_any(is_due, preemption.is_asked())
            if store and (is_due or must_stop):
                for lane, progress in running.items():
                    store.save_checkpoint(progress.run.name, cohort.state(lane), progress.history)
                saved_at = time.monotonic()
            if must_stop:
                hosts.wait_for_all()
                raise preemption.Preempted

    def _load(self, steps: Steps, cohort: Cohort, lane: int, run: Run, store: TreeStore | None) -> _Progress:
        """Puts a run into a lane, from its checkpoint if `store` has one, and returns its progress."""
        start = self._method.init(run)
        state = steps.start(start)
        state, history = store.resume(run.name, state) if store else (state, [])
        cohort.load(lane, state, start.constants)
        return _Progress(run, start.constants, start.rates or self._config, history)

    def _epoch(self, cohort: Cohort, running: dict[int, _Progress]) -> None:
        """Trains every running lane for one epoch, scores it on its dev rows, and adds the logs to its history."""
        size = self._config.batch_size
        epochs = {lane: progress.epoch for lane, progress in running.items()}
        folds = {lane: progress.run.fold for lane, progress in running.items()}
        logs = cohort.train(
            {lane: shuffled_batches(folds[lane], epochs[lane], size) for lane in running},
            {lane: learning_rate(running[lane].rates, epochs[lane]) for lane in running},
            lambda lane, step, index: dropout_key(folds[lane], epochs[lane], step, index),
        )
        dev = cohort.predict({lane: in_batches(folds[lane].dev, size) for lane in running}, best=False)
        for lane, progress in running.items():
            if lane in dev:
                logs[lane]["dev"] = float(self._method.score(dev[lane], progress.run))
            progress.history.append(logs[lane])
        cohort.end_epoch(epochs, {lane: running[lane].best_epoch == epochs[lane] for lane in running})

    def _finish(self, steps: Steps, cohort: Cohort, stopped: dict[int, _Progress]) -> Iterator[tuple[Run, Trained]]:
        """Yields each stopped run with its best parameters and held-out outputs, or only its history if it failed."""
        size = self._config.batch_size
        held_out = {lane: in_batches(progress.run.fold.held_out, size) for lane, progress in stopped.items()}
        outputs = cohort.predict(held_out, best=True)
        for lane, progress in stopped.items():
            run, history = progress.run, progress.history
            if progress.failed:
                say(f"Warning: {run.name} failed: its loss was not a number in epoch {progress.epoch}.")
                yield run, Trained(history)
            else:
                params = steps.flattener.unflatten(cohort.state(lane).best_params)
                yield run, Trained(history, progress.best_epoch, params, progress.constants, outputs.get(lane))
