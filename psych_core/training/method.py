"""What a network hands to the trainer: pure functions for one run, and a loader of batches.

The trainer treats a run's state, constants, batches and outputs as trees. Each network has its own records for them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from psych_core.config import TrainConfig
from psych_core.data.splits import Rows, Run
from psych_core.nn.dropout import Key

Params = dict[str, Any]  # Flax's tree of parameters.
Logs = dict[str, Any]  # Numbers and lists by name, for the learning curves and TensorBoard.


class Start(NamedTuple):
    """A run before its first step.

    `state` changes without gradients, as self-paced weights do. `constants` never change: the variant's switches,
    the weights of its losses and its fold's statistics. Since both are arrays, one program serves every run.
    `rates` takes the place of the trainer's config for the fields in `RATES`.
    """

    params: Params
    state: PyTree
    constants: PyTree
    rates: TrainConfig | None = None


class Trained(NamedTuple):
    """A run at its best epoch, with its outputs for the fold's held-out rows. A failed run has a history only."""

    history: list[Logs]
    best_epoch: int = 0
    params: Any = None
    constants: Any = None
    outputs: Any = None

    @property
    def failed(self) -> bool:
        """Whether the loss stopped being a finite number."""
        return self.params is None


class MicroBatch(NamedTuple):
    """Some of a batch, in one of a few fixed shapes. The losses of a batch's micro-batches add up.

    Zero means padding in every array, so any axis can be lengthened at its end. The first axis is the one that
    is spread over devices.
    """

    example: Int[Any, "*places"]  # The row of the corpus in each place, plus 1.
    share: Float[Any, "*stacked"]  # 1 over the size of the whole batch.
    layout: PyTree


class BatchPlan(NamedTuple):
    """Many batches as micro-batches. Nearly all have the loader's usual shape, and those are stacked.

    Every batch has at least one usual micro-batch, if only of padding. An unusual one is run by itself, so that
    its size is no other's.
    """

    usual: MicroBatch
    batch: Int[np.ndarray, "usual"]  # Whose each is, in rising order.
    unusual: Sequence[tuple[int, MicroBatch]] = ()

    def micro_batches(self) -> list[MicroBatch]:
        """All that hold anything, one by one."""
        usual = (jax.tree.map(lambda x, index=index: x[index], self.usual) for index in range(len(self.batch)))
        return [one for one in usual if one.example.any()] + [one for _, one in self.unusual]


class BatchLoader(Protocol):
    """Turns rows of a corpus into batches. The host plans; the device gathers from tables that stay there."""

    @property
    def streams(self) -> bool:
        """Whether plans carry the data itself, and so must be made a step at a time."""

    @property
    def tables(self) -> PyTree:
        """The arrays that batches are gathered from."""

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Lays out many batches at once, such as an epoch of a whole cohort."""

    def gather(self, tables: Any, micro_batch: MicroBatch) -> Any:
        """The model's batch. This is traced."""


class Method(NamedTuple):
    """One run. `loss`, `predict` and `end_epoch` are traced; `init` and `score` run on the host.

    Attributes:
        init: The run's start.
        loss: From (params, state, constants, batch, key) to the loss, the next state and values to log.
        predict: From (params, constants, batch) to arrays that begin with the axes of `MicroBatch.example`.
        score: From the dev rows' outputs to a number that is lower for a better model.
        end_epoch: From (state, constants, epoch) to the state for the next epoch.
        dtype: The type of its activations.
    """

    init: Callable[[Run], Start]
    loss: Callable[[Params, Any, Any, Any, Key], tuple[Float[Array, ""], tuple[Any, Logs]]]
    predict: Callable[[Params, Any, Any], Any]
    score: Callable[[Any, Run], float]
    end_epoch: Callable[[Any, Any, Int[Array, ""]], Any] = lambda state, constants, epoch: state
    dtype: DTypeLike = np.float32
