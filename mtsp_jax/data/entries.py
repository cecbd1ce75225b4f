"""The records that every corpus reader returns: each interview's identity, scores and transcript location."""

from dataclasses import dataclass
from pathlib import Path

from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores
from psych_core.files.tables import Table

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
    def files(self) -> list[Path]:
        """The files of all the interviews, in order."""
        return [file for entry in self.entries for file in entry.files]
