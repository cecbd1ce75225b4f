"""Assembles a clip's video from the pieces that a browser sends, and looks at how it has turned out."""

import contextlib
import errno
import os
import secrets
import shutil
import time
from pathlib import Path

import av
import numpy as np

from pmlf_jax.recorder.paradigm import LONGEST_SECONDS, Clip
from pmlf_jax.recorder.people import Refusal
from psych_core.errors import InputError, require
from psych_core.files.writing import make_private_folder
from psych_core.media.sound import Sound, open_media

SILENT, DARK, CLIPPED, INCOMPLETE = "silent", "dark", "clipped", "too_short"  # Each is a word of the interface.
_BYTES_PER_SECOND = 2 * 2**20  # This limit is several times the rate that the page asks the browser for.
_SPARE_SECONDS = 10
_SPARE_BYTES = 64 * 2**20  # This much is left free, so that a full disk can still take the manifest.
_TOLERANCE, _SHORTEST_ANSWER = 0.3, 0.8
_SECONDS_BETWEEN_PIECES = 2.5  # A take that has had no piece for this long is paused or abandoned.
_QUIETEST_PEAK, _MOST_CLIPPED = 0.003, 0.005
_EARLY_FRAMES = (10, 20, 30)
_DARKEST = 30  # In a dark picture, nine in ten pixels have all three colours under this level of 255.


class Take:
    """One attempt at a clip, whose pieces are written to disk as they arrive. Its file's name says whose it is.

    Attributes:
        path: The file of the pieces.
        visit: The key of its visit.
        clip: The position of its clip.
        name: Its own key.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.visit, clip, self.name = path.stem.split("-")
        self.clip = int(clip)

    @classmethod
    def begun(cls, folder: Path, visit: str, clip: int) -> "Take":
        """Returns a new, empty take in a folder."""
        make_private_folder(folder)
        _require_room(folder, 0)
        path = folder / f"{visit}-{clip}-{secrets.token_hex(8)}.pieces"
        path.touch(mode=0o600)
        return cls(path)

    @property
    def is_live(self) -> bool:
        """Whether a window is still sending pieces of it."""
        return time.time() - self.path.stat().st_mtime < _SECONDS_BETWEEN_PIECES

    def add(self, clip: Clip, offset: int, piece: bytes) -> None:
        """Writes a piece of the recording at a byte offset. A piece that is sent twice does no harm."""
        if not 0 <= offset <= self.path.stat().st_size:
            raise Refusal(INCOMPLETE)
        if offset + len(piece) > ((clip.seconds or LONGEST_SECONDS) + _SPARE_SECONDS) * _BYTES_PER_SECOND:
            raise Refusal("too_large")
        _require_room(self.path.parent, len(piece))
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(piece)
            file.flush()
            os.fsync(file.fileno())

    def assembled(self, clip: Clip) -> tuple[Path, float, bool] | None:
        """Makes a video of the pieces. Returns it with its seconds and whether it is whole, or None if there is none.

        A browser writes no length or index, so the packets are copied into a new container.
        """
        _require_room(self.path.parent, self.path.stat().st_size)
        video = self.path.with_suffix(".video")
        video.touch(mode=0o600)
        try:
            suffix, seconds, is_frozen = _remux(self.path, video, clip.seconds or LONGEST_SECONDS)
        except InputError:
            video.unlink()
            return None
        with video.open("rb") as file:
            os.fsync(file.fileno())
        is_whole = not is_frozen and seconds > (clip.seconds - _TOLERANCE if clip.seconds else _SHORTEST_ANSWER)
        return video.replace(video.with_suffix(suffix)), seconds, is_whole


def faults_of(video: Path, has_speech: bool) -> list[str]:
    """Returns what is wrong with a video's sound, if the participant was to speak, and with its picture."""
    faults = []
    with contextlib.suppress(InputError):
        if has_speech:
            sound = Sound(video)
            peak = max(float(np.abs(block).max(initial=0)) for block in sound)
            faults += [SILENT] if peak < _QUIETEST_PEAK else []
            faults += [CLIPPED] if not faults and sound.survey.quality.clipped_share > _MOST_CLIPPED else []
        levels = _light_levels(video)
        return faults + ([DARK] if levels and np.median(levels) < _DARKEST else [])
    return [INCOMPLETE]


def _light_levels(video: Path) -> list[float]:
    """Returns how light the key frames are, and a few early ones too, since the first frame alone may be black."""
    levels = []
    with open_media(video, "video") as container:
        stream = container.streams.video[0]
        for place, frame in enumerate(container.decode(stream)):
            if frame.key_frame or place in _EARLY_FRAMES:
                levels.append(float(np.percentile(frame.to_ndarray(format="rgb24")[::4, ::4].max(-1), 90)))
            if place == _EARLY_FRAMES[-1]:
                stream.codec_context.skip_frame = "NONKEY"
    return levels


def _require_room(folder: Path, size: int) -> None:
    """Raises OSError, as for a full disk, unless the folder has room for `size` bytes and a reserve."""
    if shutil.disk_usage(folder).free < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _remux(source: Path, target: Path, longest: float) -> tuple[str, float, bool]:
    """Copies a video's first `longest` seconds into a new container.

    Returns:
        The container's suffix, the seconds of sound, and whether the picture stops over two seconds before the sound.

    Raises:
        InputError: If the source is no video with sound.
    """
    with open_media(source, "video") as container:
        require(container.streams.video and container.streams.audio, f"{source} lacks its picture or its sound.")
        kind = "webm" if "webm" in container.format.name else "mp4"
        start, reached = (container.start_time or 0) / av.time_base, dict.fromkeys(("video", "audio"), 0.0)
        with av.open(target, "w", kind) as copy:
            tracks = container.streams.video[0], container.streams.audio[0]
            copies = {track.index: copy.add_stream_from_template(track) for track in tracks}
            for packet in container.demux(*tracks):
                if packet.pts is None:
                    continue
                seconds = float(packet.pts * packet.time_base) - start
                if seconds >= longest:
                    continue
                reached[packet.stream.type] = seconds + float((packet.duration or 0) * packet.time_base)
                packet.stream = copies[packet.stream.index]
                copy.mux(packet)
        require(reached["audio"], f"{source} has no sound.")
    return f".{kind}", round(reached["audio"], 2), reached["video"] < reached["audio"] - 2
