"""Chooses the reader for a corpus from the files that its path holds."""

from collections import Counter
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data import pdch
from mtsp_jax.data.corpus import WITHOUT_LABELS
from mtsp_jax.data.daic import TRANSCRIPT, read_daic
from mtsp_jax.data.demo import demo_index
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.loose_files import files_by_name
from mtsp_jax.data.own_table import SUMMARIES, open_table, read_own_table, read_summaries
from mtsp_jax.data.transcripts.segments import has_turns
from psych_core.data import daic
from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.errors import NoLabels, require
from psych_core.files import tables
from psych_core.files.loose_files import labels_table
from psych_core.files.reading import existing, find


def index_corpus(config: InterviewDataConfig, scale: Scale) -> Index:
    """Returns the index of the labelled corpus at `data.path`, or of the demo if no path is set."""
    if not config.path:
        return demo_index(scale, config.demo_size, config.demo_language)
    path = existing(config.path, "data.path")
    if path.is_file():
        return read_own_table(open_table(path, config, scale), config, scale)
    if find(path, pdch.LABELS):
        return pdch.read_pdch(path, config, scale)
    if find(path, daic.WOZ_LABELS) or daic.is_edaic(path):
        return read_daic(path, config, scale)
    if find(path, SUMMARIES):
        return read_summaries(path, config, scale)
    if table := labels_table(path):
        return read_own_table(open_table(table, config, scale), config, scale)
    raise NoLabels(
        f"data.path: the folder {path} holds no label file of E-DAIC, DAIC-WOZ or PDCH, and no summaries. "
        f"For your own interviews, add a table labels.csv, or name the table itself. {WITHOUT_LABELS}"
    )


def index_inputs(path: Path, config: InterviewDataConfig, scale: Scale) -> Index:
    """Returns the index of new interviews to score, ignoring any labels.

    `path` may be one transcript or recording, a folder of them, or a table.
    """
    if path.is_file() and path.suffix.lower() in tables.SUFFIXES:
        table = open_table(path, config, scale)
        if not has_turns(table) or table.find("file", TOTAL, *scale.names):
            return read_own_table(table, config, scale, labels=False)
        ids = [row[config.id_column] for row in table.rows]
        require(len(set(ids)) in (1, len(ids)), f"{path} has the turns of several interviews. Give each its own file.")
    if path.is_dir() and find(path, SUMMARIES):
        return read_summaries(path, config, scale, labels=False)
    counts = Counter[str]()
    files: dict[str, tuple[Path, ...]] = {path.stem: (path,)}
    if path.is_dir():
        files = pdch.chunk_files(path) or _daic_files(path) or files_by_name(path, counts, config.role_names)
    identities = [Identity(name, name, place=str(parts[0])) for name, parts in files.items()]
    return Index(
        "input", [Entry(identity, Scores.unknown(scale), files=files[identity.id]) for identity in identities], counts
    )


def _daic_files(folder: Path) -> dict[str, tuple[Path, ...]]:
    """Returns the transcript file or archive of each DAIC participant in a folder, keyed by id."""
    return {name: (file,) for name, file in daic.files_by_participant(folder, TRANSCRIPT, *daic.ARCHIVES).items()}
