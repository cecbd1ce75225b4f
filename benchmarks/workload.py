"""What a workload is: one job for each side, and a check that the sides compute the same thing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from psych_core.data.splits import Rows, Run
from psych_core.training.batches import dropout_key, shuffled_batches
from psych_core.training.trainer import Trainer, learning_rate

SIDES = ("ours", "torch_usual", "torch_best")
Job = Callable[[], Any]


@dataclass(frozen=True)
class Settings:
    """`quick` cuts the amount of data, never the model. `corpus` is a file of token ids for `encode`."""

    quick: bool = False
    precision: str = "auto"
    corpus: str = ""
    seeds: int = 0  # With `epochs`, a size for the sweep other than the usual.
    epochs: int = 0

    def size(self, quick: int, cpu: int, accelerator: int) -> int:
        """An amount for this kind of run."""
        return quick if self.quick else cpu if jax.default_backend() == "cpu" else accelerator


class Prepared(NamedTuple):
    """A side's job, which does `units` steps, and its float32 outputs without dropout for the parity check."""

    job: Job
    check: Callable[[], np.ndarray]
    units: int = 1
    turns: int = 1  # How many calls of `job` make one timing.


def our_epochs(trainer: Trainer, run: Run, config: Any) -> Job:
    """Each call trains the next epoch, through the trainer's own cohort."""
    _, cohort = trainer.compile([run])
    epochs = iter(range(10**6))

    def job() -> Any:
        epoch = next(epochs)
        batches: list[Rows] = shuffled_batches(run.fold, epoch, config.batch_size)
        rates = {0: learning_rate(config, 0)}
        logs = cohort.train({0: batches}, rates, lambda _, step, index: dropout_key(run.fold, epoch, step, index))
        jax.block_until_ready(cohort._states)
        return logs

    return job
