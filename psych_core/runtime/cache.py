"""Where caches live, and the hashes that key them."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import platformdirs

ENVIRONMENT_VARIABLE = "MTSP_PMLF_CACHE"
KINDS = {
    "corpora": "prepared corpora, with their text",
    "embeddings": "embeddings, from which text can be partly recovered",
    "answers": "language models' answers and transcripts",
    "programs": "compiled programs",
}
_LARGEST_HASHED = 64 * 2**20


def cache_folder(kind: str) -> Path:
    """The cache's sub-folder for `kind`. Only its owner can read it, since it may hold transcripts."""
    root = Path(os.environ.get(ENVIRONMENT_VARIABLE) or platformdirs.user_cache_dir("mtsp-pmlf-jax"))
    folder = root.expanduser().resolve() / kind
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def digest(value: Any) -> str:
    """A hash of anything that JSON can hold; other objects count by their `repr`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """A hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> str:
    """Changes whenever the file does. Hashing a corpus's archives would take hours, so they count by size and date."""
    status = path.stat()
    return file_digest(path) if status.st_size <= _LARGEST_HASHED else f"{status.st_size} {status.st_mtime_ns}"
