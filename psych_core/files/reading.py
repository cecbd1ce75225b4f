"""Finds, opens and decodes the files that a user names."""

import codecs
import fnmatch
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from psych_core.config import limits
from psych_core.errors import InputError, require

_ENDING = re.compile(r"\.[a-zA-Z0-9]{2,5}$")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_SYSTEM_NAMES = ("__macosx", "$recycle.bin", "@eadir", "system volume information", "desktop.ini", "thumbs.db")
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
    """Returns the path given in the flag or config field `field`. Raises InputError if it does not exist."""
    expanded = Path(path).expanduser()
    require(expanded.exists(), f"{field}: {path} does not exist.")
    return expanded


def names_a_file(cell: str) -> bool:
    """Tells whether a cell looks like a path, so that a message may quote it: one short line with a file ending."""
    name = cell.replace("\\", "/").rpartition("/")[2]
    return len(cell) < 1000 and len(name.split()) <= 8 and "\n" not in cell and bool(_ENDING.search(name[-7:]))


def is_a_path(cell: str, table: Path) -> bool:
    """Tells whether a cell is a file's name and so no words: it has a folder and no spaces, or that file exists."""
    if not names_a_file(cell):
        return False
    has_folder = re.fullmatch(r"[^\s/\\]*(?:[/\\][^\s/\\]+)+", cell) and "://" not in cell
    return bool(has_folder) or os.path.isfile(table.parent / cell.replace("\\", "/"))


def beside(table: Path, cell: str, column: str) -> Path:
    """Returns the file that a table's cell names, relative to the table's folder. Raises InputError if it is missing.

    Windows separators are understood.
    """
    path = table.parent / cell.replace("\\", "/")
    if os.path.isfile(path):  # Unlike `Path.is_file`, this accepts a name of any length.
        return path
    for form in _FORMS:  # A Mac may store an accented letter as two characters, where a table has one.
        respelled = table.parent / unicodedata.normalize(form, cell.replace("\\", "/"))
        if os.path.isfile(respelled):
            return respelled
    require(names_a_file(cell), f"column {column} does not hold a file's name.")
    raise InputError(f"{path} does not exist.")


def is_hidden(path: Path) -> bool:
    """Tells whether a file or a folder is a by-product of the system, an editor or Office, and not the user's data."""
    return is_hidden_name(path.name) or "__MACOSX" in path.parts


def is_hidden_name(name: str) -> bool:
    """Tells the same as `is_hidden`, from one part of a path."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def walk(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields the path of each file at any depth under a folder, relative to it, with what keeps it from being read.

    That is usually nothing. Links are followed. A folder that is reached twice or cannot be read is yielded itself.
    """
    seen, pending = set(), [""]
    while pending:
        parent = pending.pop()
        real_path = os.path.realpath(folder / parent)
        if real_path in seen:
            yield parent.rstrip("/"), "it leads to a folder that has been read already"
            continue
        seen.add(real_path)
        try:
            entries = sorted(os.scandir(real_path), key=lambda entry: entry.name)
        except OSError:
            yield parent.rstrip("/"), "the folder cannot be read"
            continue
        pending += [f"{parent}{entry.name}/" for entry in reversed(entries) if entry.is_dir()]
        for entry in entries:
            if not entry.is_dir():
                yield parent + entry.name, "" if entry.is_file() else "it is a link to nothing, or no ordinary file"


def find(folder: Path, pattern: str) -> list[Path]:
    """Returns the visible files at any depth under `folder` whose name matches a lower-case glob, in any case."""
    matches = []
    for name, obstacle in walk(folder):
        parts = name.split("/")
        if fnmatch.fnmatchcase(parts[-1].lower(), pattern) and not obstacle and not any(map(is_hidden_name, parts)):
            matches.append(folder / name)
    return sorted(matches)


def refuse_other_formats(content: bytes, name: str | Path, unless: str = "") -> None:
    """Raises InputError, with advice, if a file is in a format that is often given in place of text, such as PDF.

    The format that `unless` names is accepted.
    """
    for start, form, advice in _OTHER_FORMATS:
        require(form == unless or not content.startswith(start), f"{name} is in the format {form}. {advice}")


def decode(content: bytes, name: str | Path, encoding: str) -> str:
    """Decodes a file's bytes as text, without a byte-order mark. Raises InputError if the encoding does not fit."""
    refuse_other_formats(content, name)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{name} is not {codecs.lookup(encoding).name} text. Set data.encoding to its encoding, "
            "such as gb18030, cp1252 or utf-16."
        ) from None


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """Reads a file's bytes. Raises InputError if it cannot be read or has more than `limit` bytes."""
    try:
        limits.check(str(path), path.stat().st_size, limit, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, encoding: str) -> str:
    """Reads a text file. Raises InputError if it is unreadable, too large or not text in that encoding."""
    return decode(read_bytes(path), path, encoding)


def parse_json(text: str, name: str | Path, first_line: int = 1) -> Any:
    """Parses a JSON text. A syntax error raises InputError, which names the line without quoting it.

    `first_line` is the line of the file `name` on which the text starts.
    """
    limits.check(str(name), text.count("{") + text.count("["), limits.JSON_OBJECTS, "objects and lists")
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise InputError(f"{name}: the JSON is nested too deeply.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}).") from None
    except ValueError:
        raise InputError(f"{name}: a number in the JSON is too long.") from None
