"""Records whose data each entry of the caches holds, so that a person who withdraws can be removed from them.

The record is needed because by then the person's rows and files may have been deleted from the corpus. It holds hashes
alone: of a corpus's path, of an id or a person, and of a text, a file or a request.
"""

import contextlib
import hashlib
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from psych_core.files.cells import id_key
from psych_core.runtime.cache import cache_folder, digest, is_keeping_nothing, remove_abandoned_scratch

IN_MEMORY = "in memory"  # This is the origin of every corpus that was given as a DataFrame.
# The name of an entry of these kinds starts with the key of what it came from.
_KINDS_OF_FILES = ("faces", "transcripts", "speakers", "measures", "answers")
_KEY_LENGTH = 64


def origin_of(path: str | Path) -> str:
    """Returns the name under which the caches know the corpus at a path."""
    return digest(str(Path(path).expanduser().resolve()))[:32]


def text_key(text: str) -> str:
    """Returns the key of a text's embeddings. For a recording's embeddings, the text is the file's hash."""
    return hashlib.sha256(text.encode()).hexdigest()


def record(origin: str, examples: Iterable[tuple[str, str, Iterable[str]]]) -> None:
    """Records which cache keys belong to which person. Each example is given as its id, its person and its keys."""
    if is_keeping_nothing():
        return
    with _database() as database:
        for name, person, keys in examples:
            owner = _hashed(person)
            database.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", (origin, _hashed(name), owner))
            database.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", (origin, owner, owner))
            database.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", ((origin, owner, key) for key in keys))


def forget(origin: str, name: str) -> Counter[str]:
    """Removes all that is cached of the person with an id or a name, and returns how many entries of each kind went.

    The corpus at `origin`, or one that was given as a DataFrame, must know the name. It is then removed from every
    corpus that has it, such as another wave of the study. The prepared copy of any corpus with some of the same content
    goes too, since that may be a table with other ids. If that was somebody else, their entries are merely made again.
    """
    remove_abandoned_scratch()
    with _database() as database:
        owners = database.execute("SELECT origin, owner FROM names WHERE name = ?", (_hashed(name),)).fetchall()
        is_known = {corpus for corpus, _ in owners} & {origin, IN_MEMORY}
        return _remove(database, owners, set()) if is_known else Counter()


def forget_recordings(hashes: Iterable[str]) -> Counter[str]:
    """Removes all that is cached of some recordings and of their people, under whatever name they were read."""
    remove_abandoned_scratch()
    keys = {key for file_hash in hashes for key in (file_hash, text_key(file_hash))}
    with _database() as database:
        owners = {(origin, owner) for origin, owner, key in database.execute("SELECT * FROM keys") if key in keys}
        return _remove(database, list(owners), keys)


def _remove(database: sqlite3.Connection, owners: list[tuple[str, str]], further_keys: set[str]) -> Counter[str]:
    """Removes the entries of some owners, each given with its corpus, and those with `further_keys`."""
    query, removed = "SELECT key FROM keys WHERE origin = ? AND owner = ?", Counter[str]()
    keys = further_keys | {key for owner in owners for (key,) in database.execute(query, owner)}
    corpora = {corpus for corpus, _ in owners}
    corpora |= {corpus for corpus, key in database.execute("SELECT origin, key FROM keys") if key in keys}
    for corpus in corpora:
        folder = cache_folder("corpora") / corpus
        removed["corpora"] += folder.exists()
        shutil.rmtree(folder, ignore_errors=True)
    removed["embeddings"] = _remove_embeddings(keys)
    for kind in _KINDS_OF_FILES:
        for file in cache_folder(kind).iterdir():
            if file.name[:_KEY_LENGTH] in keys:
                file.unlink()
                removed[kind] += 1
    database.executemany("DELETE FROM names WHERE origin = ? AND owner = ?", owners)
    database.executemany("DELETE FROM keys WHERE origin = ? AND owner = ?", owners)
    removed["owners"] = len(owners)
    return +removed


def _remove_embeddings(keys: set[str]) -> int:
    """Deletes the embeddings with these keys from every encoder's cache, and returns how many were deleted."""
    count = 0
    for file in cache_folder("embeddings").glob("*.sqlite"):
        with _opened(file) as database:
            rows = ((bytes.fromhex(key),) for key in keys)
            count += max(database.executemany("DELETE FROM checked_vectors WHERE text_hash = ?", rows).rowcount, 0)
    return count


def _hashed(name: str) -> str:
    return digest(id_key(name))[:32]


@contextlib.contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """Opens the database of who owns which cache entries, and creates its tables if they are missing."""
    with _opened(cache_folder("owners") / "owners.sqlite") as database:
        database.execute("CREATE TABLE IF NOT EXISTS names (origin, name, owner, UNIQUE (name, origin, owner))")
        database.execute("CREATE TABLE IF NOT EXISTS keys (origin, owner, key, UNIQUE (origin, owner, key))")
        yield database


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """Opens an SQLite file for one transaction, in which deleted rows are overwritten on disk."""
    with contextlib.closing(sqlite3.connect(file, timeout=120)) as database, database:
        database.execute("PRAGMA secure_delete = ON")  # Otherwise a deleted row's bytes stay in the file.
        yield database
