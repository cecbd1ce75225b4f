"""Reads a Word file's text, as Word shows it with every tracked change accepted."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import docx
from docx.oxml.ns import qn

from psych_core.errors import InputError, require
from psych_core.files.archives import check_expansion
from psych_core.files.document_tables import table_text
from psych_core.files.reading import read_bytes, refuse_other_formats

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# These elements hold deleted or moved text, formatting, or the second copy that Word keeps of a text box.
_NOT_SHOWN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback"}
_OTHER_PARTS = re.compile(r"word/(?:(?:header|footer|footnotes|endnotes|comments)\d*|diagrams/data\d*)\.xml")
_RUN_OF_TEXT = re.compile(rb"<[wa]:t(?: [^<>]{0,80})?>([^<]*)")


def document_text(path: Path, counts: Counter[str]) -> str:
    """Returns a Word file's text, with a line for each paragraph and for each row of a table.

    A row's first cells may be a time and a speaker. Tracked changes, and whatever is left out, are added to
    `counts`. Raises InputError if the file holds another document, whose words cannot be read.
    """
    content = read_bytes(path)
    refuse_other_formats(content, path, unless="ZIP")
    check_expansion(content, path)
    try:
        document = docx.Document(io.BytesIO(content))
        body, labels = document.element.body, _list_labels(document)
        words_outside = _words_outside_the_body(content)
    except (KeyError, ValueError, SyntaxError, AttributeError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a Word document, or is damaged.") from None
    if body is None:
        return ""
    counts["tracked changes in Word files accepted"] += len(body.xpath(".//w:ins | .//w:del | .//w:moveTo"))
    require(
        not body.xpath(".//w:altChunk | .//w:subDoc"),
        f"{path} has text in an embedded or linked document. Open it in Word, and save it again as one document.",
    )
    counts["Warning: embedded objects in Word files left out"] += len(body.xpath(".//w:object"))
    text = "".join(_text(body, labels, counts))
    counts["words in the comments, notes, headers and diagrams of Word files left out"] += words_outside
    counts["Warning: Word files with more words in comments, notes or headers than in the text"] += words_outside > len(
        text.split()
    )
    return text


def _words_outside_the_body(content: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [archive.read(name) for name in archive.namelist() if _OTHER_PARTS.fullmatch(name)]
    paragraphs = (paragraph for part in parts for paragraph in part.split(b":p>"))
    return sum(len(b"".join(_RUN_OF_TEXT.findall(paragraph)).split()) for paragraph in paragraphs)


def _list_labels(document: Any) -> dict[str, str]:
    """Returns the words that Word itself puts before paragraphs, by paragraph style and by `list/level`.

    Typists use a list whose bullet is a word, such as `Interviewer:`, so that they need not type the speakers.
    """
    parts = [link.target_part for link in document.part.rels.values() if link.reltype.endswith("/numbering")]
    if not parts:
        return {}
    definitions = {node.get(qn("w:abstractNumId")): node for node in parts[0].element.findall("{*}abstractNum")}
    labels = {}
    for numbering in parts[0].element.findall("{*}num"):
        definition = definitions.get(_setting(numbering, "abstractNumId"))
        for level in [] if definition is None else definition.findall("{*}lvl")[:9]:
            label = re.sub(r"%\d", "", _setting(level, "lvlText")).strip()
            if re.fullmatch(r"[^\W\d_][^:：]{0,40}[:：]|[QA]\.", label):
                labels[f"{numbering.get(qn('w:numId'))}/{level.get(qn('w:ilvl'))}"] = label.rstrip(".:：") + ": "
    for style in document.styles.element.findall("{*}style"):
        labels[style.get(qn("w:styleId"))] = labels.get(_list_level(style), "")
    return labels


def _setting(element: Any, *names: str) -> str:
    """Returns the value of the setting that these nested names lead to, or an empty string."""
    setting = element.find("/".join(f"{{*}}{name}" for name in names))
    return "" if setting is None else setting.get(qn("w:val"), "")


def _list_level(element: Any) -> str:
    """Returns `list/level` for a paragraph or style that belongs to a list, and otherwise an empty string."""
    number = _setting(element, "pPr", "numPr", "numId")
    return number and f"{number}/{_setting(element, 'pPr', 'numPr', 'ilvl') or 0}"


def _name(element: Any) -> str:
    """Returns an XML element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def _text(element: Any, labels: Mapping[str, str], counts: Counter[str]) -> Iterator[str]:
    """Yields the visible text inside an element of a Word document, piece by piece.

    Every kind of wrapper is entered, since words may sit in an insertion, a link, a field or a content control.
    """
    for child in element:
        name = _name(child)
        if name == "t":
            yield child.text or ""
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif name == "tbl":
            rows = [
                ["".join(_text(cell, labels, counts)).strip() for cell in _inside(row, "tc")]
                for row in _inside(child, "tr")
            ]
            yield table_text(rows, counts)
        elif name not in _NOT_SHOWN:
            if name == "p":
                yield labels.get(_list_level(child) or _setting(child, "pPr", "pStyle"), "")
            elif name == "txbxContent":
                yield "\n"
            yield from _text(child, labels, counts)
            if name == "p" and child.find("{*}pPr/{*}rPr/{*}del") is None:
                yield "\n"


def _inside(element: Any, name: str) -> Iterator[Any]:
    """Yields a table's rows or a row's cells, also from inside content controls and other wrappers."""
    for child in element:
        if _name(child) == name:
            yield child
        elif _name(child) not in _NOT_SHOWN:
            yield from _inside(child, name)
