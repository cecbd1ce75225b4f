"""The embedding cache: one SQLite file an encoder, keyed by a hash of the input, which is not stored."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float

from psych_core.data.owners import text_key
from psych_core.runtime.cache import cache_folder, entry_to_write
from psych_core.runtime.progress import say


class EmbeddingStore:
    """Vectors by text. Each write is a transaction, so a killed process leaves only whole vectors."""

    def __init__(self, fingerprint: str, dtype: str = "<f4") -> None:
        self._dtype = dtype
        name = f"{fingerprint[:32]}.sqlite"
        self._path = entry_to_write("embeddings", name)
        self._kept_path = cache_folder("embeddings") / name  # It differs from `_path` while nothing is to be kept.

    def read(self, texts: Iterable[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """The vectors of those texts that have a whole one. A damaged file is deleted, to be filled again."""
        wanted = list(texts)
        vectors: dict[str, np.ndarray] = {}
        for path in dict.fromkeys([self._kept_path, self._path]):
            if path.exists():
                vectors |= self._read(path, wanted)
        return vectors

    def _read(self, path: Path, texts: list[str]) -> dict[str, Float[np.ndarray, "width"]]:
        try:
            with self._connect(path) as database:
                query = "SELECT vector, checksum FROM checked_vectors WHERE text_hash = ?"
                rows = [(text, database.execute(query, (_hash(text),)).fetchone()) for text in texts]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            say("Warning: the embedding cache is damaged and is made again.")
            path.unlink()
            return {}
        whole = (
            (text, row[0]) for text, row in rows if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]
        )
        return {text: np.frombuffer(vector, self._dtype) for text, vector in whole}

    def write(self, vectors: Mapping[str, Float[np.ndarray, "..."]]) -> None:
        """Stores vectors by their text."""
        with self._connect(self._path) as database:
            rows = ((_hash(text), vector.astype(self._dtype).tobytes()) for text, vector in vectors.items())
            database.executemany(
                "REPLACE INTO checked_vectors VALUES (?, ?, ?)", ((*row, zlib.crc32(row[1])) for row in rows)
            )

    @contextlib.contextmanager
    def _connect(self, path: Path) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(path, timeout=120)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS checked_vectors (text_hash BLOB PRIMARY KEY, vector, checksum)"
            )
            yield database


def _hash(text: str) -> bytes:
    return bytes.fromhex(text_key(text))
