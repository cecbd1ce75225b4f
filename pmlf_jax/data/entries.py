"""What every reader gives: the examples with their labels, and how to read their clips."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.features import audio, openface
from pmlf_jax.data.features.frames import Frames, checked, read_array
from psych_core.config import limits
from psych_core.data.examples import Identity
from psych_core.data.scales.labels import Scores
from psych_core.files.reading import read_bytes
from psych_core.media.sound import sound_blocks


class Clip(NamedTuple):
    """Any modality may be missing. Text is `words`, or ready embeddings in `frames`."""

    task: str
    frames: dict[str, Frames]
    words: str = ""
    description: str = ""
    stage_1_only: bool = False


@dataclass(frozen=True)
class Source:
    """Reads one or more clips of an example. `files` and `content` are all that they depend on."""

    example: int
    place: str
    read: Callable[[Counter[str]], Iterable[Clip]]
    files: tuple[Path, ...] = ()
    content: Any = None
    sound: Path | None = None  # For a speech encoder: the recording of its one clip.
    may_be_empty: bool = False  # A video may show no face, which is nobody's mistake.


@dataclass(frozen=True)
class Index:
    """A corpus before its recordings are read. An example has no label, one, or several."""

    source: str
    identities: list[Identity]
    labels: list[tuple[str, ...]]
    sources: list[Source]
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # Reported together with those of the recordings.
    notes: list[str] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)  # For a scale: one for each example, which then has no label.
    prepare: Callable[[], None] = lambda: None  # What is done for all sources at once, before any is read.


def face_from_csv(content: bytes, name: str | Path, config: ClipDataConfig, counts: Counter[str]) -> Frames:
    """OpenFace's frames at the configured rate."""
    frames = openface.read_openface(content, name, config.face_groups, counts, config.min_confidence, config.encoding)
    return openface.at_rate(frames, config.face_rate)


def read_face(path: Path, config: ClipDataConfig, counts: Counter[str]) -> Frames:
    """An OpenFace file or an array."""
    if path.suffix.lower() == ".npy":
        return read_array(path)
    return face_from_csv(read_bytes(path, limits.RECORDING_BYTES), path, config, counts)


def is_sound(path: Path) -> bool:
    """Whether a voice's file is a recording, and not ready features."""
    return path.suffix.lower() not in (".npy", ".csv", ".tsv", ".txt", ".arff", ".htk")


def read_audio(path: Path, config: ClipDataConfig, until_damage: bool = False) -> Frames:
    """A sound file, an openSMILE file or an array."""
    if is_sound(path):
        return checked(Frames(audio.mfcc(sound_blocks(path, until_damage)), audio.NAMES), path)
    if path.suffix.lower() == ".npy":
        return read_array(path)
    return audio.read_opensmile(read_bytes(path, limits.RECORDING_BYTES), path, config.encoding)
