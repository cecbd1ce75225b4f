"""The types that every corpus reader returns, and the functions that read one face file or voice file."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.features import audio, openface
from pmlf_jax.data.features.frames import Frames, checked, read_array
from psych_core.config import limits
from psych_core.data.account import Item
from psych_core.data.examples import Identity
from psych_core.data.inspections import Inspection
from psych_core.data.scales.labels import Scores
from psych_core.files.reading import read_bytes
from psych_core.media.sound import Sound, SoundSurvey, Span, within


class Clip(NamedTuple):
    """One recorded clip of a task, in which any modality may be missing.

    Attributes:
        task: The name of the task.
        frames: The features of each modality. Text is here only if it comes as precomputed embeddings.
        words: What was said in the clip.
        description: A description of the face, which is stage 1's target.
        stage_1_only: Whether the clip is used only in stage 1.
        inspections: What was found in the clip's recordings, each after its file.
        spans: When the participant speaks alone, if the recording holds other voices too.
    """

    task: str
    frames: dict[str, Frames]
    words: str = ""
    description: str = ""
    stage_1_only: bool = False
    inspections: Sequence[tuple[Path, Inspection]] = ()
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Source:
    """A part of a corpus, such as a manifest's row, from which one or more clips of an example are read.

    Attributes:
        example: The example's position in the index.
        place: Where the source is listed, for messages.
        read: Reads the clips, and adds anything that it drops or repairs to a counter.
        files: The files that the clips depend on.
        content: Everything else that the clips depend on.
        sound: The recording of the source's single clip, for a speech encoder.
        may_be_empty: Whether the source may give no clip. A recording may have no face or no sound.
        uses: The files and rows that the source takes, each with what it is read as, for the account.
    """

    example: int
    place: str
    read: Callable[[Counter[str]], Iterable[Clip]]
    files: tuple[Path, ...] = ()
    content: Any = None
    sound: Path | None = None
    may_be_empty: bool = False
    uses: Sequence[tuple[Item, str]] = ()


@dataclass(frozen=True)
class Index:
    """The list of a corpus's examples and files, before its recordings are read.

    Attributes:
        source: The kind of corpus, such as MMH or E-DAIC.
        identities: Each example's id, person, split and subgroups.
        labels: Each example's classes, of which it may have none, one or several.
        sources: Where the clips are read from.
        problems: Errors in the list, which are reported together with those in the recordings.
        scores: Each example's scores, if a scale is predicted. The examples then have no classes.
        prepare: Does the work that is shared by all sources, before any of them is read.
        may_be_empty: Whether an example with nothing usable is no mistake, as in new input for a model.
        table: Each example's features from the columns of a wide table.
    """

    source: str
    identities: list[Identity]
    labels: list[tuple[str, ...]]
    sources: list[Source]
    problems: list[str] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    prepare: Callable[[], None] = lambda: None
    may_be_empty: bool = False
    table: pd.DataFrame = field(default_factory=pd.DataFrame)


def face_from_csv(content: bytes, name: str | Path, config: ClipDataConfig, counts: Counter[str]) -> Frames:
    """Parses the bytes of an OpenFace CSV file, and returns its frames at the configured rate."""
    frames = openface.read_openface(content, name, config.face_groups, counts, config.min_confidence, config.encoding)
    return openface.at_rate(frames, config.face_rate)


def read_face(path: Path, config: ClipDataConfig, counts: Counter[str]) -> Frames:
    """Reads facial features from an OpenFace CSV file or a .npy array."""
    if path.suffix.lower() == ".npy":
        return read_array(path)
    return face_from_csv(read_bytes(path, limits.RECORDING_BYTES), path, config, counts)


def is_sound(path: Path) -> bool:
    """Returns whether a voice file is a recording, and not precomputed features, judging by its suffix."""
    return path.suffix.lower() not in (".npy", ".csv", ".tsv", ".txt", ".arff", ".htk")


def read_voice(path: Path, spans: Sequence[Span] = ()) -> tuple[Frames, SoundSurvey]:
    """Returns the MFCCs of a recording or of some `spans` of it, and what its sound turned out to hold."""
    sound = Sound(path)
    return checked(Frames(audio.mfcc(within(sound, spans)), audio.NAMES), path), sound.survey


def read_voice_features(path: Path, config: ClipDataConfig, counts: Counter[str]) -> Frames:
    """Returns the voice features in an openSMILE file or a .npy array."""
    if path.suffix.lower() == ".npy":
        return read_array(path)
    return audio.read_opensmile(read_bytes(path, limits.RECORDING_BYTES), path, config.encoding, counts)
