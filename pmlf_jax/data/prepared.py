"""Reads every clip once into a cached TFDS dataset, and reports together all the clips that cannot be read."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import Float

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, Index, is_sound
from pmlf_jax.data.features.descriptions import names_a_diagnosis, template
from pmlf_jax.data.paradigm import MODALITIES
from psych_core.config import limits
from psych_core.data.examples import check_identities
from psych_core.data.prepared import CorpusBuilder, Record, cache_key, note_recordings, open_prepared, origin_of
from psych_core.errors import Problems, require
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import bar

_FLOATS = tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding=tfds.features.Encoding.BYTES)


class Clips(CorpusBuilder):
    """The TFDS builder of any PMLF corpus, with one record for each clip.

    Frames are stored flattened, and `widths` has each modality's number of features, to restore their shape.
    """

    FEATURES: ClassVar[dict[str, Any]] = {
        "example": np.int64,
        "source": np.int64,
        "stage_1_only": np.int64,
        "widths": tfds.features.Tensor(shape=(len(MODALITIES),), dtype=np.int64),
        **dict.fromkeys(MODALITIES, _FLOATS),
        **{
            name: tfds.features.Text()
            for name in ("task", "words", "description", "template", "face_names", "voice_names")
        },
    }


def frames_of(record: Record) -> dict[str, Float[np.ndarray, "frames features"]]:
    """Returns a record's frames in their original shape, for each modality that it has."""
    widths = zip(MODALITIES, record["widths"], strict=True)
    return {name: record[name].reshape(-1, width) for name, width in widths if width}


def open_clips(index: Index, config: ClipDataConfig, path: str) -> tuple[Fingerprint, Any, Counter[str]]:
    """Returns a corpus's fingerprint, its clip records and its counts, preparing it first if the cache lacks it."""
    recordings = ((index.identities[source.example], filter(_is_recording, source.files)) for source in index.sources)
    note_recordings(origin_of(path, Fingerprint()), recordings)
    problems = Problems()
    problems.messages += index.problems
    check_identities(index.identities, problems)
    records = functools.partial(_records, index, problems)
    if problems.messages:
        for _ in records(Counter()):  # This raises at its end, and lists the recordings' problems too.
            pass

    def describe(stamp: Callable[[Path], str]) -> Any:
        sources = [(source.example, source.content, list(map(stamp, source.files))) for source in index.sources]
        return index.source, index.identities, index.labels, sources, *index.scores

    fingerprint = Fingerprint.of(describe)
    files = (file for source in index.sources for file in source.files)
    origin = origin_of(path, fingerprint)
    return fingerprint, *open_prepared(Clips, records, origin, fingerprint.content, cache_key(files, config))


def _is_recording(file: Path) -> bool:
    """Returns whether a file is a raw recording, and not features, a document or an archive."""
    return is_sound(file) and file.suffix.lower() not in (".docx", ".gz", ".tgz", ".tar", ".zip")


def _records(index: Index, problems: Problems, counts: Counter[str]) -> Iterator[Record]:
    """Yields a record for each usable clip, and at the end raises one InputError that lists every problem."""
    forms: dict[str, dict[tuple[int, tuple[str, ...]], list[str]]] = {name: {} for name in MODALITIES}
    clips = Counter[int]()
    index.prepare()
    for number, source in enumerate(bar("Reading", "row", index.sources, delay=2)):
        if clips[source.example] > limits.CLIPS:  # The example has been refused for too many clips.
            continue
        with problems.at(source.place):
            for clip in source.read(counts):
                limits.check("the text", len(clip.words), limits.CHARACTERS, "characters")
                usable = {name: frames for name, frames in clip.frames.items() if np.isfinite(frames.values).any()}
                for name, frames in usable.items():
                    forms[name].setdefault((frames.values.shape[1], frames.names), []).append(source.place)
                if clip.words:
                    forms["text"].setdefault((0, ()), []).append(source.place)
                if usable or clip.words:
                    yield _record(source.example, clip._replace(frames=usable), counts) | {"source": number}
                    clips[source.example] += 1
                    limits.check("the example", clips[source.example], limits.CLIPS, "clips")
                else:
                    counts["clips with nothing usable dropped"] += 1
    for name, modality_forms in forms.items():
        _check_alike(name, modality_forms, problems)
    may_be_empty = {source.example for source in index.sources if source.may_be_empty and clips.total()}
    for example, identity in enumerate(index.identities if not problems.messages else []):
        with problems.at(identity.place):
            is_acceptable = clips[example] or example in may_be_empty
            require(is_acceptable, f"the id {identity.id[:40]} has no face, audio or text in any row.")
            counts["examples with nothing usable left out"] += not clips[example]
    problems.check()


def _check_alike(modality: str, forms: dict[tuple[int, tuple[str, ...]], list[str]], problems: Problems) -> None:
    """Records a problem for each row whose features of a modality differ from those of most rows.

    `forms` maps a number of features and their names to the rows that have them. Unnamed features are compatible with
    named ones of the same width.
    """
    commonest = sorted(forms, key=lambda form: (-len(forms[form]), not form[1]))
    for width, names in commonest[1:]:
        usual_width, usual_names = commonest[0]
        for place in dict.fromkeys(forms[width, names]):
            with problems.at(place):
                require(width and usual_width, "text is words in some rows and embeddings in others.")
                require(width == usual_width, f"{modality} has {width} features, where most rows have {usual_width}.")
                require(not (names and usual_names), f"{modality} has other columns than most rows.")


def _record(example: int, clip: Clip, counts: Counter[str]) -> Record:
    """Returns the TFDS record of a clip. A description that names a diagnosis is dropped and counted."""
    face, leaks_label = clip.frames.get("face"), names_a_diagnosis(clip.description)
    for name in clip.frames.keys() - {"face"}:
        counts[f"{name} frames with a missing value masked"] += int(np.isnan(clip.frames[name].values[:, 0]).sum())
    counts["descriptions that name a diagnosis dropped"] += leaks_label
    values = {
        name: clip.frames[name].values if name in clip.frames else np.zeros((0, 0), np.float32) for name in MODALITIES
    }
    return {name: frames.ravel() for name, frames in values.items()} | {
        "example": example,
        "stage_1_only": int(clip.stage_1_only),
        "widths": np.array([frames.shape[1] for frames in values.values()]),
        "task": clip.task,
        "words": clip.words,
        "description": "" if leaks_label or not face else clip.description,
        "template": template(face) if face else "",
        "face_names": ",".join(face.names) if face else "",
        "voice_names": ",".join(clip.frames["audio"].names) if "audio" in clip.frames else "",
    }
