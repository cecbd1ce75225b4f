"""Reads members of ZIP and tar archives into memory. Nothing is ever unpacked to disk."""

import contextlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from psych_core.config import limits
from psych_core.errors import InputError
from psych_core.files.reading import is_hidden

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError)


class DamagedArchive(InputError):
    """An archive that is cut off or is none."""


def read_members(archive: Path, patterns: Sequence[str], limit: int) -> dict[str, tuple[str, bytes]]:
    """For each lower-case glob that a member's name fits: a name for messages, and the content."""
    found: dict[str, tuple[str, bytes]] = {}

    def wanted(name: str, size: int) -> Iterator[str]:
        for pattern in patterns:
            if pattern not in found and Path(name.lower()).match(pattern) and not is_hidden(Path(name)):
                limits.check(f"{archive}/{name}", size, limit, "bytes")
                yield pattern

    with _opening(archive):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    for pattern in wanted(entry.filename, entry.file_size):
                        found[pattern] = f"{archive}/{entry.filename}", zipped.read(entry)
            return found
        with tarfile.open(archive) as tar:
            for member in tar:
                limits.check(str(archive), member.offset_data + member.size, limits.ARCHIVE_BYTES, "bytes unpacked")
                for pattern in wanted(member.name, member.size):
                    if member.isfile() and (content := tar.extractfile(member)):
                        found[pattern] = f"{archive}/{member.name}", content.read()
                if len(found) == len(patterns):
                    break
    return found


def check_expansion(content: bytes, name: str | Path) -> None:
    """Refuses an Office file, which is a ZIP archive, that unpacks to more than the limit."""
    with _opening(name), zipfile.ZipFile(io.BytesIO(content)) as zipped:
        unpacked = sum(entry.file_size for entry in zipped.infolist())
    limits.check(str(name), unpacked, limits.FILE_BYTES, "bytes unpacked")


@contextlib.contextmanager
def _opening(name: str | Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise DamagedArchive(f"{name} is damaged, cut off, or not what its ending says.") from None
