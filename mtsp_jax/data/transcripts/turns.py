"""The utterances that each transcript format is read into, and the turns that the models receive."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

INTERVIEWER, PARTICIPANT, OTHER, UNKNOWN = "interviewer", "participant", "other", ""
NO_SPEAKER = "unattributed"  # This names the speaker of words that a speech recogniser could give to nobody.

TIME = r"\d{1,3}:\d\d?(?::\d\d?)?(?:[.,]\d{1,9})?"


class Utterance(NamedTuple):
    """A line, subtitle cue or table row of a transcript, before cleaning.

    Times are in seconds. `place` is how a message refers to it, such as `line 3`.
    """

    text: str
    speaker: str = ""
    start: float | None = None
    end: float | None = None
    place: str = ""


@dataclass(frozen=True)
class Turn:
    """A turn of an interview: what was said, and in which role if that is known.

    Models see only the text and the role, so all else is ignored when turns are compared. `fillers` counts the filler
    words that cleaning has removed.
    """

    text: str
    role: str = UNKNOWN
    speaker: str = field(default="", compare=False)
    start: float | None = field(default=None, compare=False)
    end: float | None = field(default=None, compare=False)
    place: str = field(default="", compare=False, repr=False)
    fillers: int = field(default=0, compare=False, repr=False)


def seconds(time: str | None) -> float | None:
    """Converts `m:ss` or `h:mm:ss`, with optional decimals, to seconds. Returns None for anything else."""
    if not time or not re.fullmatch(TIME, time):
        return None
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))
