"""Reads a table with a row for each interview, whose transcripts are in its cells or in files."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.corpus import WITHOUT_LABELS
from mtsp_jax.data.entries import NO_TRANSCRIPT, Entry, Index
from mtsp_jax.data.loose_files import Interview, interviews_in_folder, note_use
from mtsp_jax.data.transcripts.reader import SUFFIXES
from mtsp_jax.data.transcripts.recordings import is_recording
from mtsp_jax.data.transcripts.segments import open_segments
from psych_core.data import redcap
from psych_core.data.account import Account
from psych_core.data.examples import OWN_TABLE, SITE, IdentityColumns
from psych_core.data.folders.names import Known, cells_from_names
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.data.scales.score_columns import ScoreColumns
from psych_core.errors import Problems, counted, require
from psych_core.files.cells import id_key, is_missing, plain
from psych_core.files.reading import beside, is_a_path, names_a_file, read_bytes
from psych_core.files.tables import FRAME, Row, Table
from psych_core.media import sound

OTHER_ID_NAMES = ("sample_id", "participant_id")
# Databases, Stata and SPSS cut a text at one of these lengths.
_USUAL_LIMITS = (244, 254, 255, 256, 1000, 1024, 2000, 2045, 4000, 8000, 32_000)


def open_table(path: Path, config: InterviewDataConfig, scale: Scale) -> Table:
    """Reads a file as a table, whose rows may be interviews or turns."""
    expected = (config.text_column, config.id_column, "file", TOTAL, *scale.names, *config.item_columns)
    return open_segments(read_bytes(path), str(path), config.text_column, config.encoding, expected, config.sheet)


def names_transcripts(table: Table, config: InterviewDataConfig) -> bool:
    """Tells whether a table has a column for the transcripts or for their files."""
    return bool(table.find(config.text_column, "text", "transcript", "file"))


def read_own_table(
    table: Table,
    config: InterviewDataConfig,
    scale: Scale,
    account: Account,
    labels: bool = True,
    turns: Mapping[str, Table] | None = None,
) -> Index:
    """Returns the index of the interviews in a user's table, and accounts for its rows and their files.

    A transcript may be in a cell, in a file that a cell names, or in a file beside the table that is named for its id.

    Args:
        table: The table, which the caller has added to the account.
        config: The names of its columns.
        scale: The rating scale.
        account: The corpus's account.
        labels: Whether scores and splits are read.
        turns: The interviews' turns by the `id_key` of their ids, if they come from a table with a row for each turn.
    """
    text = file = None
    in_folder: dict[str, Interview] = {}
    if turns is None:
        is_renamed = labels and config.text_column != InterviewDataConfig.text_column
        text = table.column(config.text_column) if is_renamed else table.find(config.text_column, "text", "transcript")
        file = table.find("file")
        if not (text or file):
            table, in_folder = _with_files_beside(table, config, account)
    identity_of = IdentityColumns(table, config, *OTHER_ID_NAMES)
    speakers = [_speaker_column(table, config, role, labels) for role in ("interviewer", "participant")]
    # A column of speakers' names, such as SPEAKER_01, repeats without being one of people.
    account.notes += [note for note in identity_of.notes if not note.startswith(f"Warning: {speakers[1]} repeats")]
    scores_of = ScoreColumns(table, scale, config, WITHOUT_LABELS) if labels else None
    account.notes += scores_of.notes if scores_of else []
    account.notes += [f"speakers' names: {', '.join(filter(None, speakers))}"] if any(speakers) else []
    account.notes += _cut_off_cells(table, text)

    def cell(row: Row, column: str | None) -> str:
        return "" if is_missing(row[column], config.unassessed) else row[column]

    is_redcap = redcap.is_export(table) and bool(text or file)
    completed: dict[str, redcap.Completed] = {}
    if is_redcap:
        of_the_visit = [*(scores_of.columns if scores_of else ()), *filter(None, [config.visit_column, *speakers])]
        of_the_visit = [name for name in of_the_visit if not plain(name).startswith(("redcap", "eventname", "repeat"))]
        of_the_person = [*config.subgroup_columns, *config.covariate_columns, config.site_column, SITE, "split"]
        completed = redcap.completed(table, lambda row: cell(row, text) or cell(row, file), of_the_visit, of_the_person)

    entries, problems = [], Problems()
    for number, row in enumerate(table.rows, 1):
        with problems.at(row.place):
            row, sources = completed.get(row.place, (row, []))
            words, key = cell(row, text), id_key(row.code(identity_of.id))
            scores = scores_of(row) if scores_of else Scores.unknown(scale)
            files = (
                in_folder[key].files if key in in_folder else _named_files(table, words, cell(row, file), file or text)
            )
            rows = (turns or {}).get(key)
            if not (words or files or rows) and (labels or is_redcap or not (text or file)):
                require(is_redcap or not (text or file), "the transcript is empty.")
                is_data = not is_redcap or not math.isnan(scores.total)
                reason = NO_TRANSCRIPT if not is_redcap else "it has no transcript"
                account.pass_over(row.place, reason, row.code(identity_of.id or identity_of.person), warns=is_data)
                continue
            identity = identity_of(row if labels else dataclasses.replace(row, cells=row.cells | {"split": ""}), number)
            names = (tuple(filter(None, map(str.strip, row[column].split(";")))) for column in speakers)
            interviewers, participants = names
            entries.append(
                Entry(identity, scores, "" if files else _as_lines(words), files, interviewers, participants, rows)
            )
            for place in (row.place, *sources) if not rows or row.place != rows.rows[0].place else ():
                account.use(place, "interview", identity.id)
            note_use(account, files, identity.id)
    problems.check()
    account.counts.update(scores_of.counts if scores_of else {})
    account.add_neighbours()
    return Index(OWN_TABLE, entries, is_numbered=not identity_of.id)


def _with_files_beside(
    table: Table, config: InterviewDataConfig, account: Account
) -> tuple[Table, dict[str, Interview]]:
    """Finds the files that are named for a table's ids. Returns them, and the table with what their paths say."""
    column = table.find(config.id_column, *OTHER_ID_NAMES)
    in_folder = {}
    if column and table.name != FRAME:
        in_folder = interviews_in_folder(account, config, Known(ids=[row.code(column) for row in table.rows]))
    require(
        in_folder,
        f"{table.name}: no column named text or file, and no file beside it is named for an id. "
        "Name the transcript's column in data.text_column, or the ids' in data.id_column.",
    )
    rows = []
    for row in table.rows:
        interview = in_folder.get(id_key(row.code(column)))
        rows.append(dataclasses.replace(row, cells=cells_from_names(interview.names, row)) if interview else row)
    added = sorted({name for row in rows for name in row.cells} - set(map(plain, table.columns)))
    return dataclasses.replace(table, columns=(*table.columns, *added), rows=rows), in_folder


def _named_files(table: Table, words: str, name: str, column: str | None) -> tuple[Path, ...]:
    """Returns the files that a row names in its cell for the text or in that for the file, unless it has words."""
    if _is_a_file(words) or is_a_path(words, Path(table.name)):
        words, name = "", words
    return _files_in(name, Path(table.name), column or "") if name and not words else ()


def _cut_off_cells(table: Table, column: str | None) -> list[str]:
    """Returns a warning if several transcripts end at a length at which programs cut a text off, and none is longer."""
    texts = {row[column] for row in table.rows}
    longest = max(map(len, texts), default=0)
    count = sum(len(text) == longest for text in texts)
    if longest not in _USUAL_LIMITS or count < 2:
        return []
    return [
        f"Warning: {counted(count, 'transcript')} have exactly {longest:,} characters, and none has more. A program "
        "has probably cut them off, so export them again"
    ]


def _files_in(cell: str, table: Path, column: str) -> tuple[Path, ...]:
    """Returns the paths that a cell names: either one file, or several recordings separated by semicolons.

    A WebVTT file with the name of the one recording is read in its place.
    """
    names = [name.strip() for name in cell.split(";")]
    if not all(is_recording(Path(name)) for name in names):
        names = [cell]
    files = tuple(beside(table, name, column) for name in names)
    corrected = files[0].with_suffix(".vtt")
    return (corrected,) if len(files) == 1 and is_recording(files[0]) and corrected.is_file() else files


def _speaker_column(table: Table, config: InterviewDataConfig, role: str, must_exist: bool) -> str | None:
    """Returns the column with the speakers' names for a role, or None if the table has none.

    With `must_exist`, it raises InputError if the user configured a column that the table lacks.
    """
    name = getattr(config, f"{role}_column")
    return table.column(name) if must_exist and name not in (role, "") else table.find(name)


def _is_a_file(cell: str) -> bool:
    """Tells whether a transcript cell holds a file name. A file in an unsupported format is refused later."""
    return names_a_file(cell) and cell.lower().endswith((*SUFFIXES, ".doc", ".pdf", ".rtf", ".odt", *sound.SUFFIXES))


def _as_lines(cell: str) -> str:
    """Converts a transcript that is a JSON list of turns to lines, and returns any other text unchanged.

    Each turn in the list is a string, or an object with `speaker` and `text`.
    """
    try:
        turns = json.loads(cell) if cell.startswith(('["', "[{")) else [cell]
        lines = [turn if isinstance(turn, str) else _tagged(turn.get("speaker"), turn["text"]) for turn in turns]
        return "\n".join(lines).encode(errors="ignore").decode()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return cell


def _tagged(speaker: str | int | None, text: str) -> str:
    """Returns a turn as a line that starts with its speaker, who may be a number."""
    name = f"Speaker {speaker}" if isinstance(speaker, int) else speaker
    return ": ".join([name, text]) if name else text
