"""Runs an encoder over packed rows on all local devices."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from psych_core.encoders.models.wav2vec2 import Wav2vec2
from psych_core.runtime.devices import backend, device_memory, product_options, products_in

_MOST_TOKENS = 32_768


def bytes_per_token(model: Any) -> int:
    """Estimates the bytes of activations that an encoder holds at once for each token.

    These are a layer's hidden activations, in float32 at worst, and a few arrays of the model's width. The first
    convolution of wav2vec 2.0 needs far more.
    """
    shape = model.shape
    convolved = 2 * shape.conv_dim[0] * shape.stride // shape.conv_stride[0] if isinstance(model, Wav2vec2) else 0
    return 4 * max(shape.intermediate_size + shape.hidden_size, convolved)


def tokens_per_device(model: Any) -> int:
    """Returns how many tokens or steps each device encodes in one call.

    On a CPU they are few enough for the activations to stay in the processor's cache.
    """
    if backend() == "cpu":
        return 1024
    memory = device_memory()
    return min(_MOST_TOKENS, memory // 4 // bytes_per_token(model)) if memory else _MOST_TOKENS


def program(model: Any, mesh: Mesh) -> Any:
    """Returns a jitted function from parameters and packed rows to the model's output.

    Each device encodes its own rows, so the devices exchange no data.
    """

    def encode(params: dict[str, Any], packed: PyTree) -> jax.Array:
        with products_in(model.dtype):
            return model.apply({"params": params}, packed)

    by_row = PartitionSpec("rows")
    sharded_encode = jax.shard_map(
        encode, mesh=mesh, in_specs=(PartitionSpec(), by_row), out_specs=by_row, check_vma=False
    )
    options = product_options(model.dtype)
    if backend() == "gpu" and isinstance(model, Wav2vec2):
        # XLA's search for tilings of this model's normalisations would take most of the compilation.
        options |= {"xla_disable_hlo_passes": "triton-softmax-rewriter"}
    return jax.jit(sharded_encode, compiler_options=options)


class OnDevices:
    """Holds an encoder's weights on all local devices, and compiles one program for each length of row."""

    def __init__(self, model: Any, params: dict[str, Any]) -> None:
        mesh = Mesh(np.array(jax.local_devices()), ("rows",))
        self._devices = mesh.size
        self._tokens_per_device = tokens_per_device(model)
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        self._params = jax.device_put(params, NamedSharding(mesh, PartitionSpec()))
        self._apply = program(model, mesh)

    @property
    def tokens_per_call(self) -> int:
        """Returns how many tokens all devices together encode in one call."""
        return self._tokens_per_device * self._devices

    def rows_per_call(self, width: int, waiting: int | None = None) -> int:
        """Returns how many rows of length `width` all devices together encode in one call.

        If only a row for each device is `waiting`, a CPU compiles a program for that sooner than it encodes padding.
        """
        if waiting is not None and waiting <= self._devices and backend() == "cpu":
            return self._devices
        return max(self._tokens_per_device // width, 1) * self._devices

    def outputs(self, batches: Iterable[PyTree]) -> Iterator[np.ndarray]:
        """Yields the encoder's output for each of some batches, which all have one shape.

        Two batches run at a time. An accelerator thus works while the host copies, and a CPU's cores are kept busy
        during the operations that XLA does not share among them.
        """
        compiled = None
        with ThreadPoolExecutor(2) as threads:
            running = []
            for batch in batches:
                inputs = self._params, jax.device_put(batch, self._by_row)
                # It is compiled here, because another thread would not see the JAX settings of the caller's.
                compiled = compiled or self._apply.lower(*inputs).compile()
                running.append(threads.submit(_on_host, compiled, *inputs))
                if len(running) > 2:
                    yield running.pop(0).result()
            for output in running:
                yield output.result()


def _on_host(compiled: Any, *inputs: Any) -> np.ndarray:
    """Runs a compiled program, and waits for its output."""
    return np.asarray(compiled(*inputs))
