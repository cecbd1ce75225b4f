"""Reads a corpus's transcripts, which are prepared once as a TFDS dataset."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epy

from mtsp_jax.config import Config, InterviewDataConfig
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.daic import WOZ
from mtsp_jax.data.demo import demo_index
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.sources import index_corpus, index_inputs, index_table
from mtsp_jax.data.transcripts.reader import TurnReader
from mtsp_jax.data.transcripts.recordings import Recordings, is_recording, rttm_files
from mtsp_jax.data.transcripts.speakers import NAME_FIELDS, of_role
from mtsp_jax.data.transcripts.turns import PARTICIPANT, Turn
from psych_core.config import DEFAULT_DIARIZE, DiarizeConfig
from psych_core.data.account import Account
from psych_core.data.examples import DEMO, Examples, check_identities
from psych_core.data.inspections import CUT_OFF, Inspection
from psych_core.data.owners import text_key
from psych_core.data.prepared import Log, Record, cache_key, note_recordings, open_prepared, origin_of
from psych_core.data.scales.scale import Scale, load_scale
from psych_core.data.statement import warning_before_a_refusal
from psych_core.errors import CutOff, Empty, NoLabels, Problems, require
from psych_core.files import tables
from psych_core.files.archives import DamagedArchive
from psych_core.files.cells import plain
from psych_core.files.reading import existing
from psych_core.files.tables import FRAME, from_frame
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import bar
from psych_core.speech.conversation import NO_SPEECH, Parter

with epy.lazy_imports():
    from mtsp_jax.data import dataset


def read_corpus(config: Config, frame: pd.DataFrame | None = None) -> Corpus:
    """Reads the labelled corpus that a config names, or the one in `frame` if that is given."""
    return load_corpus(config.data, load_scale(config.scale, config.data.encoding), frame, config.diarize)


def with_or_without_labels(config: Config) -> Corpus:
    """Reads the config's corpus, or reads it as unlabelled interviews if it has no labels or is one transcript."""
    path = Path(config.data.path)
    is_one_transcript = path.is_file() and path.suffix.lower() not in tables.SUFFIXES
    if not is_one_transcript:
        with contextlib.suppress(NoLabels):
            return read_corpus(config)
    return load_inputs(path, config.data, load_scale(config.scale, config.data.encoding), diarize=config.diarize)


def load_corpus(
    config: InterviewDataConfig,
    scale: Scale,
    frame: pd.DataFrame | None = None,
    diarize: DiarizeConfig = DEFAULT_DIARIZE,
) -> Corpus:
    """Reads a labelled corpus from `config.path` or from `frame`, and caches its turns for later calls."""
    path = existing(config.path, "data.path") if config.path and frame is None else None
    account = Account(path)
    with warning_before_a_refusal(account):
        if frame is not None:
            index = index_table(from_frame(frame), config, scale, account)
        elif path:
            index = index_corpus(path, config, scale, account)
        else:
            index = demo_index(scale, config.demo_size, config.demo_language)
        _check(index, config.path)
        fingerprint = _fingerprint(index, config, diarize)
        origin = origin_of(config.path, fingerprint)
        # Recordings are noted first, since Whisper's transcripts are cached even if the corpus is then refused.
        _note_recordings(index, origin, diarize, account)
        log = Log()
        records = functools.partial(_records, index, config, diarize, log)
        with log.entered_in(account, index.files):
            source = open_prepared(
                dataset.Interviews, records, log, origin, fingerprint.content, cache_key(index.files, config, diarize)
            )
        turns = {record["id"].decode(): _turns_of(record) for record in source}
        return _corpus(index, scale, turns, account, config, fingerprint, origin)


def load_inputs(
    source: str | Path | pd.DataFrame,
    config: InterviewDataConfig,
    scale: Scale,
    layouts: Sequence[str] = (),
    diarize: DiarizeConfig = DEFAULT_DIARIZE,
) -> Corpus:
    """Reads new interviews to score, without labels and without caching their turns.

    `layouts` are those of the folder that the model was trained on. Raises InputError if an interview has no turn of
    the speaker whose turns the model reads.
    """
    path = None if isinstance(source, pd.DataFrame) else existing(source, "input")
    name, account = FRAME if path is None else str(source), Account(path)
    with warning_before_a_refusal(account):
        if path:
            index = index_inputs(path, config, scale, account, layouts)
        else:
            index = index_table(from_frame(source), config, scale, account, labels=False)
        _check(index, name)
        origin = origin_of(name, Fingerprint())
        _note_recordings(index, origin, diarize, account)
        log = Log()
        with log.entered_in(account, index.files):
            turns = {entry.identity.id: turns for entry, turns in _read_turns(index, config, diarize, log, is_new=True)}
        corpus = _corpus(index, scale, turns, account, config, Fingerprint(), origin)
        for identity, usable in zip(corpus.examples.identities, corpus.usable, strict=True):
            require(
                usable or identity.id in log.dropped,
                f"{identity.place}: no turn is the {config.speakers}'s, whose turns the model reads.",
            )
    return corpus


def _note_recordings(index: Index, origin: str, diarize: DiarizeConfig, account: Account) -> None:
    """Records in the caches whose recordings these are, and enters the RTTM files that are used in the account."""
    note_recordings(origin, ((entry.identity, entry.sounds) for entry in index.entries))
    for name, files in index.recordings.items():
        for rttm in filter(None, rttm_files(name, files).values()):
            if Parter(diarize).applies(rttm):
                account.use(rttm, "speakers", name)


def _has_a_voice(entry: Entry, turns: Sequence[Turn]) -> bool:
    """Tells whether an interview's recordings are measured. One beside a transcript needs the participant's times."""
    return any(map(is_recording, entry.files)) or any(turn.role == PARTICIPANT and turn.end for turn in turns)


def _fingerprint(index: Index, config: InterviewDataConfig, diarize: DiarizeConfig) -> Fingerprint:
    """Returns the hash of all that a corpus's turns and scores come from, the transcriber included."""
    models = Recordings(config, diarize).keys(index.recordings)

    def describe(stamp: Callable[[Path], str]) -> Any:
        entries = []
        for entry in index.entries:
            names = [entry.interviewers, entry.participants] if entry.interviewers or entry.participants else []
            rows = [[row.cells for row in entry.rows.rows]] if entry.rows else []
            entries.append([entry.identity, entry.scores, entry.text, list(map(stamp, entry.files)), *names, *rows])
        return index.source, entries, *models

    return Fingerprint.of(describe)


def _records(index: Index, config: InterviewDataConfig, diarize: DiarizeConfig, log: Log) -> Iterator[Record]:
    """Yields the TFDS record of each interview."""
    for entry, turns in _read_turns(index, config, diarize, log):
        yield {
            "id": entry.identity.id,
            "turns": "\n".join(turn.text for turn in turns),
            "roles": "\n".join(turn.role for turn in turns),
            "speakers": "\n".join(turn.speaker for turn in turns),
            "times": np.array([(turn.start, turn.end) for turn in turns], float).ravel(),
            "fillers": np.array([turn.fillers for turn in turns], np.int32),
            "scores": np.array(entry.scores.items, np.float32),
            "total": entry.scores.total,
        }


def _turns_of(record: Record) -> list[Turn]:
    """Rebuilds an interview's turns from its TFDS record."""
    texts, roles, speakers = (record[name].decode().split("\n") for name in ("turns", "roles", "speakers"))
    times = [None if math.isnan(time) else time for time in record["times"].tolist()]
    return list(
        map(Turn, texts, roles, speakers, times[::2], times[1::2], itertools.repeat(""), record["fillers"].tolist())
    )


def _check(index: Index, name: str) -> None:
    """Raises InputError if an index has no interview, or if its interviews' identities are invalid."""
    require(index.entries, f"{name} holds no interview.")
    problems = Problems()
    check_identities([entry.identity for entry in index.entries], problems)
    problems.check()


def _read_turns(
    index: Index, config: InterviewDataConfig, diarize: DiarizeConfig, log: Log, is_new: bool = False
) -> Iterator[tuple[Entry, list[Turn]]]:
    """Yields each interview with its turns, and at the end raises InputError for all that could not be read.

    An interview whose recording is cut off has no turns, and one in a damaged DAIC-WOZ archive is not yielded. An
    empty transcript is a mistake, unless the interview `is_new` input for a model.
    """
    reader, problems = TurnReader(config, log.counts, diarize), Problems()
    reader.recordings.refuse_two_voices(index.recordings)
    numbers = {file: number for number, file in enumerate(index.files)}
    for entry in bar("Reading", "interview", index.entries, delay=2):
        inspections: dict[Path, Inspection] = {}
        with problems.at(entry.identity.place):
            try:
                yield entry, reader(entry, inspections)
            except CutOff:
                log.dropped[entry.identity.id] = CUT_OFF
                yield entry, []
            except Empty as error:
                if not is_new:
                    raise
                log.dropped[entry.identity.id] = (
                    f"its recording {NO_SPEECH}" if NO_SPEECH in str(error) else "its transcript is empty"
                )
                yield entry, []
            except DamagedArchive:
                if index.source != WOZ:  # Only DAIC-WOZ is published with a truncated archive.
                    raise
                log.dropped[entry.identity.id] = "its archive is damaged"
        log.inspections += [(numbers[file], inspection) for file, inspection in inspections.items()]
    problems.check()


def _corpus(
    index: Index,
    scale: Scale,
    turns: dict[str, list[Turn]],
    account: Account,
    config: InterviewDataConfig,
    fingerprint: Fingerprint,
    origin: str,
) -> Corpus:
    """Builds a corpus from an index and its interviews' turns, keeping only the turns of the configured speakers."""
    entries = [entry for entry in index.entries if entry.identity.id in turns]
    all_turns = [turns[entry.identity.id] for entry in entries]
    # In DAIC-WOZ the interviewer's questions alone give the label away (Burdisso et al., 2024).
    speakers = config.speakers.replace("auto", PARTICIPANT if index.source == WOZ else "both")
    counts = account.counts
    selected_turns, problems = [], Problems()
    for entry, interview in zip(entries, all_turns, strict=True):
        with problems.at(entry.identity.place):
            selected_turns.append(interview if speakers == "both" else of_role(interview, speakers, counts))
        if speakers == "both":
            unknown = {plain(turn.speaker) for turn in interview if turn.speaker and not turn.role}
            counts[f"speakers of unknown role (for data.speakers, set {NAME_FIELDS})"] += len(unknown)
    problems.check()
    counts["turns of another speaker dropped"] = sum(map(len, all_turns)) - sum(map(len, selected_turns))
    counts[f"interviews without a turn of the {speakers} left out"] = selected_turns.count([]) - all_turns.count([])
    sounds = [
        entry.sounds if _has_a_voice(entry, interview) else ()
        for entry, interview in zip(entries, all_turns, strict=True)
    ]
    for entry, files in zip(entries, sounds, strict=True):
        for file in set(files) - set(entry.files):
            account.use(file, "voice", entry.identity.id)
    if index.source != DEMO:
        account.check(entry.identity.id for entry in entries)
    totals = np.array([entry.scores.total for entry in entries])
    examples = Examples(
        source=index.source,
        fingerprint=fingerprint,
        identities=[entry.identity for entry in entries],
        lengths=[len(interview) for interview in all_turns],
        labelled=np.isfinite(totals).tolist(),
        strata=[""] * len(entries),
        account=account,
        is_numbered=index.is_numbered,
        origin=origin,
    )
    examples.note_owners({row: [text_key(turn.text) for turn in interview] for row, interview in enumerate(all_turns)})
    scores = np.array([entry.scores.items for entry in entries])
    return Corpus(
        examples, scale, selected_turns, scores, totals, speakers, turns_of_all_speakers=all_turns, sounds=sounds
    )
