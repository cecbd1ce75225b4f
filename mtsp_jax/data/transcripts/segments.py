"""Transcripts with a row or an object for each turn: tables, and the JSON of speech recognisers."""

import contextlib
import math
import re
from collections import Counter

from mtsp_jax.data.transcripts.columns import speaker_column, spoken_rows, words_column
from mtsp_jax.data.transcripts.order import with_words_joined
from mtsp_jax.data.transcripts.recognisers import recognised_table
from mtsp_jax.data.transcripts.speakers import Speakers
from mtsp_jax.data.transcripts.turns import Utterance, seconds
from psych_core.config import limits
from psych_core.errors import InputError, placed
from psych_core.files import tables
from psych_core.files.cells import number, plain
from psych_core.files.reading import decode, parse_json
from psych_core.files.tables import Table

TEXT_COLUMNS = ("text", "value", "utterance", "content", "transcript")
SPEAKER_COLUMNS = ("speaker", "role", "speaker_name", "speaker_label", "speaker_id")
START_COLUMNS = ("start_time", "start", "begin", "timestamp", "time")
_END_COLUMNS = ("end_time", "stop_time", "end", "stop")
# Other programs add a unit, as in ELAN's "Begin Time - ss.msec".
_OTHER_START = re.compile(r"(?:start|begin|onset)(?:time)?(?:s|secs?|seconds|ms|msec|ssmsec|hhmmssms)?")
_OTHER_END = re.compile(r"(?:end|stop|offset)(?:time)?(?:s|secs?|seconds|ms|msec|ssmsec|hhmmssms)?")
_WHISPER_CPP_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?start,end,(?:speaker,)?text\r?\n")


def open_segments(
    content: bytes, name: str, text_column: str, encoding: str, expected: tuple[str, ...] = (), sheet: str | None = None
) -> Table:
    """Parses a file's content as a table.

    A speech recogniser's JSON becomes a table with the columns `start`, `end`, `speaker` and `text`.
    """
    if name.lower().endswith(".json") and content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return recognised_table(parse_json(decode(content, name, encoding), name), name)
    if _WHISPER_CPP_HEADER.match(content) and b'\\"' in content:  # whisper.cpp escapes quotes as C does.
        content = re.sub(rb'\\(["\\])', lambda escape: b'""' if escape[1] == b'"' else b"\\", content)
    columns = [*expected, *TEXT_COLUMNS, text_column, *SPEAKER_COLUMNS[:2], "confidence", "start_time", "start", "end"]
    return tables.parse_table(content, name, columns, encoding, sheet=sheet)


def has_turns(table: Table) -> bool:
    """Tells whether a table's rows look like turns, because they have a speaker or a start time."""
    start = table.find(*START_COLUMNS[:2])
    is_timed = start and table.rows and _time(table.rows[0][start]) is not None
    return bool(table.find(*SPEAKER_COLUMNS, "start_time") or is_timed)


def starts_with_a_header(text: str) -> bool:
    """Tells whether a text is a table of turns, because a line at its top names the words and a speaker or time."""
    for line in text[:2000].splitlines()[:5]:
        cells = set(map(plain, re.split(r"[\t,;|]", line)))
        if cells.intersection(TEXT_COLUMNS) and cells.intersection(map(plain, (*SPEAKER_COLUMNS, *START_COLUMNS))):
            return not re.search(r"[a-z], [a-z]", line) or len(cells) == len(line.split())
    return False


def read_segments(
    table: Table, text_column: str, min_confidence: float, speakers: Speakers, counts: Counter[str]
) -> list[Utterance]:
    """Returns an utterance for each row of speech in a table, in the table's order.

    Rows whose confidence is below `min_confidence` are left out, and rows of single words are joined.
    """
    text = words_column(table, text_column, TEXT_COLUMNS, counts)
    limits.check(table.name, sum(len(row[text]) for row in table.rows), limits.CHARACTERS, "characters")
    speaker = speaker_column(table, text, SPEAKER_COLUMNS, speakers)
    start = table.find(*START_COLUMNS, *(name for name in table.columns if _OTHER_START.fullmatch(plain(name))))
    end = table.find(*_END_COLUMNS, *(name for name in table.columns if _OTHER_END.fullmatch(plain(name))))
    per_second = 1000 if start and _counts_milliseconds(table, start) else 1
    counts.update(table.notes)
    utterances = []
    for row, name in spoken_rows(table, speaker, speakers, counts):
        with placed(row.place):
            if min_confidence and number(row["confidence"], "confidence") < min_confidence:
                counts["turns under data.min_confidence dropped"] += 1
                continue
        times = _time(row[start], per_second), _time(row[end], per_second)
        utterances.append(Utterance(row[text], name, *times, row.place))
    without_speaker = sum(bool(utterance.text) and not utterance.speaker for utterance in utterances)
    if without_speaker < sum(bool(utterance.text) for utterance in utterances):
        counts["Warning: rows without a speaker, taken for the speaker's of the row before"] += without_speaker
    utterances = with_words_joined(utterances, counts)
    limits.check(table.name, len(utterances), limits.TURNS, "turns")
    return utterances


def _counts_milliseconds(table: Table, start: str) -> bool:
    """Tells whether a column of start times says that it counts milliseconds, or is like Whisper's or ELAN's."""
    is_usual = start in ("start", "onset") and table.name.lower().endswith((".csv", ".tsv", ".txt"))
    has_unit = re.search(r"(?<!ss)ms(?:ec)?$", plain(start))
    return bool(has_unit) or (is_usual and all(row[start].isdigit() for row in table.rows))


def _time(cell: str, per_second: int = 1) -> float | None:
    """Returns the seconds in a cell that holds a clock time or a number of 1/`per_second` seconds, or else None."""
    with contextlib.suppress(InputError):
        value = number(cell, "")
        return None if math.isnan(value) else value / per_second
    return seconds(cell)
