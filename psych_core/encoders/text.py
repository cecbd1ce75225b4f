"""The frozen text encoder: each distinct text is embedded once and then read from the cache."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from psych_core.config import EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.embedder import Embedder
from psych_core.encoders.store import EmbeddingStore
from psych_core.runtime.cache import digest
from psych_core.runtime.devices import compute_dtype
from psych_core.runtime.progress import bar, say

_FORMAT_VERSION = 1
_CALLS_PER_WRITE = 64  # Bounds the work that an interruption loses.


class TextEncoder:
    """The `Featurizer` of text. It has the model that `config` names. Weights are loaded only if a text is new."""

    def __init__(self, config: EncoderConfig, precision: str = "auto") -> None:
        self._checkpoint = Checkpoint(config.name)
        shape, dtype = self._checkpoint.shape, compute_dtype(precision)
        self._model = self._checkpoint.architecture.module(shape, config.pooling, dtype)
        self._max_tokens = min(config.max_tokens, shape.max_position_embeddings)
        self.width = shape.hidden_size
        revision = self._checkpoint.revision
        self.key = digest((_FORMAT_VERSION, revision, config.pooling, self._max_tokens, np.dtype(dtype).name))
        self._store = EmbeddingStore(self.key)

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        distinct = list(dict.fromkeys(texts))
        vectors = self._store.read(distinct)
        new = [text for text in distinct if text not in vectors]
        if distinct:
            say(f"Embedding {len(new):,} new texts; {len(vectors):,} come from the cache.")
        if new:
            vectors |= self._embed(new)
        return np.array([vectors[text] for text in texts], np.float32).reshape(len(texts), self.width)

    def tokenize(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """Each text as pieces of token ids: one piece, or several of about equal length past the limit."""
        tokenizer, room = self._tokenizer, self._max_tokens - 2
        ids = tokenizer(list(texts), add_special_tokens=False, truncation=False, verbose=False)["input_ids"]
        return [
            [
                [tokenizer.cls_token_id, *piece.tolist(), tokenizer.sep_token_id]
                for piece in np.array_split(text, max(-(-len(text) // room), 1))
            ]
            for text in ids
        ]

    @functools.cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.tokenizer()

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._model, self._checkpoint.params())

    def _embed(self, texts: list[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """A text in several pieces gets their mean, weighted by length."""
        pieces = self.tokenize(texts)
        if split := sum(len(parts) > 1 for parts in pieces):
            say(f"{split:,} texts are longer than {self._max_tokens} tokens and are embedded in pieces.")
        tokens = [sum(map(len, parts)) for parts in pieces]
        vectors: dict[str, np.ndarray] = {}
        with bar("Embedding", "token", total=sum(tokens), unit_scale=True) as progress:
            for members in _shares(tokens, _CALLS_PER_WRITE * self._embedder.tokens_per_call):
                pooled = iter(self._embedder([piece for i in members for piece in pieces[i]], progress.update))
                done = {texts[i]: _weighted_mean([(next(pooled), len(p)) for p in pieces[i]]) for i in members}
                self._store.write(done)
                vectors |= done
        return vectors


def _shares(tokens: list[int], size: int) -> Iterator[range]:
    """Runs of texts with about `size` tokens. A resumed job makes the same runs, and so the same bits."""
    start = held = 0
    for end, count in enumerate(tokens, 1):
        held += count
        if held >= size or end == len(tokens):
            yield range(start, end)
            start, held = end, 0


def _weighted_mean(pieces: list[tuple[Float[np.ndarray, "width"], int]]) -> Float[np.ndarray, "width"]:
    vectors, lengths = zip(*pieces, strict=True)
    return vectors[0] if len(pieces) == 1 else np.average(vectors, 0, lengths).astype(np.float32)
