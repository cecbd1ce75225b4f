"""The host's side of an epoch: the order of rows, batches made ahead, and outputs put back in order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Int, PyTree

from psych_core.data.splits import Fold, Rows
from psych_core.training.method import MicroBatch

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


def side_by_side(plans: Mapping[int, list[MicroBatch]]) -> list[dict[int, MicroBatch]]:
    """Every lane's first micro-batch, then every lane's second, and so on."""
    calls: list[dict[int, MicroBatch]] = [{} for _ in range(max(map(len, plans.values())))]
    for lane, plan in plans.items():
        for call, micro_batch in zip(calls, plan, strict=False):
            call[lane] = micro_batch
    return calls


def collect(found: Sequence[tuple[Int[np.ndarray, "..."], PyTree]], rows: Rows) -> PyTree:
    """The outputs for `rows`, in that order, from each micro-batch's `example` and outputs."""
    examples = np.concatenate([example[example > 0] - 1 for example, _ in found])
    order = np.argsort(examples)
    wanted = order[np.searchsorted(examples, rows, sorter=order)]
    filled = [np.nonzero(example) for example, _ in found]

    def in_order(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate([array[places] for array, places in zip(arrays, filled, strict=True)])[wanted]

    return jax.tree.map(in_order, *(outputs for _, outputs in found))
