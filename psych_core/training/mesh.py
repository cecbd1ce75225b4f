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
    """Chooses the device mesh for a cohort of runs, and the number of lanes, which is how many runs train at once.

    Args:
        runs: The number of runs to train.
        lanes: The most runs that may train at once.
        devices: The devices to spread them over.
    """

    def __init__(self, runs: int, lanes: int, devices: Sequence[Any]) -> None:
        along_runs = max(size for size in range(1, min(runs, lanes) + 1) if len(devices) % size == 0)
        self.mesh = Mesh(np.array(devices).reshape(along_runs, -1), ("run", "data"))
        waves = math.ceil(runs / (lanes // along_runs * along_runs))
        self.lanes = round_up(runs / waves, along_runs)
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.by_lane = NamedSharding(self.mesh, PartitionSpec("run"))

    def put(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        """Moves a tree of host arrays to the devices. Every process must pass the same arrays."""

        def move(leaf: Any) -> jax.Array:
            array = np.asarray(leaf)
            return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

        return jax.tree.map(move, tree)

    def put_batch(self, tree: PyTree, *leading: str | None) -> PyTree:
        """Moves a tree of host arrays to the devices, and splits the batch among them.

        The arrays' first axes are sharded along the mesh axes that `leading` names. The next axis is padded with zeros
        and split along the mesh axis `data`.
        """

        def move(leaf: Any) -> Any:
            array, axes = np.asarray(leaf), leading
            if array.ndim > len(leading):
                padding = [(0, 0)] * array.ndim
                padding[len(leading)] = 0, -array.shape[len(leading)] % self.mesh.shape["data"]
                if np.any(padding):
                    array = np.pad(array, padding)
                axes = (*leading, "data")
            return self.put(array, NamedSharding(self.mesh, PartitionSpec(*axes)))

        return jax.tree.map(move, tree)


def summed_over_devices(function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, split: PyTree) -> PyTree:
    """Computes `function(shared, split)`, for a function whose result is a sum over the first axis of `split`.

    In a cohort on several devices, each device applies the function to its part of `split`. Only the sums and their
    gradients pass between devices.
    """
    if jax.sharding.get_abstract_mesh().size <= 1:
        return function(shared, split)

    def summed(shared: PyTree, device_part: PyTree) -> PyTree:
        return jax.lax.psum(function(shared, device_part), "data")

    replicated, by_row = PartitionSpec(), PartitionSpec("data")
    return jax.shard_map(summed, in_specs=(replicated, by_row), out_specs=replicated, check_vma=False)(shared, split)
