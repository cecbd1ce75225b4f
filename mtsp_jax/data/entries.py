"""The records that every corpus reader returns: each interview's identity, scores and transcript location."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores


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
    """

    identity: Identity
    scores: Scores
    text: str = ""
    files: tuple[Path, ...] = ()
    interviewers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Index:
    """The list of a corpus's interviews, before their transcripts are read.

    Attributes:
        source: The name of the corpus, or of its kind.
        entries: The interviews.
        counts: How often the reader dropped or assumed something, by description.
        notes: Remarks and warnings for the user.
        is_numbered: Whether the ids are only the row numbers of a table.
    """

    source: str
    entries: list[Entry]
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    is_numbered: bool = False
