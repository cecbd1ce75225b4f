"""The embedding cache: one SQLite file an encoder, keyed by a hash of the text, which is not stored."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from jaxtyping import Float

from psych_core.cache import cache_folder


class EmbeddingStore:
    """Vectors by text. Each write is a transaction, so a killed process leaves only whole vectors."""

    def __init__(self, fingerprint: str) -> None:
        self._path = cache_folder("embeddings") / f"{fingerprint[:32]}.sqlite"

    def read(self, texts: Iterable[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """The vectors of those texts that have one."""
        with self._connect() as database:
            query = "SELECT vector FROM vectors WHERE text_hash = ?"
            rows = ((text, database.execute(query, (_hash(text),)).fetchone()) for text in texts)
            return {text: np.frombuffer(row[0], "<f4") for text, row in rows if row}

    def write(self, vectors: Mapping[str, Float[np.ndarray, "width"]]) -> None:
        """Stores vectors by their text."""
        with self._connect() as database:
            rows = ((_hash(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items())
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=120)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (text_hash BLOB PRIMARY KEY, vector BLOB)")
            yield database


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
