"""Locates the caches on disk, and computes the hashes that key their entries."""

import contextlib
import contextvars
import functools
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import platformdirs

ENVIRONMENT_VARIABLE = "MTSP_PMLF_CACHE"
KINDS = {
    "corpora": "prepared corpora, with their text",
    "embeddings": "embeddings, from which text and speech can be partly recovered",
    "faces": "the face model, and each video's facial features",
    "transcripts": "Whisper's transcripts",
    "speakers": "who speaks when in each recording",
    "measures": "the measures of each recording's voice and timing",
    "answers": "language models' answers",
    "owners": "hashes that tell whose entry is whose, for the action forget",
    "scratch": "the files of a prediction that is running, or was killed",
    "programs": "compiled programs",
    "tokenizers": "the encoders' tokenizers, in the form that loads fastest",
    "compiler": "the GPU compiler that benchmarks.compile fetches",
    "hashes": "large files' hashes",
}
# Receipts are empty files that tell which outputs may be replaced. Clearing the caches keeps them.
RECEIPTS = "receipts"
_NAME = "mtsp-pmlf-jax"
_LARGE = 64 * 2**20
_scratch: contextvars.ContextVar[Path | None] = contextvars.ContextVar("scratch", default=None)


def cache_folder(kind: str) -> Path:
    """Returns the folder of one kind of cache. Only its owner can read it, since it may hold transcripts.

    The caches have a folder of their own inside the one that the user names, so that clearing them never deletes a
    file that the user keeps there.
    """
    configured_root = os.environ.get(ENVIRONMENT_VARIABLE)
    root = Path(configured_root, _NAME) if configured_root else Path(platformdirs.user_cache_dir(_NAME))
    folder = root.expanduser().resolve() / kind
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def entry_to_write(kind: str, name: str) -> Path:
    """Returns the path for a new cache entry. Within `keeping_nothing`, the path is in a temporary folder."""
    scratch = _scratch.get()
    if scratch is None:
        return cache_folder(kind) / name
    (scratch / kind).mkdir(exist_ok=True)
    return scratch / kind / name


def cache_entry(kind: str, name: str) -> Path:
    """Returns the cache's entry if it has one of that name, and otherwise the place to write it."""
    entry = cache_folder(kind) / name
    return entry if entry.exists() else entry_to_write(kind, name)


def is_keeping_nothing() -> bool:
    """Tells whether the caller runs within `keeping_nothing`."""
    return _scratch.get() is not None


@contextlib.contextmanager
def keeping_nothing() -> Iterator[None]:
    """Sends new cache entries to a folder that is deleted when the block ends. Existing entries are still read."""
    remove_abandoned_scratch()
    with contextlib.ExitStack() as stack:
        with filelock.FileLock(cache_folder("scratch") / "lock"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache_folder("scratch"))))
            stack.enter_context(filelock.FileLock(folder / "in_use"))
        stack.callback(_scratch.reset, _scratch.set(folder))
        yield


def remove_scratch() -> None:
    """Deletes this process's temporary cache entries. A process calls it before it exits without any cleaning up."""
    if scratch := _scratch.get():
        shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned_scratch() -> None:
    """Deletes the scratch folders that killed processes left. A running process protects its folder with a lock."""
    with filelock.FileLock(cache_folder("scratch") / "lock"):
        for folder in cache_folder("scratch").glob("*/"):
            with contextlib.suppress(filelock.Timeout, OSError), filelock.FileLock(folder / "in_use", timeout=0):
                shutil.rmtree(folder)


def digest(value: Any) -> str:
    """Returns the SHA-256 hash of a value's JSON form. An object that JSON cannot hold is hashed by its `repr`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Returns the SHA-256 hash of a file's bytes.

    A corpus's archives take long to read, so a large file's hash is cached until the file changes. A change shows in
    the file's status-change time, which cannot be set back as the modification time can.
    """
    status = path.stat()
    if status.st_size <= _LARGE:
        return _hashed(path)
    name = digest([str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    entry = cache_entry("hashes", name)
    file_hash = entry.read_text() if entry.exists() else ""
    if len(file_hash) != len(name):  # The entry is missing, or was only partly written.
        file_hash = _hashed(path)
        entry.write_text(file_hash)
    return file_hash


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Fingerprint:
    """The hash of a corpus's content, and the function that lists what went into it."""

    content: str = ""
    describe: Callable[[Callable[[Path], str]], Any] = field(default=lambda stamp: None, compare=False, repr=False)

    @classmethod
    def of(cls, describe: Callable[[Callable[[Path], str]], Any]) -> "Fingerprint":
        """Returns the fingerprint of a corpus.

        Args:
            describe: Lists what the corpus consists of. It is given a function that returns a file's hash.
        """
        return cls(digest(describe(functools.cache(file_digest))), describe)


def keep_compiled_programs() -> None:
    """Has JAX cache its compiled programs on disk, unless the user has set that up. It does not import JAX."""
    jax = sys.modules.get("jax")
    if jax.config.values["jax_compilation_cache_dir"] if jax else os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return
    settings = {
        "jax_compilation_cache_dir": str(cache_folder("programs")),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    for name, value in settings.items():
        if jax:
            jax.config.update(name, value)
        else:
            os.environ[name.upper()] = str(value)
