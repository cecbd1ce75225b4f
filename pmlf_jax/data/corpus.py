"""A prepared corpus, opened: labels and statistics in memory, and frames read from disk on demand."""

import dataclasses
import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data import edaic, mmh
from pmlf_jax.data.demo import demo_index
from pmlf_jax.data.entries import Index
from pmlf_jax.data.features.audio import FRAMES_PER_SECOND
from pmlf_jax.data.manifest import read_manifest
from pmlf_jax.data.paradigm import MMH_CLASSES, MMH_TASKS, MODALITIES, in_order
from pmlf_jax.data.prepared import frames_of, open_clips
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.data import daic
from psych_core.data.examples import Examples
from psych_core.data.files import existing
from psych_core.data.sentences import sentences
from psych_core.errors import InputError, require

Encoder = Callable[[Sequence[str]], Float[np.ndarray, "texts features"]]


@dataclass(frozen=True)
class Corpus:
    """`recordings` lacks the text that is still `words`; `embedded` adds it."""

    examples: Examples
    classes: tuple[str, ...]
    labels: Bool[np.ndarray, "examples classes"]
    tasks: tuple[str, ...]
    face_names: tuple[str, ...]
    recordings: Recordings
    owner: Int[np.ndarray, "clips"]  # The example of every clip, those of stage 1 alone included.
    words: Sequence[str]
    descriptions: Sequence[str]
    description_kind: str  # given, templates or none.

    @property
    def modalities(self) -> tuple[str, ...]:
        """The modalities that any clip has."""
        return tuple(
            name for name in MODALITIES if name in self.recordings.moments or (name == "text" and any(self.words))
        )

    def embedded(self, encoder: Callable[[], Encoder]) -> Recordings:
        """The recordings with each clip's words as a sequence of sentence embeddings."""
        if not any(self.words):
            return self.recordings
        parts = [sentences(words) for words in self.words]
        rows, texts = pd.factorize(np.array([sentence for clip in parts for sentence in clip], object))
        vectors, by_clip = (encoder()(texts.tolist()), np.split(rows, np.cumsum([len(clip) for clip in parts])[:-1]))
        moments = Moments.zeros(len(parts), vectors.shape[1])
        for clip in np.flatnonzero([len(clip) for clip in parts]).tolist():
            moments.record(clip, vectors[by_clip[clip]])

        def read(clip: int) -> dict[str, np.ndarray]:
            return self.recordings.read(clip) | {"text": vectors[by_clip[clip]]}

        return dataclasses.replace(self.recordings, moments=self.recordings.moments | {"text": moments}, read=read)


def index_corpus(path_name: str, config: ClipDataConfig, field: str = "data.path") -> Index:
    """Chooses the reader from what a path holds. Only `data.path` is read with its labels."""
    training = field == "data.path"
    if training and not path_name:
        return demo_index(config)
    path = existing(path_name, field)
    if path.is_file():
        return read_manifest(path, config, training)
    if (path / mmh.MARK).exists():
        return mmh.read_mmh(path, config)
    if (path / "manifest.csv").exists():
        return read_manifest(path / "manifest.csv", config, training)
    if daic.is_edaic(path):
        return edaic.read_edaic(path, config)
    raise InputError(
        f"{field}: the folder {path} is neither MMH nor E-DAIC. For your own recordings, name the manifest."
    )


def load_corpus(index: Index, config: ClipDataConfig) -> Corpus:
    """Prepares the corpus if need be, and reads it through once."""
    require(index.identities or index.problems, f"The {index.source} has no rows.")
    return open_clips(index, config, functools.partial(_scan, index, config))


def _scan(index: Index, config: ClipDataConfig, fingerprint: str, source: Any, counts: Counter[str]) -> Corpus:
    moments: dict[str, Moments] = {}
    rows = []
    for clip, record in enumerate(source):
        for name, frames in frames_of(record).items():
            if name not in moments:
                moments[name] = Moments.zeros(len(source), frames.shape[1])
            moments[name].record(clip, frames)
        texts = {name: sys.intern(value.decode()) for name, value in record.items() if isinstance(value, bytes)}
        rows.append(texts | {name: int(record[name]) for name in ("example", "stage_1_only")})
    clips = pd.DataFrame(rows, dtype=object)

    tasks, owner = in_order(clips.task, [task.name for task in MMH_TASKS]), clips.example.to_numpy(int)
    recordings = Recordings(
        examples=len(index.identities),
        tasks=len(tasks),
        example=np.where(clips.stage_1_only.to_numpy(bool), -1, owner),
        task=clips.task.map(tasks.index).to_numpy(int),
        moments={name: moments[name] for name in MODALITIES if name in moments},
        read=lambda clip: frames_of(source[clip]),
    )
    classes = in_order((name for names in index.labels for name in names), [*MMH_CLASSES, *edaic.CLASSES])
    labels = np.array([[name in names for name in classes] for names in index.labels], bool)
    strata = ["+".join(names) for names in index.labels]
    seconds = _seconds(recordings, config)
    examples = Examples(
        index.source, fingerprint, index.identities, seconds, list(map(bool, strata)), strata, counts + index.counts
    )
    kind = "given" if any(clips.description) else "templates" if any(clips.template) else "none"
    descriptions = (clips.description if kind == "given" else clips.template).tolist()
    face_names = tuple(filter(None, max(clips.face_names).split(",")))
    return Corpus(
        examples, classes, labels, tasks, face_names, recordings, owner, clips.words.tolist(), descriptions, kind
    )


def _seconds(recordings: Recordings, config: ClipDataConfig) -> list[float]:
    """How long each example's clips last, taking arrays to have the usual frame rates."""
    rates = {"face": config.face_rate, "audio": FRAMES_PER_SECOND}
    lengths = [moments.length / rates[name] for name, moments in recordings.moments.items() if name in rates]
    longest = np.max([np.zeros(len(recordings.example)), *lengths], 0)
    return np.bincount(recordings.example + 1, longest, recordings.examples + 1)[1:].round(2).tolist()
