"""Lets a library that knows only local folders work on one in a bucket, such as `gs://...`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from etils import epath


def is_local(path: str | os.PathLike[str]) -> bool:
    """Tells whether a path is on the local file system, as opposed to a URL such as `gs://...`."""
    return "://" not in str(path)


def names_a_folder(model: str) -> bool:
    """Tells whether a model's name is a local path, even one that no longer exists, and not a name on a hub."""
    return os.path.exists(os.path.expanduser(model)) or model.startswith(("/", ".", "~")) or model.count("/") > 1


def copy_folder(source: epath.Path, target: epath.Path) -> None:
    """Copies a folder's contents into `target`, replacing files of the same name. Either folder may be in a bucket.

    `shutil.copytree` cannot reach a bucket, and epath copies only one file at a time.
    """
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir():
            copy_folder(path, target / path.name)
        else:
            path.copy(target / path.name, overwrite=True)


@contextlib.contextmanager
def written_locally(folder: epath.Path) -> Iterator[epath.Path]:
    """Yields a local path at which to write a new folder. If `folder` is in a bucket, it is uploaded afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        local = folder if is_local(folder) else epath.Path(scratch) / folder.name
        yield local
        if local is not folder:
            copy_folder(local, folder)


@contextlib.contextmanager
def read_locally(folder: epath.Path) -> Iterator[epath.Path]:
    """Yields `folder` itself if it is local, and otherwise a temporary local copy of it."""
    with tempfile.TemporaryDirectory() as scratch:
        local = folder if is_local(folder) else epath.Path(scratch)
        if local is not folder:
            copy_folder(folder, local)
        yield local
