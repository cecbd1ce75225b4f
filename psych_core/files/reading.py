"""Opening the files that a user names."""

import codecs
import fnmatch
import json
import os
import re
from pathlib import Path
from typing import Any

from psych_core.config import limits
from psych_core.errors import InputError, require

_ENDING = re.compile(r"\.[a-zA-Z0-9]{2,5}$")
_OTHER_FORMATS = (
    (b"PK\x03\x04", "ZIP", "If it is from Word or Excel, give it the ending .docx or .xlsx."),
    (b"\xd0\xcf\x11\xe0", "of an old or password-protected Office file", "Save it as .docx, .xlsx or .csv."),
    (b"%PDF-", "PDF", "Save it as text."),
    (b"{\\rtf", "RTF", "Save it as .docx or text."),
    (b"@relation", "ARFF", "Have openSMILE write a CSV, with -csvoutput or -lldcsvoutput."),
    (b"$FL", "of SPSS", "Give it the ending .sav."),
    (b"<stata_dta>", "of Stata", "Give it the ending .dta."),
    (b"\x1f\x8b", "gzip", "Unpack it; from R, save a CSV."),
)


def existing(path: str | Path, field: str) -> Path:
    """The path in a flag or config field, which must exist."""
    found = Path(path).expanduser()
    require(found.exists(), f"{field}: {path} does not exist.")
    return found


def names_a_file(cell: str) -> bool:
    """Whether a cell looks like a path, so that a message may quote it: one short line that has a file's ending."""
    name = cell.replace("\\", "/").rpartition("/")[2]
    return len(cell) < 1000 and len(name.split()) <= 8 and "\n" not in cell and bool(_ENDING.search(name[-7:]))


def beside(table: Path, cell: str, column: str) -> Path:
    """The file that a table's cell names, relative to the table. Windows separators are understood."""
    path = table.parent / cell.replace("\\", "/")
    if not os.path.isfile(path):  # Unlike `Path.is_file`, it takes any name.
        require(names_a_file(cell), f"column {column} does not hold a file's name.")
        raise InputError(f"{path} does not exist.")
    return path


def is_hidden(path: Path) -> bool:
    """Whether a file is a by-product of macOS, an editor or Office, and not the user's own."""
    return path.name.startswith((".", "~$")) or "__MACOSX" in path.parts


def find(folder: Path, pattern: str) -> list[Path]:
    """The files at any depth under `folder` whose name fits a lower-case glob, in any letter case.

    Links to folders are followed, and each folder is read once.
    """
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        found += [Path(parent, name) for name in names if fnmatch.fnmatchcase(name.lower(), pattern)]
    return sorted(path for path in found if path.is_file() and not is_hidden(path))


def refuse_other_formats(content: bytes, name: str | Path, unless: str = "") -> None:
    """Names the format of a file that is often given in place of text."""
    for start, form, advice in _OTHER_FORMATS:
        require(form == unless or not content.startswith(start), f"{name} is in the format {form}. {advice}")


def decode(content: bytes, name: str | Path, encoding: str) -> str:
    """A file's text, without a byte-order mark."""
    refuse_other_formats(content, name)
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
    except ValueError:
        raise InputError(f"{name}: a number in the JSON is too long.") from None
