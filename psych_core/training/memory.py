"""Estimates how much of a device's memory a run needs, and so how many runs can train at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from psych_core.runtime import devices
from psych_core.training.method import BatchLoader, MicroBatch
from psych_core.training.steps import Steps, TrainState

_USABLE_MEMORY = 0.7
# This is the ratio of all activations to the outputs of matrix products, as fitted to `benchmarks.compile`.
_WITH_THE_REST = 1.8


class Footprint(NamedTuple):
    """The memory that a run needs, in bytes.

    Each device that works on the run holds the whole `state`, and the devices divide the `activations` among them.
    """

    state: int
    activations: int

    @classmethod
    def of(
        cls, steps: Steps, state: TrainState, constants: PyTree, loader: BatchLoader, micro_batch: MicroBatch
    ) -> "Footprint":
        """Estimates a run's memory by tracing its loss on a micro-batch, without compiling it.

        The compiler stores the outputs of matrix products for the backward pass, and fuses most other operations away.
        """

        def saved_for_backward(params: jax.Array, tables: PyTree) -> PyTree:
            def loss(params: jax.Array) -> jax.Array:
                return steps.loss(params, state.state, constants, tables, micro_batch, jnp.uint32(0))[0]

            products_only = jax.checkpoint(loss, policy=jax.checkpoint_policies.dots_saveable)
            input_ids = set(map(id, jax.tree.leaves((params, tables))))
            return [leaf for leaf in jax.tree.leaves(jax.vjp(products_only, params)[1]) if id(leaf) not in input_ids]

        state, constants, micro_batch = jax.device_put((state, constants, micro_batch))
        product_bytes = _bytes(jax.eval_shape(saved_for_backward, state.params, loader.tables))
        return cls(_bytes(state), int(_WITH_THE_REST * product_bytes))

    def on_each(self, devices: int) -> int:
        """Returns the bytes needed on each device when that many devices split the run's batches."""
        return self.state + self.activations // devices

    def lanes_on_a_device(self, loader: BatchLoader) -> int:
        """Returns how many runs fit in an accelerator's memory beside the loader's tables, and at least 1."""
        free = (devices.device_memory() or 0) - _bytes(loader.tables)
        return max(int(_USABLE_MEMORY * free / self.on_each(1)), 1)


def _bytes(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
