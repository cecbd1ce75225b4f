"""Who speaks when, as a list of segments, and the RTTM files that hold such lists."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from psych_core.errors import InputError, listed, require
from psych_core.files.reading import read_text
from psych_core.media.sound import Span

_LONGEST_PAUSE = 1.0  # A speaker's turn goes on over a pause of up to this many seconds.
_OTHER_RECORDS = re.compile(
    r";;.*|#.*|SPKR-INFO|LEXEME|NON-LEX|NON-SPEECH|NOSCORE|NO_RT_METADATA|SEGMENT|FILLER|EDIT|SU|IP|CB|A/P"
)


class Segment(NamedTuple):
    """A stretch of one speaker's speech, in seconds. Two speakers' segments may overlap."""

    start: float
    end: float
    speaker: str


def joined(segments: Iterable[Segment], longest_pause: float = _LONGEST_PAUSE) -> list[Segment]:
    """Returns the turns in order of time. A turn goes on over a short pause in which nobody else starts to speak."""
    turns: list[Segment] = []
    latest: dict[str, int] = {}  # This has the position of each speaker's last turn.
    for segment in sorted(segments):
        place = latest.get(segment.speaker)
        if place is not None:
            turn = turns[place]
            is_interrupted = any(other.start >= turn.end for other in turns[place + 1 :])
            if segment.start - turn.end <= longest_pause and not is_interrupted:
                turns[place] = turn._replace(end=max(turn.end, segment.end))
                continue
        latest[segment.speaker] = len(turns)
        turns.append(segment)
    return turns


def alone(segments: Sequence[Segment], speaker: str) -> tuple[Span, ...]:
    """Returns the stretches in which a speaker has the floor and nobody else speaks.

    They include that speaker's pauses, however long, between turns that nobody else comes between.
    """
    others = [segment for segment in sorted(segments) if segment.speaker != speaker]
    spans = []
    for start, end, _ in (turn for turn in joined(segments, math.inf) if turn.speaker == speaker):
        for other in (other for other in others if other.start < end and other.end > start):
            spans.append((start, other.start))
            start = max(start, other.end)
        spans.append((start, end))
    return tuple((start, end) for start, end in spans if end > start)


def in_order_of_speaking(segments: Iterable[Segment]) -> list[str]:
    """Returns the speakers' names, from the first to speak."""
    return list(dict.fromkeys(segment.speaker for segment in sorted(segments)))


def rttm_beside(recording: Path, example: str = "") -> Path | None:
    """Returns the RTTM file beside a recording that has its name, or else the id of an `example` with no other."""
    stems = filter(None, [recording.stem, example.rpartition("/")[2]])
    files = (recording.with_name(stem + ending) for stem in stems for ending in (".rttm", ".RTTM"))
    return next((file for file in files if file.is_file()), None)


def read_rttm(file: Path, recording: Path) -> list[Segment]:
    """Reads a recording's segments from an RTTM file. Raises InputError at a line that cannot be read."""
    by_recording: dict[str, list[Segment]] = {}
    for number, line in enumerate(read_text(file, "utf-8").splitlines(), 1):
        # A spreadsheet saves the fields with tabs, semicolons or commas between them.
        separator = next((mark for mark in ("\t", ";", ",") if re.match(f"(?i)speaker{mark}", line.strip())), None)
        fields = [field.strip() for field in line.strip().split(separator)]
        if not line.strip(" \t;,") or _OTHER_RECORDS.fullmatch(fields[0].upper()):
            continue
        try:
            start, seconds = (float(field.replace(",", ".")) for field in fields[3:5])
            name = " ".join(fields[7 : max(len(fields) - 2, 8)] if fields[-1] == "<NA>" else fields[7:8])
        except ValueError:
            start = seconds = math.nan
            name = ""
        if (
            fields[0].upper() != "SPEAKER"
            or name in ("", "<NA>")
            or not 0 <= min(start, seconds) <= start + seconds < math.inf
        ):
            raise InputError(
                f"{file}, line {number}: write it like SPEAKER p01 1 12.50 3.20 <NA> <NA> participant <NA> <NA>."
            )
        by_recording.setdefault(fields[1], []).append(Segment(start, start + seconds, name.casefold()))
    if len(by_recording) > 1:
        require(recording.stem in by_recording, f"{file} is of several recordings, {listed(list(by_recording))}.")
        return by_recording[recording.stem]
    require(by_recording, f"{file} has no segment.")
    return next(iter(by_recording.values()))


def as_rttm(segments: Iterable[Segment], recording: str) -> str:
    """Returns the text of an RTTM file."""
    name = "_".join(recording.split())
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in sorted(segments)
    )
