"""Takes the measures of voice and timing from recordings, in parallel, and caches them."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import soxr
from etils import epath

from psych_core.errors import InputError
from psych_core.files.writing import write_json
from psych_core.measures import timing
from psych_core.measures.dictionary import TIMING, VOICE, names_from
from psych_core.measures.voice import VoiceMeter, praat
from psych_core.media import sound
from psych_core.media.quality import QualityMeter
from psych_core.media.sound import Span, Speech
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.runtime.progress import bar, say

_VERSION = 1
_WINDOW_SECONDS = 60
_LEAST_SPEECH_SECONDS = 0.1
_BYTES_FOR_WORKERS = 4 * 2**20  # Less sound than this is measured before other processes would have started.


def measure_recordings(recordings: Sequence[Speech]) -> pd.DataFrame:
    """Returns a row of measures for each recording. Without Praat, the table lacks the columns of the voice."""
    parselmouth = praat()
    if recordings and not parselmouth:
        say('Pitch and voice quality are not measured, since they need Praat: pip install ".[measures]"')
    version = _VERSION, sound.VERSION, parselmouth and parselmouth.PRAAT_VERSION
    entries = [
        cache_entry("measures", f"{file_digest(file)}-{digest([version, spans])[:32]}") for file, spans in recordings
    ]
    new = {entry: speech for entry, speech in zip(entries, recordings, strict=True) if _cached(entry) is None}
    is_much = sum(speech.file.stat().st_size for speech in new.values()) > _BYTES_FOR_WORKERS
    workers = min(joblib.cpu_count(), len(new)) if is_much else 1
    calls = (joblib.delayed(_measure_or_fault)(speech, bool(parselmouth)) for speech in new.values())
    results = joblib.Parallel(workers, return_as="generator")(calls)
    for entry, measures in zip(new, bar("Measuring", "recording", results, total=len(new), delay=2), strict=True):
        if isinstance(measures, str):
            say(f"Warning: a recording is not measured. {measures}")
        else:
            write_json(epath.Path(entry), measures)
    columns = names_from(VOICE, TIMING) if parselmouth else names_from(TIMING)
    return pd.DataFrame([_cached(entry) or {} for entry in entries], columns=columns, dtype=float)


def measure(speech: Speech, with_praat: bool = True) -> dict[str, float]:
    """Returns the measures that one recording gives. Silence and noise give none."""
    parselmouth = praat() if with_praat else None
    voice, quality, powers = parselmouth and VoiceMeter(parselmouth), QualityMeter(), []
    for number, (rate, samples) in enumerate(_windows(speech.file)):
        resampled = soxr.resample(samples, rate, sound.RATE)
        quality.add(resampled)
        powers.append(timing.powers(resampled, sound.RATE))
        if voice:
            voice.add(samples * _within(speech.spans, number * _WINDOW_SECONDS, len(samples), rate), rate)
    if quality.result().speech_seconds < _LEAST_SPEECH_SECONDS:
        return {}
    return (voice.result() if voice else {}) | timing.timing(np.concatenate(powers), speech.spans)


def _measure_or_fault(speech: Speech, with_praat: bool) -> dict[str, float] | str:
    """Returns the measures, or why there are none. A recording beside its transcript has not been read before."""
    try:
        return measure(speech, with_praat)
    except InputError as error:
        return str(error)


def _windows(file: Path) -> Iterator[tuple[int, np.ndarray]]:
    """Yields a recording's sampling rate with each minute of its samples."""
    blocks, count, rate = [], 0, 0
    for rate, block in sound.Sound(file).as_stored():
        blocks.append(block)
        count += len(block)
        while count >= _WINDOW_SECONDS * rate:
            window, rest = np.split(np.concatenate(blocks), [_WINDOW_SECONDS * rate])
            yield rate, window
            blocks, count = [rest], len(rest)
    if count:
        yield rate, np.concatenate(blocks)


def _within(spans: Sequence[Span], start: float, samples: int, rate: int) -> np.ndarray:
    """Marks the samples of a window that lie in any of the spans, or all of them if there is no span."""
    is_within = np.full(samples, not spans)
    for span in spans:
        is_within[slice(*(max(round((time - start) * rate), 0) for time in span))] = True
    return is_within


def _cached(entry: Path) -> dict[str, float] | None:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(entry.read_bytes()))
    return None
