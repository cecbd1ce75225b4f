"""Decodes one sound track as a player does: it skips damaged packets, and follows a change of rate or channels."""

import contextlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy
from jaxtyping import Float

from psych_core.errors import InputError, require

with epy.lazy_imports():
    import av

Channels = Float[np.ndarray, "_channels _samples"]

_BLOCK = 2**17
# These formats state no duration. FFmpeg estimates one from the first packets' bit rate, and may be far off.
_WITHOUT_DURATION = ("aac", "ac3", "eac3", "amr", "amrnb", "amrwb", "loas")
_UNKNOWN_SIZE = 0x7FFF0000  # A program that streams a WAV file writes 0 as its size, or at least this.
_LONGEST_OGG_PAGE = 65_307
_CHUNK_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")
_MOST_UNEXPLAINED = 0.01  # A WAV file may have this share of stray bytes after its sound.
_MOST_LOST = 0.1  # A recording that lacks more than this share of its sound counts as cut off.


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
        raise InputError(
            f"{path} is not a {kind}, or is damaged. If it is a later piece of a recording, join it to the first."
        ) from None


def sound_tracks(container: Any) -> list[Any]:
    """Returns the sound tracks that can be decoded, beginning with the one that a player would choose."""
    tracks = [stream for stream in container.streams.audio if stream.codec_context and stream.rate]
    return sorted(tracks, key=lambda stream: not stream.disposition & av.stream.Disposition.default)


class DecodedTrack:
    """Iterates over a sound track in blocks of samples at `rate`, with silence in place of damaged packets.

    Attributes:
        declared_seconds: The length that the file states for the track, or 0 if it states none.
        decoded_seconds: The length of what has been decoded, without the silence.
        damaged_packets: The number of packets that could not be decoded.
        is_cut_off: After the iteration, whether the file ends early or has lost more than a tenth of its sound.
    """

    def __init__(self, path: Path, container: Any, stream: Any, rate: int) -> None:
        self._container, self._stream, self._rate = container, stream, rate
        self._file_seconds = _declared_seconds(path, container)
        self._ends_within_a_page = container.format.name == "ogg" and _ends_within_a_page(path)
        self._reached = self._lost_seconds = 0.0
        self.declared_seconds = self._file_seconds
        if self._file_seconds and len(container.streams) > 1:  # The picture may outlast the sound.
            self.declared_seconds = float((stream.duration or 0) * stream.time_base)
        self.decoded_seconds = 0.0
        self.damaged_packets = 0
        self.is_cut_off = False

    def __iter__(self) -> Iterator[Channels]:
        converter, form = None, None
        for frame in self._frames():
            is_gap = isinstance(frame, float)
            frame_form = None if is_gap else (frame.format.name, frame.layout.name, frame.rate)
            if frame_form != form:  # FFmpeg's filters are set up for one form, and have to be emptied first.
                yield from _converted(converter, None)
                converter = None if is_gap else av.AudioResampler("fltp", rate=self._rate, frame_size=_BLOCK)
                form = frame_form
            if is_gap:
                yield np.zeros((1, round(frame * self._rate)), np.float32)
            else:
                self.decoded_seconds += frame.samples / frame.rate
                yield from _converted(converter, frame)
        yield from _converted(converter, None)
        self.is_cut_off = self._ends_early() or self._has_lost_much()

    def _frames(self) -> Iterator[Any]:
        """Yields each decoded frame, and the seconds that each damaged packet stood for."""
        start = (self._container.start_time or 0) / av.time_base
        with contextlib.suppress(av.FFmpegError):  # If the packets end early, the declared length shows it.
            for packet in self._container.demux():
                seconds = float((packet.duration or 0) * (packet.time_base or 0))
                if packet.pts is not None:
                    self._reached = max(self._reached, float(packet.pts * packet.time_base) + seconds - start)
                if packet.stream is not self._stream:
                    continue
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damaged_packets += 1
                    self._lost_seconds += min(seconds, 1.0)
                    yield min(seconds, 1.0)

    def _ends_early(self) -> bool:
        """Tells whether the file's packets end before the time that it declares, by more than a codec's padding."""
        slack = min(0.5, 0.1 + 0.05 * self._file_seconds)
        return self._ends_within_a_page or max(self._reached, self.decoded_seconds) < self._file_seconds - slack

    def _has_lost_much(self) -> bool:
        whole = max(self.declared_seconds, self.decoded_seconds + self._lost_seconds)
        return whole - self.decoded_seconds > max(_MOST_LOST * whole, 0.2)


def _converted(converter: Any, frame: Any) -> Iterator[Channels]:
    """Passes a frame through FFmpeg's resampler, and yields the blocks that come out. None empties it."""
    for converted in converter.resample(frame) if converter else ():
        yield converted.to_ndarray()


def _declared_seconds(path: Path, container: Any) -> float:
    """Returns the length that a file's header states, or 0 if it states none."""
    name, seconds = container.format.name, float((container.duration or 0) / av.time_base)
    # An MP3 file states its length only in the header that also gives the encoder's delay.
    if name in _WITHOUT_DURATION or (name == "mp3" and not container.start_time):
        return 0.0
    if name != "wav":
        return seconds
    # FFmpeg shortens a WAV file's length to the bytes that are there, and ignores bytes that its header does not cover.
    stated, present, unexplained = _wav_bytes(path)
    if not 0 < stated < _UNKNOWN_SIZE:
        return seconds
    require(
        unexplained <= max(_MOST_UNEXPLAINED * stated, 4096),
        f"{path} holds more sound than its header declares, as after a crash or when files are joined. Repair it with "
        "ffmpeg -ignore_length 1 -i OLD.wav NEW.wav.",
    )
    return seconds * stated / max(present, 1)


def _wav_bytes(path: Path) -> tuple[int, int, int]:
    """Counts the bytes of sound that a WAV file declares, those of them that are there, and the bytes in no chunk."""
    size, position, stated, present = path.stat().st_size, 12, 0, 0
    with path.open("rb") as file:
        while position + 8 <= size:
            file.seek(position)
            name, length = struct.unpack("<4sI", file.read(8))
            if name == b"data" and not stated:
                stated, present = length, min(length, size - position - 8)
            elif name[:3] in (b"ID3", b"TAG"):  # Some programs append a title and a picture.
                return stated, present, 0
            elif name in (b"RIFF", b"data") or not _CHUNK_NAME.fullmatch(name) or position + 8 + length > size:
                break
            position += 8 + length + length % 2
    return stated, present, max(size - position, 0)


def _ends_within_a_page(path: Path) -> bool:
    """Tells whether an Ogg file stops in the middle of a page. Its length comes from its last page, and so fits."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LONGEST_OGG_PAGE, 0))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    segments = page[26]
    return len(page) < 27 + segments + sum(page[27 : 27 + segments])
