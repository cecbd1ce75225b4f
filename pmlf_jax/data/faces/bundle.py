"""Loads the Face Landmarker's bundle, which holds three LiteRT networks and the shape of an average face."""

import hashlib
import urllib.request
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from google.protobuf import empty_pb2, unknown_fields
from jaxtyping import Float, Int

from psych_core.errors import InputError, import_extra, require
from psych_core.files.reading import existing
from psych_core.files.writing import write_whole
from psych_core.runtime.cache import cache_folder, file_digest
from psych_core.runtime.progress import say

ADDRESS = (
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task"
)
SHA256 = "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff"
_NETWORKS = ("face_detector.tflite", "face_landmarks_detector.tflite", "face_blendshapes.tflite")
_GEOMETRY = "geometry_pipeline_metadata_landmarks.binarypb"


class AverageFace(NamedTuple):
    """The landmarks of an average face that expressions hardly move, from which the head's pose is estimated.

    Attributes:
        landmarks: The numbers of those landmarks.
        points: Their positions in millimetres, with x to the right, y down and z away from the camera.
        weights: Their weights in the estimate, which sum to 1.
    """

    landmarks: Int[np.ndarray, "rigid"]
    points: Float[np.ndarray, "rigid 3"]
    weights: Float[np.ndarray, "rigid"]


class Network:
    """A LiteRT model with one input. It serves one thread at a time."""

    def __init__(self, content: bytes, threads: int) -> None:
        litert = import_extra("ai_edge_litert.interpreter", "face")
        self._interpreter = litert.Interpreter(model_content=content, num_threads=threads)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, inputs[None].astype(np.float32, copy=False))
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output).squeeze() for output in self._outputs]


class Bundle:
    """The networks and the average face of the Face Landmarker bundle at `path`, or else of the official one."""

    def __init__(self, path: str = "", threads: int = 1) -> None:
        import_extra("ai_edge_litert", "face")
        file = existing(path, "face_model") if path else official_bundle()
        try:
            with zipfile.ZipFile(file) as archive:
                self.detector, self.landmarks, self.blendshapes = (
                    Network(archive.read(name), threads) for name in _NETWORKS
                )
                self.average_face = _average_face(archive.read(_GEOMETRY))
        except (zipfile.BadZipFile, KeyError, OSError, ValueError):
            raise InputError(f"face_model: {file} is not a Face Landmarker bundle with blendshapes.") from None


def bundle_hash(path: str) -> str:
    """Returns the hash of the bundle at `path`, or, for an empty path, of the official one without fetching it."""
    require(not path or existing(path, "face_model").is_file(), f"face_model: {path} is not a file.")
    return file_digest(existing(path, "face_model")) if path else SHA256


def official_bundle() -> Path:
    """Returns the path of Google's bundle in the cache, downloading it first if it is missing or damaged."""
    path = cache_folder("faces") / "face_landmarker.task"
    if path.exists() and file_digest(path) == SHA256:
        return path
    say(f"Downloading the face model, once, from {ADDRESS}.")
    advice = f"Fetch {ADDRESS} yourself, and name the file in face_model."
    try:
        with urllib.request.urlopen(ADDRESS, timeout=30) as reply:
            content = reply.read()
    except OSError as error:
        raise InputError(f"The face model could not be downloaded ({error}). {advice}") from None
    require(hashlib.sha256(content).hexdigest() == SHA256, f"The downloaded face model has another hash. {advice}")
    write_whole(epath.Path(path), content)
    return path


def _average_face(content: bytes) -> AverageFace:
    """Parses the average face from the bundle's geometry file, which is a protocol buffer.

    Field 1 is a mesh with x, y, z, u, v for each vertex, in centimetres. Field 2 lists landmarks with weights.
    """
    (mesh,) = _fields(content, 1)
    vertices = _floats(_fields(mesh, 3)).reshape(-1, 5)[:, :3] * np.array([[10, -10, -10]])
    rigid = _fields(content, 2)
    landmarks = np.array([_fields(entry, 1)[0] for entry in rigid])
    weights = _floats([_fields(entry, 2)[0] for entry in rigid])
    return AverageFace(landmarks, vertices[landmarks], weights / weights.sum())


def _fields(message: bytes, number: int) -> list[Any]:
    """Returns the values of one numbered field of a protocol buffer, which is read without its schema."""
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


def _floats(bits: list[int]) -> Float[np.ndarray, "values"]:
    """Reinterprets 32-bit integers as the floats that have the same bits."""
    return np.array(bits, np.uint32).view(np.float32)
