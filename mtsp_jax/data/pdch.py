"""PDCH (Cao et al., 2025): Chinese psychiatric consultations with HAMD-17 scores."""

import dataclasses
import math
import re
from collections.abc import Collection
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import NO_TRANSCRIPT, Entry, Index
from mtsp_jax.data.transcripts.turns import Turn
from psych_core.data.account import Account
from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.data.scales.score_columns import checked_score
from psych_core.data.visits import VISIT
from psych_core.errors import Problems, require
from psych_core.files.cells import id_key
from psych_core.files.reading import find
from psych_core.files.tables import read_table

LABELS = "hamd_annotation*.*"
CHUNKS = "*_correction_timestamp_emotion.txt"
# The words after a time span are labels of emotion, not speech.
_TIME_AND_EMOTION = re.compile(r"[,，]?(?<!\d)\d+[:：]\d\d\s*-\s*\d+[:：]\d\d.*")
_SPAN = re.compile(r"\s*(\d+)[:：](\d\d)\s*-\s*(\d+)[:：](\d\d)")
_GENITAL_SYMPTOMS = 14  # On this item a score of 3, as well as 9, means "not assessed".


def without_times(chunk: str) -> str:
    """Removes the time spans, and the emotion labels after them, from a piece of a PDCH transcript."""
    return _TIME_AND_EMOTION.sub("", chunk)


def with_times(turns: list[Turn], chunk: str, offset: float) -> list[Turn]:
    """Gives each turn of a piece the time span that stands on a line above it, counted from `offset`."""
    spans: dict[str, tuple[float | None, float | None]] = {}
    span: tuple[float | None, float | None] = None, None
    for number, line in enumerate(chunk.splitlines(), 1):
        if times := _SPAN.match(line):
            start_minute, start_second, end_minute, end_second = map(int, times.groups())
            span = offset + 60 * start_minute + start_second, offset + 60 * end_minute + end_second
        spans[f"line {number}"] = span
    times_of_turns = (spans.get(turn.place, (None, None)) for turn in turns)
    return [
        dataclasses.replace(turn, start=start, end=end)
        for turn, (start, end) in zip(turns, times_of_turns, strict=True)
    ]


def chunk_files(folder: Path) -> dict[str, tuple[Path, ...]]:
    """Returns each PDCH interview's corrected transcript files in order, keyed by the name of their folder."""
    chunks: dict[str, tuple[Path, ...]] = {}
    for file in sorted(find(folder, CHUNKS), key=lambda file: (file.parent.name, len(file.name), file.name)):
        chunks[file.parent.name] = (*chunks.get(file.parent.name, ()), file)
    return chunks


def read_pdch(folder: Path, config: InterviewDataConfig, scale: Scale, account: Account) -> Index:
    """Returns the index of a PDCH folder, with the interviews that have both scores and a transcript.

    Totals are summed from the items, since those in the spreadsheet may be formulas or blank.
    """
    require(scale.name.startswith("HAMD"), f"scale: PDCH has HAMD scores, not {scale.name}. Use configs/pdch.py.")
    sheet = min(find(folder, LABELS), key=lambda file: len(file.name))
    table = read_table(sheet, ["序号", "serial", "总分", "total", *map(str, range(1, 18))], config.encoding)
    id_column = table.column("序号", "serial", "id")
    columns = [table.column(str(item.number)) for item in scale.items]
    chunks = chunk_files(folder)
    names = {id_key(name): name for name in chunks}

    account.add_table(table, "labels")
    entries, problems = [], Problems()
    for row in table.rows:
        key = id_key(row[id_column])
        if key not in names:
            account.leave_out(row.place, NO_TRANSCRIPT, row[id_column])
            continue
        with problems.at(row.place):
            scores = [
                checked_score(row[column], item, f"item {column}", ("9", "3")[: 1 + (item.number == _GENITAL_SYMPTOMS)])
                for item, column in zip(scale.items, columns, strict=True)
            ]
            account.counts["item scores not assessed"] += sum(map(math.isnan, scores))
            visit = {VISIT: key.lstrip("0123456789") or "a"} if config.visit_column else {}
            identity = Identity(names[key], key.rstrip("ab"), subgroups=visit, place=row.place)
            entries.append(Entry(identity, Scores.of(scores), files=chunks[names[key]]))
            account.use(row.place, "labels", identity.id)
    problems.check()
    account_for_chunks(account, chunks, {entry.identity.id for entry in entries})
    if config.visit_column:
        account.notes.append("visits: interviews A and B of a number are assumed to be one person's, in that order")
    return Index("PDCH", entries)


def account_for_chunks(account: Account, chunks: dict[str, tuple[Path, ...]], read: Collection[str]) -> None:
    """Accounts for the files of a PDCH folder, of whose interviews those in `read` are used.

    Raises InputError if such an interview lacks one of its chunks.
    """
    for name, files in chunks.items():
        for file in files:
            if name in read:
                account.use(file, "transcript", name)
            else:
                account.leave_out(file, "its id has no row of scores", name)
    for name in read:
        in_any_form = {file.name.partition("_")[0].partition(".")[0] for file in chunks[name][0].parent.iterdir()}
        count = 1 + max((int(number) for number in in_any_form if number.isdecimal()), default=0)
        require(len(chunks[name]) >= count, f"{chunks[name][0].parent} lacks some of its {count} corrected chunks.")
    for file in account.open_files():
        is_known = file.parent.name in chunks or file.name.lower().startswith("hamd_annotation")
        reason = "it is another form of what is read" if is_known else "it is no corrected transcript of PDCH"
        account.leave_out(file, reason, warns=not is_known)
