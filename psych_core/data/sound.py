"""Sound files as mono samples at 16 kHz."""

import itertools
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from jaxtyping import Float

from psych_core.data import limits
from psych_core.errors import InputError, require

RATE = 16_000
_LONGEST_SECONDS = limits.FRAMES // 100
_CONTAINERS = (".m4a", ".aac", ".wma", ".amr", ".mp4", ".mov", ".mkv", ".webm", ".avi")  # Which libsndfile lacks.
SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff", *_CONTAINERS)


def read_sound(path: Path) -> Float[np.ndarray, "samples"]:
    """A recording of any rate and channel count, or a video's sound track."""
    limits.check(str(path), path.stat().st_size, limits.RECORDING_BYTES, "bytes")
    try:
        samples = _decode(path) if path.suffix.lower() in _CONTAINERS else _read(path)
    except (soundfile.SoundFileError, av.FFmpegError, OSError):
        raise InputError(f"{path} is not a sound file, or is damaged.") from None
    require(len(samples), f"{path} holds no sound.")
    return samples


def _read(path: Path) -> Float[np.ndarray, "samples"]:
    with soundfile.SoundFile(path) as file:
        limits.check(str(path), file.frames / file.samplerate, _LONGEST_SECONDS, "seconds")
        blocks = [block.mean(1) for block in file.blocks(2**20, dtype="float32", always_2d=True)]
        return soxr.resample(np.concatenate([np.zeros(0, np.float32), *blocks]), file.samplerate, RATE)


def _decode(path: Path) -> Float[np.ndarray, "samples"]:
    with av.open(path) as container:
        require(container.streams.audio, f"{path} has no sound track.")
        limits.check(str(path), (container.duration or 0) / av.time_base, _LONGEST_SECONDS, "seconds")
        resampler = av.AudioResampler("fltp", rate=RATE)
        frames = (
            part for frame in itertools.chain(container.decode(audio=0), [None]) for part in resampler.resample(frame)
        )
        return np.concatenate([np.zeros(0, np.float32), *(frame.to_ndarray().mean(0) for frame in frames)])
