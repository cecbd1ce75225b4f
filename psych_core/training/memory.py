"""How much of a device's memory a run needs, and so how many train at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from psych_core.runtime import devices
from psych_core.training.method import BatchLoader, MicroBatch
from psych_core.training.steps import Steps, TrainState

_USABLE_MEMORY = 0.7
_WITH_THE_REST = 1.8  # All activations over the products' outputs, as fitted to `benchmarks.compile`.


class Footprint(NamedTuple):
    """A run's bytes. Each device that works on it has the `state`, and they share the `activations`."""

    state: int
    activations: int

    @classmethod
    def of(
        cls, steps: Steps, state: TrainState, constants: PyTree, loader: BatchLoader, micro_batch: MicroBatch
    ) -> "Footprint":
        """Found by tracing alone. The compiler stores the outputs of products, and fuses most else away."""

        def kept(params: jax.Array, tables: PyTree) -> PyTree:
            def loss(params: jax.Array) -> jax.Array:
                return steps.loss(params, state.state, constants, tables, micro_batch, jnp.uint32(0))[0]

            products_only = jax.checkpoint(loss, policy=jax.checkpoint_policies.dots_saveable)
            given = set(map(id, jax.tree.leaves((params, tables))))
            return [leaf for leaf in jax.tree.leaves(jax.vjp(products_only, params)[1]) if id(leaf) not in given]

        state, constants, micro_batch = jax.device_put((state, constants, micro_batch))
        products = _bytes(jax.eval_shape(kept, state.params, loader.tables))
        return cls(_bytes(state), int(_WITH_THE_REST * products))

    def on_each(self, devices: int) -> int:
        """The bytes on each of the devices that split the run's batches."""
        return self.state + self.activations // devices

    def lanes_on_a_device(self, loader: BatchLoader) -> int:
        """As many runs as an accelerator holds beside the loader's tables."""
        free = (devices.device_memory() or 0) - _bytes(loader.tables)
        return max(int(_USABLE_MEMORY * free / self.on_each(1)), 1)


def _bytes(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
