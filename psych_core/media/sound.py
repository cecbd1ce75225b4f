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

from psych_core.config import limits
from psych_core.errors import InputError, require

RATE = 16_000
_LONGEST_SECONDS = limits.FRAMES // 100
_BLOCK = 2**17
# Stored models have heard these through SoX's resampler, and every other format through FFmpeg's.
_RESAMPLED_BY_SOX = ("wav", "flac", "ogg", "mp3", "aiff", "w64", "au", "caf", "nistsphere")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv")
SUFFIXES = (  # Of the files in a folder that count as recordings.
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac", ".wma", ".amr", ".caf"),
    *VIDEO_SUFFIXES,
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


def sound_blocks(
    path: Path, until_damage: bool = False, channel: int | None = None
) -> Iterator[Float[np.ndarray, "_"]]:
    """A recording of any rate, or a video's first sound track: one `channel`, or the mean of all.

    With `until_damage`, a file that is cut off gives what comes before the cut.
    """
    count = 0
    with open_media(path, "sound file") as container:
        require(container.streams.audio, f"{path} has no sound track.")
        limits.check(str(path), (container.duration or 0) / av.time_base, _LONGEST_SECONDS, "seconds")
        stream = container.streams.audio[0]
        require(stream.codec_context and stream.rate, f"{path} has sound of a kind that cannot be decoded.")
        rate = stream.rate if container.format.name in _RESAMPLED_BY_SOX else RATE
        converter = av.AudioResampler("fltp", rate=rate, frame_size=_BLOCK)
        resampler = soxr.ResampleStream(rate, RATE, 1)
        for frame in itertools.chain(_decoded(container, stream, until_damage), [None]):
            for converted in converter.resample(frame):
                channels = converted.to_ndarray()
                block = resampler.resample_chunk(channels.mean(0) if channel is None else channels[channel])
                count += len(block)
                limits.check(str(path), count / RATE, _LONGEST_SECONDS, "seconds")
                yield block
        rest = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    require(count + len(rest), f"{path} holds no sound.")
    yield rest


def read_sound(path: Path, until_damage: bool = False, channel: int | None = None) -> Float[np.ndarray, "samples"]:
    """All of `sound_blocks`."""
    return np.concatenate(list(sound_blocks(path, until_damage, channel)))


def channel_count(path: Path) -> int:
    """Of the first sound track; 0 without one."""
    with open_media(path, "recording") as container:
        tracks = container.streams.audio
        return tracks[0].channels if tracks and tracks[0].codec_context else 0


def _decoded(container: Any, stream: Any, until_damage: bool) -> Iterator[Any]:
    with contextlib.suppress(av.FFmpegError) if until_damage else contextlib.nullcontext():
        yield from container.decode(stream)
