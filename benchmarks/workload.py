"""The parts of a workload: a job for each side, and a check that the sides compute the same thing.

The sides are this toolkit (`ours`), eager PyTorch (`torch_usual`) and tuned PyTorch (`torch_best`).
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from psych_core.config import TrainConfig
from psych_core.data.splits import Run
from psych_core.training.batches import dropout_key, shuffled_batches
from psych_core.training.cohort import Batches, KeyOf
from psych_core.training.trainer import Trainer

SIDES = ("ours", "torch_usual", "torch_best")
Job = Callable[[], Any]


@dataclass(frozen=True)
class Machine:
    """The backend that JAX runs on, the kind of its devices, and their number."""

    backend: str = "cpu"
    device: str = "cpu"
    devices: int = 1


@dataclass(frozen=True)
class Settings:
    """The options of a benchmark run.

    Attributes:
        quick: Whether to use less data. The models keep their size.
        precision: The precision that our side computes in.
        corpus: A JSON file of token ids for `encode`, or empty for random ones.
        seeds: The number of seeds in the sweep, or 0 for the default.
        epochs: The number of epochs in the sweep, or 0 for the default.
        machine: What the benchmark runs on.
    """

    quick: bool = False
    precision: str = "auto"
    corpus: str = ""
    seeds: int = 0
    epochs: int = 0
    machine: Machine = Machine()

    @property
    def on_cpu(self) -> bool:
        """Whether there is no accelerator."""
        return self.machine.backend == "cpu"

    def size(self, quick: int, cpu: int, accelerator: int) -> int:
        """Returns the amount for this kind of run: quick, full on a CPU, or full on an accelerator."""
        if self.quick:
            return quick
        return cpu if self.on_cpu else accelerator


class Prepared(NamedTuple):
    """One side of a workload, ready to be timed.

    Attributes:
        job: The function that is timed.
        check: Returns outputs in float32 and without dropout, which are compared between the sides.
        units: The number of steps that one call of `job` takes.
        turns: The number of calls of `job` that make one timing.
    """

    job: Job
    check: Callable[[], np.ndarray]
    units: int = 1
    turns: int = 1


def an_epoch(runs: Sequence[Run], epoch: int, size: int) -> tuple[Batches, KeyOf]:
    """Returns an epoch's batches and its function for dropout keys, as the trainer gives them to a cohort of `runs`."""
    batches = {lane: shuffled_batches(run.fold, epoch, size) for lane, run in enumerate(runs)}
    return batches, lambda lane, step, place: dropout_key(runs[lane].fold, epoch, step, place)


def our_epochs(trainer: Trainer, run: Run, config: TrainConfig) -> Job:
    """Returns a job that trains the run's next epoch each time it is called, through the trainer's cohort."""
    _, cohort = trainer.compile([run])
    epochs = itertools.count()

    def job() -> Any:
        batches, key = an_epoch([run], next(epochs), config.batch_size)
        return cohort.train(batches, {0: config.learning_rate}, key)

    return job
