"""What a workload is: one job for each side, and a check that the sides compute the same thing."""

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
    """What JAX runs on."""

    backend: str = "cpu"
    device: str = "cpu"
    devices: int = 1


@dataclass(frozen=True)
class Settings:
    """`quick` cuts the amount of data, never the model. `corpus` is a file of token ids for `encode`."""

    quick: bool = False
    precision: str = "auto"
    corpus: str = ""
    seeds: int = 0  # With `epochs`, a size for the sweep other than the usual.
    epochs: int = 0
    machine: Machine = Machine()

    @property
    def on_cpu(self) -> bool:
        """Whether there is no accelerator."""
        return self.machine.backend == "cpu"

    def size(self, quick: int, cpu: int, accelerator: int) -> int:
        """An amount for this kind of run."""
        return quick if self.quick else cpu if self.on_cpu else accelerator


class Prepared(NamedTuple):
    """A side's job, which does `units` steps, and its float32 outputs without dropout for the parity check."""

    job: Job
    check: Callable[[], np.ndarray]
    units: int = 1
    turns: int = 1  # How many calls of `job` make one timing.


def an_epoch(runs: Sequence[Run], epoch: int, size: int) -> tuple[Batches, KeyOf]:
    """What the trainer hands to a cohort with these runs in its lanes."""
    batches = {lane: shuffled_batches(run.fold, epoch, size) for lane, run in enumerate(runs)}
    return batches, lambda lane, step, place: dropout_key(runs[lane].fold, epoch, step, place)


def our_epochs(trainer: Trainer, run: Run, config: TrainConfig) -> Job:
    """Each call trains the next epoch, through the trainer's own cohort."""
    _, cohort = trainer.compile([run])
    epochs = itertools.count()

    def job() -> Any:
        batches, key = an_epoch([run], next(epochs), config.batch_size)
        return cohort.train(batches, {0: config.learning_rate}, key)

    return job
