"""The frozen text encoder: each distinct text is embedded once and then read from the cache."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epy
from jaxtyping import Float

from psych_core.config import EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.store import EmbeddingStore
from psych_core.encoders.tokenizer import Tokenizer, tokenizer_of
from psych_core.errors import require
from psych_core.runtime.cache import digest
from psych_core.runtime.devices import compute_dtype
from psych_core.runtime.progress import bar, say

with epy.lazy_imports():
    from psych_core.encoders import embedder

_FORMAT_VERSION = 1
_CALLS_PER_WRITE = 64  # This bounds the work that an interruption loses.


class TextEncoder:
    """The `Featurizer` of text, which embeds texts with the model that `config` names.

    The model's weights are loaded only if a text is missing from the cache.
    """

    def __init__(self, config: EncoderConfig, precision: str = "auto") -> None:
        self._checkpoint = Checkpoint(config)
        self._recipe = recipe = self._checkpoint.recipe
        self._dtype = compute_dtype(precision)
        limits = config.max_tokens, self._checkpoint.shape.max_position_embeddings, recipe.max_tokens
        self._max_tokens = min(filter(None, limits))
        settings = recipe.pooling, self._max_tokens, np.dtype(self._dtype).name, *filter(None, [recipe.prefix])
        self.key = digest((_FORMAT_VERSION, self._checkpoint.revision, *settings))
        self._store = EmbeddingStore(self.key)

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        distinct = list(dict.fromkeys(texts))
        vectors = self._store.read(distinct)
        new = [text for text in distinct if text not in vectors]
        if distinct:
            say(f"Embedding {len(new):,} new texts; {len(vectors):,} come from the cache.")
        if new:
            vectors |= self._embed(new)
        shape = self._checkpoint.shape
        width = getattr(shape, "projection_dim", 0) or shape.hidden_size
        pooled = np.array([vectors[text] for text in texts], np.float32).reshape(len(texts), width)
        return self._recipe.finished(pooled)

    def tokenize(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """Returns each text as a list of pieces of token ids, each with the prefix and the special tokens.

        A text has one piece, or several of about equal length if it is longer than the limit on tokens.
        """
        opening, closing = self._special_tokens
        prefix_length = len(self._ids([self._recipe.prefix.rstrip()])[0])
        room = self._max_tokens - len(opening) - prefix_length - len(closing)
        require(room > 0, f"encoder.prefix leaves no room for a text in {self._max_tokens} tokens.")
        pieces = []
        for ids in self._ids([self._recipe.prefix + text for text in texts]):
            prefix, words = ids[:prefix_length], np.array(ids[prefix_length:], int)
            parts = np.array_split(words, max(-(-len(words) // room), 1))
            pieces.append([[*opening, *prefix, *part.tolist(), *closing] or [0] for part in parts])
        return pieces

    def _ids(self, texts: list[str], special: bool = False) -> list[list[int]]:
        """Returns each text's token ids without truncation, and with the special tokens if `special` is true."""
        texts = [text.lower() for text in texts] if self._recipe.lower_case else texts
        return self._tokenizer(texts, special)

    @functools.cached_property
    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """Returns the ids of the special tokens that the tokenizer puts before a text, and of those after it."""
        (word,), (whole,) = self._ids(["a"]), self._ids(["a"], special=True)
        start = whole.index(word[0])
        return whole[:start], whole[start + len(word) :]

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return tokenizer_of(self._checkpoint)

    @functools.cached_property
    def _embedder(self) -> "embedder.Embedder":
        """The compiled model with its weights. Loading those is slow, so it waits until a text is not in the cache."""
        checkpoint, recipe = self._checkpoint, self._recipe
        skipped = 0
        if recipe.prefix and not recipe.pools_prefix:
            skipped = len(self._special_tokens[0]) + len(self._ids([recipe.prefix])[0])
        module: Any = checkpoint.architecture.module
        return embedder.Embedder(module(checkpoint.shape, recipe.pooling, self._dtype, skipped), checkpoint.params())

    def _embed(self, texts: list[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """Embeds texts, stores their vectors in the cache, and returns them by text.

        A text in several pieces gets the mean of the pieces' vectors, weighted by their lengths.
        """
        pieces = self.tokenize(texts)
        long_texts = sum(len(parts) > 1 for parts in pieces)
        if long_texts:
            say(f"{long_texts:,} texts are longer than {self._max_tokens} tokens and are embedded in pieces.")
        tokens = [sum(map(len, parts)) for parts in pieces]
        vectors: dict[str, np.ndarray] = {}
        with bar("Embedding", "token", total=sum(tokens), unit_scale=True) as progress:
            for members in _chunks(tokens, _CALLS_PER_WRITE * self._embedder.tokens_per_call):
                pooled = iter(self._embedder([piece for i in members for piece in pieces[i]], progress.update))
                new_vectors = {
                    texts[i]: _weighted_mean([(next(pooled), len(piece_ids)) for piece_ids in pieces[i]])
                    for i in members
                }
                self._store.write(new_vectors)
                vectors |= new_vectors
        return vectors


def _chunks(tokens: list[int], size: int) -> Iterator[range]:
    """Yields ranges of consecutive texts with about `size` tokens in each, given each text's number of tokens.

    A resumed job makes the same ranges, and so gets bit-identical vectors.
    """
    start = chunk_tokens = 0
    for end, count in enumerate(tokens, 1):
        chunk_tokens += count
        if chunk_tokens >= size or end == len(tokens):
            yield range(start, end)
            start, chunk_tokens = end, 0


def _weighted_mean(pieces: list[tuple[Float[np.ndarray, "width"], int]]) -> Float[np.ndarray, "width"]:
    """Returns the mean of the vectors in (vector, length) pairs, weighted by length."""
    vectors, lengths = zip(*pieces, strict=True)
    return vectors[0] if len(pieces) == 1 else np.average(vectors, 0, lengths).astype(np.float32)
