"""Finds the transcripts and PHQ-8 scores of E-DAIC and DAIC-WOZ."""

from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import NO_TRANSCRIPT, Entry, Index
from psych_core.data import daic
from psych_core.data.account import Account
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.errors import require
from psych_core.files.reading import find

TRANSCRIPT = "*_transcript.csv"
WOZ = "DAIC-WOZ"


def read_daic(folder: Path, config: InterviewDataConfig, scale: Scale, account: Account) -> Index:
    """Returns the index of an E-DAIC or DAIC-WOZ folder, with the participants who have scores and a transcript.

    A transcript is taken from an unpacked file if there is one, and otherwise from the participant's archive.
    """
    source = WOZ if find(folder, daic.WOZ_LABELS) else "E-DAIC"
    require(scale.name == "PHQ-8", f"scale: {source} has PHQ-8 scores, not {scale.name}. Use configs/phq8.py.")
    files = daic.files_by_participant(folder, TRANSCRIPT, *daic.ARCHIVES)
    people = daic.read_participants(folder, config, account)
    entries = [
        Entry(person.identity, Scores.of(person.items, person.total), files=(files[person.id],))
        for person in people
        if person.id in files
    ]
    for entry in entries:
        account.use(entry.files[0], "transcript", entry.identity.id)
    account.leave_out_examples({person.id: NO_TRANSCRIPT for person in people if person.id not in files})
    daic.account_for_others(account, {entry.identity.id for entry in entries}, TRANSCRIPT)
    return Index(source, entries)
