"""Decodes a file's picture as a player does: it chooses a track, and goes on after damage."""

import math
import re
from collections.abc import Iterator
from typing import Any

from etils import epy

from psych_core.media.display import StoredFrame
from psych_core.media.timeline import Timeline

with epy.lazy_imports():
    import av

_IMAGE_CODECS = ("mjpeg", "png", "bmp", "gif", "webp")
_MISSING_SECONDS = 0.5  # A complete video may be this much shorter than its header says.
_MOST_LOST = 0.1  # A video that has lost a larger share of its picture counts as cut off.
_LONGEST_PAUSE = 10.0  # A longer pause in a camcorder's stream is taken for a jump of its clock.
_FASTEST_RATE, _USUAL_RATE = 240, 30  # A browser's WebM states no rate, and FFmpeg may then guess 1,000 a second.
_MOST_ERRORS_IN_A_ROW = 100
_SKIPPING_FORMATS = ("matroska,webm", "mpegts", "mpeg", "asf")  # Their readers pass over damage without an error.
_HEADER_BYTES = 1000  # The headers between two packets take fewer bytes than this.


def video_tracks(container: Any) -> list[Any]:
    """Returns a file's video tracks without its cover pictures. The first is the track that is played.

    That is the one that the file marks as its default, or else the largest. A track in a codec for single images
    comes after the others, since some files store their cover as such a track.
    """

    def rank(stream: Any) -> tuple[bool, bool, int]:
        codec = stream.codec_context
        if codec is None:
            return False, False, 0
        is_default = bool(stream.disposition & av.stream.Disposition.default)
        return codec.name not in _IMAGE_CODECS, is_default, codec.width * codec.height

    kinds = av.stream.Disposition
    still = kinds.attached_pic | kinds.timed_thumbnails | kinds.still_image
    tracks = [stream for stream in container.streams.video if not stream.disposition & still]
    return sorted(tracks, key=rank, reverse=True)


def _may_jump(container: Any) -> bool:
    """Returns whether a file's format allows its timestamps to jump, as that of camcorders does."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def _declared_seconds(container: Any, stream: Any) -> tuple[float, float]:
    """Returns the lengths that a file states for itself and for one track, or zeros if it states none."""
    if _may_jump(container):  # FFmpeg's figure is then merely the last timestamp less the first.
        return 0.0, 0.0
    of_file = (container.duration or 0) / av.time_base
    of_track = float((stream.duration or 0) * stream.time_base)
    if container.format.name == "avi":  # FFmpeg shortens the header's length to fit a file that is cut off.
        of_track = float(stream.frames * stream.time_base)
        of_file = max(of_file, of_track)
    elif container.format.name == "matroska,webm":  # This format states the times at which things end.
        start = (container.start_time or 0) / av.time_base
        of_file -= start if of_file > start else 0
        tag = re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", ""))
        if tag:
            of_track = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - start
    return of_file, of_track if 0 < of_track < of_file else of_file


class Playback:
    """Iterates once over the intact frames of the first of a container's `tracks`.

    Attributes:
        declared_seconds: The track's length as the file states it, or 0 if the file states none.
        tracks: The number of video tracks.
        timeline: The frames and the damage that have been met so far.
    """

    def __init__(self, container: Any, tracks: list[Any]) -> None:
        self._container = container
        self._stream = stream = tracks[0]
        self.tracks = len(tracks)
        stream.codec_context.thread_count = 1  # With threads for slices, H.264 does not mark its damaged frames.
        self._start = (container.start_time or 0) / av.time_base
        rate = stream.guessed_rate or _USUAL_RATE
        step = 1 / float(rate if rate <= _FASTEST_RATE else _USUAL_RATE)
        self.timeline = Timeline(self._start, step, _LONGEST_PAUSE if _may_jump(container) else math.inf)
        self._file_seconds, self.declared_seconds = _declared_seconds(container, stream)
        self._reached = 0.0  # This is the time at which the last track ends, since the sound may outlast the picture.
        self._ends_in_an_error = False

    def __iter__(self) -> Iterator[StoredFrame]:
        frames = self._frames()
        before, current = None, next(frames, None)
        while current:
            following = next(frames, None)
            yield current._replace(before=before, after=following.frame if following else None)
            before, current = current.frame, following

    @property
    def is_cut_off(self) -> bool:
        """Whether, after the iteration, the file has ended early or has lost more than a tenth of its picture."""
        intact, lost = self.timeline.intact_and_lost_seconds()
        if self._file_seconds:
            ends_early = self._reached < self._file_seconds - _MISSING_SECONDS
        else:
            ends_early = self.timeline.ends_in_damage
        ends_early |= self._ends_in_an_error
        return ends_early or round(lost, 3) > round(_MOST_LOST * (intact + lost), 3)

    def _frames(self) -> Iterator[StoredFrame]:
        """Yields the intact frames. The container's pixel aspect overrides the codec's, until the codec changes it."""
        codec = self._stream.codec_context
        stated_aspect = self._stream.sample_aspect_ratio
        first_aspect = None
        aspects = {}  # These are kept by size, since frames of an earlier size may still be in the decoder.
        for frames in self._decoded():
            aspects[codec.width, codec.height] = codec.sample_aspect_ratio or 1
            for frame in frames:
                aspect = aspects.get((frame.width, frame.height), 1)
                first_aspect = first_aspect or aspect
                if stated_aspect and aspect == first_aspect:
                    aspect = stated_aspect
                yield StoredFrame(self.timeline.add_frame(self._timestamp(frame)), frame, float(aspect))

    def _decoded(self) -> Iterator[list[Any]]:
        """Yields the intact frames that each packet brings out of the decoder, and notes the damage."""
        awaits_a_keyframe = False
        for packet in self._packets():
            if packet is not None and packet.is_keyframe:
                awaits_a_keyframe = False
            if awaits_a_keyframe:  # A decoder may drop the frames that depend on a damaged one, without an error.
                self.timeline.add_doubt()
            try:
                frames = self._stream.decode(packet)
                damaged = [frame for frame in frames if frame.is_corrupt]
            except av.FFmpegError:
                frames, damaged = [], [packet]
            for frame_or_packet in damaged:
                self.timeline.add_damage(self._timestamp(frame_or_packet))
                awaits_a_keyframe = True
            yield [frame for frame in frames if not frame.is_corrupt]

    def _packets(self) -> Iterator[Any]:
        """Yields the track's whole packets, and at the end None, which empties the decoder."""
        skips_damage = self._container.format.name in _SKIPPING_FORMATS
        last_position, bytes_read = None, 0
        for packet in self._packets_of_all_tracks():
            if packet.stream is self._stream:
                if skips_damage and packet.pos is not None:
                    bytes_passed = 0 if last_position is None else packet.pos - last_position
                    if bytes_passed > 2 * bytes_read + _HEADER_BYTES:
                        self.timeline.add_doubt()
                    last_position, bytes_read = packet.pos, 0
                if not packet.is_corrupt:
                    yield packet
                elif self._container.format.name == "mpegts":  # It also marks a whole packet where files were joined.
                    self.timeline.add_doubt()
                    yield packet
                else:
                    self.timeline.add_damage(self._timestamp(packet))
            bytes_read += packet.size
        yield None

    def _packets_of_all_tracks(self) -> Iterator[Any]:
        """Yields every packet that has content. After an error, reading starts again where it stopped."""
        errors_in_a_row = 0
        while errors_in_a_row < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                        self._reached = max(self._reached, end - self._start)
                    if packet.size:
                        errors_in_a_row = 0
                        yield packet
                break
            except av.FFmpegError:
                if not errors_in_a_row:
                    self.timeline.add_damage(None)
                errors_in_a_row += 1
        self._ends_in_an_error = errors_in_a_row > 0

    def _timestamp(self, frame_or_packet: Any) -> float | None:
        if frame_or_packet is None or frame_or_packet.pts is None:
            return None
        return float(frame_or_packet.pts * self._stream.time_base)
