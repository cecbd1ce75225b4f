"""Samples a video's frames as the pictures that a player shows, and says how much of the video was there."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from psych_core.config import limits
from psych_core.errors import InputError, require
from psych_core.media.decoding import open_media
from psych_core.media.display import displayed
from psych_core.media.playback import Playback, video_tracks


class PictureSurvey(NamedTuple):
    """What was found when a video's picture was read. The defaults describe a file without a picture.

    Attributes:
        declared_seconds: The length that the file states, or 0 if it states none.
        decoded_seconds: The length of the picture that could be decoded.
        tracks: The number of video tracks, without cover pictures. One of them is read.
        damaged_packets: The number of packets that were skipped. A stretch of unreadable bytes counts as one.
        is_cut_off: Whether the file ends early, lacks its index, or has lost more than a tenth of its picture.
        width: The width in pixels at which the picture is shown. If its size changes, this is the commonest one.
        height: The height in pixels, likewise.
        frame_rate: The mean number of frames in a decoded second.
    """

    declared_seconds: float = 0.0
    decoded_seconds: float = 0.0
    tracks: int = 0
    damaged_packets: int = 0
    is_cut_off: bool = False
    width: int = 0
    height: int = 0
    frame_rate: float = 0.0


def lacks_its_index(path: Path) -> bool:
    """Tells whether a file is an MP4 or MOV that cannot be opened. Its index comes last, so a cut-off file has none."""
    try:
        with open_media(path, "video") as container:
            is_unreadable = not container.streams
    except InputError:
        is_unreadable = True
    with path.open("rb") as file:
        return is_unreadable and file.read(8)[4:] == b"ftyp"


@contextlib.contextmanager
def playing(path: Path) -> Iterator[Playback | None]:
    """Opens a video and yields the playback of its picture, or None if the file has no video track."""
    with open_media(path, "video") as container:
        tracks = video_tracks(container)
        require(not tracks or tracks[0].codec_context, f"{path} has video of a kind that cannot be decoded.")
        yield Playback(container, tracks) if tracks else None


class SampledVideo:
    """Iterates over a video at `rate` frames a second, yielding each frame's time in seconds and its picture.

    The first intact frame of each interval is taken. The pictures' size changes where the video's does. After the
    iteration, `survey` says what was found.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self._path = path
        self._rate = rate
        self.survey = PictureSurvey()

    def __iter__(self) -> Iterator[tuple[float, Image.Image]]:
        if lacks_its_index(self._path):
            self.survey = PictureSurvey(is_cut_off=True)
            return
        with playing(self._path) as playback:
            if playback is None:
                return
            limits.check(str(self._path), playback.declared_seconds * self._rate, limits.FRAMES, "frames")
            sizes = Counter[tuple[int, int]]()
            last_interval = -1
            for stored in playback:
                seconds = round(stored.seconds, 3)
                interval = int(seconds * self._rate + 1e-6)
                if interval > last_interval:
                    last_interval = interval
                    picture = displayed(stored)
                    sizes[picture.size] += 1
                    limits.check(str(self._path), sizes.total(), limits.FRAMES, "frames")
                    yield seconds, picture
            self.survey = _survey(playback, sizes)


def _survey(playback: Playback, sizes: Counter[tuple[int, int]]) -> PictureSurvey:
    """Sums up a playback that has ended. `sizes` counts the sampled pictures of each width and height."""
    decoded_seconds, _ = playback.timeline.intact_and_lost_seconds()
    width, height = max(sizes, key=lambda size: sizes[size], default=(0, 0))
    return PictureSurvey(
        declared_seconds=round(playback.declared_seconds, 3),
        decoded_seconds=round(decoded_seconds, 3),
        tracks=playback.tracks,
        damaged_packets=playback.timeline.damaged_packets,
        is_cut_off=playback.is_cut_off,
        width=width,
        height=height,
        frame_rate=round(playback.timeline.frames / decoded_seconds, 2) if decoded_seconds else 0.0,
    )
