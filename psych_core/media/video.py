"""Samples a video's frames as pictures, turned the right way up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from PIL import Image

from psych_core.config import limits
from psych_core.errors import InputError
from psych_core.media.sound import open_media

_MISSING_SECONDS = 0.5  # A complete video may be this much shorter than its header says.


def upright(frame: Any) -> Image.Image:
    """Returns a video frame as an upright picture. A phone stores portrait video on its side, with a rotation angle."""
    image: Image.Image = frame.to_image()
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def lacks_its_index(path: Path) -> bool:
    """Tells whether a file is an MP4 or MOV that cannot be opened. Its index comes last, so a cut-off file has none."""
    try:
        with open_media(path, "video") as container:
            is_unreadable = not container.streams
    except InputError:
        is_unreadable = True
    with path.open("rb") as file:
        return is_unreadable and file.read(8)[4:] == b"ftyp"


class SampledVideo:
    """Iterates over a video at `rate` frames a second, yielding each frame's time in seconds and its picture.

    The first frame of each interval is taken. After the iteration, `is_cut_off` tells whether the video ended early.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self._path = path
        self._rate = rate
        self.is_cut_off = False

    def __iter__(self) -> Iterator[tuple[float, Image.Image]]:
        if lacks_its_index(self._path):
            self.is_cut_off = True
            return
        with open_media(self._path, "video") as container:
            if not container.streams.video:
                return
            declared = (container.duration or 0) / av.time_base
            limits.check(str(self._path), declared * self._rate, limits.FRAMES, "frames")
            try:
                reached = yield from self._sampled(container)
            except av.FFmpegError:
                self.is_cut_off = True
            else:
                self.is_cut_off = reached < declared - _MISSING_SECONDS

    def _sampled(self, container: Any) -> Any:
        """Yields the time and picture of each sampled frame, and returns the time at which the last track ends.

        All tracks count towards that time, since the sound may outlast the picture.
        """
        stream = container.streams.video[0]
        stream.thread_type = "SLICE"
        start = (container.start_time or 0) / av.time_base
        reached, last_interval = 0.0, -1
        for packet in container.demux():
            if packet.pts is not None:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base) - start)
            if packet.stream is not stream:
                continue
            for frame in packet.decode():
                seconds = round(max((frame.time or 0) - start, 0), 3)
                interval = int(seconds * self._rate + 1e-6)
                if interval > last_interval:
                    last_interval = interval
                    yield seconds, upright(frame)
        return reached
