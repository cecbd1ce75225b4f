"""Transcripts with a row or an object for each turn: tables, and the JSON of Whisper, WhisperX and whisper.cpp."""

import contextlib
import math
import re
from collections import Counter
from typing import Any

from mtsp_jax.data.transcripts.turns import Utterance, seconds
from psych_core.config import limits
from psych_core.errors import InputError, placed, require
from psych_core.files import tables
from psych_core.files.cells import number
from psych_core.files.reading import decode, parse_json
from psych_core.files.tables import Table

TEXT_COLUMNS = ("text", "value", "utterance", "content", "transcript")
SPEAKER_COLUMNS = ("speaker", "role", "speaker_name", "speaker_label", "speaker_id")
START_COLUMNS = ("start_time", "start", "begin", "timestamp", "time")
_END_COLUMNS = ("end_time", "stop_time", "end", "stop")
_WHISPER_CPP_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?start,end,(?:speaker,)?text\r?\n")


def open_segments(
    content: bytes, name: str, text_column: str, encoding: str, expected: tuple[str, ...] = (), sheet: str | None = None
) -> Table:
    """Parses a file's content as a table.

    A speech recogniser's JSON becomes a table with the columns `start`, `end`, `speaker` and `text`.
    """
    if name.lower().endswith(".json") and content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return tables.from_records(name, _recognised(parse_json(decode(content, name, encoding), name), name))
    if _WHISPER_CPP_HEADER.match(content) and b'\\"' in content:  # whisper.cpp escapes quotes as C does.
        content = re.sub(rb'\\(["\\])', lambda escape: b'""' if escape[1] == b'"' else b"\\", content)
    columns = [*expected, *TEXT_COLUMNS, text_column, *SPEAKER_COLUMNS[:2], "confidence", "start_time", "start", "end"]
    return tables.parse_table(content, name, columns, encoding, sheet=sheet)


def has_turns(table: Table) -> bool:
    """Tells whether a table's rows look like turns, because they have a speaker or a start time."""
    start = table.find(*START_COLUMNS[:2])
    is_timed = start and table.rows and _time(table.rows[0][start]) is not None
    return bool(table.find(*SPEAKER_COLUMNS, "start_time") or is_timed)


def read_segments(table: Table, text_column: str, min_confidence: float, counts: Counter[str]) -> list[Utterance]:
    """Returns an utterance for each row of a table, except for rows whose confidence is below `min_confidence`.

    The file's order is kept, because E-DAIC's times are not monotonic.
    """
    limits.check(table.name, len(table.rows), limits.TURNS, "turns")
    text = table.column(text_column, *TEXT_COLUMNS)
    limits.check(table.name, sum(len(row[text]) for row in table.rows), limits.CHARACTERS, "characters")
    speaker, start, end = (table.find(*names) for names in (SPEAKER_COLUMNS, START_COLUMNS, _END_COLUMNS))
    # Whisper's and whisper.cpp's tables count whole milliseconds.
    in_milliseconds = start == "start" and table.name.lower().endswith((".csv", ".tsv"))
    in_milliseconds = in_milliseconds and all(row[start].isdigit() for row in table.rows)
    counts.update(table.notes)
    utterances = []
    for row in table.rows:
        with placed(row.place):
            if min_confidence and number(row["confidence"], "confidence") < min_confidence:
                counts["turns under data.min_confidence dropped"] += 1
                continue
        times = (_time(row[column], 1000 if in_milliseconds else 1) for column in (start, end))
        utterances.append(Utterance(row[text], row[speaker], *times))
    return utterances


def _time(cell: str, per_second: int = 1) -> float | None:
    """Returns the seconds in a cell that holds a clock time or a number of 1/`per_second` seconds, or else None."""
    with contextlib.suppress(InputError):
        value = number(cell, "")
        return None if math.isnan(value) else value / per_second
    return seconds(cell)


def _recognised(content: Any, name: str) -> list[dict[str, Any]]:
    """Returns the segments of a speech recogniser's JSON as records with `start`, `end`, `speaker` and `text`."""
    segments = next(
        (content[key] for key in ("segments", "transcription", "utterances", "chunks") if key in content), None
    )
    if segments is None and isinstance(content.get("text"), str):
        segments = [{"text": content["text"]}]
    require(isinstance(segments, list), f"{name}: expected a list with an object for each row, or Whisper's segments.")
    records = []
    for place, segment in enumerate(segments or (), 1):
        has_text = isinstance(segment, dict) and isinstance(segment.get("text"), str)
        require(has_text, f"{name}: segment {place} has no text.")
        start, end = segment.get("start"), segment.get("end")
        offsets = segment.get("offsets")
        if isinstance(offsets, dict):
            start, end = (_time(str(offsets.get(key)), 1000) for key in ("from", "to"))
        records.append({"start": start, "end": end, "speaker": segment.get("speaker"), "text": segment["text"]})
    return records
