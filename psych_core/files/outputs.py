"""Opens the outputs that a user names, so that a command destroys nothing that it did not write.

A CSV file has no room for a mark of its writer. So each file that a command writes leaves a receipt in the cache: an
empty file, named by a hash of the command and the content. A file without a receipt is somebody else's or has been
edited since, and is not replaced.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from etils import epath

from psych_core.errors import InputError, require
from psych_core.files.writing import absolute, write_whole
from psych_core.runtime.cache import RECEIPTS, cache_folder, digest

AnyPath = str | os.PathLike[str]


class Output:
    """A file or a folder that a command is going to write.

    It is checked when it is opened, so that a refusal comes before the work, and again when it is written.

    Args:
        path: The file or folder.
        command: The command's name. Only what the same command wrote may be replaced.
        inputs: The files and folders that the command reads. They are never replaced.
        overwrite: Whether an edited or unknown file may be replaced. None for a command without `--overwrite`.

    Raises:
        InputError: If writing would destroy an input, or anything that the command did not write.
    """

    def __init__(
        self, path: AnyPath, command: str, inputs: Iterable[AnyPath] = (), overwrite: bool | None = None
    ) -> None:
        self.path = absolute(os.fspath(path))
        self._command = command
        self._inputs = [absolute(os.fspath(source)) for source in inputs if os.fspath(source)]
        self._overwrite = overwrite
        self._receipts = cache_folder(RECEIPTS)
        self._check()

    def write(self, content: bytes) -> None:
        """Writes the output as one file."""
        require(not self.path.is_dir(), f"output: {self.path} is a folder. Name a file.")
        self._check()
        self._write(self.path, content)

    def write_folder(self, files: Mapping[str, bytes]) -> None:
        """Writes files by their names in the folder, in order, and removes the command's earlier files there."""
        self._check()
        for file in self._existing_files():
            if self._receipt(file.read_bytes()).exists():
                file.unlink()
        for name, content in files.items():
            self.add(name, content)

    def add(self, name: str, content: bytes) -> None:
        """Writes one more file into the folder."""
        self._check_file(self.path / name)
        self._write(self.path / name, content)

    def _write(self, file: epath.Path, content: bytes) -> None:
        # The receipts come first, so that a command that is killed halfway can be run again.
        """Writes a file, and leaves receipts for its content and for its path."""
        self._receipt(content).touch()
        self._receipt(file).touch()
        write_whole(file, content)

    def _check(self) -> None:
        """Raises InputError if the output is an input, contains one, or holds a file that may not be replaced."""
        for source in self._inputs:
            require(source != self.path, f"output: {self.path} is the input.")
            require(self.path not in source.parents, f"output: {self.path} holds the input. Choose another folder.")
        for file in self._existing_files():
            self._check_file(file)

    def _check_file(self, file: epath.Path) -> None:
        """Raises InputError if a file exists and may not be replaced.

        It may be replaced if this command wrote its content, or if `overwrite` is set and it cannot be an input.
        """
        if not file.exists() or self._receipt(file.read_bytes()).exists():
            return
        was_written_here = self._receipt(file).exists()
        may_be_an_input = not was_written_here and any(source in file.parents for source in self._inputs)
        if self._overwrite and not may_be_an_input:
            return
        cause = "has been changed since it was written" if was_written_here else f"was not written by {self._command}"
        can_overwrite = self._overwrite is not None and not may_be_an_input
        remedy = "pass --overwrite to replace it" if can_overwrite else "move it away"
        raise InputError(f"output: {file} exists already, and {cause}. Choose another output, or {remedy}.")

    def _existing_files(self) -> Iterator[epath.Path]:
        if self.path.is_dir():
            yield from files_under(self.path)
        elif self.path.exists():
            yield self.path

    def _receipt(self, written: bytes | epath.Path) -> Path:
        """Returns the path of the receipt that shows that this command wrote some content, or wrote to some path."""
        key = hashlib.sha256(written).hexdigest() if isinstance(written, bytes) else str(written)
        return self._receipts / digest([self._command, key])[:32]


def files_under(folder: epath.Path) -> Iterator[epath.Path]:
    """Yields a folder's files at any depth, without hidden ones such as `.DS_Store` or an unfinished write."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from files_under(entry)
        else:
            yield entry
