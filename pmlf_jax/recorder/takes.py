"""A clip's video, from the pieces that a browser sends to a file that any player opens."""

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

_BYTES_PER_SECOND = 2 * 2**20  # Several times what the page asks the browser for.
_SPARE_SECONDS = 10
_SPARE_BYTES = 64 * 2**20  # Left free, so that a full disk can still take the manifest.
_TOLERANCE = 0.3


class TooShort(InputError):
    """A recording lacks its picture, its sound or its end."""


class Take:
    """One try at a clip. Its pieces are on disk as soon as they arrive."""

    def __init__(self, clip: Clip, folder: Path) -> None:
        self.name = secrets.token_hex(8)
        self.clip = clip
        self._path = folder / ".unfinished"
        _require_room(folder, 0)
        self._path.write_bytes(b"")
        make_private(self._path)

    def add(self, offset: int, piece: bytes) -> None:
        """A piece that is sent twice does no harm."""
        require(0 <= offset <= self._path.stat().st_size, "A piece of the recording is missing.")
        most = ((self.clip.seconds or LONGEST_SECONDS) + _SPARE_SECONDS) * _BYTES_PER_SECOND
        require(offset + len(piece) <= most, "The recording is larger than its clip can be.")
        _require_room(self._path.parent, len(piece))
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(piece)
            file.flush()
            os.fsync(file.fileno())

    def finish(self, size: int, stem: str) -> tuple[Path, float]:
        """The clip's file and its length. A browser writes no length or index, so the packets are copied anew."""
        require(size == self._path.stat().st_size, "A piece of the recording is missing.")
        _require_room(self._path.parent, size)
        partial = self._path.with_name(".copy")
        try:
            suffix, seconds = _copied(self._path, partial, self.clip.seconds or LONGEST_SECONDS)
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
    if shutil.disk_usage(folder).free < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _copied(source: Path, target: Path, longest: float) -> tuple[str, float]:
    """Copies the first `longest` seconds. Returns the file's ending and how far the sound goes."""
    try:
        with open_media(source, "video") as given:
            require(given.streams.video and given.streams.audio, "")
            kind = "webm" if "webm" in given.format.name else "mp4"
            start, reached = (given.start_time or 0) / av.time_base, dict.fromkeys(("video", "audio"), 0.0)
            with av.open(target, "w", kind) as copy:
                tracks = given.streams.video[0], given.streams.audio[0]
                copies = {track.index: copy.add_stream_from_template(track) for track in tracks}
                for packet in given.demux(*tracks):
                    if packet.pts is None or (time := float(packet.pts * packet.time_base) - start) >= longest:
                        continue
                    reached[packet.stream.type] = time + float((packet.duration or 0) * packet.time_base)
                    packet.stream = copies[packet.stream.index]
                    copy.mux(packet)
    except InputError:
        raise TooShort from None
    is_frozen = reached["video"] < reached["audio"] - 2
    return f".{kind}", 0.0 if is_frozen else round(reached["audio"], 2)
