"""The embedding cache, with one SQLite file for each encoder. It stores a hash of each input, never the input."""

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
    """Stores one encoder's vectors by text. Each write is a transaction, so a killed process leaves no partial one."""

    def __init__(self, fingerprint: str, dtype: str = "<f4") -> None:
        self._dtype = dtype
        name = f"{fingerprint[:32]}.sqlite"
        self._path = entry_to_write("embeddings", name)
        self._kept_path = cache_folder("embeddings") / name  # This differs from `_path` within `keeping_nothing`.

    def read(self, texts: Iterable[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """Returns the vector of each text that has an intact one. A damaged file is deleted, to be filled again."""
        wanted = list(texts)
        vectors: dict[str, np.ndarray] = {}
        for path in dict.fromkeys([self._kept_path, self._path]):
            if path.exists():
                vectors |= self._read(path, wanted)
        return vectors

    def _read(self, path: Path, texts: list[str]) -> dict[str, Float[np.ndarray, "width"]]:
        """Returns the vectors in one SQLite file that belong to `texts` and match their checksums."""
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
        vectors = {}
        for text, row in rows:
            if row is None:
                continue
            vector, checksum = row
            if isinstance(vector, bytes) and zlib.crc32(vector) == checksum:
                vectors[text] = np.frombuffer(vector, self._dtype)
        return vectors

    def write(self, vectors: Mapping[str, Float[np.ndarray, "..."]]) -> None:
        """Stores vectors by their text."""
        with self._connect(self._path) as database:
            rows = ((_hash(text), vector.astype(self._dtype).tobytes()) for text, vector in vectors.items())
            database.executemany(
                "REPLACE INTO checked_vectors VALUES (?, ?, ?)", ((*row, zlib.crc32(row[1])) for row in rows)
            )

    @contextlib.contextmanager
    def _connect(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Opens the database for one transaction, and creates its table if needed."""
        with contextlib.closing(sqlite3.connect(path, timeout=120)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS checked_vectors (text_hash BLOB PRIMARY KEY, vector, checksum)"
            )
            yield database


def _hash(text: str) -> bytes:
    return bytes.fromhex(text_key(text))
