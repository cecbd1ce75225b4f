"""Finds the largest face in a video's frames, and follows its 478 landmarks."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float
from PIL import Image

from pmlf_jax.data.faces.bundle import Bundle

Landmarks = Float[np.ndarray, "478 3"]  # In pixels, with y down and z away from the camera.

_DETECTOR_SIDE, _CROP_SIDE = 128, 256
_MARGIN = 1.5
_EYE_CORNERS = [33, 263]
_SECONDS_BETWEEN_SEARCHES = 1.0
_CLEARLY_LARGER = 1.15  # So that two faces of about one size do not take turns.
_LOWEST_CUTOFF, _CUTOFF_BY_SPEED, _SPEED_CUTOFF = 0.05, 80.0, 1.0


def _grid(cells: int, copies: int) -> Float[np.ndarray, "anchors 2"]:
    y, x = np.mgrid[:cells, :cells].reshape(2, -1)
    return (np.c_[x, y].repeat(copies, 0) + 0.5) / cells


_ANCHORS = np.vstack([_grid(16, 2), _grid(8, 6)])


class Square(NamedTuple):
    """A part of a frame, in pixels. Its top edge runs at `angle`."""

    centre: Float[np.ndarray, "2"]
    side: float
    angle: float = 0.0

    @classmethod
    def around(cls, centre: np.ndarray, side: float, eyes: Float[np.ndarray, "2 2"]) -> "Square":
        """The crop for a face, in which its eyes are level."""
        across, down = eyes[1] - eyes[0]
        return cls(centre, _MARGIN * side, math.atan2(down, across))

    @property
    def axes(self) -> Float[np.ndarray, "2 2"]:
        """Its top edge and its left edge, as rows."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.side * np.array([[cos, sin], [-sin, cos]])

    def to_frame(self, fractions: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "points 2"]:
        """From points given as fractions of its side."""
        return (fractions - 0.5) @ self.axes + self.centre[None]

    def holds(self, point: Float[np.ndarray, "2"]) -> bool:
        """Whether a point lies on the face in it."""
        return bool(np.linalg.norm(point - self.centre) < self.side / _MARGIN / 2)

    def pixels(self, image: Image.Image, side: int, repeat_edges: bool) -> Float[np.ndarray, "side side 3"]:
        """Its content, from 0 to 1. What lies outside the frame is black, or repeats the frame's edge."""
        corners = self.to_frame(np.array([[0.0, 0.0], [0, 1], [1, 0], [1, 1]]))
        outside = math.ceil(max(-corners.min(), (corners - np.array([image.size])).max())) + 1
        if repeat_edges and outside > 0:
            image = Image.fromarray(np.pad(np.asarray(image), [(outside, outside)] * 2 + [(0, 0)], "edge"))
            corners += outside
        affine = np.c_[self.axes.T / side, corners[0]].ravel().tolist()
        crop = image.transform((side, side), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        return np.asarray(crop, np.float32) / 255


def detect(bundle: Bundle, image: Image.Image) -> list[Square]:
    """Each face's crop, the largest first. Boxes that overlap are averaged by their scores."""
    whole = Square(np.array(image.size) / 2, max(image.size))
    rows, logits = bundle.detector(2 * whole.pixels(image, _DETECTOR_SIDE, repeat_edges=False) - 1)
    points = rows.reshape(-1, 8, 2) / _DETECTOR_SIDE  # The centre, the size, and six keypoints with the eyes first.
    points[:, [0, 2, 3]] += _ANCHORS[:, None]
    left = np.flatnonzero((logits >= 0) & (points[:, 1] > 0).all(1))
    faces = []
    while len(left):
        same = _overlap(points[left[logits[left].argmax()], :2], points[left, :2]) > 0.5
        centre, size, *eyes = np.average(points[left[same], :4], 0, scipy.special.expit(logits[left[same]]))
        centre, *eyes = whole.to_frame(np.array([centre, *eyes]))
        faces.append(Square.around(centre, size.max() * whole.side, np.array(eyes)))
        left = left[~same]
    return sorted(faces, key=lambda face: -face.side)


def _overlap(box: Float[np.ndarray, "2 2"], boxes: Float[np.ndarray, "boxes 2 2"]) -> Float[np.ndarray, "boxes"]:
    """Intersection over union, of boxes given as a centre and a size."""
    low = np.maximum(box[None, 0] - box[None, 1] / 2, boxes[:, 0] - boxes[:, 1] / 2)
    high = np.minimum(box[None, 0] + box[None, 1] / 2, boxes[:, 0] + boxes[:, 1] / 2)
    shared = (high - low).clip(0).prod(1)
    return shared / (box[1].prod() + boxes[:, 1].prod(1) - shared)


class _OneEuro:
    """Smooths landmarks that stand still, and hardly delays those that move (Casiez et al., 2012)."""

    def __init__(self, seconds: float, landmarks: Landmarks) -> None:
        self._seconds = seconds
        self._raw = self._smooth = landmarks
        self._speed = np.zeros_like(landmarks)

    def __call__(self, seconds: float, landmarks: Landmarks) -> Landmarks:
        step = seconds - self._seconds

        def towards(old: np.ndarray, new: np.ndarray, cutoff: np.ndarray | float) -> np.ndarray:
            return old + (new - old) / (1 + 1 / (2 * np.pi * cutoff * step))

        size = np.ptp(landmarks[:, :2], axis=0).mean()
        self._speed = towards(self._speed, (landmarks - self._raw) / size / step, _SPEED_CUTOFF)
        self._smooth = towards(self._smooth, landmarks, _LOWEST_CUTOFF + _CUTOFF_BY_SPEED * np.abs(self._speed))
        self._seconds, self._raw = seconds, landmarks
        return self._smooth


class Tracker:
    """Takes one video's frames in turn. It searches when the face is lost, and once a second for a larger one."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._crop: Square | None = None
        self._filter: _OneEuro | None = None
        self._searched = 0.0

    def __call__(self, seconds: float, image: Image.Image) -> Landmarks | None:
        if self._crop and seconds - self._searched >= _SECONDS_BETWEEN_SEARCHES:
            self._searched = seconds
            if self._is_outdone(self._crop, detect(self._bundle, image)):
                self._crop = None
        landmarks = self._landmarks(image, self._crop) if self._crop else None
        if landmarks is None:
            self._crop, self._filter, self._searched = None, None, seconds
            found = (self._landmarks(image, face) for face in detect(self._bundle, image))
            landmarks = next((one for one in found if one is not None), None)
        if landmarks is None:
            return None
        low, high = landmarks[:, :2].min(0), landmarks[:, :2].max(0)
        self._crop = Square.around((low + high) / 2, (high - low).max(), landmarks[_EYE_CORNERS, :2])
        if self._filter:
            return self._filter(seconds, landmarks)
        self._filter = _OneEuro(seconds, landmarks)
        return landmarks

    @staticmethod
    def _is_outdone(crop: Square, faces: list[Square]) -> bool:
        own = next((face for face in faces if crop.holds(face.centre)), crop)
        return bool(faces) and faces[0].side > _CLEARLY_LARGER * own.side

    def _landmarks(self, image: Image.Image, crop: Square) -> Landmarks | None:
        points, presence, _ = self._bundle.landmarks(crop.pixels(image, _CROP_SIDE, repeat_edges=True))
        fractions = points.reshape(-1, 3) / _CROP_SIDE
        return np.c_[crop.to_frame(fractions[:, :2]), fractions[:, 2] * crop.side] if presence > 0 else None
