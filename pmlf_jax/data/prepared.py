"""Reads every clip once into a cached TFDS dataset, and reports together all the clips that cannot be read."""

import functools
import itertools
import json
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
from pmlf_jax.data.tasks import ONLY_TASK
from psych_core.config import DiarizeConfig, limits
from psych_core.data.account import Account
from psych_core.data.builder import CorpusBuilder
from psych_core.data.examples import check_identities
from psych_core.data.inspections import CUT_OFF
from psych_core.data.prepared import Log, Record, cache_key, note_recordings, open_prepared, origin_of
from psych_core.errors import Problems, require
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import bar

Forms = dict[tuple[int, tuple[str, ...]], list[str]]  # These are the rows that have each number and names of features.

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
            for name in ("task", "words", "description", "template", "face_names", "voice_names", "spans")
        },
    }


def frames_of(record: Record) -> dict[str, Float[np.ndarray, "frames features"]]:
    """Returns a record's frames in their original shape, for each modality that it has."""
    widths = zip(MODALITIES, record["widths"], strict=True)
    return {name: record[name].reshape(-1, width) for name, width in widths if width}


def open_clips(
    index: Index, config: ClipDataConfig, diarize: DiarizeConfig, path: str, account: Account
) -> tuple[Fingerprint, Any]:
    """Returns a corpus's fingerprint and its clip records, preparing it first if the cache lacks it.

    What the sources use, and what is found in their recordings, is entered in the account.
    """
    recordings = ((index.identities[source.example], filter(_is_recording, source.files)) for source in index.sources)
    note_recordings(origin_of(path, Fingerprint()), recordings)
    for source in index.sources:
        for item, use in source.uses:
            account.use(item, use, index.identities[source.example].id)
    problems, log = Problems(), Log()
    problems.messages += index.problems
    check_identities(index.identities, problems)
    files = [file for source in index.sources for file in source.files]
    records = functools.partial(_records, index, problems, log, {file: number for number, file in enumerate(files)})

    def describe(stamp: Callable[[Path], str]) -> Any:
        sources = [(source.example, source.content, list(map(stamp, source.files))) for source in index.sources]
        return index.source, index.identities, index.labels, sources, *index.scores

    with log.entered_in(account, files):
        if problems.messages:
            for _ in records():  # This raises at its end, and lists the recordings' problems too.
                pass
        fingerprint = Fingerprint.of(describe)
        origin = origin_of(path, fingerprint)
        return fingerprint, open_prepared(
            Clips, records, log, origin, fingerprint.content, cache_key(files, config, diarize)
        )


def _is_recording(file: Path) -> bool:
    """Returns whether a file is a raw recording, and not features, a document or an archive."""
    return is_sound(file) and file.suffix.lower() not in (".docx", ".gz", ".tgz", ".tar", ".zip")


def _records(index: Index, problems: Problems, log: Log, file_numbers: dict[Path, int]) -> Iterator[Record]:
    """Yields a record for each usable clip, and at the end raises one InputError that lists every problem.

    An example with a recording that is cut off gives no records at all.
    """
    forms: dict[str, Forms] = {name: {} for name in MODALITIES}
    clip_counts = Counter[int]()
    index.prepare()
    sources = enumerate(bar("Reading", "row", index.sources, delay=2))
    for example, numbered in itertools.groupby(sources, lambda pair: pair[1].example):
        records, name = [], index.identities[example].id
        for number, source in numbered:
            if clip_counts[example] > limits.CLIPS:  # The example has been refused for too many clips.
                continue
            with problems.at(source.place):
                for clip in source.read(log.counts):
                    log.inspections += [(file_numbers[file], inspection) for file, inspection in clip.inspections]
                    if any(inspection.is_cut_off for _, inspection in clip.inspections):
                        log.dropped[name] = CUT_OFF
                    elif usable := _usable(clip, source.place, forms):
                        records.append(_record(example, usable, log.counts) | {"source": number})
                        clip_counts[example] += 1
                        limits.check("the example", clip_counts[example], limits.CLIPS, "clips")
                    else:
                        log.counts["clips with nothing usable dropped"] += 1
        if name in log.dropped:
            clip_counts[example] = 0
        else:
            yield from records
    for name, modality_forms in forms.items():
        _check_alike(name, modality_forms, problems)
    may_be_empty = {source.example for source in index.sources if source.may_be_empty and clip_counts.total()}
    for example, identity in enumerate(index.identities if not problems.messages else []):
        with problems.at(identity.place):
            is_acceptable = clip_counts[example] or example in may_be_empty or index.may_be_empty
            require(is_acceptable, f"the id {identity.id[:40]} has no usable face, audio or text in any row.")
            if not clip_counts[example]:
                log.dropped.setdefault(identity.id, "its example has no face, sound or words")
    log.counts["examples left out"] = len(log.dropped)
    problems.check()
    if not clip_counts.total():  # A dataset cannot be empty, and a clip without content is never used.
        yield _record(0, Clip(ONLY_TASK, {}), log.counts) | {"source": -1}


def _usable(clip: Clip, place: str, forms: dict[str, Forms]) -> Clip | None:
    """Returns a clip without the modalities in which every frame failed, or None if nothing is left of it.

    The form of each remaining modality is noted in `forms`.
    """
    limits.check("the text", len(clip.words), limits.CHARACTERS, "characters")
    usable = {name: frames for name, frames in clip.frames.items() if np.isfinite(frames.values).any()}
    for name, frames in usable.items():
        forms[name].setdefault((frames.values.shape[1], frames.names), []).append(place)
    if clip.words:
        forms["text"].setdefault((0, ()), []).append(place)
    return clip._replace(frames=usable) if usable or clip.words else None


def _check_alike(modality: str, forms: Forms, problems: Problems) -> None:
    """Records a problem for each row whose features of a modality differ from those of most rows.

    Unnamed features are compatible with named ones of the same width.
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
        "spans": json.dumps(clip.spans),
        "words": clip.words,
        "description": "" if leaks_label or not face else clip.description,
        "template": template(face) if face else "",
        "face_names": ",".join(face.names) if face else "",
        "voice_names": ",".join(clip.frames["audio"].names) if "audio" in clip.frames else "",
    }
