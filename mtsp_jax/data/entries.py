"""What every reader gives: an interview's identity and scores, and where its transcript is."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores


@dataclass(frozen=True)
class Entry:
    """An interview. Its transcript is `text`, or is in `files`, one after another. Its row may name its speakers."""

    identity: Identity
    scores: Scores
    text: str = ""
    files: tuple[Path, ...] = ()
    interviewers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Index:
    """A corpus before its transcripts are read."""

    source: str
    entries: list[Entry]
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    is_numbered: bool = False  # Whether the ids are only the rows' numbers.
