"""Turns token ids into one pooled vector for each text, packing several texts into each row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from psych_core.encoders.models.tokens import PackedTokens
from psych_core.encoders.on_devices import OnDevices
from psych_core.nn.packing import Packing, pack, round_up, unroll

SHORT_ROW = 128  # Attention is quadratic in a row's length, so only the texts that need a longer row get one.
_TOKENS_PER_SLOT = 4


class Embedder(OnDevices):
    """Runs a text model on the devices, with one compiled program for short rows and, if needed, one for long rows."""

    def __call__(
        self, texts: Sequence[Sequence[int]], advance: Callable[[int], object] = lambda tokens: None
    ) -> Float[np.ndarray, "texts width"]:
        """Returns a vector for each text, which is a list of token ids that includes the special tokens.

        `advance` is called after each batch with the number of tokens in it.
        """
        lengths = np.array([len(text) for text in texts])
        text_indices, vectors = [], []
        for members in (np.flatnonzero(lengths <= SHORT_ROW), np.flatnonzero(lengths > SHORT_ROW)):
            if not len(members):
                continue
            width = round_up(lengths[members].max(), SHORT_ROW)
            packing = pack(lengths[members], width, width // _TOKENS_PER_SLOT)
            rows = self.rows_per_call(width, packing.rows)
            member_texts = [texts[member] for member in members.tolist()]
            packed = lay_out(member_texts, packing, round_up(packing.rows, rows), width)
            starts = range(0, packing.rows, rows)
            batches = (PackedTokens(*(part[start : start + rows] for part in packed)) for start in starts)
            for start, pooled in zip(starts, self.outputs(batches), strict=True):
                in_batch = (packing.row >= start) & (packing.row < start + rows)
                text_indices.append(members[in_batch])
                vectors.append(pooled[packing.row[in_batch] - start, packing.slot[in_batch]])
                advance(int(lengths[members[in_batch]].sum()))
        return np.concatenate(vectors)[np.argsort(np.concatenate(text_indices))]


def lay_out(texts: Sequence[Sequence[int]], packing: Packing, rows: int, width: int) -> PackedTokens:
    """Returns the texts' tokens in `rows` rows of `width` columns, at the places that `packing` gives them."""
    text_index, position = unroll(np.array([len(text) for text in texts]))
    place = packing.row[text_index], packing.start[text_index] + position

    def spread(values: Int[np.ndarray, "tokens"], padding: int) -> Any:
        grid = np.full((rows, width), padding, np.int32)
        grid[place] = values
        return grid

    first: Any = np.zeros((rows, width // _TOKENS_PER_SLOT), np.int32)
    first[packing.row, packing.slot] = packing.start
    return PackedTokens(
        spread(np.concatenate(texts), 0), spread(position, 0), spread(packing.slot[text_index], -1), first
    )
