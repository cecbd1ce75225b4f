"""Recognises two files that hold the same sound, such as the video and the sound file that a meeting program saves."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epy
from jaxtyping import Float

from psych_core.errors import InputError
from psych_core.media.decoding import open_media
from psych_core.media.sound import RATE, Sound

with epy.lazy_imports():
    import av
    from scipy import signal

_SECONDS_APART = 1.0
_SECONDS_COMPARED = 60
_SAME_SOUND = 0.9  # Two codecs' versions of a sound correlate at least this well, and two microphones' do not.


class SameSound:
    """Compares recordings by their length and their first minute, reading each of them once at most."""

    def __init__(self) -> None:
        self._seconds: dict[Path, float] = {}
        self._starts: dict[Path, np.ndarray] = {}

    def original_of(self, file: Path, others: Sequence[Path]) -> Path | None:
        """Returns the first of `others` that holds the same sound as `file`, or None if none does.

        A file that cannot be read is no copy. Its fault is reported when it is read for its content.
        """
        for other in others:
            with contextlib.suppress(InputError):
                are_equally_long = abs(self._length(file) - self._length(other)) <= _SECONDS_APART
                if are_equally_long and _correlation(self._start(file), self._start(other)) >= _SAME_SOUND:
                    return other
        return None

    def _length(self, file: Path) -> float:
        if file not in self._seconds:
            with open_media(file, "recording") as container:
                self._seconds[file] = (container.duration or 0) / av.time_base
        return self._seconds[file]

    def _start(self, file: Path) -> Float[np.ndarray, "_"]:
        if file not in self._starts:
            samples = np.zeros(0, np.float32)
            for block in Sound(file, track=0, channel=0):
                samples = np.concatenate([samples, block])
                if len(samples) >= _SECONDS_COMPARED * RATE:
                    break
            self._starts[file] = samples[: _SECONDS_COMPARED * RATE]
        return self._starts[file]


def _correlation(first: Float[np.ndarray, "_"], second: Float[np.ndarray, "_"]) -> float:
    """Returns the correlation of two sounds at the delay that fits best, or 0 if either is silent."""
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.abs(signal.correlate(first, second, method="fft")).max() / scale) if scale else 0.0
