"""Applies a trained network to a corpus."""

import jax
from jaxtyping import PyTree

from psych_core.data.splits import Rows
from psych_core.runtime import devices
from psych_core.training.batches import collect, in_batches, prefetched
from psych_core.training.method import BatchLoader, Method, MicroBatch, Params


class Predictor:
    """Applies trained models of one method to a loader's corpus, on one device."""

    def __init__(self, method: Method, loader: BatchLoader, batch_size: int) -> None:
        self._loader = loader
        self._batch_size = batch_size
        self._tables = jax.device_put(loader.tables)

        def predict(params: Params, constants: PyTree, tables: PyTree, micro_batch: MicroBatch) -> PyTree:
            with devices.products_in(method.dtype):
                return method.predict(params, constants, loader.gather(tables, micro_batch))

        self._predict = jax.jit(predict, compiler_options=devices.compiler_options())

    def __call__(self, params: Params, constants: PyTree, rows: Rows) -> PyTree:
        """Returns the outputs of the model with these parameters and constants for `rows`, in that order."""
        model = jax.device_put((params, constants))
        results = []
        for plan in prefetched(lambda batch: self._loader.plan([batch]), in_batches(rows, self._batch_size)):
            for micro_batch in plan.micro_batches():
                results.append((micro_batch.example, jax.device_get(self._predict(*model, self._tables, micro_batch))))
        return collect(results, rows)
