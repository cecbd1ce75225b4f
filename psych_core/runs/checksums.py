"""`checksums.json`, which tells a run folder's whole outputs from cut-off or edited ones."""

import contextlib
import hashlib
import json
from collections.abc import Iterable

from etils import epath

from psych_core.files.writing import write_json

OUTPUTS = ("splits.csv", "examples.csv", "labels.csv", "predictions.csv", "metrics.json", "report.html")
_FILE = "checksums.json"


def recorded(folder: epath.Path) -> dict[str, str]:
    """Each output's hash, by its path in the folder. An unfinished folder has none."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads((folder / _FILE).read_bytes()))
    return {}


def record(folder: epath.Path, written: Iterable[str], removed: Iterable[str] = ()) -> None:
    """Vouches for outputs that have just been written."""
    hashes = recorded(folder)
    for name in removed:
        del hashes[name]
    write_json(folder / _FILE, hashes | {name: _hash((folder / name).read_bytes()) for name in written})


def forget(folder: epath.Path) -> None:
    """Marks the folder as unfinished, before its outputs are written again."""
    (folder / _FILE).unlink(missing_ok=True)


def read_whole(folder: epath.Path, name: str) -> bytes:
    """An output's content. Raises `ValueError` if that is not what was written."""
    content = (folder / name).read_bytes()
    if recorded(folder).get(name) not in (None, _hash(content)):
        raise ValueError(f"{name} has changed.")
    return content


def all_whole(folder: epath.Path) -> bool:
    """Whether every output is there as it was written."""
    hashes = recorded(folder)
    return hashes.keys() >= set(OUTPUTS) and all(
        (folder / name).exists() and _hash((folder / name).read_bytes()) == wanted for name, wanted in hashes.items()
    )


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
