"""Reads OpenFace 2's CSV files (Baltrusaitis et al., 2018), and ours, which have blendshapes for action units."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pmlf_jax.data.faces.blendshapes import BLENDSHAPES
from pmlf_jax.data.faces.people import Sighting, one_persons_faces
from pmlf_jax.data.features.frames import Frames, checked, read_numbers, short_name
from psych_core.errors import InputError, require

GROUPS = {
    "landmarks": r"[xy]_\d+",
    "pose": r"pose_[tr][xyz]",
    "gaze": r"gaze_(?:[01]_[xyz]|angle_[xy])",
    "action_units": "|".join([r"au\d+_[rc]", *map(str.lower, BLENDSHAPES)]),
    "eye_landmarks": r"eye_lmk_[xy]_\d+",
    "landmarks_3d": r"[xyz]_\d+_3d",
    "shape": r"p_\w+",
}
# Times that imply more frames a second than this are not real: OpenFace counts milliseconds if it cannot tell the rate.
_FASTEST_CAMERA = 500
_FACE_WIDTH = 150.0  # The width is in millimetres.
_VERSION_3 = ("action_units", "gaze_yaw", "face_detection")
_PY_FEAT = r"facescore|facerect\w+|au\d+"
_HEADING = re.compile("|".join([*GROUPS.values(), *_VERSION_3, _PY_FEAT, "success"]))
_NOT_FEATURES = r"frame|face|face_id|timestamp|confidence|success|eye_lmk_[xyz]_\d+_3d"


def read_openface(
    content: bytes,
    name: str | Path,
    groups: Sequence[str],
    counts: Counter[str],
    min_confidence: float = 0.7,
    encoding: str = "utf-8",
) -> Frames:
    """Parses the bytes of an OpenFace CSV file into frames, with a row of NaN for each failed frame.

    Args:
        content: The file's bytes.
        name: The file's name, for messages.
        groups: The keys of `GROUPS` whose columns are read, if the file has them. They are ordered by name.
        counts: A counter to which masked frames, dropped rows and the like are added.
        min_confidence: The tracking confidence below which a frame counts as failed.
        encoding: The file's text encoding.
    """
    table = read_numbers(content, name, encoding, lambda heading: bool(_HEADING.fullmatch(heading)), counts)
    if table is None:
        raise InputError(f"{name} has none of OpenFace's columns. Save other features as a .npy array.")
    require(not table.columns.isin(_VERSION_3).any(), f"{name} is from OpenFace 3.0; only OpenFace 2's format is read.")
    require(
        not table.columns.str.fullmatch(_PY_FEAT).any(),
        f"{name} has Py-Feat's columns; only OpenFace 2's format is read. Save other features as a .npy array.",
    )
    table = table.set_axis(_with_3d_marked(table.columns), axis=1)
    if "gaze_1_z" not in table:  # Some versions of OpenFace misname this column.
        table = table.rename(columns={"gaze_2_z": "gaze_1_z"})
    is_openface_column = table.columns.str.fullmatch("|".join([*GROUPS.values(), _NOT_FEATURES]))
    foreign = table.columns[~is_openface_column].tolist()
    if foreign:
        counts[f"face files with columns that are not OpenFace's, left out ({', '.join(foreign[:3])[:60]})"] += 1
    names = sorted(column for column in table if any(re.fullmatch(GROUPS[group], column) for group in groups))
    require(names, f"{name} has no column of data.face_groups ({', '.join(groups)}).")
    require(table.columns.is_unique, f"{name}: two columns have the same name.")

    failed = table[names].isna().any(axis=1) | (table.get("success", 1) != 1)
    failed |= table.get("confidence", 1) < min_confidence
    table = _with_continuing_times(table, counts)
    moment = table.filter(["frame", "timestamp"])  # Some files give every frame the number 0.
    if "face" in table and moment.empty:  # For an image, there is a row for each face, numbered from 0.
        moment = (table.face == 0).cumsum().to_frame("image")
    if not table.filter(["face_id", "face"]).empty and moment.dropna().duplicated().any():
        is_the_persons = _one_persons_rows(table, moment, failed, name)
        counts[f"Warning: with several faces, of which one is followed, {short_name(name)}"] += 1
        # A frame without the person keeps one row, which is masked.
        ranked = moment.assign(is_anothers=~is_the_persons).dropna()
        rows = ranked.sort_values(list(ranked)).drop_duplicates(list(moment)).index
        counts["rows of a second face in the frame dropped"] += len(table) - len(rows)
        table, failed = table.loc[rows], (failed | ~is_the_persons)[rows]
    counts["failed face frames masked"] += int(failed.sum())
    values = np.where(failed.to_numpy()[:, None], np.nan, table[names].to_numpy(float))
    seconds = table.timestamp.ffill().fillna(0).to_numpy(float) if "timestamp" in table else None
    return checked(Frames(values, tuple(names), seconds), name)


def at_rate(frames: Frames, rate: float) -> Frames:
    """Averages the usable frames of each 1/`rate` of a second. Frames without real times stay as they are."""
    if frames.seconds is None or np.ptp(frames.seconds) * _FASTEST_CAMERA < len(frames.seconds) - 1:
        return frames._replace(seconds=None)
    means = pd.DataFrame(frames.values).groupby(np.floor(frames.seconds * rate + 1e-6)).mean()
    return Frames(means.to_numpy(np.float32), frames.names, means.index.to_numpy() / rate)


def _with_continuing_times(table: pd.DataFrame, counts: Counter[str]) -> pd.DataFrame:
    """Returns the table with frame numbers and times that keep rising where several files were joined end to end."""
    moment = table.filter(["frame", "timestamp"]).ffill()
    if moment.empty:
        return table
    change = moment.diff()
    same_face = table["face_id"].diff() == 0 if "face_id" in table else False
    restarts = (change < 0).any(axis=1) | ((change == 0).all(axis=1) & same_face)
    # Rows that are merely out of order go back at every other step, and seldom to the start.
    restarts &= (moment <= moment.min() + 2 * change[change > 0].median().fillna(0)).all(axis=1)
    counts["face files that were joined from several"] += bool(restarts.any())
    steps = change[change > 0].median().fillna({"frame": 1, "timestamp": 0})
    offsets = (steps - change).where(restarts, 0, axis=0).cumsum()
    return table.assign(**{name: table[name] + offsets[name] for name in moment})


def _with_3d_marked(headings: pd.Index) -> list[str]:
    """Returns OpenFace's lower-cased headings with `_3d` appended to those of the 3-D landmarks.

    OpenFace tells `x_0` from the 3-D `X_0` by case alone. The 3-D column is the later one, and comes with `Z_0`.
    """
    is_3d = headings.str.fullmatch(r"(?:eye_lmk_)?[xyz]_\d+") & ~headings.duplicated(keep="last")
    has_z = [re.sub(r"[xy](?=_\d)", "z", heading) in headings for heading in headings]
    return [f"{heading}_3d" if mark else heading for heading, mark in zip(headings, is_3d & has_z, strict=True)]


def _one_persons_rows(table: pd.DataFrame, moment: pd.DataFrame, failed: pd.Series, name: str | Path) -> pd.Series:
    """Returns whether each row has the face of the person who is used, in a file with several faces in a frame.

    OpenFace's `face_id` is not used, because a number that has become free goes to the next face that is found.
    """
    places = _places(table, name).assign(is_usable=~failed, frame=moment.groupby(list(moment)).ngroup())
    places = places[(table.get("success", 1) == 1) & (places["size"] > 0)].dropna()
    rows_by_frame: dict[int, list[int]] = defaultdict(list)
    sightings_by_frame: dict[int, list[Sighting]] = defaultdict(list)
    for row, x, y, size, is_usable, frame in places.sort_values(
        ["frame", "size"], ascending=[True, False]
    ).itertuples():
        rows_by_frame[frame].append(row)
        sightings_by_frame[frame].append(Sighting(x, y, size, is_usable))
    faces = one_persons_faces(list(sightings_by_frame.values()))
    chosen = [rows[face] for rows, face in zip(rows_by_frame.values(), faces, strict=True) if face is not None]
    return pd.Series(table.index.isin(chosen), table.index)


def _places(table: pd.DataFrame, name: str | Path) -> pd.DataFrame:
    """Returns the place and size in the picture of each row's face, from the head's position or else the landmarks."""
    if "pose_tz" in table:
        depth = table.pose_tz.where(table.pose_tz > 0)
        x, y = table.get("pose_tx", 0) / depth, table.get("pose_ty", 0) / depth
        return pd.DataFrame({"x": x, "y": y, "size": _FACE_WIDTH / depth})
    across, down = table.filter(regex=r"^x_\d+$"), table.filter(regex=r"^y_\d+$")
    require(
        across.shape[1] > 1 and down.shape[1] > 1,
        f"{name} has several faces in a frame, and no columns that show whose each is. "
        "Run OpenFace with -pose or -2Dfp.",
    )
    width = across.max(axis=1) - across.min(axis=1)
    return pd.DataFrame({"x": across.mean(axis=1), "y": down.mean(axis=1), "size": width})
