"""Writes each video's facial features to a CSV file in the cache, with a row for each sampled frame."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TextIO

from etils import epath

from pmlf_jax.data.faces import geometry
from pmlf_jax.data.faces.blendshapes import BLENDSHAPES, LANDMARKS
from pmlf_jax.data.faces.bundle import Bundle, bundle_hash
from pmlf_jax.data.faces.tracker import Tracker
from psych_core.errors import InputError
from psych_core.files.writing import write_json
from psych_core.media.video import SampledVideo
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.runtime.progress import bar

_FORMAT_VERSION = 1
_FEATURES = (*geometry.NAMES, *BLENDSHAPES)


class Track(NamedTuple):
    """The result of tracking a video: its CSV file, the number of frames with a face, and whether it ends early."""

    file: Path
    faces: int
    is_cut_off: bool

    def count_faults(self, video: Path, counts: Counter[str]) -> None:
        """Counts a video that has no face or is cut off, with a warning that names it only on the terminal."""
        if self.is_cut_off or not self.faces:
            fault = "cut off" if self.is_cut_off else "without a face"
            counts[f"videos {fault}"] += 1
            counts[f"Warning: {fault}, {video.parent.name}/{video.name}"] += 1


class FaceTracks:
    """The `Featurizer` that computes facial features from videos, at `rate` frames a second, and caches them.

    `model` is the path of a Face Landmarker bundle, or empty for Google's.
    """

    def __init__(self, model: str, rate: float) -> None:
        self._model = model
        self._rate = rate
        self.key = digest([_FORMAT_VERSION, bundle_hash(model), rate])
        self._local = threading.local()

    def __call__(self, videos: Iterable[Path]) -> list[Track | InputError]:
        """Returns each video's track, or the error that prevents reading it. Videos are tracked in parallel."""
        videos = list(videos)
        files = [cache_entry("faces", f"{file_digest(video)}-{self.key[:32]}.csv") for video in videos]
        uncached = {file: video for file, video in zip(files, videos, strict=True) if not _cached(file)}
        errors = self._extract_all(uncached) if uncached else {}
        return [_cached(file) or errors[file] for file in files]

    def _extract_all(self, videos: dict[Path, Path]) -> dict[Path, InputError]:
        """Tracks the videos, which are keyed by their CSV files, in threads, and returns the errors by file."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(cores, len(videos))
        Bundle(self._model)  # Loading the model first keeps its errors from being blamed on each video.
        errors = {}

        def extract(file: Path) -> None:
            if not hasattr(self._local, "bundle"):
                self._local.bundle = Bundle(self._model, cores // workers)
            try:
                self._extract(videos[file], file, self._local.bundle)
            except InputError as error:
                errors[file] = error

        with ThreadPoolExecutor(workers) as pool:
            list(bar("Faces", "video", pool.map(extract, videos), total=len(videos)))
        return errors

    def _extract(self, video: Path, file: Path, bundle: Bundle) -> None:
        """Writes one video's CSV file, and beside it a JSON file with its checksum and the rest of its `Track`."""
        frames, partial = SampledVideo(video, self._rate), file.with_suffix(f".{threading.get_native_id()}.partial")
        try:
            with partial.open("w") as rows:
                faces = _write_rows(frames, bundle, rows)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
        write_json(epath.Path(file.with_suffix(".json")), [file_digest(file), faces, frames.is_cut_off])


def _cached(file: Path) -> Track | None:
    """Returns the track that is cached in a CSV file, or None if it is missing or damaged."""
    try:
        checksum, faces, is_cut_off = json.loads(file.with_suffix(".json").read_bytes())
        return Track(file, faces, is_cut_off) if checksum == file_digest(file) else None
    except (OSError, TypeError, ValueError):
        return None


def _write_rows(frames: SampledVideo, bundle: Bundle, rows: TextIO) -> int:
    """Writes a CSV row of facial features for each frame, and returns the number of frames with a face.

    As in OpenFace, a frame without a face has zeros.
    """
    tracker, faces = Tracker(bundle), 0
    print("timestamp", "success", *_FEATURES, sep=",", file=rows)
    for seconds, image in frames:
        values = [0.0] * len(_FEATURES)
        landmarks = tracker(seconds, image)
        if landmarks is not None:
            faces += 1
            (scores,) = bundle.blendshapes(landmarks[LANDMARKS, :2])
            values = [*geometry.pose_and_gaze(landmarks, image.size, bundle.average_face), *scores[1:]]
        print(f"{seconds:.3f}", int(landmarks is not None), *(f"{value:.4f}" for value in values), sep=",", file=rows)
    return faces
