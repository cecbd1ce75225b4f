"""Finds the faces in a video's frames, and follows the 478 landmarks of each."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float
from PIL import Image

from pmlf_jax.data.faces.bundle import Bundle

Landmarks = Float[np.ndarray, "478 3"]  # The unit is pixels, y points down, and z points away from the camera.

_DETECTOR_SIDE, _CROP_SIDE = 128, 256
_MARGIN = 1.5
_EYE_CORNERS = [33, 263]
_LOWEST_CUTOFF, _CUTOFF_BY_SPEED, _SPEED_CUTOFF = 0.05, 80.0, 1.0


def _grid(cells: int, copies: int) -> Float[np.ndarray, "anchors 2"]:
    """Returns the centres of a square grid's cells as fractions of its side, each repeated `copies` times."""
    y, x = np.mgrid[:cells, :cells].reshape(2, -1)
    return (np.c_[x, y].repeat(copies, 0) + 0.5) / cells


_ANCHORS = np.vstack([_grid(16, 2), _grid(8, 6)])


class Square(NamedTuple):
    """A square region of a frame, in pixels, whose top edge is rotated by `angle` radians."""

    centre: Float[np.ndarray, "2"]
    side: float
    angle: float = 0.0

    @classmethod
    def around(cls, centre: np.ndarray, side: float, eyes: Float[np.ndarray, "2 2"]) -> "Square":
        """Returns the crop around a face, with a margin, rotated so that the eyes are level."""
        across, down = eyes[1] - eyes[0]
        return cls(centre, _MARGIN * side, math.atan2(down, across))

    @property
    def axes(self) -> Float[np.ndarray, "2 2"]:
        """The vectors along the square's top edge and left edge, as rows."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.side * np.array([[cos, sin], [-sin, cos]])

    def to_frame(self, fractions: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "points 2"]:
        """Converts points from fractions of the square's side to pixels of the frame."""
        return (fractions - 0.5) @ self.axes + self.centre[None]

    def holds(self, point: Float[np.ndarray, "2"]) -> bool:
        """Returns whether a point lies on the face that this crop surrounds."""
        return bool(np.linalg.norm(point - self.centre) < self.side / _MARGIN / 2)

    def pixels(self, image: Image.Image, side: int, repeat_edges: bool) -> Float[np.ndarray, "side side 3"]:
        """Returns the square's part of an image, resized to `side` pixels, with values from 0 to 1.

        What lies outside the image is black or, with `repeat_edges`, repeats the image's edge.
        """
        corners = self.to_frame(np.array([[0.0, 0.0], [0, 1], [1, 0], [1, 1]]))
        outside = math.ceil(max(-corners.min(), (corners - np.array([image.size])).max())) + 1
        if repeat_edges and outside > 0:
            image = Image.fromarray(np.pad(np.asarray(image), [(outside, outside)] * 2 + [(0, 0)], "edge"))
            corners += outside
        affine = np.c_[self.axes.T / side, corners[0]].ravel().tolist()
        crop = image.transform((side, side), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        return np.asarray(crop, np.float32) / 255


def extent(landmarks: Landmarks) -> tuple[Float[np.ndarray, "2"], float]:
    """Returns the centre and the longer side of the box around a face's landmarks."""
    low, high = landmarks[:, :2].min(0), landmarks[:, :2].max(0)
    return (low + high) / 2, (high - low).max()


def detect(bundle: Bundle, image: Image.Image) -> list[Square]:
    """Returns a crop for each face in an image, the largest first.

    Boxes that overlap are averaged, weighted by their scores.
    """
    whole = Square(np.array(image.size) / 2, max(image.size))
    rows, logits = bundle.detector(2 * whole.pixels(image, _DETECTOR_SIDE, repeat_edges=False) - 1)
    # Each box has its centre, its size, and six keypoints, of which the eyes come first.
    points = rows.reshape(-1, 8, 2) / _DETECTOR_SIDE
    points[:, [0, 2, 3]] += _ANCHORS[:, None]
    remaining = np.flatnonzero((logits >= 0) & (points[:, 1] > 0).all(1))
    faces = []
    while len(remaining):
        same_face = _overlap(points[remaining[logits[remaining].argmax()], :2], points[remaining, :2]) > 0.5
        centre, size, *eyes = np.average(
            points[remaining[same_face], :4], 0, scipy.special.expit(logits[remaining[same_face]])
        )
        centre, *eyes = whole.to_frame(np.array([centre, *eyes]))
        faces.append(Square.around(centre, size.max() * whole.side, np.array(eyes)))
        remaining = remaining[~same_face]
    return sorted(faces, key=lambda face: -face.side)


def _overlap(box: Float[np.ndarray, "2 2"], boxes: Float[np.ndarray, "boxes 2 2"]) -> Float[np.ndarray, "boxes"]:
    """Returns the intersection over union of one box with each of several. A box is a centre and a size."""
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


class _Followed(NamedTuple):
    """A face that is being followed: its smoothed landmarks, their filter, and the crop for the next frame."""

    landmarks: Landmarks
    smoothing: _OneEuro
    crop: Square

    def shift_to(self, landmarks: Landmarks | None) -> float:
        """Returns how many pixels the face has moved, if these are its next landmarks."""
        return math.inf if landmarks is None else math.dist(extent(landmarks)[0], self.crop.centre)


class Tracker:
    """Follows every face through one video's frames, which it is given in order.

    It searches each frame for new faces, so that a second person is known before the first one can be hidden.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._faces: list[_Followed] = []
        self._size = (0, 0)

    def __call__(self, seconds: float, image: Image.Image) -> list[Landmarks]:
        """Returns the smoothed landmarks of each face in the next frame."""
        earlier = self._faces if image.size == self._size else []
        self._faces, self._size = [], image.size
        found = [(face, self._landmarks(image, face.crop)) for face in earlier]
        # The crop of a face that is hidden may slide onto its neighbour, which then stays with the crop that it had.
        for face, landmarks in sorted(found, key=lambda pair: pair[0].shift_to(pair[1])):
            self._follow(seconds, landmarks, face.smoothing)
        for crop in detect(self._bundle, image):
            if not self._is_followed(crop):
                self._follow(seconds, self._landmarks(image, crop), None)
        return [face.landmarks for face in self._faces]

    def _follow(self, seconds: float, landmarks: Landmarks | None, smoothing: _OneEuro | None) -> None:
        """Adds the face with these landmarks to the frame's faces, unless there is none or it is among them already."""
        if landmarks is None:
            return
        crop = Square.around(*extent(landmarks), landmarks[_EYE_CORNERS, :2])
        if self._is_followed(crop):
            return
        if smoothing:
            self._faces.append(_Followed(smoothing(seconds, landmarks), smoothing, crop))
        else:
            self._faces.append(_Followed(landmarks, _OneEuro(seconds, landmarks), crop))

    def _is_followed(self, crop: Square) -> bool:
        """Returns whether a crop surrounds one of the faces that have been found in this frame."""
        return any(face.crop.holds(crop.centre) or crop.holds(face.crop.centre) for face in self._faces)

    def _landmarks(self, image: Image.Image, crop: Square) -> Landmarks | None:
        """Returns the landmarks of the face in a crop, in the frame's pixels, or None if the crop has no face."""
        points, presence, _ = self._bundle.landmarks(crop.pixels(image, _CROP_SIDE, repeat_edges=True))
        fractions = points.reshape(-1, 3) / _CROP_SIDE
        return np.c_[crop.to_frame(fractions[:, :2]), fractions[:, 2] * crop.side] if presence > 0 else None
