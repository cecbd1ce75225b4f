"""From token ids to pooled vectors, by way of packed rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from psych_core.encoders.models.tokens import PackedTokens
from psych_core.encoders.on_devices import OnDevices
from psych_core.nn.packing import Packing, pack, round_up, unroll

SHORT_ROW = 128  # Attention costs the square of a row, so only the texts that need it get a longer one.
_TOKENS_PER_SLOT = 4


class Embedder(OnDevices):
    """A text model on the devices, with one program for short rows and, if needed, one for long rows."""

    def __call__(
        self, texts: Sequence[Sequence[int]], advance: Callable[[int], object] = lambda tokens: None
    ) -> Float[np.ndarray, "texts width"]:
        """Embeds token ids, special tokens included. `advance` hears of each batch of tokens done."""
        lengths = np.array([len(text) for text in texts])
        owners, vectors = [], []
        for members in (np.flatnonzero(lengths <= SHORT_ROW), np.flatnonzero(lengths > SHORT_ROW)):
            if not len(members):
                continue
            width = round_up(lengths[members].max(), SHORT_ROW)
            rows = self.rows_per_call(width)
            packing = pack(lengths[members], width, width // _TOKENS_PER_SLOT)
            own = [texts[member] for member in members.tolist()]
            packed = lay_out(own, packing, round_up(packing.rows, rows), width)
            starts = range(0, packing.rows, rows)
            batches = (PackedTokens(*(part[start : start + rows] for part in packed)) for start in starts)
            for start, pooled in zip(starts, self.outputs(batches), strict=True):
                here = (packing.row >= start) & (packing.row < start + rows)
                owners.append(members[here])
                vectors.append(pooled[packing.row[here] - start, packing.slot[here]])
                advance(int(lengths[members[here]].sum()))
        return np.concatenate(vectors)[np.argsort(np.concatenate(owners))]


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
