"""Lets a library that knows only local folders work on one in a bucket, such as `gs://...`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from etils import epath


def is_local(path: str | os.PathLike[str]) -> bool:
    """Whether a path is on this machine's file system."""
    return "://" not in str(path)


def names_a_folder(model: str) -> bool:
    """Whether a model's name is a path, even one that is gone, and not a name on a hub."""
    return os.path.exists(os.path.expanduser(model)) or model.startswith(("/", ".", "~")) or model.count("/") > 1


def copy_folder(source: epath.Path, target: epath.Path) -> None:
    """Copies all that a folder holds, between any two file systems."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir():
            copy_folder(path, target / path.name)
        else:
            (target / path.name).write_bytes(path.read_bytes())


@contextlib.contextmanager
def written_locally(folder: epath.Path) -> Iterator[epath.Path]:
    """A local path, where a new folder ends up as `folder`."""
    with tempfile.TemporaryDirectory() as scratch:
        local = folder if is_local(folder) else epath.Path(scratch) / folder.name
        yield local
        if local is not folder:
            copy_folder(local, folder)


@contextlib.contextmanager
def read_locally(folder: epath.Path) -> Iterator[epath.Path]:
    """The folder, or a local copy of it."""
    with tempfile.TemporaryDirectory() as scratch:
        local = folder if is_local(folder) else epath.Path(scratch)
        if local is not folder:
            copy_folder(folder, local)
        yield local
