"""The host's work in an epoch: shuffling rows, scheduling micro-batches, and putting outputs back in order."""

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
    """Splits rows into consecutive batches of `size`. The last batch may be smaller."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def shuffled_batches(fold: Fold, epoch: int, size: int) -> list[Rows]:
    """Returns an epoch's batches of training rows, whose order depends only on the seed, the fold and the epoch."""
    return in_batches(np.random.default_rng([fold.seed, fold.index, epoch, 1]).permutation(fold.train), size)


def dropout_key(fold: Fold, epoch: int, step: int, micro_batch: int) -> np.uint32:
    """Returns a micro-batch's dropout key, which does not depend on the run's variant or lane."""
    return np.random.SeedSequence([fold.seed, fold.index, epoch, step, micro_batch]).generate_state(1)[0]


def prefetched(make: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Yields `make(item)` for each item, with a thread making the next result while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        futures = itertools.chain((thread.submit(make, item) for item in items), [None])
        for current, _ in itertools.pairwise(futures):
            assert current is not None
            yield current.result()


def spans(loader: BatchLoader, steps: int) -> list[range]:
    """Returns the ranges of steps that are planned together: all at once, or one by one if the loader streams."""
    return [range(step, step + 1) for step in range(steps)] if loader.streams else [range(steps)]


class Unusual(NamedTuple):
    """A micro-batch that does not have the loader's usual shape, and that its lane therefore runs alone.

    It runs just before the `turn` in which the rest of its batch starts.
    """

    turn: int
    lane: int
    step: int
    place: int  # This is its index among its batch's micro-batches.
    micro_batch: MicroBatch


class Schedule(NamedTuple):
    """Says when each lane runs which micro-batch. A lane holds one of the runs that train side by side.

    In each turn every lane runs its next micro-batch, whichever optimiser step that belongs to.

    Attributes:
        usual: The micro-batches of the loader's usual shape, stacked.
        turn: The turn in which each of them runs.
        lane: The lane that runs each.
        step: The optimiser step, or batch, that each belongs to.
        place: The index of each among its batch's micro-batches.
        ends_step: Whether each is the last of its batch, after which the parameters are updated.
        unusual: The micro-batches of other shapes, sorted by turn.
    """

    usual: MicroBatch
    turn: Int[np.ndarray, "usual"]
    lane: Int[np.ndarray, "usual"]
    step: Int[np.ndarray, "usual"]
    place: Int[np.ndarray, "usual"]
    ends_step: Bool[np.ndarray, "usual"]
    unusual: list[Unusual]

    @classmethod
    def of(cls, loader: BatchLoader, batches: Mapping[int, Sequence[Rows]], steps: range) -> "Schedule":
        """Returns the schedule for the given `steps` of each lane's batches."""
        lanes_and_steps = [
            (lane, step) for lane in sorted(batches) for step in steps[: max(len(batches[lane]) - steps[0], 0)]
        ]
        plan = loader.plan([batches[lane][step] for lane, step in lanes_and_steps])
        lane, step = np.array(lanes_and_steps)[plan.batch].T
        sizes = np.bincount(plan.batch)
        turn, place = unroll(np.bincount(lane))[1], unroll(sizes)[1]
        ends_step = place == sizes[plan.batch] - 1
        unusual = []
        for batch, micro_batch in plan.unusual:
            unusual.append(
                Unusual(int(turn[place == 0][batch]), *lanes_and_steps[batch], int(sizes[batch]), micro_batch)
            )
            sizes[batch] += 1
        return cls(plan.usual, turn, lane, step, place, ends_step, sorted(unusual, key=lambda entry: entry.turn))

    @property
    def turns(self) -> int:
        """Returns the number of turns that the busiest lane has."""
        return int(self.turn.max()) + 1

    def by_lane_and_turn(self, tree: PyTree, lanes: int, turns: int) -> PyTree:
        """Rearranges arrays with an entry for each usual micro-batch into tables indexed by lane and turn.

        Zeros fill the turns in which a lane has nothing to run.
        """

        def table(values: np.ndarray) -> np.ndarray:
            padded = np.zeros((lanes, turns, *values.shape[1:]), values.dtype)
            padded[self.lane, self.turn] = values
            return padded

        return jax.tree.map(table, tree)


def collect(results: Sequence[tuple[Int[np.ndarray, "..."], PyTree]], rows: Rows) -> PyTree:
    """Returns the outputs for `rows`, in that order, from pairs of a micro-batch's `example` and its outputs."""
    examples = np.concatenate([example[example > 0] - 1 for example, _ in results])
    order = np.argsort(examples)
    positions = order[np.searchsorted(examples, rows, sorter=order)]
    filled = [np.nonzero(example) for example, _ in results]

    def in_order(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate([array[places] for array, places in zip(arrays, filled, strict=True)])[positions]

    return jax.tree.map(in_order, *(outputs for _, outputs in results))
