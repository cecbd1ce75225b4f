"""Measures pauses, syllables and loudness from the level of a recording's sound."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from etils import epy
from jaxtyping import Float

from psych_core.media.sound import Span

with epy.lazy_imports():
    from scipy import signal

FRAMES_PER_SECOND = 100
_SHORTEST_PAUSE, _SHORTEST_SOUND, _SHORTEST_SYLLABLE = 25, 5, 10  # These are numbers of frames.
# Speech lies less than 25 dB below its loudest parts, as in de Jong and Wempe (2009), and clear of the background.
_BELOW_THE_LOUDEST, _ABOVE_THE_BACKGROUND, _LEAST_CONTRAST, _SYLLABLE_DIP = 25.0, 6.0, 10.0, 2.0


def powers(samples: Float[np.ndarray, "samples"], rate: int) -> Float[np.ndarray, "frames"]:
    """Returns the power of each frame of 10 ms. `rate` is a multiple of 100."""
    size = rate // FRAMES_PER_SECOND
    centred = samples[: len(samples) // size * size] - samples.mean()
    return np.asarray(np.square(centred).reshape(-1, size).mean(1), float)


def timing(power: Float[np.ndarray, "frames"], spans: Sequence[Span] | None = None) -> dict[str, float]:
    """Returns the measures of timing within the participant's `spans`, which by default are the whole recording."""
    level, envelope = (10 * np.log10(scipy.ndimage.uniform_filter1d(power, size).clip(1e-12)) for size in (2, 5))
    frames = [slice(*(round(time * FRAMES_PER_SECOND) for time in span)) for span in spans] if spans else [slice(None)]
    heard = np.concatenate([level[span] for span in frames])
    if not len(heard):
        return {}
    background, loudest = np.percentile(heard, [5, 99])
    threshold = max(loudest - _BELOW_THE_LOUDEST, min(background + _ABOVE_THE_BACKGROUND, loudest - _LEAST_CONTRAST))
    talk, syllables, pauses, levels = 0, 0, [], []
    for span in frames:
        is_speech = scipy.ndimage.binary_opening(level[span] > threshold, np.ones(_SHORTEST_SOUND))
        speech = np.flatnonzero(is_speech)
        if not len(speech):
            continue
        gaps = np.diff(speech) - 1
        pauses += gaps[gaps >= _SHORTEST_PAUSE].tolist()
        talk += speech[-1] - speech[0] + 1
        levels += envelope[span][speech].tolist()
        peaks, _ = signal.find_peaks(envelope[span], prominence=_SYLLABLE_DIP, distance=_SHORTEST_SYLLABLE)
        syllables += is_speech[peaks].sum()
    if not talk:
        return {}
    return {
        "loudness_sd_db": float(np.std(levels)),
        "talk_seconds": float(talk / FRAMES_PER_SECOND),
        "pause_share": float(sum(pauses) / talk),
        "pause_count": float(len(pauses)),
        "pause_mean_s": float(np.mean(pauses) / FRAMES_PER_SECOND) if pauses else np.nan,
        "syllables_per_s": float(syllables * FRAMES_PER_SECOND / talk),
    }
