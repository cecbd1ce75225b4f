"""Reads a corpus's transcripts, which are prepared once as a TFDS dataset."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from mtsp_jax.config import Config, InterviewDataConfig
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.daic import WOZ
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.own_table import read_own_table
from mtsp_jax.data.sources import index_corpus, index_inputs
from mtsp_jax.data.transcripts.reader import TurnReader
from mtsp_jax.data.transcripts.recordings import is_recording
from mtsp_jax.data.transcripts.speakers import NAME_FIELDS, of_role
from mtsp_jax.data.transcripts.turns import PARTICIPANT, Turn
from psych_core.data.examples import Examples, check_identities
from psych_core.data.owners import text_key
from psych_core.data.prepared import CorpusBuilder, Record, cache_key, note_recordings, open_prepared, origin_of
from psych_core.data.scales.scale import Scale, load_scale
from psych_core.errors import Problems, require
from psych_core.files.archives import DamagedArchive
from psych_core.files.cells import plain
from psych_core.files.reading import existing
from psych_core.files.tables import FRAME, from_frame
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import bar, say


class Interviews(CorpusBuilder):
    """The TFDS dataset of any MTSP corpus, with a record for each interview.

    A turn contains no line break, so the turns, roles and speakers are each stored as lines of one text.
    """

    FEATURES: ClassVar[dict[str, Any]] = {
        "id": tfds.features.Text(),
        "turns": tfds.features.Text(),
        "roles": tfds.features.Text(),
        "speakers": tfds.features.Text(),
        "times": tfds.features.Tensor(shape=(None,), dtype=np.float64, encoding=tfds.features.Encoding.BYTES),
        "scores": tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding=tfds.features.Encoding.BYTES),
        "total": np.float32,
    }


def read_corpus(config: Config, frame: pd.DataFrame | None = None) -> Corpus:
    """Reads the labelled corpus that a config names, or the one in `frame` if that is given."""
    return load_corpus(config.data, load_scale(config.scale, config.data.encoding), frame)


def load_corpus(config: InterviewDataConfig, scale: Scale, frame: pd.DataFrame | None = None) -> Corpus:
    """Reads a labelled corpus from `config.path` or from `frame`, and caches its turns for later calls."""
    index = index_corpus(config, scale) if frame is None else read_own_table(from_frame(frame), config, scale)
    _check(index, config.path)
    has_recordings = any(is_recording(file) for entry in index.entries for file in entry.files)
    models = [TurnReader(config, Counter()).transcriber.key] if has_recordings else []

    def describe(stamp: Callable[[Path], str]) -> Any:
        entries = []
        for entry in index.entries:
            names = [entry.interviewers, entry.participants] if entry.interviewers or entry.participants else []
            entries.append([entry.identity, entry.scores, entry.text, list(map(stamp, entry.files)), *names])
        return index.source, entries, *models

    def records(counts: Counter[str]) -> Iterator[Record]:
        for entry, turns in _read_turns(index, config, counts):
            yield {
                "id": entry.identity.id,
                "turns": "\n".join(turn.text for turn in turns),
                "roles": "\n".join(turn.role for turn in turns),
                "speakers": "\n".join(turn.speaker for turn in turns),
                "times": np.array([(turn.start, turn.end) for turn in turns], float).ravel(),
                "scores": np.array(entry.scores.items, np.float32),
                "total": entry.scores.total,
            }

    fingerprint = Fingerprint.of(describe)
    files = (file for entry in index.entries for file in entry.files)
    origin = origin_of(config.path, fingerprint)
    # Recordings are noted first, since Whisper's transcripts are cached even if the corpus is then refused.
    note_recordings(origin, ((entry.identity, filter(is_recording, entry.files)) for entry in index.entries))
    source, counts = open_prepared(Interviews, records, origin, fingerprint.content, cache_key(files, config))
    turns = {record["id"].decode(): _turns_of(record) for record in source}
    return _corpus(index, scale, turns, counts, config, fingerprint, origin)


def load_inputs(path: str | Path | pd.DataFrame, config: InterviewDataConfig, scale: Scale) -> Corpus:
    """Reads new interviews to score, without labels and without caching their turns.

    Raises InputError if an interview has no turn of the speaker whose turns the model reads.
    """
    if isinstance(path, pd.DataFrame):
        index = read_own_table(from_frame(path), config, scale, labels=False)
    else:
        index = index_inputs(existing(path, "input"), config, scale)
    name = FRAME if isinstance(path, pd.DataFrame) else str(path)
    _check(index, name)
    origin = origin_of(name, Fingerprint())
    note_recordings(origin, ((entry.identity, filter(is_recording, entry.files)) for entry in index.entries))
    counts = Counter[str]()
    turns = {entry.identity.id: turns for entry, turns in _read_turns(index, config, counts)}
    corpus = _corpus(index, scale, turns, counts, config, Fingerprint(), origin)
    for identity, usable in zip(corpus.examples.identities, corpus.usable, strict=True):
        require(usable, f"{identity.place}: no turn is the {config.speakers}'s, whose turns the model reads.")
    return corpus


def _turns_of(record: Record) -> list[Turn]:
    """Rebuilds an interview's turns from its TFDS record."""
    texts, roles, speakers = (record[name].decode().split("\n") for name in ("turns", "roles", "speakers"))
    times = [None if math.isnan(time) else time for time in record["times"].tolist()]
    return list(map(Turn, texts, roles, speakers, times[::2], times[1::2]))


def _check(index: Index, name: str) -> None:
    """Raises InputError if an index has no interview, or if its interviews' identities are invalid."""
    require(index.entries, f"{name} holds no interview.")
    problems = Problems()
    check_identities([entry.identity for entry in index.entries], problems)
    problems.check()


def _read_turns(index: Index, config: InterviewDataConfig, counts: Counter[str]) -> Iterator[tuple[Entry, list[Turn]]]:
    """Yields each interview with its turns, and at the end raises InputError for all that could not be read.

    An interview in a damaged DAIC-WOZ archive is dropped with a warning instead.
    """
    reader, problems = TurnReader(config, counts), Problems()
    for entry in bar("Reading", "interview", index.entries, delay=2):
        with problems.at(entry.identity.place):
            try:
                turns = reader(entry)
            except DamagedArchive as error:
                if index.source != WOZ:  # Only DAIC-WOZ is published with a truncated archive.
                    raise
                say(f"Warning: {error}")
                counts["interviews in a damaged archive dropped"] += 1
            else:
                yield entry, turns
    problems.check()


def _corpus(
    index: Index,
    scale: Scale,
    turns: dict[str, list[Turn]],
    counts: Counter[str],
    config: InterviewDataConfig,
    fingerprint: Fingerprint,
    origin: str,
) -> Corpus:
    """Builds a corpus from an index and its interviews' turns, keeping only the turns of the configured speakers."""
    entries = [entry for entry in index.entries if entry.identity.id in turns]
    all_turns = [turns[entry.identity.id] for entry in entries]
    # In DAIC-WOZ the interviewer's questions alone give the label away (Burdisso et al., 2024).
    speakers = config.speakers.replace("auto", PARTICIPANT if index.source == WOZ else "both")
    counts = counts + index.counts
    selected_turns, problems = [], Problems()
    for entry, interview in zip(entries, all_turns, strict=True):
        with problems.at(entry.identity.place):
            selected_turns.append(interview if speakers == "both" else of_role(interview, speakers, counts))
        if speakers == "both":
            unknown = {plain(turn.speaker) for turn in interview if turn.speaker and not turn.role}
            counts[f"speakers of unknown role (for data.speakers, set {NAME_FIELDS})"] += len(unknown)
    problems.check()
    counts["turns of another speaker dropped"] = sum(map(len, all_turns)) - sum(map(len, selected_turns))
    counts[f"interviews without a turn of the {speakers} left out"] = selected_turns.count([])
    totals = np.array([entry.scores.total for entry in entries])
    examples = Examples(
        source=index.source,
        fingerprint=fingerprint,
        identities=[entry.identity for entry in entries],
        lengths=[len(interview) for interview in all_turns],
        labelled=np.isfinite(totals).tolist(),
        strata=[""] * len(entries),
        counts=+counts,
        notes=index.notes,
        is_numbered=index.is_numbered,
        origin=origin,
    )
    examples.note_owners({row: [text_key(turn.text) for turn in interview] for row, interview in enumerate(all_turns)})
    return Corpus(
        examples, scale, selected_turns, np.array([entry.scores.items for entry in entries]), totals, speakers
    )
