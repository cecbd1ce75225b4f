"""Writes each video's facial features to a CSV file in the cache, with a row for each sampled frame."""

import contextlib
import json
import os
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from etils import epath
from jaxtyping import Float

from pmlf_jax.data.faces import geometry
from pmlf_jax.data.faces.blendshapes import BLENDSHAPES, LANDMARKS
from pmlf_jax.data.faces.bundle import Bundle, bundle_hash
from pmlf_jax.data.faces.people import Sighting, one_persons_faces
from pmlf_jax.data.faces.tracker import Landmarks, Tracker, extent
from psych_core.errors import InputError
from psych_core.files.writing import write_json
from psych_core.media.video import PictureSurvey, SampledVideo, playing
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.runtime.progress import bar

_FEATURES_VERSION = 1  # This is part of a run folder's identity. Raise it only if the features change their meaning.
_FORMAT_VERSION = 2  # This is part of the cached files' names. Raise it to have every video tracked again.
_FEATURES = (*geometry.NAMES, *BLENDSHAPES)


class Track(NamedTuple):
    """The result of tracking one person's face through a video.

    Attributes:
        file: The CSV file of the features.
        frames: The number of frames that were sampled, each of which has a row in the file.
        frames_with_face: The number of those frames that show the person's face.
        most_faces: The most faces that were seen at once.
        survey: What was found when the video's picture was read.
    """

    file: Path
    frames: int
    frames_with_face: int
    most_faces: int
    survey: PictureSurvey


class FaceTracks:
    """The `Featurizer` that computes facial features from videos, at `rate` frames a second, and caches them.

    `model` is the path of a Face Landmarker bundle, or empty for Google's.
    """

    def __init__(self, model: str, rate: float) -> None:
        self._model = model
        self._rate = rate
        self.key = digest([_FEATURES_VERSION, bundle_hash(model), rate])
        self._local = threading.local()

    def __call__(self, videos: Iterable[Path]) -> list[Track | InputError]:
        """Returns each video's track, or the error that prevents reading it. Videos are tracked in parallel."""
        videos = list(videos)
        version = digest([_FORMAT_VERSION, self.key])[:32]
        files = [cache_entry("faces", f"{file_digest(video)}-{version}.csv") for video in videos]
        uncached = {file: video for file, video in zip(files, videos, strict=True) if not _cached(file)}
        errors = self._extract_all(uncached) if uncached else {}
        return [_cached(file) or errors[file] for file in files]

    def _extract_all(self, videos: dict[Path, Path]) -> dict[Path, InputError]:
        """Tracks the videos, which are keyed by their CSV files, in threads, and returns the errors by file."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(cores, len(videos))
        if any(map(_may_have_a_picture, videos.values())):
            Bundle(self._model)  # Loading the model first keeps its errors from being blamed on each video.
        errors = {}

        def extract(file: Path) -> None:
            if not hasattr(self._local, "bundle") and _may_have_a_picture(videos[file]):
                self._local.bundle = Bundle(self._model, cores // workers)
            try:
                self._extract(videos[file], file, getattr(self._local, "bundle", None))
            except InputError as error:
                errors[file] = error

        with ThreadPoolExecutor(workers) as pool:
            list(bar("Faces", "video", pool.map(extract, videos), total=len(videos)))
        return errors

    def _extract(self, video: Path, file: Path, bundle: Bundle | None) -> None:
        """Writes one video's CSV file, and beside it a JSON file with its checksum and the rest of its `Track`."""
        frames, partial = SampledVideo(video, self._rate), file.with_suffix(f".{threading.get_native_id()}.partial")
        try:
            with partial.open("w") as rows:
                tallies = _write_rows(frames, bundle, rows)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
        write_json(epath.Path(file.with_suffix(".json")), [file_digest(file), *tallies, list(frames.survey)])


def _may_have_a_picture(video: Path) -> bool:
    """Tells whether a file needs the face model. A browser saves sound alone as WebM, which needs none."""
    with contextlib.suppress(InputError), playing(video) as playback:
        return playback is not None
    return False


def _cached(file: Path) -> Track | None:
    """Returns the track that is cached in a CSV file, or None if it is missing or damaged."""
    try:
        checksum, frames, frames_with_face, most_faces, survey = json.loads(file.with_suffix(".json").read_bytes())
        track = Track(file, frames, frames_with_face, most_faces, PictureSurvey(*survey))
        return track if checksum == file_digest(file) else None
    except (OSError, TypeError, ValueError):
        return None


def _write_rows(frames: SampledVideo, bundle: Bundle | None, rows: TextIO) -> tuple[int, int, int]:
    """Writes a CSV row of one person's facial features for each frame. As in OpenFace, a frame without them has zeros.

    Returns the number of frames, the number of those with the person's face, and the most faces in one frame.
    """
    tracker = Tracker(bundle) if bundle else None
    times, sightings, features = [], [], []
    for seconds, image in frames:
        assert bundle and tracker  # Only a file without a picture comes without them.
        faces = tracker(seconds, image)
        times.append(seconds)
        sightings.append([_sighting(landmarks, image.size) for landmarks in faces])
        features.append([_features(landmarks, image.size, bundle) for landmarks in faces])
    chosen = one_persons_faces(sightings)
    print("timestamp", "success", *_FEATURES, sep=",", file=rows)
    for seconds, of_each_face, face in zip(times, features, chosen, strict=True):
        values = np.zeros(len(_FEATURES)) if face is None else of_each_face[face]
        print(f"{seconds:.3f}", int(face is not None), *(f"{value:.4f}" for value in values), sep=",", file=rows)
    return len(times), len(chosen) - chosen.count(None), max(map(len, sightings), default=0)


def _sighting(landmarks: Landmarks, size: tuple[int, int]) -> Sighting:
    """Returns a face's place and size as fractions of the picture's longer side, which may change within a video."""
    centre, side = extent(landmarks)
    x, y = (centre - np.array(size) / 2) / max(size)
    return Sighting(x, y, side / max(size))


def _features(landmarks: Landmarks, size: tuple[int, int], bundle: Bundle) -> Float[np.ndarray, "features"]:
    """Returns a face's pose, gaze and blendshapes, in the order of the CSV file's columns."""
    (scores,) = bundle.blendshapes(landmarks[LANDMARKS, :2])
    return np.concatenate([geometry.pose_and_gaze(landmarks, size, bundle.average_face), scores[1:]])
