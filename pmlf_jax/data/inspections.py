"""Says what was found in a video's picture, for the account of a corpus's files."""

from pathlib import Path

from pmlf_jax.data.faces.tracks import Track
from psych_core.data.inspections import IS_CUT_OFF, Inspection
from psych_core.media.video import lacks_its_index

FACE, VOICE = "face", "voice"


def inspect_face(track: Track) -> Inspection:
    """Describes a video's picture and the faces in it."""
    survey = track.survey
    figures = {
        "picture_seconds_declared": survey.declared_seconds or float("nan"),
        "picture_seconds_decoded": survey.decoded_seconds,
        "picture_tracks": survey.tracks,
        "picture_tracks_used": min(survey.tracks, 1),
        "damaged_picture_packets": survey.damaged_packets,
        "width": survey.width,
        "height": survey.height,
        "frame_rate": survey.frame_rate,
        "faces": track.most_faces,
        "faces_used": min(track.frames_with_face, 1),
        "share_of_frames_with_the_face": track.frames_with_face / max(track.frames, 1),
    }
    if survey.is_cut_off:
        return Inspection(FACE, figures, [IS_CUT_OFF], is_cut_off=True)
    if not survey.tracks:
        return Inspection(FACE, {"picture_tracks": 0}, [], "it has no picture")
    if not track.frames_with_face:
        return Inspection(FACE, figures, ["is without a face"], "it is without a face")
    faults = {
        "has damaged frames, which are skipped": survey.damaged_packets > 0,
        "has several picture tracks, of which one is used": survey.tracks > 1,
        "shows several faces, of which one is followed": track.most_faces > 1,
        "shows the face in less than half of its frames": 2 * track.frames_with_face < track.frames,
    }
    return Inspection(FACE, figures, [fault for fault, applies in faults.items() if applies])


def inspect_missing_sound(video: Path) -> Inspection:
    """Describes a video in which no sound track can be found."""
    if lacks_its_index(video):
        return Inspection(VOICE, {}, [IS_CUT_OFF], is_cut_off=True)
    return Inspection(VOICE, {"sound_tracks": 0}, ["has no sound track"], "it has no face and no sound track")
