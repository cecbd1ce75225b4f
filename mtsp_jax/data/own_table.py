"""Reads a table with a row for each interview, which is also the form of the PDCH and CIDH summaries."""

import dataclasses
import json
import math
import re
from collections import Counter
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.corpus import WITHOUT_LABELS
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.loose_files import files_of_ids
from mtsp_jax.data.transcripts.reader import SUFFIXES
from mtsp_jax.data.transcripts.recordings import is_recording
from mtsp_jax.data.transcripts.segments import open_segments
from psych_core.config import EACH_ID_A_PERSON
from psych_core.data.examples import OWN_TABLE, IdentityColumns
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.data.scales.score_columns import ScoreColumns
from psych_core.errors import Problems, placed, require
from psych_core.files.cells import id_key, is_missing, split_name
from psych_core.files.loose_files import listed
from psych_core.files.reading import beside, find, names_a_file, read_bytes
from psych_core.files.tables import FRAME, Table
from psych_core.media import sound

SUMMARIES = "*summary_*.json"
_REDCAP_COLUMNS = ("redcap_event_name", "redcap_repeat_instrument", "Event Name", "Repeat Instrument")


def open_table(path: Path, config: InterviewDataConfig, scale: Scale) -> Table:
    """Reads a file as a table, whose rows may be interviews or the turns of one interview."""
    expected = (config.text_column, config.id_column, "file", TOTAL, *scale.names, *config.item_columns)
    return open_segments(read_bytes(path), str(path), config.text_column, config.encoding, expected, config.sheet)


def read_own_table(table: Table, config: InterviewDataConfig, scale: Scale, labels: bool = True) -> Index:
    """Returns the index of the interviews in a user's table. If `labels` is false, scores are ignored.

    A transcript may be in a cell, in a file that a cell names, or in a file beside the table that is named for its id.
    """
    identity_of = IdentityColumns(table, config, "sample_id", "participant_id")
    must_have_text_column = labels and config.text_column != InterviewDataConfig.text_column
    text = (
        table.column(config.text_column)
        if must_have_text_column
        else table.find(config.text_column, "text", "transcript")
    )
    file = table.find("file")
    notes: list[str] = []
    ids = [row.code(identity_of.id) for row in table.rows]
    has_loose_files = identity_of.id and not (text or file) and table.name != FRAME
    files_by_id = files_of_ids(Path(table.name), ids, notes) if has_loose_files else {}
    require(
        text or file or files_by_id,
        f"{table.name}: no column named text or file, and no file beside it is named for an id. "
        "Name the transcript's column in data.text_column.",
    )
    ids_without_file = [name for name in ids if id_key(name) not in files_by_id]
    if files_by_id and ids_without_file:
        notes.append(f"Warning: ids without a file, left out: {listed(ids_without_file)}")
    speakers = [_speaker_column(table, config, role, labels) for role in ("interviewer", "participant")]
    scores_of = ScoreColumns(table, scale, config, WITHOUT_LABELS) if labels else None
    index = Index(
        OWN_TABLE,
        [],
        Counter(),
        [*identity_of.notes, *(scores_of.notes if scores_of else ()), *table.notes, *notes],
        is_numbered=not identity_of.id,
    )
    if any(speakers):
        index.notes.append(f"speakers' names: {', '.join(filter(None, speakers))}")

    problems = Problems()
    for place, row in enumerate(table.rows, 1):
        with problems.at(row.place):
            words, name = ("" if is_missing(row[column], config.unassessed) else row[column] for column in (text, file))
            scores = scores_of(row) if scores_of else Scores.unknown(scale)
            files = files_by_id.get(id_key(row.code(identity_of.id)), ())
            if files_by_id and not files:
                index.counts["rows without a file dropped"] += 1
                continue
            # REDCap gives each event and repeated form a row, and most have no transcript and no scores.
            if not (words or name or files) and math.isnan(scores.total) and table.find(*_REDCAP_COLUMNS):
                index.counts["rows without a transcript or scores dropped"] += 1
                continue
            require(words or name or files, "the transcript is empty.")
            if _is_a_file(words):
                words, name = "", words
            if name and not words:
                files = _files_in(name, Path(table.name), file or text or "")
            identity = identity_of(row if labels else dataclasses.replace(row, cells=row.cells | {"split": ""}), place)
            names = (tuple(filter(None, map(str.strip, row[column].split(";")))) for column in speakers)
            index.entries.append(Entry(identity, scores, _as_lines(words), files, *names))
    problems.check()
    index.counts.update(scores_of.counts if scores_of else {})
    return index


def _files_in(cell: str, table: Path, column: str) -> tuple[Path, ...]:
    """Returns the paths that a cell names: either one file, or several recordings separated by semicolons."""
    names = [name.strip() for name in cell.split(";")]
    if not all(is_recording(Path(name)) for name in names):
        names = [cell]
    return tuple(beside(table, name, column) for name in names)


def _speaker_column(table: Table, config: InterviewDataConfig, role: str, must_exist: bool) -> str | None:
    """Returns the column with the speakers' names for a role, or None if the table has none.

    With `must_exist`, it raises InputError if the user configured a column that the table lacks.
    """
    name = getattr(config, f"{role}_column")
    return table.column(name) if must_exist and name not in (role, "") else table.find(name)


def _is_a_file(cell: str) -> bool:
    """Tells whether a transcript cell holds a file name. A file in an unsupported format is refused later."""
    return names_a_file(cell) and cell.lower().endswith((*SUFFIXES, ".doc", ".pdf", ".rtf", ".odt", *sound.SUFFIXES))


def read_summaries(folder: Path, config: InterviewDataConfig, scale: Scale, labels: bool = True) -> Index:
    """Reads `*_summary_{train,val,test}.json`, or the `*_original_` files beside them.

    A file `*_all.json` repeats the splits, and is read only without them. In PDCH, interviews 007A and 007B count as
    one person's.
    """
    entries = []
    versions = {version: find(folder, f"*{version}_*.json") for version in ("summary", "original")}
    files = versions.pop(config.text_version)
    require(files, f"data.text_version: {folder} has no file like NAME_{config.text_version}_train.json.")
    counts = Counter(
        {f"files left out, which data.text_version={other} reads": len(left) for other, left in versions.items()}
    )
    by_split = [file for file in files if not file.stem.lower().endswith("_all")]
    if by_split:
        counts["files of all splits together left out"] = len(files) - len(by_split)
        files = by_split
    is_pdch = all(file.name.lower().startswith("pdch") for file in files)
    is_cidh = all(file.name.lower().startswith("eval_summary") for file in files)
    if is_pdch:  # PDCH's people are known from its ids, and are set below.
        config = dataclasses.replace(config, person_pattern=EACH_ID_A_PERSON)
    for file in files:
        with placed(str(file)):
            split = split_name(file.stem.rsplit("_", 1)[1]) if by_split else ""
        for entry in read_own_table(open_table(file, config, scale), config, scale, labels).entries:
            person = re.sub("[ab]$", "", id_key(entry.identity.id)) if is_pdch else entry.identity.person
            identity = dataclasses.replace(entry.identity, person=person, split=split)
            entries.append(dataclasses.replace(entry, identity=identity))
    corpus = ""
    if is_pdch:
        corpus = "PDCH "
    elif is_cidh:
        corpus = "CIDH "
    return Index(corpus + ("summaries" if config.text_version == "summary" else "originals"), entries, counts)


def _as_lines(cell: str) -> str:
    """Converts a transcript that is a JSON list of turns to lines, and returns any other text unchanged.

    Each turn in the list is a string, or an object with `speaker` and `text`.
    """
    try:
        turns = json.loads(cell) if cell.startswith(('["', "[{")) else [cell]
        lines = [
            turn if isinstance(turn, str) else ": ".join(filter(None, [turn.get("speaker"), turn["text"]]))
            for turn in turns
        ]
        return "\n".join(lines).encode(errors="ignore").decode()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return cell
