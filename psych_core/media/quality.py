"""Measures a recording's speech, clipping, noise and bandwidth, and the sound of its pauses, in one pass."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from jaxtyping import Bool, Float

_RATE, _FRAME = 16_000, 512
# The pauses' spectrum is measured in bands that start at these frequencies. The low ones are narrow, for mains hum.
PAUSE_BANDS = (0, 80, 160, 320, 640, 1280, 2560, 4000, 6000)
_FREQUENCIES = np.fft.rfftfreq(2 * _FRAME, 1 / _RATE)
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_PITCH_LAGS = slice(_RATE // 500, _RATE // 60)
_PERIODIC = 0.45  # A voiced frame correlates with itself at least this well, one pitch period later.
_QUIETEST = 1e-10
_PAUSE_DB, _RISE_DB, _CLIFF_DB = 15.0, 10.0, 45.0
_FEWEST_PAUSE_FRAMES = 3


class Quality(NamedTuple):
    """How good a recording's sound is. What needs pauses is NaN for a recording without any.

    Attributes:
        speech_seconds: The time in which the sound is voiced or rises well above the background.
        clipped_share: The share of samples that stay at the loudest value that the recording reaches.
        snr_db: The level of the speech above that of the pauses.
        bandwidth_hz: The highest frequency that has sound, up to 8,000.
        pause_db: The level of the pauses in each of `PAUSE_BANDS`.
    """

    speech_seconds: float = 0.0
    clipped_share: float = 0.0
    snr_db: float = np.nan
    bandwidth_hz: float = np.nan
    pause_db: tuple[float, ...] = (np.nan,) * len(PAUSE_BANDS)


class QualityMeter:
    """Takes a recording's samples at 16 kHz block by block, and keeps a few numbers for each frame of 32 ms."""

    def __init__(self) -> None:
        self._pending = np.zeros(0, np.float32)
        self._bands: list[np.ndarray] = []
        self._is_voiced: list[np.ndarray] = []
        self._spectrum = np.zeros(len(_FREQUENCIES))
        self._peak, self._at_peak, self._samples = 0.0, 0, 0

    def add_original(self, samples: Float[np.ndarray, "_"]) -> None:
        """Counts the clipped samples in a block that has not been resampled, since resampling rounds the peaks off."""
        size = np.abs(samples)
        peak = float(size.max(initial=0))
        if peak > 1.01 * self._peak:
            self._peak, self._at_peak = peak, 0
        # A smooth peak passes near the maximum too, but only a clipped one stays at the same value.
        is_flat = (size[2:] >= 0.99 * self._peak) & (size[2:] == size[1:-1]) & (size[2:] == size[:-2])
        self._at_peak += int(is_flat.sum()) if self._peak else 0
        self._samples += len(samples)

    def add(self, block: Float[np.ndarray, "_"]) -> None:
        """Measures the whole frames in a block of samples at 16 kHz."""
        samples = np.concatenate([self._pending, block])
        end = len(samples) // _FRAME * _FRAME
        frames, self._pending = samples[:end].reshape(-1, _FRAME), samples[end:]
        if not len(frames):
            return
        windowed = (frames - frames.mean(1, keepdims=True)) * _WINDOW[None]
        power = np.abs(scipy.fft.rfft(windowed, 2 * _FRAME)) ** 2 / (_FRAME * np.square(_WINDOW).sum())
        self._spectrum += power.sum(0)
        self._bands.append(np.add.reduceat(power, np.searchsorted(_FREQUENCIES, PAUSE_BANDS), axis=1))
        self._is_voiced.append(_is_periodic(power))

    def result(self) -> Quality:
        """Returns the quality of all that has been added."""
        if not self._bands:
            return Quality()
        bands, is_voiced = np.concatenate(self._bands), np.concatenate(self._is_voiced)
        level = _decibels(bands.sum(1))
        background, loud = np.percentile(level, [10, 95])
        is_pause = level < min(loud - _PAUSE_DB, background + _RISE_DB / 2)
        is_speech = (is_voiced | (level > background + _RISE_DB)) & ~is_pause & (level > _decibels(10 * _QUIETEST))
        quality = Quality(
            speech_seconds=float(is_speech.sum() * _FRAME / _RATE),
            clipped_share=self._at_peak / max(self._samples, 1),
            bandwidth_hz=self._bandwidth(),
        )
        if is_pause.sum() < _FEWEST_PAUSE_FRAMES or not is_speech.any():
            return quality
        pauses = np.median(bands[is_pause], 0)
        snr = _decibels(bands[is_speech].sum(1).mean()) - _decibels(pauses.sum())
        return quality._replace(snr_db=float(snr), pause_db=tuple(_decibels(pauses).tolist()))

    def _bandwidth(self) -> float:
        """Returns the frequency above which the spectrum lies far below its level in the range of speech."""
        level = _decibels(scipy.ndimage.uniform_filter1d(self._spectrum, 9) / _QUIETEST)
        in_speech_range = np.median(level[(_FREQUENCIES > 300) & (_FREQUENCIES < 3400)])
        return float(_FREQUENCIES[level >= in_speech_range - _CLIFF_DB].max())


def _is_periodic(power: Float[np.ndarray, "frames frequencies"]) -> Bool[np.ndarray, "frames"]:
    """Marks the frames that repeat at the pitch of a voice. Rumble is taken out first, since it changes so slowly."""
    correlation = scipy.fft.irfft(power * (_FREQUENCIES / (_FREQUENCIES + 300))[None] ** 2)
    return np.asarray(correlation[:, _PITCH_LAGS].max(1) > _PERIODIC * correlation[:, 0] + _QUIETEST / _FRAME)


def _decibels(power: np.ndarray | float) -> np.ndarray:
    return np.asarray(10 * np.log10(np.maximum(power, _QUIETEST)))
