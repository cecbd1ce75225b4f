"""What every format gives, and what a model reads."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

INTERVIEWER, PARTICIPANT, OTHER, UNKNOWN = "interviewer", "participant", "other", ""

TIME = r"\d{1,3}:\d\d?(?::\d\d?)?(?:[.,]\d{1,9})?"


class Utterance(NamedTuple):
    """A line, cue or row as its file has it. Times are in seconds."""

    text: str
    speaker: str = ""
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Turn:
    """What was said, and in which role if that is known. Models see no more, so the rest does not tell turns apart."""

    text: str
    role: str = UNKNOWN
    speaker: str = field(default="", compare=False)
    start: float | None = field(default=None, compare=False)
    end: float | None = field(default=None, compare=False)


def seconds(time: str | None) -> float | None:
    """From `m:ss` or `h:mm:ss`, with any decimals; None for anything else."""
    if not time or not re.fullmatch(TIME, time):
        return None
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))
