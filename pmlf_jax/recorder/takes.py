"""Assembles a clip's video from the pieces that a browser sends, into a file that any player opens."""

import errno
import os
import secrets
import shutil
from pathlib import Path

import av

from pmlf_jax.recorder.paradigm import LONGEST_SECONDS, Clip
from psych_core.errors import InputError, require
from psych_core.files.writing import make_private
from psych_core.media.sound import open_media

_BYTES_PER_SECOND = 2 * 2**20  # This limit is several times the rate that the page asks the browser for.
_SPARE_SECONDS = 10
_SPARE_BYTES = 64 * 2**20  # This much is left free, so that a full disk can still take the manifest.
_TOLERANCE = 0.3


class TooShort(InputError):
    """Raised when a recording lacks its picture, its sound or its end."""


class Take:
    """One attempt at recording a clip. Its pieces are written to disk as soon as they arrive."""

    def __init__(self, clip: Clip, folder: Path) -> None:
        self.name = secrets.token_hex(8)
        self.clip = clip
        self._path = folder / ".unfinished"
        _require_room(folder, 0)
        self._path.write_bytes(b"")
        make_private(self._path)

    def add(self, offset: int, piece: bytes) -> None:
        """Writes a piece of the recording at a byte offset. A piece that is sent twice does no harm."""
        require(0 <= offset <= self._path.stat().st_size, "A piece of the recording is missing.")
        most_bytes = ((self.clip.seconds or LONGEST_SECONDS) + _SPARE_SECONDS) * _BYTES_PER_SECOND
        require(offset + len(piece) <= most_bytes, "The recording is larger than its clip can be.")
        _require_room(self._path.parent, len(piece))
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(piece)
            file.flush()
            os.fsync(file.fileno())

    def finish(self, size: int, stem: str) -> tuple[Path, float]:
        """Saves the take as a video file named `stem`, and returns that file and its length in seconds.

        A browser writes no length or index, so the packets are copied into a new container. Raises InputError if the
        take does not have `size` bytes, and TooShort if it is shorter than its clip.
        """
        require(size == self._path.stat().st_size, "A piece of the recording is missing.")
        _require_room(self._path.parent, size)
        partial = self._path.with_name(".copy")
        try:
            suffix, seconds = _remux(self._path, partial, self.clip.seconds or LONGEST_SECONDS)
            if seconds <= max(self.clip.seconds - _TOLERANCE, 0):
                raise TooShort
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            make_private(partial)
            final = partial.replace(self._path.with_name(stem + suffix))
        finally:
            partial.unlink(missing_ok=True)
        self._path.unlink()
        return final, seconds


def _require_room(folder: Path, size: int) -> None:
    """Raises OSError, as for a full disk, unless the folder has room for `size` bytes and a reserve."""
    if shutil.disk_usage(folder).free < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _remux(source: Path, target: Path, longest: float) -> tuple[str, float]:
    """Copies a video's first `longest` seconds into a new container, and returns its suffix and length in seconds.

    The length is that of the sound, or 0 if the picture stops more than two seconds before the sound.
    """
    try:
        with open_media(source, "video") as container:
            require(container.streams.video and container.streams.audio, "")
            kind = "webm" if "webm" in container.format.name else "mp4"
            start, reached = (container.start_time or 0) / av.time_base, dict.fromkeys(("video", "audio"), 0.0)
            with av.open(target, "w", kind) as copy:
                tracks = container.streams.video[0], container.streams.audio[0]
                copies = {track.index: copy.add_stream_from_template(track) for track in tracks}
                for packet in container.demux(*tracks):
                    if packet.pts is None:
                        continue
                    time = float(packet.pts * packet.time_base) - start
                    if time >= longest:
                        continue
                    reached[packet.stream.type] = time + float((packet.duration or 0) * packet.time_base)
                    packet.stream = copies[packet.stream.index]
                    copy.mux(packet)
    except InputError:
        raise TooShort from None
    is_frozen = reached["video"] < reached["audio"] - 2
    return f".{kind}", 0.0 if is_frozen else round(reached["audio"], 2)
