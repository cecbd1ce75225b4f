"""Measures blinking, movement, gaze, smiling and expressiveness in a clip's facial features."""

import numpy as np
import pandas as pd
from etils import epy

from pmlf_jax.data.features.descriptions import intensities
from pmlf_jax.data.features.frames import Frames

with epy.lazy_imports():
    from scipy import signal

_BLINK, _SMILE = 45, 12
_BLINK_RISE, _LEAST_SMILE = 0.75, 1.0  # These are intensities, which run from 0 to 5.
_LEAST_BLINK_RATE = 8.0  # With fewer frames a second, a blink falls between them.
_ROTATIONS, _GAZE = ["pose_rx", "pose_ry", "pose_rz"], ["gaze_angle_x", "gaze_angle_y"]


def face_measures(face: Frames, rate: float) -> dict[str, float]:
    """Returns the measures that a clip's named features allow. It has `rate` frames a second."""
    frames = pd.DataFrame(face.values, columns=list(face.names), dtype=float)
    if len(frames.dropna()) < 2:
        return {}
    measures, units = {}, intensities(face)
    if _BLINK in units and rate >= _LEAST_BLINK_RATE:
        blinks, _ = signal.find_peaks(units[_BLINK], prominence=_BLINK_RISE)
        measures["blinks_per_minute"] = len(blinks) * 60 * rate / len(units[_BLINK])
    if set(_ROTATIONS) <= set(frames):
        steps = np.square(frames[_ROTATIONS].diff()).sum(axis=1, skipna=False) ** 0.5
        measures["head_speed_deg_s"] = float(np.degrees(steps.mean()) * rate)
    if set(_GAZE) <= set(frames):
        measures["gaze_sd_deg"] = float(np.degrees(frames[_GAZE].var(ddof=0).sum() ** 0.5))
    if _SMILE in units:
        measures["smile_share"] = float((units[_SMILE] >= _LEAST_SMILE).mean())
    if units.keys() - {_BLINK}:
        measures["expressiveness"] = float(np.mean([units[unit].std() for unit in units.keys() - {_BLINK}]))
    return measures
