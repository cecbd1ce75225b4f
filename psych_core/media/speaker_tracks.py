"""Finds who speaks when, from one microphone track per speaker. Each track also picks up the others, more faintly."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from psych_core.media.sound import RATE

Tracks = Sequence[Float[np.ndarray, "_"]]

_FRAME = RATE // 50
_QUIETEST_SPEECH = 35.0  # Speech is at most this many decibels below the loudest level.
_OVER_THE_NOISE = 10.0
_CLEAR_LEAD, _NEAR_LEAD = 6.0, 3.0
_LONGEST_PAUSE, _BREATH, _SHORTEST, _MARGIN = 50, 15, 8, 6  # These are counted in frames of 20 ms.


def are_of_different_speakers(tracks: Tracks) -> bool:
    """Tells whether the tracks take turns at being clearly the loudest, which ordinary stereo channels do not."""
    level, has_sound = _levels(tracks)
    if len(tracks) < 2 or not has_sound.any():
        return False
    level_during_sound = level[:, has_sound.any(0)]
    ranked = np.sort(level_during_sound, 0)
    is_clear = ranked[-1] - ranked[-2] >= _CLEAR_LEAD
    leaders = np.bincount(level_during_sound.argmax(0)[is_clear], minlength=len(tracks)) >= _SHORTEST
    return bool(is_clear.mean() > 0.5 and leaders.sum() > 1)


def speech_spans(tracks: Tracks) -> list[tuple[int, int, int]]:
    """Returns each stretch of speech as (track, start sample, end sample), in order of time.

    A stretch ends at a pause of a second, or at a shorter one in which another speaker talks.
    """
    level, has_sound = _levels(tracks)
    speaks = has_sound & (level >= np.where(has_sound, level, -np.inf).max(0, keepdims=True) - _NEAR_LEAD)
    spans = []
    for track, is_speaking in enumerate(speaks):
        frames = np.flatnonzero(is_speaking)
        frames_by_others = np.cumsum(speaks.any(0) & ~is_speaking)[frames]
        pauses = np.diff(frames)
        ends = (pauses > _LONGEST_PAUSE) | ((pauses > _BREATH) & (np.diff(frames_by_others) >= _SHORTEST))
        for run in np.split(frames, np.flatnonzero(ends) + 1):
            if len(run) >= _SHORTEST:
                start, end = max(run[0] - _MARGIN, 0) * _FRAME, (run[-1] + 1 + _MARGIN) * _FRAME
                spans.append((track, int(start), int(min(end, len(tracks[track])))))
    return sorted(spans, key=lambda span: span[1])


def _levels(tracks: Tracks) -> tuple[Float[np.ndarray, "tracks frames"], Bool[np.ndarray, "tracks frames"]]:
    """Returns the level of each 20 ms frame of each track, and whether the frame is louder than background noise.

    A level is in decibels relative to its track's loudest frames, since the microphones' gains differ.
    """
    power = np.zeros((len(tracks), max(max(map(len, tracks)) // _FRAME, 1)))
    for track_power, track in zip(power, tracks, strict=True):
        frames = track[: len(track) // _FRAME * _FRAME].reshape(-1, _FRAME)
        track_power[: len(frames)] = frames.var(1)
    decibels = 10 * np.log10(power + 1e-10)
    noise, loudest = np.percentile(decibels, [2, 99], axis=1, keepdims=True)
    return decibels - loudest, decibels > np.maximum(noise + _OVER_THE_NOISE, loudest.max() - _QUIETEST_SPEECH)
