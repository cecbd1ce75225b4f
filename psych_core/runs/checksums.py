"""Writes and checks `checksums.json`, which shows whether a run folder's outputs were cut off or edited."""

import contextlib
import hashlib
import json
from collections.abc import Iterable

from etils import epath

from psych_core.files.writing import write_json

OUTPUTS = ("splits.csv", "examples.csv", "labels.csv", "predictions.csv", "metrics.json", "report.html")
_FILE = "checksums.json"


def recorded(folder: epath.Path) -> dict[str, str]:
    """Returns each output's recorded hash, by its path in the folder. An unfinished folder has none."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads((folder / _FILE).read_bytes()))
    return {}


def record(folder: epath.Path, written: Iterable[str], removed: Iterable[str] = ()) -> None:
    """Records the hashes of the outputs that were just `written`, and drops those of the `removed` ones."""
    hashes = recorded(folder)
    for name in removed:
        del hashes[name]
    write_json(folder / _FILE, hashes | {name: _hash((folder / name).read_bytes()) for name in written})


def forget(folder: epath.Path) -> None:
    """Deletes the checksums, which marks the folder as unfinished before its outputs are written again."""
    (folder / _FILE).unlink(missing_ok=True)


def read_whole(folder: epath.Path, name: str) -> bytes:
    """Returns the content of an output. Raises `ValueError` if it does not match its recorded hash."""
    content = (folder / name).read_bytes()
    if recorded(folder).get(name) not in (None, _hash(content)):
        raise ValueError(f"{name} has changed.")
    return content


def all_intact(folder: epath.Path) -> bool:
    """Returns whether every output exists and matches its recorded hash."""
    hashes = recorded(folder)
    return hashes.keys() >= set(OUTPUTS) and all(
        (folder / name).exists() and _hash((folder / name).read_bytes()) == wanted for name, wanted in hashes.items()
    )


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
