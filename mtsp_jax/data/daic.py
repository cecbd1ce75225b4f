"""Finds the transcripts and PHQ-8 scores of E-DAIC and DAIC-WOZ."""

from collections import Counter
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import Entry, Index
from psych_core.data import daic
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.errors import require
from psych_core.files.reading import find

TRANSCRIPT = "*_transcript.csv"
WOZ = "DAIC-WOZ"


def read_daic(folder: Path, config: InterviewDataConfig, scale: Scale) -> Index:
    """Returns the index of an E-DAIC or DAIC-WOZ folder, with the participants who have scores and a transcript.

    A transcript is taken from an unpacked file if there is one, and otherwise from the participant's archive.
    """
    source = WOZ if find(folder, daic.WOZ_LABELS) else "E-DAIC"
    require(scale.name == "PHQ-8", f"scale: {source} has PHQ-8 scores, not {scale.name}. Use configs/phq8.py.")
    counts = Counter[str]()
    files = daic.files_by_participant(folder, TRANSCRIPT, *daic.ARCHIVES)
    people = daic.read_participants(folder, config, counts)
    entries = [
        Entry(person.identity, Scores.of(person.items, person.total), files=(files[person.id],))
        for person in people
        if person.id in files
    ]
    counts["rows of scores without a transcript dropped"] = len(people) - len(entries)
    counts["transcripts without scores dropped"] = len(files) - len(entries)
    return Index(source, entries, counts)
