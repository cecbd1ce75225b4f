"""From token ids to pooled vectors: packs them into rows and runs the encoder on all local devices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, Int

from psych_core.encoders.bert import PackedTokens
from psych_core.packing import Packing, pack, round_up, unroll
from psych_core.runtime.devices import backend, device_memory, product_options, products_in

SHORT_ROW = 128  # Attention costs the square of a row, so only the texts that need it get a longer one.
_TOKENS_PER_SLOT = 4
_MOST_TOKENS = 32_768


def bytes_per_token(model: Any) -> int:
    """The activations that are alive at once: a layer's hidden ones, in float32 at worst, and a few of its width."""
    return 4 * (model.shape.intermediate_size + model.shape.hidden_size)


def tokens_per_device(model: Any) -> int:
    """How many one call takes. On a CPU, few enough for the activations to stay in the cache."""
    if backend() == "cpu":
        return 1024
    memory = device_memory()
    return min(_MOST_TOKENS, memory // 4 // bytes_per_token(model)) if memory else _MOST_TOKENS


def program(model: Any, mesh: Mesh) -> Any:
    """From parameters and packed tokens to vectors. Each device encodes its own rows, and nothing crosses."""

    def encode(params: dict[str, Any], packed: PackedTokens) -> jax.Array:
        with products_in(model.dtype):
            return model.apply({"params": params}, packed)

    by_row = PartitionSpec("rows")
    split = jax.shard_map(encode, mesh=mesh, in_specs=(PartitionSpec(), by_row), out_specs=by_row, check_vma=False)
    return jax.jit(split, compiler_options=product_options(model.dtype))


class Embedder:
    """An encoder on the devices. It compiles one program for short rows and, if needed, one for long rows."""

    def __init__(self, model: Any, params: dict[str, Any]) -> None:
        mesh = Mesh(np.array(jax.local_devices()), ("rows",))
        self._width = model.shape.hidden_size
        self._devices = mesh.size
        self._tokens_per_device = tokens_per_device(model)
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        self._params = jax.device_put(params, NamedSharding(mesh, PartitionSpec()))
        self._apply = program(model, mesh)

    @property
    def tokens_per_call(self) -> int:
        """How many tokens one call to the devices takes."""
        return self._tokens_per_device * self._devices

    def __call__(
        self, texts: Sequence[Sequence[int]], advance: Callable[[int], object] = lambda tokens: None
    ) -> Float[np.ndarray, "texts width"]:
        """Embeds token ids, special tokens included. `advance` hears of each batch of tokens done."""
        lengths = np.array([len(text) for text in texts])
        vectors = np.empty((len(texts), self._width), np.float32)
        for members in (np.flatnonzero(lengths <= SHORT_ROW), np.flatnonzero(lengths > SHORT_ROW)):
            if not len(members):
                continue
            width = round_up(lengths[members].max(), SHORT_ROW)
            rows = max(self._tokens_per_device // width, 1) * self._devices
            packing = pack(lengths[members], width, width // _TOKENS_PER_SLOT)
            packed = lay_out(
                [texts[member] for member in members.tolist()], packing, round_up(packing.rows, rows), width
            )
            for start, pooled in self._batches(packed, rows):
                here = (packing.row >= start) & (packing.row < start + rows)
                vectors[members[here]] = np.asarray(pooled)[packing.row[here] - start, packing.slot[here]]
                advance(int(lengths[members[here]].sum()))
        return vectors

    def _batches(self, packed: PackedTokens, rows: int) -> Iterator[tuple[int, jax.Array]]:
        """Runs one batch ahead, so that the devices work while the host copies."""
        running = []
        for start in range(0, len(packed.token), rows):
            batch = PackedTokens(*(part[start : start + rows] for part in packed))
            running.append((start, self._apply(self._params, jax.device_put(batch, self._by_row))))
            if len(running) > 1:
                yield running.pop(0)
        yield from running


def lay_out(texts: Sequence[Sequence[int]], packing: Packing, rows: int, width: int) -> PackedTokens:
    """Writes the texts where `packing` puts them."""
    owner, position = unroll(np.array([len(text) for text in texts]))
    place = packing.row[owner], packing.start[owner] + position

    def spread(values: Int[np.ndarray, "tokens"], padding: int) -> Any:
        grid = np.full((rows, width), padding, np.int32)
        grid[place] = values
        return grid

    first: Any = np.zeros((rows, width // _TOKENS_PER_SLOT), np.int32)
    first[packing.row, packing.slot] = packing.start
    return PackedTokens(spread(np.concatenate(texts), 0), spread(position, 0), spread(packing.slot[owner], -1), first)
