"""Reads the sound of any recording or video in blocks, as mono samples at 16 kHz. The content shows the format."""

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
# Stored models were trained with SoX's resampler for these formats, and with FFmpeg's for every other format.
_RESAMPLED_BY_SOX = ("wav", "flac", "ogg", "mp3", "aiff", "w64", "au", "caf", "nistsphere")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv")
SUFFIXES = (  # The files in a folder that have these endings count as recordings.
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac", ".wma", ".amr", ".caf"),
    *VIDEO_SUFFIXES,
)


@contextlib.contextmanager
def open_media(path: Path, kind: str) -> Iterator[Any]:
    """Opens a recording with PyAV and yields its container. Raises InputError if it is not a readable `kind`.

    A playlist could name other files or hosts, so FFmpeg is not allowed to open anything but this file.
    """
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
    """Yields the first sound track of a recording or video in blocks, resampled to mono at 16 kHz.

    Args:
        path: The recording, at any sampling rate.
        until_damage: Whether a file that is cut off gives the sound before the cut, in place of an error.
        channel: The channel to read. By default, all channels are averaged.
    """
    sample_count = 0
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
                sample_count += len(block)
                limits.check(str(path), sample_count / RATE, _LONGEST_SECONDS, "seconds")
                yield block
        last_block = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    require(sample_count + len(last_block), f"{path} holds no sound.")
    yield last_block


def read_sound(path: Path, until_damage: bool = False, channel: int | None = None) -> Float[np.ndarray, "samples"]:
    """Returns a recording's whole sound as mono samples at 16 kHz. The arguments are those of `sound_blocks`."""
    return np.concatenate(list(sound_blocks(path, until_damage, channel)))


def channel_count(path: Path) -> int:
    """Returns the number of channels in a recording's first sound track, or 0 if it has no sound track."""
    with open_media(path, "recording") as container:
        tracks = container.streams.audio
        return tracks[0].channels if tracks and tracks[0].codec_context else 0


def _decoded(container: Any, stream: Any, until_damage: bool) -> Iterator[Any]:
    """Yields a stream's decoded frames. With `until_damage`, a decoding error ends the stream quietly."""
    with contextlib.suppress(av.FFmpegError) if until_damage else contextlib.nullcontext():
        yield from container.decode(stream)
