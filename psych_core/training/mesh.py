"""Spreads a cohort over the devices: runs along one axis of a mesh, and each batch along the other."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from psych_core.nn.packing import round_up


class Placement:
    """A mesh for a cohort, and the number of lanes: the runs that train at once."""

    def __init__(self, runs: int, lanes: int, devices: Sequence[Any]) -> None:
        along_runs = max(size for size in range(1, min(runs, lanes) + 1) if len(devices) % size == 0)
        self.mesh = Mesh(np.array(devices).reshape(along_runs, -1), ("run", "data"))
        waves = math.ceil(runs / (lanes // along_runs * along_runs))
        self.lanes = round_up(runs / waves, along_runs)
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.by_lane = NamedSharding(self.mesh, PartitionSpec("run"))

    def put(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        """Moves host arrays, of which every process has the same, to the devices."""

        def move(leaf: Any) -> jax.Array:
            array = np.asarray(leaf)
            return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

        return jax.tree.map(move, tree)

    def put_batch(self, tree: PyTree, *leading: str | None) -> PyTree:
        """Like `put`, for arrays whose first axes lie along `leading`. The next is padded and split among devices."""

        def move(leaf: Any) -> Any:
            array, axes = np.asarray(leaf), leading
            if array.ndim > len(leading):
                padding = [(0, 0)] * array.ndim
                padding[len(leading)] = 0, -array.shape[len(leading)] % self.mesh.shape["data"]
                array, axes = np.pad(array, padding) if np.any(padding) else array, (*leading, "data")
            return self.put(array, NamedSharding(self.mesh, PartitionSpec(*axes)))

        return jax.tree.map(move, tree)


def summed_over_devices(function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, split: PyTree) -> PyTree:
    """`function(shared, split)`, for one whose result is a sum over the first axis of `split`.

    In a cohort on several devices, each applies it to its own part. Only the sums and their gradients cross.
    """
    if jax.sharding.get_abstract_mesh().size <= 1:
        return function(shared, split)

    def summed(shared: PyTree, own: PyTree) -> PyTree:
        return jax.lax.psum(function(shared, own), "data")

    whole, by_row = PartitionSpec(), PartitionSpec("data")
    return jax.shard_map(summed, in_specs=(whole, by_row), out_specs=whole, check_vma=False)(shared, split)
