"""Reads a Word file's text, as Word shows it with every tracked change accepted."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx

from psych_core.errors import InputError
from psych_core.files.archives import check_expansion
from psych_core.files.cells import plain
from psych_core.files.reading import read_bytes, refuse_other_formats

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# These elements hold deleted or moved text, formatting, or the second copy that Word keeps of a text box.
_NOT_SHOWN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback"}
_TIME_CELL = re.compile(r"[\[(]?(\d{1,3}:\d\d[\d:.,]{0,12}(?: ?[-–>]{1,3} ?\d[\d:.,]{3,15})?)[\])]?")
_HEADING = re.compile("speaker|role|name|text|utterance|content|transcript|time(?:stamp)?|start|end|no|line|turn|")


def document_text(path: Path, counts: Counter[str]) -> str:
    """Returns a Word file's text, with a line for each paragraph and for each row of a table.

    A row's first cells may be a time and a speaker. The number of tracked changes is added to `counts`.
    """
    content = read_bytes(path)
    refuse_other_formats(content, path, unless="ZIP")
    check_expansion(content, path)
    try:
        body = docx.Document(io.BytesIO(content)).element.body
    except (KeyError, ValueError, SyntaxError, AttributeError):
        raise InputError(f"{path} is not a Word document, or is damaged.") from None
    if body is None:
        return ""
    counts["tracked changes in Word files accepted"] += len(body.xpath(".//w:ins | .//w:del | .//w:moveTo"))
    return "".join(_text(body))


def _name(element: Any) -> str:
    """Returns an XML element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def _text(element: Any) -> Iterator[str]:
    """Yields the visible text inside an element of a Word document, piece by piece.

    Every kind of wrapper is entered, since words may sit in an insertion, a link, a field or a content control.
    """
    for child in element:
        name = _name(child)
        if name == "t":
            yield child.text or ""
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif name == "tr":
            yield _row(child)
        elif name not in _NOT_SHOWN:
            yield from _text(child)
            if name == "p" and child.find("{*}pPr/{*}rPr/{*}del") is None:
                yield "\n"


def _row(row: Any) -> str:
    """Returns a row of a Word table as a line like `[time] speaker: text`, or an empty string for a header row."""
    cells = ["".join(_text(cell)).strip() for cell in row if _name(cell) in ("tc", "sdt")]
    cells = [cell for cell in cells if cell]
    if len(cells) > 1 and all(_HEADING.fullmatch(plain(cell)) for cell in cells):
        return ""
    if len(cells) > 2 and cells[0].rstrip(".").isdigit():  # The first cell is a line number.
        cells = cells[1:]
    times, tags = [], []
    for cell in cells[:-1]:
        time = _TIME_CELL.fullmatch(cell)
        if time:
            times.append(time[1])
        else:
            tags.append(cell.rstrip(":： "))
    start = f"[{' - '.join(times[:2])}] " if times else ""
    return start + ": ".join([*tags, *cells[-1:]]) + "\n"
