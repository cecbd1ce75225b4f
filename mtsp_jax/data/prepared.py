"""Reads a corpus's transcripts, which are prepared once as a TFDS dataset."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from mtsp_jax.config import Config, InterviewDataConfig
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.daic import WOZ
from mtsp_jax.data.entries import Entry, Index
from mtsp_jax.data.scale import Scale, load_scale
from mtsp_jax.data.sources import index_corpus, index_inputs
from mtsp_jax.data.transcript_files import TurnReader
from mtsp_jax.data.transcripts import INTERVIEWER, PARTICIPANT, Turn
from psych_core.data.archives import DamagedArchive
from psych_core.data.examples import Examples, check_identities
from psych_core.data.files import existing
from psych_core.data.prepared import CorpusBuilder, Record, cache_key, open_prepared
from psych_core.errors import Problems, require
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import bar, say


class Interviews(CorpusBuilder):
    """A record for each interview of any MTSP corpus. A turn has no line break, so lines hold the turns."""

    FEATURES: ClassVar[dict[str, Any]] = {
        "id": tfds.features.Text(),
        "turns": tfds.features.Text(),
        "roles": tfds.features.Text(),
        "scores": tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding=tfds.features.Encoding.BYTES),
        "total": np.float32,
    }


def read_corpus(config: Config) -> Corpus:
    """The corpus that a config names."""
    return load_corpus(config.data, load_scale(config.scale, config.data.encoding))


def load_corpus(config: InterviewDataConfig, scale: Scale) -> Corpus:
    """A corpus to train on, read through the cache."""
    index = index_corpus(config, scale)
    _check(index, config.path)

    def describe(stamp: Callable[[Path], str]) -> Any:
        return index.source, [(e.identity, e.scores, e.text, list(map(stamp, e.files))) for e in index.entries]

    def records(counts: Counter[str]) -> Iterator[Record]:
        for entry, turns in _read_turns(index, config, counts):
            texts, roles = zip(*turns, strict=True)
            yield {
                "id": entry.identity.id,
                "turns": "\n".join(texts),
                "roles": "\n".join(roles),
                "scores": np.array(entry.scores.items, np.float32),
                "total": entry.scores.total,
            }

    fingerprint = Fingerprint.of(describe)
    files = (file for entry in index.entries for file in entry.files)
    source, counts = open_prepared(Interviews, records, cache_key(fingerprint.content, files, config))
    turns = {}
    for record in source:
        texts, roles = record["turns"].decode(), record["roles"].decode()
        turns[record["id"].decode()] = list(map(Turn, texts.split("\n"), roles.split("\n")))
    return _corpus(index, scale, turns, counts, config, fingerprint)


def load_inputs(path: str | Path, config: InterviewDataConfig, scale: Scale) -> Corpus:
    """Interviews to score. Their text is not cached."""
    index = index_inputs(existing(path, "input"), config, scale)
    _check(index, str(path))
    counts = Counter[str]()
    turns = {entry.identity.id: turns for entry, turns in _read_turns(index, config, counts)}
    corpus = _corpus(index, scale, turns, counts, config, Fingerprint())
    for identity, usable in zip(corpus.examples.identities, corpus.usable, strict=True):
        require(usable, f"{identity.place}: no turn is the {config.speakers}'s, whose turns the model reads.")
    return corpus


def _check(index: Index, name: str) -> None:
    require(index.entries, f"{name} holds no interview.")
    problems = Problems()
    check_identities([entry.identity for entry in index.entries], problems)
    problems.check()


def _read_turns(index: Index, config: InterviewDataConfig, counts: Counter[str]) -> Iterator[tuple[Entry, list[Turn]]]:
    reader, problems = TurnReader(config, counts), Problems()
    for entry in bar("Reading", "interview", index.entries, delay=2):
        with problems.at(entry.identity.place):
            try:
                turns = reader(entry)
            except DamagedArchive as error:
                if index.source != WOZ:  # That corpus is published with one archive cut off.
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
) -> Corpus:
    entries = [entry for entry in index.entries if entry.identity.id in turns]
    whole = [turns[entry.identity.id] for entry in entries]
    # In DAIC-WOZ the interviewer's questions alone give the label away (Burdisso et al., 2024).
    speakers = config.speakers.replace("auto", PARTICIPANT if index.source == WOZ else "both")
    kept = [[turn for turn in interview if _is_wanted(turn, speakers)] for interview in whole]
    counts = counts + index.counts
    counts["turns of another speaker dropped"] = sum(map(len, whole)) - sum(map(len, kept))
    counts[f"interviews without a turn of the {speakers} left out"] = kept.count([])
    totals = np.array([entry.scores.total for entry in entries])
    examples = Examples(
        source=index.source,
        fingerprint=fingerprint,
        identities=[entry.identity for entry in entries],
        lengths=[len(interview) for interview in whole],
        labelled=np.isfinite(totals).tolist(),
        strata=[""] * len(entries),
        counts=+counts,
    )
    return Corpus(examples, scale, kept, np.array([entry.scores.items for entry in entries]), totals, speakers)


def _is_wanted(turn: Turn, speakers: str) -> bool:
    """A turn of an unknown speaker counts as the participant's."""
    return speakers == "both" or (turn.role == INTERVIEWER) == (speakers == INTERVIEWER)
