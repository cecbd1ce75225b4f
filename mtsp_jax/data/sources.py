"""Chooses the reader for a corpus from the files that its path holds."""

from collections.abc import Sequence
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data import pdch
from mtsp_jax.data.corpus import WITHOUT_LABELS
from mtsp_jax.data.daic import TRANSCRIPT, read_daic
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.loose_files import interviews_in_folder, note_use
from mtsp_jax.data.own_table import names_transcripts, open_table, read_own_table
from mtsp_jax.data.summaries import SUMMARIES, read_summaries
from mtsp_jax.data.transcripts.segments import has_turns
from mtsp_jax.data.turn_columns import grouped, interview_columns
from mtsp_jax.data.turn_table import read_turn_table, turn_table_beside
from psych_core.data import daic
from psych_core.data.account import Account
from psych_core.data.examples import Identity
from psych_core.data.folders.names import Known
from psych_core.data.folders.reading import labels_table
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.errors import NoLabels
from psych_core.files import tables
from psych_core.files.reading import find
from psych_core.files.tables import Table


def index_corpus(path: Path, config: InterviewDataConfig, scale: Scale, account: Account) -> Index:
    """Returns the index of the labelled corpus in a file or a folder."""
    if path.is_file():
        return index_table(open_table(path, config, scale), config, scale, account)
    if find(path, pdch.LABELS):
        return pdch.read_pdch(path, config, scale, account)
    if find(path, daic.WOZ_LABELS) or daic.is_edaic(path):
        return read_daic(path, config, scale, account)
    if find(path, SUMMARIES):
        return read_summaries(path, config, scale, account)
    if table := labels_table(path):
        return index_table(open_table(table, config, scale), config, scale, account)
    raise NoLabels(
        f"data.path: the folder {path} holds no label file of E-DAIC, DAIC-WOZ or PDCH, and no summaries. "
        f"For your own interviews, add a table labels.csv, or name the table itself. {WITHOUT_LABELS}"
    )


def index_table(
    table: Table, config: InterviewDataConfig, scale: Scale, account: Account, labels: bool = True
) -> Index:
    """Returns the index of a user's table, whose rows are interviews or turns. Without `labels`, scores are ignored."""
    if interview_columns(table, config):
        index = read_turn_table(table, None, config, scale, account, labels)
    elif not names_transcripts(table, config) and (turns := turn_table_beside(table, config, scale)):
        index = read_turn_table(turns, table, config, scale, account, labels)
    else:
        account.add_table(table, "table")
        index = read_own_table(table, config, scale, account, labels)
    account.leave_out_rest("no row of the table names it")
    return index


def index_inputs(
    path: Path, config: InterviewDataConfig, scale: Scale, account: Account, layouts: Sequence[str] = ()
) -> Index:
    """Returns the index of new interviews to score, ignoring any labels.

    `path` may be one transcript or recording, a folder of them, or a table. `layouts` are those of training.
    """
    if path.is_dir() and find(path, SUMMARIES):
        return read_summaries(path, config, scale, account, labels=False)
    files = _published_files(path, account) if path.is_dir() else {}
    table_file = labels_table(path, by_name_only=True) if path.is_dir() and not files else path
    if table_file and table_file.is_file() and table_file.suffix.lower() in tables.SUFFIXES:
        table = open_table(table_file, config, scale)
        if path.is_dir() or not _is_one_transcript(table, config, scale):
            return index_table(table, config, scale, account, labels=False)
    if path.is_file():
        files = {path.stem: (path,)}
        note_use(account, [path], path.stem)
    elif not files:
        interviews = interviews_in_folder(account, config, Known(layouts=layouts))
        files = {interview.id: interview.files for interview in interviews.values()}
        account.leave_out_rest("files of its kind are not read")
    identities = [Identity(name, name, place=str(parts[0])) for name, parts in files.items()]
    return Index("input", [Entry(identity, Scores.unknown(scale), files=files[identity.id]) for identity in identities])


def _is_one_transcript(table: Table, config: InterviewDataConfig, scale: Scale) -> bool:
    """Tells whether a table's rows are the turns of a single interview."""
    columns = interview_columns(table, config)
    if columns:
        return len(grouped(table, columns)) == 1
    return has_turns(table) and not table.find("file", TOTAL, *scale.names)


def _published_files(folder: Path, account: Account) -> dict[str, tuple[Path, ...]]:
    """Returns each interview's files by its id, if a folder is laid out like PDCH or DAIC, and accounts for them."""
    chunks = pdch.chunk_files(folder)
    if chunks:
        pdch.account_for_chunks(account, chunks, chunks)
        return chunks
    files = daic.files_by_participant(folder, TRANSCRIPT, *daic.ARCHIVES)
    for name, file in files.items():
        note_use(account, [file], name)
    if files:
        daic.account_for_others(account, files, TRANSCRIPT)
    return {name: (file,) for name, file in files.items()}
