"""What a method hands to the trainer: pure functions for one run, and a loader of batches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, Int, PyTree

from psych_core.data.splits import Fold, Rows
from psych_core.dropout import Key

Params = dict[str, Any]
State = dict[str, Any]
Constants = dict[str, Any]
Outputs = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A variant on a fold. `constants` are its arrays that no gradient trains: switches, weights, statistics."""

    variant: str
    fold: Fold
    constants: Constants

    @property
    def name(self) -> str:
        """Unique in an experiment."""
        return self.fold.run_name(self.variant)


@dataclass(frozen=True)
class Trained:
    """A run at its best epoch, with its outputs for the fold's held-out rows. A failed run has a history only."""

    history: list[dict[str, Any]]
    best_epoch: int = 0
    params: Params = field(default_factory=dict)
    state: State = field(default_factory=dict)
    constants: Constants = field(default_factory=dict)
    outputs: Outputs = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        """Whether the loss stopped being a finite number."""
        return not self.params


class MicroBatch(NamedTuple):
    """Some of a batch, in one of a few fixed shapes. The losses of a batch's parts add up.

    Zero means padding in every array, so any axis can be lengthened at its end. The first axis is the one that
    is spread over devices.
    """

    example: Int[Any, "*places"]  # The row of the corpus in each place, plus 1.
    share: Float[Any, ""]  # 1 over the size of the whole batch.
    layout: PyTree


class BatchLoader(Protocol):
    """Turns rows of a corpus into batches. The host plans; the device gathers from tables that stay there."""

    tables: PyTree

    def plan(self, rows: Rows) -> list[MicroBatch]:
        """Lays out one batch."""

    def gather(self, tables: PyTree, part: MicroBatch) -> Any:
        """The model's batch. This is traced."""


class Method(NamedTuple):
    """One run. `loss`, `predict` and `end_epoch` are traced; the others run on the host.

    `predict` returns arrays that begin with the axes of `MicroBatch.example`. `score` takes the dev rows' outputs and
    is lower for a better model. `finish` takes the held-out rows' outputs and returns `Trained.extras`.
    """

    init: Callable[[Run], tuple[Params, State]]
    loss: Callable[[Params, State, Any, Key, Constants], tuple[Float[Array, ""], tuple[State, dict[str, Array]]]]
    predict: Callable[[Params, State, Any, Constants], Outputs]
    score: Callable[[Outputs, Run], float]
    end_epoch: Callable[[State, Int[Array, ""], Constants], State] = lambda state, epoch, constants: state
    finish: Callable[[Outputs, Run], dict[str, Any]] = lambda outputs, run: {}
