"""Measures a voice with Praat, at Praat's standard settings, a minute at a time."""

import contextlib
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

_FLOOR, _CEILING = 75.0, 600.0
_PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # These are the whole time range, and the limits on what counts as a period.
_AMPLITUDE_FACTOR = 1.6
_FEWEST_VOICED_FRAMES = 10
_CEPSTRUM_FRAMES = 300
# Pitch is measured throughout. The slower measures are taken in the first few minutes, and then in one of so many.
_FIRST_MINUTES, _ONE_IN = 3, 16


def praat() -> ModuleType | None:
    """Returns the module `parselmouth`, or None if the extra `measures` is not installed."""
    try:
        import parselmouth
    except ImportError:
        return None
    module: ModuleType = parselmouth
    return module


class VoiceMeter:
    """Takes a recording's successive minutes, and gives the measures of its voice."""

    def __init__(self, parselmouth: ModuleType) -> None:
        self._praat = parselmouth
        self._pitches: list[np.ndarray] = []
        self._details: list[dict[str, float]] = []
        self._weights: list[int] = []

    def add(self, samples: Float[np.ndarray, "samples"], rate: int) -> None:
        """Measures one stretch of sound. One that is too short for Praat, or has no voice, is passed over."""
        sound = self._praat.Sound(samples.astype(float), rate)
        with contextlib.suppress(self._praat.PraatError):
            pitch = sound.to_pitch(pitch_floor=_FLOOR, pitch_ceiling=_CEILING)
            hertz = pitch.selected_array["frequency"]
            if np.count_nonzero(hertz) < _FEWEST_VOICED_FRAMES:
                return
            self._pitches.append(hertz[hertz > 0])
            is_early = len(self._pitches) <= _FIRST_MINUTES
            if is_early or (len(self._pitches) - _FIRST_MINUTES) % _ONE_IN == _ONE_IN // 2:
                self._details.append(self._in_detail(sound, pitch, pitch.xs()[hertz > 0]))
                self._weights.append(len(self._pitches[-1]) * (1 if is_early else _ONE_IN))

    def result(self) -> dict[str, float]:
        """Returns the measures, or none if there was no voice."""
        if not self._pitches:
            return {}
        hertz, details = np.concatenate(self._pitches), pd.DataFrame(self._details)
        means = details.mul(self._weights, axis=0).sum() / details.notna().mul(self._weights, axis=0).sum()
        variation = float(np.std(12 * np.log2(hertz), ddof=1))
        return {"f0_median_hz": float(np.median(hertz)), "f0_sd_semitones": variation, **means.to_dict()}

    def _in_detail(self, sound: Any, pitch: Any, voiced_times: np.ndarray) -> dict[str, float]:
        call = self._praat.praat.call
        pulses = call([sound, pitch], "To PointProcess (cc)")
        formants = sound.to_formant_burg(time_step=0.02)
        medians = {
            f"f{number}_median_hz": pd.Series([formants.get_value_at_time(number, time) for time in voiced_times[::2]])
            for number in (1, 2)
        }
        return {
            "jitter_local": call(pulses, "Get jitter (local)", *_PERIODS),
            "shimmer_local": call([sound, pulses], "Get shimmer (local)", *_PERIODS, _AMPLITUDE_FACTOR),
            "hnr_db": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
            "cpps_db": self._cepstral_peak(sound, voiced_times, pitch.time_step),
            **{name: float(values.median()) for name, values in medians.items()},
        }

    def _cepstral_peak(self, sound: Any, voiced_times: np.ndarray, step: float) -> float:
        """Returns the smoothed cepstral peak prominence of the middle three seconds of the voiced sound."""
        first = max((len(voiced_times) - _CEPSTRUM_FRAMES) // 2, 0)
        rate = sound.sampling_frequency
        starts = np.round((voiced_times[first : first + _CEPSTRUM_FRAMES] - step / 2) * rate).astype(int)
        samples = np.unique(starts[:, None] + np.arange(np.ceil(step * rate) + 1, dtype=int)[None])
        voiced = self._praat.Sound(sound.values[0].take(samples, mode="clip"), rate)
        call = self._praat.praat.call
        with contextlib.suppress(self._praat.PraatError):
            cepstra = call(voiced, "To PowerCepstrogram", 60, 0.002, 5000, 50)
            settings = "no", 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
            return float(call(cepstra, "Get CPPS", *settings))
        return np.nan
