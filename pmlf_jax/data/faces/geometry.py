"""Estimates the head's pose and the gaze from facial landmarks, in OpenFace's units and signs."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from pmlf_jax.data.faces.bundle import AverageFace
from pmlf_jax.data.faces.tracker import Landmarks

NAMES = ("pose_Tx", "pose_Ty", "pose_Tz", "pose_Rx", "pose_Ry", "pose_Rz", "gaze_angle_x", "gaze_angle_y")
_IRISES, _EYE_CORNERS = [468, 473], [33, 133, 263, 362]
_EYEBALL_RADIUS = 12.0  # The radius is in millimetres.


def pose_and_gaze(landmarks: Landmarks, size: tuple[int, int], average: AverageFace) -> Float[np.ndarray, "8"]:
    """Returns the head's position and rotation and the gaze angles, in the order of `NAMES`.

    The units are millimetres and radians. Positive angles are a nod down, a turn to the picture's left and a clockwise
    tilt, and a look to the picture's right and down. As in OpenFace, the focal length is guessed from `size`, the
    frame's width and height.
    """
    focal = 500 * (size[0] / 640 + size[1] / 480) / 2
    model, observed = (x - average.weights[None] @ x for x in (average.points, landmarks[average.landmarks]))
    pixels_per_mm = np.sqrt(average.weights @ (observed**2).sum(1) / (average.weights @ (model**2).sum(1)))
    depth = (focal + landmarks[:, 2:]) / pixels_per_mm
    points = np.hstack([(landmarks[:, :2] - np.array([size]) / 2) * depth / focal, depth])

    position = average.weights @ points[average.landmarks]
    rotation = Rotation.align_vectors(points[average.landmarks] - position[None], model, average.weights)[0]

    shift = rotation.inv().apply(points[_IRISES].mean(0) - points[_EYE_CORNERS].mean(0))
    sideways = (shift[:2] / _EYEBALL_RADIUS).clip(-0.7, 0.7)
    gaze = rotation.apply([*sideways, -np.sqrt(1 - sideways @ sideways)])
    return np.concatenate([position, rotation.as_euler("XYZ"), np.arctan2(gaze[:2], -gaze[2])])
