"""Opening the files that a user names."""

import codecs
import json
from pathlib import Path
from typing import Any

from psych_core.data import limits
from psych_core.errors import InputError, require


def existing(path: str | Path, field: str) -> Path:
    """The path in a flag or config field, which must exist."""
    found = Path(path).expanduser()
    require(found.exists(), f"{field}: {path} does not exist.")
    return found


def beside(table: Path, cell: str) -> Path:
    """The file that a table's cell names, relative to the table. Windows separators are understood."""
    path = table.parent / cell.replace("\\", "/")
    require(path.is_file(), f"{path} does not exist.")
    return path


def is_hidden(path: Path) -> bool:
    """Whether a file is a by-product of macOS, an editor or Office, and not the user's own."""
    return path.name.startswith((".", "~$")) or "__MACOSX" in path.parts


def find(folder: Path, pattern: str) -> list[Path]:
    """The files at any depth under `folder` whose name fits a lower-case glob, in any letter case."""
    files = (path for path in folder.rglob("*") if Path(path.name.lower()).match(pattern))
    return sorted(path for path in files if path.is_file() and not is_hidden(path))


def decode(content: bytes, name: str | Path, encoding: str) -> str:
    """A file's text, without a byte-order mark."""
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{name} is not {codecs.lookup(encoding).name} text. Set data.encoding to its encoding, "
            "such as gb18030, cp1252 or utf-16."
        ) from None


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """A file's content."""
    try:
        limits.check(str(path), path.stat().st_size, limit, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, encoding: str) -> str:
    """A file's text."""
    return decode(read_bytes(path), path, encoding)


def parse_json(text: str, name: str | Path, first_line: int = 1) -> Any:
    """The value in a JSON text. A syntax error names its line without quoting it."""
    limits.check(str(name), text.count("{") + text.count("["), limits.JSON_OBJECTS, "objects and lists")
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise InputError(f"{name}: the JSON is nested too deeply.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}).") from None
