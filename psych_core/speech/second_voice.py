"""Notices recordings that hold two voices, so that they are not read as one person's by default."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.ndimage
from etils import epy

from psych_core.config import UNKNOWN_SPEAKERS, DiarizeConfig
from psych_core.errors import InputError, counted, listed, require
from psych_core.media.decoding import open_media
from psych_core.media.sound import RATE, Sound
from psych_core.runtime.progress import bar, say
from psych_core.speech.onnx_models import FRAME_SAMPLES, OnnxModel, local_speakers
from psych_core.speech.parting import windows_of

with epy.lazy_imports():
    import av

_SHORTEST_SECONDS, _WINDOWS, _MOST_RECORDINGS = 8, 12, 60
_SHARE_TO_REFUSE = 0.2
_LEAST_SECONDS_OF_ANOTHER, _LEAST_SHARE_OF_ANOTHER = 1.5, 0.1
_FRAME, _HOP, _LAGS = 640, 320, np.arange(RATE // 400, RATE // 60)
_FRAMES_OF_A_PHRASE, _FEWEST_VOICED = 100, 15
# Two groups of phrases are two voices if the semitones between them, times their distance in SDs, reach this.
_TWO_REGISTERS, _LEAST_SEMITONES = 36, 4


def refuse_two_voices(recordings: Sequence[Path], config: DiarizeConfig) -> None:
    """Raises InputError if the user has not said how many people speak, and many recordings seem to hold two.

    It listens to the first two minutes of up to 60 recordings. If only a few seem to hold two, it warns of those.
    """
    if config.speakers != UNKNOWN_SPEAKERS:
        return
    long_enough = list(filter(_may_hold_a_conversation, dict.fromkeys(recordings)))
    heard = long_enough[:: len(long_enough) // _MOST_RECORDINGS + 1]
    segmenter = _segmenter(config) if heard else None
    with_two = [
        file for file in bar("Counting voices", "recording", heard, delay=2) if _has_two_voices(file, segmenter)
    ]
    flags = (
        'To part them, run pip install ".[diarize]" and pass --config.diarize.speakers=2. If each recording is one '
        "person's, pass --config.diarize.speakers=0."
    )
    finding = (
        f"{len(with_two)} of {counted(len(heard), 'recording')} may hold two voices, such as {listed(with_two[:2])}."
    )
    require(
        len(with_two) <= _SHARE_TO_REFUSE * len(heard), f"{finding} The interviewer would count as the patient. {flags}"
    )
    if with_two:
        say(f"Warning: {finding} {flags}")
    elif heard and not segmenter:
        say(f"Without the segmenter, a second voice of like pitch on the same microphone goes unnoticed. {flags}")


def _may_hold_a_conversation(file: Path) -> bool:
    """Tells whether a file is long enough, or declares no length. A faulty file is reported when it is read."""
    with contextlib.suppress(InputError), open_media(file, "recording") as container:
        return bool(container.streams.audio) and not 0 < (container.duration or 0) / av.time_base < _SHORTEST_SECONDS
    return False


def _segmenter(config: DiarizeConfig) -> OnnxModel | None:
    """Returns the segmenter, or None if the extra `diarize` or the model cannot be had."""
    with contextlib.suppress(InputError):
        segmenter = OnnxModel(config.segmenter, "diarize.segmenter")
        local_speakers(segmenter, np.zeros(RATE, np.float32))
        return segmenter
    return None


def _has_two_voices(file: Path, segmenter: OnnxModel | None) -> bool:
    with contextlib.suppress(InputError):
        windows = list(itertools.islice(windows_of(Sound(file)), _WINDOWS))
        return _has_two_registers(windows) or bool(segmenter and _changes_speaker(windows, segmenter))
    return False


def _changes_speaker(windows: Iterable[np.ndarray], segmenter: OnnxModel) -> bool:
    """Tells whether the segmenter gives a good share of the speech to each window's second speaker."""
    talking = (local_speakers(segmenter, window) for window in windows)
    _, second, first = sum((np.sort(frames[frames.sum(1) == 1].sum(0)) for frames in talking), np.zeros(3))
    return bool(
        second >= max(_LEAST_SECONDS_OF_ANOTHER * RATE / FRAME_SAMPLES, _LEAST_SHARE_OF_ANOTHER * (first + second))
    )


def _has_two_registers(windows: Iterable[np.ndarray]) -> bool:
    """Tells whether the phrases fall into a high and a low group that take turns, as a man's and a woman's do."""
    pitches = np.array([pitch for window in windows for pitch in _pitches_of_phrases(window)])
    ordered, fewest = np.sort(pitches), max(len(pitches) // 4, 2)
    splits = [np.split(ordered, [count]) for count in range(fewest, len(pitches) - fewest + 1)]
    if not splits:
        return False

    def spread(groups: list[np.ndarray]) -> float:
        return float(np.sqrt(sum(len(group) * group.var() for group in groups) / (len(pitches) - 2)))

    low, high = best = min(splits, key=spread)
    semitones, changes = high.mean() - low.mean(), np.count_nonzero(np.diff(pitches >= high[0]))
    return bool(changes >= 2 and semitones >= _LEAST_SEMITONES and semitones**2 >= _TWO_REGISTERS * spread(best))


def _pitches_of_phrases(window: np.ndarray) -> list[float]:
    """Returns the median pitch, in semitones, of each stretch of up to two seconds between pauses."""
    if len(window) < _FRAME:
        return []
    frames, taper = np.lib.stride_tricks.sliding_window_view(window, _FRAME)[::_HOP], np.hanning(_FRAME)
    power = np.abs(scipy.fft.rfft((frames - frames.mean(1, keepdims=True)) * taper[None], 2 * _FRAME)) ** 2
    correlation, of_taper = scipy.fft.irfft(power), scipy.fft.irfft(np.abs(scipy.fft.rfft(taper, 2 * _FRAME)) ** 2)
    periodicity = correlation[:, _LAGS] / (correlation[:, :1] + 1e-12) / (of_taper[_LAGS] / of_taper[0])[None]
    lags = _LAGS[(periodicity - 0.03 * np.log2(_LAGS)[None]).argmax(1)]  # Of a period's multiples, the first wins.
    is_loud = correlation[:, 0] > np.percentile(correlation[:, 0], 95) / 300
    is_voiced, pitches = is_loud & (periodicity.max(1) > 0.6), []
    phrases, _ = scipy.ndimage.label(scipy.ndimage.binary_closing(is_loud, np.ones(10)))
    for (phrase,) in scipy.ndimage.find_objects(phrases):
        for part in np.array_split(
            np.arange(phrase.start, phrase.stop), (phrase.stop - phrase.start) // _FRAMES_OF_A_PHRASE + 1
        ):
            if is_voiced[part].sum() >= _FEWEST_VOICED:
                pitches.append(float(-12 * np.log2(np.median(lags[part][is_voiced[part]]))))
    return pitches
