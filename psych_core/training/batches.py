"""The host's side of an epoch: the order of rows, batches made ahead, and outputs put back in order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Int, PyTree

from psych_core.data.splits import Fold, Rows
from psych_core.nn.packing import unroll
from psych_core.training.method import BatchLoader, MicroBatch

T = TypeVar("T")
U = TypeVar("U")


def in_batches(rows: Rows, size: int) -> list[Rows]:
    """Consecutive batches; the last may be smaller."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def shuffled_batches(fold: Fold, epoch: int, size: int) -> list[Rows]:
    """An epoch's batches, which depend on the seed, the fold and the epoch alone."""
    return in_batches(np.random.default_rng([fold.seed, fold.index, epoch, 1]).permutation(fold.train), size)


def dropout_key(fold: Fold, epoch: int, step: int, micro_batch: int) -> np.uint32:
    """A key that does not depend on the run's variant or lane."""
    return np.random.SeedSequence([fold.seed, fold.index, epoch, step, micro_batch]).generate_state(1)[0]


def prefetched(make: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map`, with a thread making the next result while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        futures = itertools.chain((thread.submit(make, item) for item in items), [None])
        for current, _ in itertools.pairwise(futures):
            assert current is not None
            yield current.result()


def spans(loader: BatchLoader, steps: int) -> list[range]:
    """The steps that are planned together: all of them, unless the loader streams."""
    return [range(step, step + 1) for step in range(steps)] if loader.streams else [range(steps)]


class Unusual(NamedTuple):
    """A micro-batch that its lane runs alone, just before the `turn` in which the rest of its batch starts."""

    turn: int
    lane: int
    step: int
    place: int  # Among its batch's micro-batches.
    micro_batch: MicroBatch


class Schedule(NamedTuple):
    """When each lane runs which micro-batch. In each turn all lanes run their next one, whatever step it is of."""

    usual: MicroBatch
    turn: Int[np.ndarray, "usual"]
    lane: Int[np.ndarray, "usual"]
    step: Int[np.ndarray, "usual"]
    place: Int[np.ndarray, "usual"]
    ends_step: Bool[np.ndarray, "usual"]
    unusual: list[Unusual]  # By turn.

    @classmethod
    def of(cls, loader: BatchLoader, batches: Mapping[int, Sequence[Rows]], steps: range) -> "Schedule":
        """Plans some steps of each lane's batches."""
        owners = [(lane, step) for lane in sorted(batches) for step in steps[: max(len(batches[lane]) - steps[0], 0)]]
        plan = loader.plan([batches[lane][step] for lane, step in owners])
        lane, step = np.array(owners)[plan.batch].T
        sizes = np.bincount(plan.batch)
        turn, place = unroll(np.bincount(lane))[1], unroll(sizes)[1]
        ends_step = place == sizes[plan.batch] - 1
        unusual = []
        for batch, micro_batch in plan.unusual:
            unusual.append(Unusual(int(turn[place == 0][batch]), *owners[batch], int(sizes[batch]), micro_batch))
            sizes[batch] += 1
        return cls(plan.usual, turn, lane, step, place, ends_step, sorted(unusual, key=lambda one: one.turn))

    @property
    def turns(self) -> int:
        """How many the busiest lane has."""
        return int(self.turn.max()) + 1

    def by_lane_and_turn(self, tree: PyTree, lanes: int, turns: int) -> PyTree:
        """Arrays with an entry for each usual micro-batch, as tables. Zeros fill the turns that a lane sits out."""

        def table(values: np.ndarray) -> np.ndarray:
            whole = np.zeros((lanes, turns, *values.shape[1:]), values.dtype)
            whole[self.lane, self.turn] = values
            return whole

        return jax.tree.map(table, tree)


def collect(found: Sequence[tuple[Int[np.ndarray, "..."], PyTree]], rows: Rows) -> PyTree:
    """The outputs for `rows`, in that order, from each micro-batch's `example` and outputs."""
    examples = np.concatenate([example[example > 0] - 1 for example, _ in found])
    order = np.argsort(examples)
    wanted = order[np.searchsorted(examples, rows, sorter=order)]
    filled = [np.nonzero(example) for example, _ in found]

    def in_order(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate([array[places] for array, places in zip(arrays, filled, strict=True)])[wanted]

    return jax.tree.map(in_order, *(outputs for _, outputs in found))
