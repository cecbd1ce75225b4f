"""Where caches live, and the hashes that key them."""

import functools
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

ENVIRONMENT_VARIABLE = "MTSP_PMLF_CACHE"
KINDS = {
    "corpora": "prepared corpora, with their text",
    "embeddings": "embeddings, from which text and speech can be partly recovered",
    "faces": "the face model, and each video's facial features",
    "answers": "language models' answers and transcripts",
    "programs": "compiled programs",
    "compiler": "the GPU compiler that benchmarks.compile fetches",
    "hashes": "large files' hashes",
}
_LARGE = 64 * 2**20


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
    """A hash of a file's bytes.

    A corpus's archives take long to read, so a large file's hash is kept until the file is touched. The time of a
    change of status shows that, and unlike the time of modification it cannot be set back.
    """
    status = path.stat()
    if status.st_size <= _LARGE:
        return _hashed(path)
    name = digest([str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    kept = cache_folder("hashes") / name
    if not kept.exists() or len(found := kept.read_text()) != len(name):
        kept.write_text(found := _hashed(path))
    return found


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Fingerprint(NamedTuple):
    """A corpus's hash, and the one that run folders of format 1 have, where a large file counted by size and date."""

    content: str = ""
    format_1: str = ""

    @classmethod
    def of(cls, describe: Callable[[Callable[[Path], str]], Any]) -> "Fingerprint":
        """`describe` lists what the corpus consists of, and calls its argument on each file."""
        by_content = functools.cache(file_digest)

        def by_date_if_large(path: Path) -> str:
            status = path.stat()
            return by_content(path) if status.st_size <= _LARGE else f"{status.st_size} {status.st_mtime_ns}"

        return cls(digest(describe(by_content)), digest(describe(by_date_if_large)))
