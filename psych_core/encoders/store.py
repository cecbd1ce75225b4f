"""The embedding cache: one SQLite file an encoder, keyed by a hash of the input, which is not stored."""

import contextlib
import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from jaxtyping import Float

from psych_core.runtime.cache import cache_folder
from psych_core.runtime.progress import say


class EmbeddingStore:
    """Vectors by text. Each write is a transaction, so a killed process leaves only whole vectors."""

    def __init__(self, fingerprint: str, dtype: str = "<f4") -> None:
        self._dtype = dtype
        self._path = cache_folder("embeddings") / f"{fingerprint[:32]}.sqlite"

    def read(self, texts: Iterable[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """The vectors of those texts that have a whole one. A damaged file is deleted, to be filled again."""
        try:
            with self._connect() as database:
                query = "SELECT vector, checksum FROM checked_vectors WHERE text_hash = ?"
                rows = [(text, database.execute(query, (_hash(text),)).fetchone()) for text in texts]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            say("Warning: the embedding cache is damaged and is made again.")
            self._path.unlink()
            return {}
        whole = (
            (text, row[0]) for text, row in rows if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]
        )
        return {text: np.frombuffer(vector, self._dtype) for text, vector in whole}

    def write(self, vectors: Mapping[str, Float[np.ndarray, "..."]]) -> None:
        """Stores vectors by their text."""
        with self._connect() as database:
            rows = ((_hash(text), vector.astype(self._dtype).tobytes()) for text, vector in vectors.items())
            database.executemany(
                "REPLACE INTO checked_vectors VALUES (?, ?, ?)", ((*row, zlib.crc32(row[1])) for row in rows)
            )

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=120)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS checked_vectors (text_hash BLOB PRIMARY KEY, vector, checksum)"
            )
            yield database


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
