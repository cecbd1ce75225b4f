"""Reads the sound of any recording or video in blocks, as mono samples at 16 kHz. The content shows the format."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from etils import epy
from jaxtyping import Float

from psych_core.config import limits
from psych_core.errors import require
from psych_core.media.decoding import DecodedTrack, open_media, sound_tracks
from psych_core.media.quality import Quality, QualityMeter
from psych_core.runtime.cache import digest, file_digest

with epy.lazy_imports():
    import av

RATE = 16_000
SILENCE = 1e-4  # A recording whose loudest sample is this quiet holds nothing but a muted microphone's noise.
VERSION = 2  # The caches of what is computed from sound are keyed by this, which rises when sound is read differently.
_LONGEST_SECONDS = limits.FRAMES // 100
# Stored models were trained with SoX's resampler for these formats, and with FFmpeg's for every other format.
_RESAMPLED_BY_SOX = ("wav", "flac", "ogg", "mp3", "aiff", "w64", "au", "caf", "nistsphere")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv")
SUFFIXES = (  # The files in a folder that have these endings count as recordings.
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac", ".wma", ".amr", ".caf"),
    *VIDEO_SUFFIXES,
)


Span = tuple[float, float]  # This is a start and an end, in seconds.


class SoundSurvey(NamedTuple):
    """What a recording's sound turned out to hold, and how much of it was used.

    Attributes:
        declared_seconds: The length that the file states, or 0 if it states none.
        decoded_seconds: The length that could be decoded.
        tracks: The number of sound tracks.
        tracks_used: How many of them were read.
        channels: The number of channels in the track that was read.
        channels_used: How many of them were read.
        damaged_packets: The number of packets that were replaced by silence.
        is_cut_off: Whether the file ends early, or has lost more than a tenth of its sound.
        is_silent: Whether nothing can be heard.
        rate: The sampling rate at which the sound is stored.
        codec: The name of its codec.
        quality: How good the sound is.
    """

    declared_seconds: float = 0.0
    decoded_seconds: float = 0.0
    tracks: int = 0
    tracks_used: int = 0
    channels: int = 0
    channels_used: int = 0
    damaged_packets: int = 0
    is_cut_off: bool = False
    is_silent: bool = False
    rate: int = 0
    codec: str = ""
    quality: Quality = Quality()


class Sound:
    """Iterates over a recording's sound in blocks of mono samples at 16 kHz. Afterwards, `survey` describes it.

    Args:
        path: The recording or video, at any sampling rate.
        track: The sound track to read. By default it is the first that is not silent.
        channel: The channel to read. By default the channels are averaged, and if that would cancel them out, the
            loudest is read.
    """

    def __init__(self, path: Path, track: int | None = None, channel: int | None = None) -> None:
        self._path, self._track, self._channel = path, track, channel
        self.survey = SoundSurvey()

    def __iter__(self) -> Iterator[Float[np.ndarray, "_"]]:
        path, sample_count, peak, meter = self._path, 0, 0.0, QualityMeter()
        with open_media(path, "sound file") as container:
            require(container.streams.audio, f"{path} has no sound track.")
            limits.check(str(path), (container.duration or 0) / av.time_base, _LONGEST_SECONDS, "seconds")
            streams = sound_tracks(container)
            require(streams, f"{path} has sound of a kind that cannot be decoded.")
            stream, channel = self._chosen(streams)
            channels, rate = stream.channels, stream.rate if container.format.name in _RESAMPLED_BY_SOX else RATE
            decoded, resampler = DecodedTrack(path, container, stream, rate), soxr.ResampleStream(rate, RATE, 1)
            for samples in decoded:
                mono = _mono(samples, channel)
                block = resampler.resample_chunk(mono)
                sample_count, peak = sample_count + len(block), max(peak, float(np.abs(mono).max(initial=0)))
                limits.check(str(path), sample_count / RATE, _LONGEST_SECONDS, "seconds")
                meter.add_original(mono)
                meter.add(block)
                yield block
            tracks, stored_rate, codec = len(container.streams.audio), stream.rate, stream.codec_context.name
        require(decoded.decoded_seconds or decoded.is_cut_off, f"{path} holds no sound.")
        self.survey = SoundSurvey(
            declared_seconds=decoded.declared_seconds,
            decoded_seconds=decoded.decoded_seconds,
            tracks=tracks,
            tracks_used=1,
            channels=channels,
            channels_used=channels if channel is None else 1,
            damaged_packets=decoded.damaged_packets,
            is_cut_off=decoded.is_cut_off,
            is_silent=peak <= SILENCE,
            rate=stored_rate,
            codec=codec,
            quality=meter.result(),
        )
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    def as_stored(self) -> Iterator[tuple[int, Float[np.ndarray, "_"]]]:
        """Yields the recording's own sampling rate with each block of mono samples at that rate."""
        with open_media(self._path, "sound file") as container:
            streams = sound_tracks(container)
            require(streams, f"{self._path} has no sound that can be decoded.")
            stream, channel = self._chosen(streams)
            rate = stream.rate
            for samples in DecodedTrack(self._path, container, stream, rate):
                yield rate, _mono(samples, channel)

    def whole(self) -> Float[np.ndarray, "samples"]:
        """Returns all the samples at once."""
        return np.concatenate(list(self))

    def _chosen(self, streams: list[Any]) -> tuple[Any, int | None]:
        """Returns the track to read and its one channel to read, or None for the mean of its channels."""
        tracks = range(len(streams)) if self._track is None else [self._track]
        if self._channel is not None or (len(tracks) == 1 and streams[tracks[0]].channels == 1):
            return streams[tracks[0]], self._channel
        for track in tracks:
            peak, products = _levels(self._path, track)
            if peak > SILENCE:
                # Unrelated channels add up to the sum of their powers, and like ones to more than that.
                cancels = products.sum() < 0.5 * np.trace(products)
                return streams[track], int(np.diag(products).argmax()) if cancels else None
        return streams[tracks[0]], None


class Speech(NamedTuple):
    """A recording, and the stretches in which the participant speaks, in order. Without any, it is all theirs."""

    file: Path
    spans: tuple[Span, ...] = ()

    @property
    def key(self) -> str:
        """The hash of the recording and of those stretches."""
        return digest([file_digest(self.file), self.spans]) if self.spans else file_digest(self.file)

    def whole(self) -> Float[np.ndarray, "samples"]:
        """Returns the participant's samples at 16 kHz."""
        return np.concatenate(list(within(Sound(self.file), self.spans)))


def within(blocks: Iterable[np.ndarray], spans: Sequence[Span]) -> Iterator[Float[np.ndarray, "_"]]:
    """Yields the parts of blocks at 16 kHz that lie in some stretches, or the whole blocks if there is none."""
    edges, start = np.round(np.ravel(spans) * RATE), 0
    for block in blocks:
        is_within = np.searchsorted(edges, start + np.arange(len(block)), "right") % 2 == 1
        yield block[is_within] if spans else block
        start += len(block)


def read_sound(path: Path) -> Float[np.ndarray, "samples"]:
    """Returns a recording's whole sound as mono samples at 16 kHz."""
    return Sound(path).whole()


def channel_counts(path: Path) -> list[int]:
    """Returns the number of channels in each of a recording's sound tracks."""
    with open_media(path, "recording") as container:
        return [stream.channels for stream in sound_tracks(container)]


def _mono(samples: Float[np.ndarray, "channels samples"], channel: int | None) -> Float[np.ndarray, "samples"]:
    return np.asarray(samples.mean(0) if channel is None else samples[min(channel, len(samples) - 1)])


def _levels(path: Path, track: int) -> tuple[float, Float[np.ndarray, "channels channels"]]:
    """Returns a track's loudest sample, and the sum of products for each pair of its channels."""
    with open_media(path, "sound file") as container:
        stream = sound_tracks(container)[track]
        peak, products = 0.0, np.zeros((stream.channels, stream.channels))
        decoded = DecodedTrack(path, container, stream, stream.rate)
        for samples in decoded:
            limits.check(str(path), decoded.decoded_seconds, _LONGEST_SECONDS, "seconds")
            peak = max(peak, float(np.abs(samples).max(initial=0)))
            if len(samples) == len(products):
                products += samples @ samples.T
    return peak, products
