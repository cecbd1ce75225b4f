"""Spreads a cohort over the devices: runs along one axis of a mesh, and each batch along the other."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from psych_core.packing import round_up

_USABLE_MEMORY = 0.6


class Placement:
    """A mesh for a cohort, and the number of lanes: the runs that train at once."""

    def __init__(self, runs: int, lanes: int, devices: Sequence[Any]) -> None:
        along_runs = max(size for size in range(1, min(runs, lanes) + 1) if len(devices) % size == 0)
        self.mesh = Mesh(np.array(devices).reshape(along_runs, -1), ("run", "data"))
        waves = math.ceil(runs / (lanes // along_runs * along_runs))
        self.lanes = round_up(runs / waves, along_runs)
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.by_lane = NamedSharding(self.mesh, PartitionSpec("run"))
        self._by_lane_and_row = NamedSharding(self.mesh, PartitionSpec("run", "data"))

    def put(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        """Moves host arrays, of which every process has the same, to the devices."""

        def move(leaf: Any) -> jax.Array:
            array = np.asarray(leaf)
            return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

        return jax.tree.map(move, tree)

    def stack(self, trees: Sequence[PyTree | None]) -> PyTree:
        """A tree for each lane as one tree on the devices. Zeros pad the arrays and fill a lane that has none."""
        lanes = [lane for lane, tree in enumerate(trees) if tree is not None]

        def stacked(*leaves: Any) -> Any:
            arrays = [np.asarray(leaf) for leaf in leaves]
            if self.mesh.size == self.lanes == 1:
                return arrays[0][None]
            shape = [max(sizes) for sizes in zip(*(array.shape for array in arrays), strict=True)]
            shape[:1] = [round_up(rows, self.mesh.shape["data"]) for rows in shape[:1]]
            whole = np.zeros((self.lanes, *shape), arrays[0].dtype)
            for lane, array in zip(lanes, arrays, strict=True):
                whole[lane, ...][tuple(map(slice, array.shape))] = array
            return self.put(whole, self._by_lane_and_row if shape else self.by_lane)

        return jax.tree.map(stacked, *(trees[lane] for lane in lanes))


def device_memory() -> int | None:
    """The bytes that one accelerator offers; None for a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def lanes_that_fit(bytes_per_run: Callable[[], int], devices: int) -> int:
    """As many runs as memory holds. A CPU gains nothing from training several at once, so it takes one."""
    memory = device_memory()
    return devices * (max(int(_USABLE_MEMORY * memory / bytes_per_run()), 1) if memory else 1)
