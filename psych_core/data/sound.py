"""The sound of any recording or video, as mono samples at 16 kHz. A file is told by its content and read in blocks."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
import soxr
from jaxtyping import Float

from psych_core.data import limits
from psych_core.errors import InputError, require

RATE = 16_000
_LONGEST_SECONDS = limits.FRAMES // 100
_BLOCK = 2**17
# Stored models have heard these through SoX's resampler, and every other format through FFmpeg's.
_RESAMPLED_BY_SOX = ("wav", "flac", "ogg", "mp3", "aiff", "w64", "au", "caf", "nistsphere")
SUFFIXES = (  # Of the files in a folder that count as recordings.
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac", ".wma", ".amr", ".caf"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"),
)


@contextlib.contextmanager
def open_media(path: Path, kind: str) -> Iterator[Any]:
    """A recording's container. A playlist could name other files or hosts, so nothing but this file may be opened."""
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container,
        ):
            yield container
    except (av.FFmpegError, OSError):
        raise InputError(f"{path} is not a {kind}, or is damaged.") from None


def sound_blocks(path: Path) -> Iterator[Float[np.ndarray, "_"]]:
    """A recording of any rate and channel count, or a video's first sound track."""
    count = 0
    with open_media(path, "sound file") as container:
        require(container.streams.audio, f"{path} has no sound track.")
        limits.check(str(path), (container.duration or 0) / av.time_base, _LONGEST_SECONDS, "seconds")
        stream = container.streams.audio[0]
        require(stream.codec_context and stream.rate, f"{path} has sound of a kind that cannot be decoded.")
        rate = stream.rate if container.format.name in _RESAMPLED_BY_SOX else RATE
        converter = av.AudioResampler("fltp", rate=rate, frame_size=_BLOCK)
        resampler = soxr.ResampleStream(rate, RATE, 1)
        for frame in itertools.chain(container.decode(stream), [None]):
            for converted in converter.resample(frame):
                block = resampler.resample_chunk(converted.to_ndarray().mean(0))
                count += len(block)
                limits.check(str(path), count / RATE, _LONGEST_SECONDS, "seconds")
                yield block
        rest = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    require(count + len(rest), f"{path} holds no sound.")
    yield rest


def read_sound(path: Path) -> Float[np.ndarray, "samples"]:
    """All of `sound_blocks`."""
    return np.concatenate(list(sound_blocks(path)))
