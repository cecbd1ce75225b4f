"""Says what was found in a recording, as figures for `files.csv` and as faults to warn of."""

from typing import Any, NamedTuple

from psych_core.media.quality import PAUSE_BANDS
from psych_core.media.sound import SoundSurvey

CUT_OFF = "a recording of its example is cut off or badly damaged"
IS_CUT_OFF = "is cut off or badly damaged"


class Inspection(NamedTuple):
    """What one use of a recording, such as its voice, found in it.

    Attributes:
        use: What the recording was read as.
        figures: Its cells of `files.csv`, by column.
        faults: What the user should know of it. Each fault continues the words "a recording that".
        why_unused: Why it could not be used in this way, or an empty string if it was.
        is_cut_off: Whether only a part of it could be read.
    """

    use: str
    figures: dict[str, Any]
    faults: list[str]
    why_unused: str = ""
    is_cut_off: bool = False


def of_sound(survey: SoundSurvey, use: str) -> Inspection:
    """Describes a recording's sound, which was read as `use`."""
    figures = {
        "sound_seconds_declared": survey.declared_seconds or float("nan"),
        "sound_seconds_decoded": survey.decoded_seconds,
        "sound_tracks": survey.tracks,
        "sound_tracks_used": 0 if survey.is_silent else survey.tracks_used,
        "channels": survey.channels,
        "channels_used": 0 if survey.is_silent else survey.channels_used,
        "damaged_sound_packets": survey.damaged_packets,
        "sample_rate": survey.rate,
        "codec": survey.codec,
        **{name: value for name, value in survey.quality._asdict().items() if name != "pause_db"},
        **{
            f"pause_db_from_{hertz}_hz": level
            for hertz, level in zip(PAUSE_BANDS, survey.quality.pause_db, strict=True)
        },
    }
    if survey.is_cut_off:
        return Inspection(use, figures, [IS_CUT_OFF], is_cut_off=True)
    if survey.is_silent:
        return Inspection(use, figures, ["is silent"], "it is silent")
    faults = {
        "has damaged sound, which is replaced by silence": survey.damaged_packets > 0,
        "has several sound tracks, of which one is used": survey.tracks_used < survey.tracks,
        "has channels that cancel each other, so that the loudest is used": survey.channels_used < survey.channels,
    }
    return Inspection(use, figures, [fault for fault, applies in faults.items() if applies])
