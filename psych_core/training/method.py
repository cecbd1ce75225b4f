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

Params = dict[str, Any]  # This is Flax's tree of parameters.
Logs = dict[str, Any]  # Holds numbers and lists by name, for the learning curves and TensorBoard.


class Start(NamedTuple):
    """A run's values before its first step.

    Since `state` and `constants` are both arrays, one compiled program serves every run.

    Attributes:
        params: The initial parameters.
        state: The values that change without gradients, such as self-paced weights.
        constants: The values that never change: the variant's switches, the weights of its losses and its fold's
            statistics.
        rates: A config that takes the place of the trainer's for the fields in `RATES`.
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
        """Returns whether the run failed because its loss stopped being a finite number."""
        return self.params is None


class MicroBatch(NamedTuple):
    """A part of a batch, in one of a few fixed shapes. The losses of a batch's micro-batches add up to its loss.

    Zero means padding in every array, so any axis can be lengthened at its end. The first axis is the one that is
    spread over devices.

    Attributes:
        example: The row of the corpus in each place, plus 1.
        share: 1 divided by the size of the whole batch.
        layout: The loader's arrays, from which its `gather` builds the model's batch.
    """

    example: Int[Any, "*places"]
    share: Float[Any, "*stacked"]
    layout: PyTree


class BatchPlan(NamedTuple):
    """Many batches, divided into micro-batches.

    Attributes:
        usual: The micro-batches of the loader's usual shape, stacked. Nearly all have that shape, and every batch has
            at least one of them, even if it holds only padding.
        batch: The index of the batch that each usual micro-batch belongs to, in rising order.
        unusual: The other micro-batches, each after its batch's index. Each is run by itself, so that no other
            micro-batch has to be padded to its size.
    """

    usual: MicroBatch
    batch: Int[np.ndarray, "usual"]
    unusual: Sequence[tuple[int, MicroBatch]] = ()

    def micro_batches(self) -> list[MicroBatch]:
        """Returns the micro-batches as a list, without the usual ones that hold only padding."""
        usual = (jax.tree.map(lambda x, index=index: x[index], self.usual) for index in range(len(self.batch)))
        filled = [micro_batch for micro_batch in usual if micro_batch.example.any()]
        return filled + [micro_batch for _, micro_batch in self.unusual]


class BatchLoader(Protocol):
    """Turns rows of a corpus into batches.

    The host plans each batch, and the device gathers it from tables that stay in the device's memory.
    """

    @property
    def streams(self) -> bool:
        """Returns whether plans carry the data itself, and so must be made one step at a time."""

    @property
    def tables(self) -> PyTree:
        """Returns the arrays that batches are gathered from."""

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Divides many batches into micro-batches at once, such as an epoch's batches for a whole cohort."""

    def gather(self, tables: Any, micro_batch: MicroBatch) -> Any:
        """Returns the model's input for a micro-batch, gathered from `tables`. JAX traces this method."""


class Method(NamedTuple):
    """The functions that define how one run of a network is trained and applied.

    JAX traces `loss`, `predict` and `end_epoch`, whereas `init` and `score` run on the host.

    Attributes:
        init: Returns a run's initial parameters, state and constants.
        loss: Maps (params, state, constants, batch, key) to the loss, the next state and values to log.
        predict: Maps (params, constants, batch) to arrays that begin with the axes of `MicroBatch.example`.
        score: Maps the dev rows' outputs to a number that is lower for a better model.
        end_epoch: Maps (state, constants, epoch) to the state for the next epoch.
        dtype: The type of the network's activations.
    """

    init: Callable[[Run], Start]
    loss: Callable[[Params, Any, Any, Any, Key], tuple[Float[Array, ""], tuple[Any, Logs]]]
    predict: Callable[[Params, Any, Any], Any]
    score: Callable[[Any, Run], float]
    end_epoch: Callable[[Any, Any, Int[Array, ""]], Any] = lambda state, constants, epoch: state
    dtype: DTypeLike = np.float32
