"""Writes descriptions of faces from action units or blendshapes, as stage 1's targets where a corpus has none."""

import re

import numpy as np
from jaxtyping import Float

from pmlf_jax.data.faces.blendshapes import ACTION_UNITS
from pmlf_jax.data.features.frames import Frames

_ACTIONS = {
    1: "inner brow raise", 2: "outer brow raise", 4: "frown", 5: "eye widening", 6: "cheek raise", 7: "squint",
    9: "nose wrinkle", 10: "upper lip raise", 12: "smile", 14: "dimple", 15: "mouth droop", 17: "chin raise",
    20: "lip stretch", 23: "lip press", 25: "lip parting", 26: "jaw drop", 45: "blink",
}  # fmt: skip
_STRONG, _TREND = 1.5, 0.2  # These are thresholds on OpenFace's intensities, which run from 0 to 5.
_DIAGNOSES = re.compile(
    r"\b(?:depress(?:ion|ive)|depressed (?:patient|mood)|anxiety|schizo\w+|psychos[ie]s|psychotic|bipolar|disorder"
    r"|diagnos\w+|healthy control)|抑郁|焦虑症|焦虑障碍|精神分裂|双相|诊断",
    re.IGNORECASE,
)


def template(face: Frames) -> str:
    """Returns a description of a face clip: its two strongest actions, and the trend of the one that changes most.

    The description is empty if the features include no named action units.
    """
    units = intensities(face)
    if not units:
        return ""
    names = [_ACTIONS.get(unit, f"action unit {unit}") for unit in units]
    values = np.stack(list(units.values()), 1)
    mean = values.mean(0)
    shown = [k for k in sorted(np.argsort(-mean)[:2]) if mean[k] > 0]
    strongest = [f"a {'strong' if mean[k] >= _STRONG else 'slight'} {names[k]}" for k in shown]
    change = values[len(values) // 2 :].mean(0) - values[: max(len(values) // 2, 1)].mean(0)
    most_changed = np.abs(change).argmax()
    direction = "grows" if change[most_changed] > 0 else "fades"
    trend = f"The {names[most_changed]} {direction}." if abs(change[most_changed]) >= _TREND else ""
    return f"The face shows {' and '.join(strongest) or 'no expression'}. {trend}".strip()


def intensities(face: Frames) -> dict[int, Float[np.ndarray, "frames"]]:
    """Returns each action unit's intensity in the usable frames, by the unit's number.

    A blendshape's left and right sides are averaged, and multiplied by 5 to match OpenFace's range.
    """
    sides_by_unit: dict[int, list[np.ndarray]] = {}
    for name, values in zip(face.names, face.values[np.isfinite(face.values[:, 0])].T, strict=False):
        if unit := re.fullmatch(r"au(\d+)_r", name):
            sides_by_unit[int(unit[1])] = [values]
        elif number := ACTION_UNITS.get(name.removesuffix("left").removesuffix("right")):
            sides_by_unit.setdefault(number, []).append(5 * values)
    return {unit: np.mean(sides, 0) for unit, sides in sides_by_unit.items()}


def names_a_diagnosis(description: str) -> bool:
    """Returns whether a description mentions a diagnosis, which would leak the label into stage 1."""
    return bool(_DIAGNOSES.search(description))
