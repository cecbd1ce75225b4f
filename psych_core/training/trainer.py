"""The epoch loop: early stopping, checkpoints and progress, for a cohort of runs with one parameter tree."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from psych_core.config import TrainConfig
from psych_core.data.splits import Rows
from psych_core.runs.store import ModelStore
from psych_core.runtime import hosts
from psych_core.runtime.devices import compiler_options
from psych_core.runtime.progress import bar, say
from psych_core.training.batches import collect, dropout_key, in_batches, prefetched, shuffled_batches
from psych_core.training.cohort import Cohort
from psych_core.training.mesh import Placement, lanes_that_fit
from psych_core.training.method import BatchLoader, Method, MicroBatch, Outputs, Run, Trained
from psych_core.training.steps import Steps, TrainState


def learning_rate(config: TrainConfig, epoch: int) -> float:
    """Cosine annealing by epoch, as PyTorch's `CosineAnnealingLR` has it."""
    floor = config.final_rate_fraction
    return config.learning_rate * (floor + (1 - floor) * (1 + math.cos(math.pi * epoch / config.epochs)) / 2)


@dataclass
class _Progress:
    """A run in a lane. Its history decides all else, so a checkpoint needs only that and the carry."""

    run: Run
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def best_epoch(self) -> int:
        """Without dev rows the latest epoch counts as the best."""
        return int(np.argmin([logs.get("dev", -epoch) for epoch, logs in enumerate(self.history)]))

    @property
    def failed(self) -> bool:
        return not np.isfinite([self.history[-1]["loss"], self.history[-1].get("dev", 0)]).all()

    def has_stopped(self, config: TrainConfig) -> bool:
        return self.failed or self.epoch == config.epochs or 0 < config.patience < self.epoch - self.best_epoch


class Trainer:
    """Trains runs of one method on one loader. `lanes` is how many train at once; 0 chooses by the devices."""

    def __init__(
        self, method: Method, loader: BatchLoader, config: TrainConfig, lanes: int = 0, devices: Sequence[Any] = ()
    ) -> None:
        self._devices = devices or jax.devices()
        self._method, self._loader, self._config, self._wanted_lanes = method, loader, config, lanes
        self._compiled: tuple[Steps, Cohort] | None = None

    def fit(
        self, runs: Sequence[Run], store: ModelStore | None = None, title: str = "Training"
    ) -> Iterator[tuple[Run, Trained]]:
        """Yields each run as it ends. What `store` holds is not trained again."""
        waiting: deque[Run] = deque()
        for run in runs:
            if store and (trained := store.find_model(run.name)):
                yield run, trained
            else:
                waiting.append(run)
        if waiting:
            with bar(title, "epoch", total=len(waiting) * self._config.epochs) as progress:
                yield from self._train(waiting, store, progress)
        hosts.wait_for_all()

    def _train(self, waiting: deque[Run], store: ModelStore | None, shown: Any) -> Iterator[tuple[Run, Trained]]:
        steps, lanes = self._compiled = self._compiled or self._compile(waiting)
        live: dict[int, _Progress] = {}
        saved_at = time.monotonic()
        while waiting or live:
            for lane in range(lanes.count):
                if waiting and lane not in live:
                    run = waiting.popleft()
                    carry = steps.start(*self._method.init(run))
                    carry, history = store.resume(run.name, carry) if store else (carry, [])
                    lanes.load(lane, carry, run.constants)
                    live[lane] = _Progress(run, history)
                    shown.update(len(history))

            self._epoch(lanes, live)
            shown.set_postfix(loss=np.mean([p.history[-1]["loss"] for p in live.values()]), refresh=False)
            shown.update(len(live))

            stopped = {lane: live.pop(lane) for lane in list(live) if live[lane].has_stopped(self._config)}
            for progress, trained in self._finish(steps, lanes, stopped):
                shown.update(self._config.epochs - progress.epoch)
                if store:
                    store.save_model(progress.run.name, trained)
                yield progress.run, trained
            if store and hosts.agree(time.monotonic() - saved_at >= store.checkpoint_seconds):
                for lane, progress in live.items():
                    store.save_checkpoint(progress.run.name, lanes.carry(lane), progress.history)
                saved_at = time.monotonic()

    def _compile(self, runs: Sequence[Run]) -> tuple[Steps, Cohort]:
        params, state = self._method.init(runs[0])
        steps = Steps(self._method, self._loader, self._config, params)
        carry = steps.start(params, state)
        lanes = self._wanted_lanes or lanes_that_fit(
            lambda: self._bytes_per_run(steps, carry, runs[0]), len(self._devices)
        )
        return steps, Cohort(steps, self._loader, Placement(len(runs), lanes, self._devices), carry, runs[0].constants)

    def _bytes_per_run(self, steps: Steps, carry: TrainState, run: Run) -> int:
        """The carry and what the backward pass keeps, found by tracing alone."""

        def kept(params: jax.Array, *others: PyTree) -> PyTree:
            return jax.tree.leaves(jax.vjp(lambda params: steps.loss(params, *others)[0], params)[1])

        part = self._loader.plan(run.fold.train[: self._config.batch_size])[-1]
        shapes = jax.eval_shape(kept, *carry.now, run.constants, self._loader.tables, part, np.uint32(0))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves((shapes, carry)))

    def _epoch(self, lanes: Cohort, live: dict[int, _Progress]) -> None:
        size = self._config.batch_size
        epochs = {lane: progress.epoch for lane, progress in live.items()}
        folds = {lane: progress.run.fold for lane, progress in live.items()}
        logs = lanes.train(
            {lane: shuffled_batches(folds[lane], epochs[lane], size) for lane in live},
            {lane: learning_rate(self._config, epochs[lane]) for lane in live},
            lambda lane, step, part: dropout_key(folds[lane], epochs[lane], step, part),
        )
        dev = lanes.predict({lane: in_batches(folds[lane].dev, size) for lane in live}, best=False)
        for lane, progress in live.items():
            score = {"dev": float(self._method.score(dev[lane], progress.run))} if lane in dev else {}
            progress.history.append(logs[lane] | score)
        lanes.end_epoch(epochs, {lane: live[lane].best_epoch == epochs[lane] for lane in live})

    def _finish(
        self, steps: Steps, lanes: Cohort, stopped: dict[int, _Progress]
    ) -> Iterator[tuple[_Progress, Trained]]:
        size = self._config.batch_size
        held_out = {lane: in_batches(progress.run.fold.held_out, size) for lane, progress in stopped.items()}
        outputs = lanes.predict(held_out, best=True) if stopped else {}
        for lane, progress in stopped.items():
            run, found = progress.run, outputs.get(lane, {})
            if progress.failed:
                say(f"Warning: {run.name} failed: its loss was not a number in epoch {progress.epoch}.")
                yield progress, Trained(progress.history)
                continue
            vector, state = lanes.carry(lane).best
            params, extras = steps.flattener.unflatten(vector), self._method.finish(found, run)
            yield (
                progress,
                Trained(progress.history, progress.best_epoch, params, state, run.constants, found, extras),
            )


class Predictor:
    """Applies trained models of one method to a loader, on one device."""

    def __init__(self, method: Method, loader: BatchLoader, batch_size: int) -> None:
        self._loader, self._batch_size = loader, batch_size
        self._tables = jax.device_put(loader.tables)

        def predict(params: PyTree, state: PyTree, constants: PyTree, tables: PyTree, part: MicroBatch) -> Outputs:
            return method.predict(params, state, loader.gather(tables, part), constants)

        self._predict = jax.jit(predict, compiler_options=compiler_options())

    def __call__(self, trained: Trained, rows: Rows) -> Outputs:
        model = jax.device_put((trained.params, trained.state, trained.constants))
        plans = prefetched(self._loader.plan, in_batches(rows, self._batch_size))
        parts = (part for plan in plans for part in plan)
        return collect([(p.example, jax.device_get(self._predict(*model, self._tables, p))) for p in parts], rows)
