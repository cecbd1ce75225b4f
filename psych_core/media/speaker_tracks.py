"""Who speaks when, in sound tracks that each have one speaker's microphone. Each also hears the others, but less."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from psych_core.media.sound import RATE

Tracks = Sequence[Float[np.ndarray, "_"]]

_FRAME = RATE // 50
_QUIETEST_SPEECH = 35.0  # Decibels under the loudest.
_OVER_THE_NOISE = 10.0
_CLEAR_LEAD, _NEAR_LEAD = 6.0, 3.0
_LONGEST_PAUSE, _BREATH, _SHORTEST, _MARGIN = 50, 15, 8, 6  # Frames.


def are_of_different_speakers(tracks: Tracks) -> bool:
    """Whether the tracks take turns at being clearly the loudest, as the channels of ordinary stereo do not."""
    level, sounds = _levels(tracks)
    if len(tracks) < 2 or not sounds.any():
        return False
    heard = level[:, sounds.any(0)]
    ranked = np.sort(heard, 0)
    is_clear = ranked[-1] - ranked[-2] >= _CLEAR_LEAD
    leaders = np.bincount(heard.argmax(0)[is_clear], minlength=len(tracks)) >= _SHORTEST
    return bool(is_clear.mean() > 0.5 and leaders.sum() > 1)


def speech_spans(tracks: Tracks) -> list[tuple[int, int, int]]:
    """Each stretch of speech as its track and its first and last sample, in order of time.

    A stretch ends at a pause of a second, or at a shorter one in which another speaker talks.
    """
    level, sounds = _levels(tracks)
    speaks = sounds & (level >= np.where(sounds, level, -np.inf).max(0, keepdims=True) - _NEAR_LEAD)
    spans = []
    for track, own in enumerate(speaks):
        frames = np.flatnonzero(own)
        by_others = np.cumsum(speaks.any(0) & ~own)[frames]
        pauses = np.diff(frames)
        ends = (pauses > _LONGEST_PAUSE) | ((pauses > _BREATH) & (np.diff(by_others) >= _SHORTEST))
        for run in np.split(frames, np.flatnonzero(ends) + 1):
            if len(run) >= _SHORTEST:
                start, end = max(run[0] - _MARGIN, 0) * _FRAME, (run[-1] + 1 + _MARGIN) * _FRAME
                spans.append((track, int(start), int(min(end, len(tracks[track])))))
    return sorted(spans, key=lambda span: span[1])


def _levels(tracks: Tracks) -> tuple[Float[np.ndarray, "tracks frames"], Bool[np.ndarray, "tracks frames"]]:
    """Each frame's decibels under its track's loudest, since gains differ; and whether it is more than noise."""
    power = np.zeros((len(tracks), max(max(map(len, tracks)) // _FRAME, 1)))
    for own, track in zip(power, tracks, strict=True):
        frames = track[: len(track) // _FRAME * _FRAME].reshape(-1, _FRAME)
        own[: len(frames)] = frames.var(1)
    decibels = 10 * np.log10(power + 1e-10)
    noise, loudest = np.percentile(decibels, [2, 99], axis=1, keepdims=True)
    return decibels - loudest, decibels > np.maximum(noise + _OVER_THE_NOISE, loudest.max() - _QUIETEST_SPEECH)
