"""Changes several files of a study as one: the steps are written down first, and are finished after any kill."""

import contextlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from etils import epath

from psych_core.data import owners
from psych_core.files.writing import make_private_folder, write_json

# A step is ("move", path, path), ("write", path, JSON value), ("delete", path), ("tidy", folder) or
# ("forget", names, hashes of recordings). Paths start from the study's folder, and each step can safely be repeated.
Step = tuple[Any, ...]
_JOURNAL = ".journal.json"


def commit(folder: Path, steps: Sequence[Step]) -> None:
    """Takes all the steps or, if the process is killed, leaves them for `finish`."""
    write_json(epath.Path(folder / _JOURNAL), steps)
    finish(folder)


def finish(folder: Path) -> bool:
    """Takes the steps that have been written down, and tells whether there were any."""
    if not (folder / _JOURNAL).exists():
        return False
    for kind, *arguments in json.loads((folder / _JOURNAL).read_bytes()):
        _take(folder, kind, arguments)
    (folder / _JOURNAL).unlink()
    return True


def _take(folder: Path, kind: str, arguments: list[Any]) -> None:
    if kind == "forget":
        names, recordings = arguments
        owners.forget_recordings(recordings)
        for name in names:
            for corpus in (folder, folder / "manifest.csv"):
                owners.forget(owners.origin_of(corpus), name)
        return
    path = folder / arguments[0]
    if kind == "write":
        write_json(epath.Path(path), arguments[1])
    elif kind == "move" and path.exists():
        make_private_folder((folder / arguments[1]).parent)
        path.replace(folder / arguments[1])
    elif kind == "delete" and path.is_dir():
        shutil.rmtree(path)
    elif kind == "delete":
        path.unlink(missing_ok=True)
    elif kind == "tidy":
        for empty in (*sorted(path.rglob("*/"), reverse=True), path):
            with contextlib.suppress(OSError):
                empty.rmdir()
