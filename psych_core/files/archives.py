"""Reads members of ZIP and tar archives into memory. Nothing is ever unpacked to disk."""

import contextlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from psych_core.config import limits
from psych_core.errors import InputError, require
from psych_core.files.reading import is_hidden

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError)


class DamagedArchive(InputError):
    """Signals that a file is a damaged or cut-off archive, or is not an archive at all."""


def read_members(archive: Path, patterns: Sequence[str], limit: int) -> dict[str, tuple[str, bytes]]:
    """Reads the member of a ZIP or tar archive that matches each pattern.

    Args:
        archive: The archive's path.
        patterns: Lower-case globs, which match members' names in any letter case.
        limit: The largest size of a member that is accepted, in bytes.

    Returns:
        For each pattern that has a match, the member's name for messages and its content.
    """
    members: dict[str, tuple[str, bytes]] = {}

    def wanted(name: str, size: int) -> Iterator[str]:
        """Yields the patterns that a member matches, and checks its size against the limit."""
        for pattern in patterns:
            if Path(name.lower()).match(pattern) and not is_hidden(Path(name)):
                require(pattern not in members, f"{archive} holds several files like {pattern}. Unpack it.")
                limits.check(f"{archive}/{name}", size, limit, "bytes")
                yield pattern

    with _opening(archive):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    for pattern in wanted(entry.filename, entry.file_size):
                        members[pattern] = f"{archive}/{entry.filename}", zipped.read(entry)
            return members
        with tarfile.open(archive) as tar:
            for member in tar:
                limits.check(str(archive), member.offset_data + member.size, limits.ARCHIVE_BYTES, "bytes unpacked")
                for pattern in wanted(member.name, member.size):
                    content = tar.extractfile(member) if member.isfile() else None
                    if content:
                        members[pattern] = f"{archive}/{member.name}", content.read()
                if len(members) == len(patterns):
                    break
    return members


def check_expansion(content: bytes, name: str | Path) -> None:
    """Raises InputError if an Office file, which is a ZIP archive, is damaged or unpacks to more than the limit."""
    with _opening(name), zipfile.ZipFile(io.BytesIO(content)) as zipped:
        unpacked = sum(entry.file_size for entry in zipped.infolist())
    limits.check(str(name), unpacked, limits.FILE_BYTES, "bytes unpacked")


@contextlib.contextmanager
def _opening(name: str | Path) -> Iterator[None]:
    """Turns any error from reading the archive `name` within the block into `DamagedArchive`."""
    try:
        yield
    except _DAMAGE:
        raise DamagedArchive(f"{name} is damaged, cut off, or not what its ending says.") from None
