"""Turns a table in a Word file into the lines of a transcript."""

import re
from collections import Counter
from collections.abc import Sequence

from psych_core.files.cells import plain

_TIME_CELL = re.compile(r"[\[(#]?(\d{1,3}:\d\d[\d:.,]{0,12}(?:-\d(?=#)| ?[-–>]{1,3} ?\d[\d:.,]{3,15})?)[\])#]?")
_WORDS_HEADING = re.compile("text|utterance|content|transcript|transcription")
_SPEAKER_HEADING = re.compile("speaker|role|name")
_HEADING = re.compile(
    rf"{_WORDS_HEADING.pattern}|{_SPEAKER_HEADING.pattern}|(?:start|end)(?:time)?|time(?:stamp|span)?|no|line|turn|"
)
_SENTENCE_END = re.compile(r"\w\w[.?!]$|[。？！]$")


def table_text(rows: Sequence[Sequence[str]], counts: Counter[str]) -> str:
    """Returns a line like `[time] speaker: text` for each row of a table, and counts the cells that it leaves out.

    If the header names the column of the words, columns that it does not know, such as a coder's notes, are left out.
    A table may also have a column for each speaker.
    """
    rows = [row for row in rows if any(row)]
    if not rows:
        return ""
    header = [plain(cell) for cell in rows[0]]
    body = [row for row in rows if row != rows[0]]
    words = [column for column, cell in enumerate(header) if _WORDS_HEADING.fullmatch(cell)]
    if len(words) == 1 and any(map(_SPEAKER_HEADING.fullmatch, header)):
        speakers = [column for column, cell in enumerate(header) if _SPEAKER_HEADING.fullmatch(cell)]
        return "".join(_line_by_header(row, len(header), speakers, words[0], counts) for row in body)
    if all(map(_HEADING.fullmatch, header)) and sum(map(bool, rows[0])) > 1:
        rows = body
    elif _has_a_column_for_each_speaker(rows):
        cells = (pair for row in body for pair in zip(rows[0], row, strict=True))
        return "".join(f"{name.rstrip(':： ')}: {cell}\n" for name, cell in cells if cell)
    numbers = [row[0] for row in rows if row[0].rstrip(".").isdigit()]
    has_line_numbers = 2 * len(set(numbers)) > len(numbers)  # Numbers that keep recurring are speakers.
    return "".join(_line(row, has_line_numbers) for row in rows)


def _has_a_column_for_each_speaker(rows: Sequence[Sequence[str]]) -> bool:
    """Tells whether the first row holds names, and every column below it holds mostly sentences."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return False
    for name, *cells in zip(*rows, strict=True):
        sentences = sum(bool(_SENTENCE_END.search(cell[-3:])) for cell in cells)
        if not 0 < len(name) <= 30 or _SENTENCE_END.search(name) or 2 * sentences <= sum(map(bool, cells)):
            return False
    return True


def _line_by_header(row: Sequence[str], width: int, speakers: Sequence[int], words: int, counts: Counter[str]) -> str:
    if len(row) != width:  # Some of its cells are merged.
        return _line(row, has_line_numbers=True)
    others = [cell for column, cell in enumerate(row) if cell and column not in (*speakers, words)]
    times = [cell for cell in others if _TIME_CELL.fullmatch(cell)]
    unread = [cell for cell in others if cell not in times and not cell.rstrip(".").isdigit()]
    counts["Warning: cells in other columns of a Word table left out"] += len(unread)
    first, *rest = [row[column].rstrip(":： ") for column in speakers if row[column]] or [""]
    name = first + "".join(f" ({other})" for other in rest)
    return _stamp(times) + (f"{name}: " if name else "") + row[words] + "\n"


def _line(row: Sequence[str], has_line_numbers: bool) -> str:
    """Returns the line of a row whose last cell has the words, unless a time follows them."""
    cells = [cell for cell in row if cell]
    if has_line_numbers and len(cells) > 2 and cells[0].rstrip(".").isdigit():
        cells = cells[1:]
    if len(cells) > 2 and _TIME_CELL.fullmatch(cells[-1]) and not any(map(_TIME_CELL.fullmatch, cells[:-1])):
        cells = [cells[-1], *cells[:-1]]
    times = [cell for cell in cells[:-1] if _TIME_CELL.fullmatch(cell)]
    tags = [cell.rstrip(":： ") for cell in cells[:-1] if cell not in times]
    return _stamp(times) + ": ".join([*tags, cells[-1]]) + "\n"


def _stamp(times: Sequence[str]) -> str:
    return f"[{' - '.join(time.strip('[]()#') for time in times[:2])}] " if times else ""
