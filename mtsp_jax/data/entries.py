"""The records that every corpus reader returns: each interview's identity, scores and transcript location."""

import functools
from dataclasses import dataclass
from pathlib import Path

from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores
from psych_core.files.tables import Table
from psych_core.media.sound import SUFFIXES

NO_TRANSCRIPT = "its id has no transcript"


@dataclass(frozen=True)
class Entry:
    """An interview whose transcript has not yet been cut into turns.

    Attributes:
        identity: The interview's id, person, split and subgroups.
        scores: Its item scores and total.
        text: The transcript, if the table holds it directly.
        files: Otherwise, the files that hold the transcript or the recording, in order.
        interviewers: The interviewers' names, if the interview's row gives them.
        participants: The participants' names, if the interview's row gives them.
        rows: The interview's turns, if they are rows of a table with many interviews.
    """

    identity: Identity
    scores: Scores
    text: str = ""
    files: tuple[Path, ...] = ()
    interviewers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()
    rows: Table | None = None

    @functools.cached_property
    def sounds(self) -> tuple[Path, ...]:
        """The interview's recordings: those that are transcribed, or else one that is named like its subtitles."""
        if len(self.files) != 1 or self.files[0].suffix.lower() not in (".vtt", ".srt"):
            return tuple(file for file in self.files if file.suffix.lower() in SUFFIXES)
        beside = (self.files[0].with_suffix(suffix) for suffix in SUFFIXES)
        return tuple(file for file in beside if file.is_file())[:1]


@dataclass(frozen=True)
class Index:
    """The list of a corpus's interviews, before their transcripts are read.

    Attributes:
        source: The name of the corpus, or of its kind.
        entries: The interviews.
        is_numbered: Whether the ids are only the row numbers of a table.
    """

    source: str
    entries: list[Entry]
    is_numbered: bool = False

    @property
    def recordings(self) -> dict[str, tuple[Path, ...]]:
        """The files of each interview that has to be transcribed, by its id."""
        return {entry.identity.id: entry.files for entry in self.entries if entry.files and entry.files == entry.sounds}

    @property
    def files(self) -> list[Path]:
        """The files of all the interviews, in order."""
        return [file for entry in self.entries for file in entry.files]
