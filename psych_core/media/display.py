"""Turns a decoded video frame into the picture that a player shows, with FFmpeg's filters."""

import math
import struct
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from etils import epy
from PIL import Image

with epy.lazy_imports():
    import av

Filter = tuple[str, str | None]  # These are the name of one of FFmpeg's filters and its arguments.

_NEARLY_SQUARE = 0.01  # Encoders make up for an even width with an aspect such as 1280:1281, which nobody can see.
_WIDEST_PIXEL = 4  # No format has pixels of a more extreme shape, so a larger ratio is a mistake in the header.
_RIGHT_ANGLES: dict[int, list[Filter]] = {
    0: [],
    90: [("transpose", "clock")],
    180: [("hflip", None), ("vflip", None)],
    270: [("transpose", "cclock")],
}


class StoredFrame(NamedTuple):
    """A frame as the decoder gives it, with all that is needed to show it.

    Attributes:
        seconds: The frame's time from the start of the file.
        frame: PyAV's frame.
        pixel_aspect: The width of a pixel divided by its height.
        before: The frame before it, if there is one.
        after: The frame after it, if there is one.
    """

    seconds: float
    frame: Any
    pixel_aspect: float
    before: Any = None
    after: Any = None


def displayed(stored: StoredFrame) -> Image.Image:
    """Returns a frame's picture without interlacing, with square pixels, and mirrored and turned as the file says."""
    filters = [*_to_square_pixels(stored.frame, stored.pixel_aspect), *_to_upright(stored.frame)]
    frame = _deinterlaced(stored) if stored.frame.interlaced_frame else stored.frame
    if filters:
        (frame,) = _filtered([frame.to_rgb()], filters)
    image: Image.Image = frame.to_image()
    return image


def _to_square_pixels(frame: Any, pixel_aspect: float) -> list[Filter]:
    """Returns the filters that stretch a frame to the width at which it is shown."""
    if abs(pixel_aspect - 1) < _NEARLY_SQUARE or not 1 / _WIDEST_PIXEL <= pixel_aspect <= _WIDEST_PIXEL:
        return []
    return [("scale", f"{round(frame.width * pixel_aspect)}:{frame.height}:flags=bicubic")]


def _to_upright(frame: Any) -> list[Filter]:
    """Returns the filters that apply a frame's display matrix, as a mirroring followed by a clockwise turn.

    The matrix takes the point (x, y) to (a x + c y, b x + d y). FFmpeg reports any stretch in it as the pixel aspect.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    filters: list[Filter] = []
    if a * d < b * c:
        filters.append(("hflip", None))
        a, b = -a, -b
    degrees = round(math.degrees(math.atan2(b, a))) % 360
    if degrees in _RIGHT_ANGLES:
        return filters + _RIGHT_ANGLES[degrees]
    radians = math.radians(degrees)
    return [*filters, ("rotate", f"{radians}:ow=rotw({radians}):oh=roth({radians})")]


def _deinterlaced(stored: StoredFrame) -> Any:
    """Returns the first field of an interlaced frame as a whole frame. Where nothing moves, both fields are kept."""
    before, after = (
        neighbour if neighbour is not None and _form(neighbour) == _form(stored.frame) else stored.frame
        for neighbour in (stored.before, stored.after)
    )
    return _filtered([before, stored.frame, after], [("yadif", "mode=send_frame")])[1]


def _form(frame: Any) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name


def _filtered(frames: Sequence[Any], filters: Sequence[Filter]) -> list[Any]:
    """Passes frames of one size and format through a chain of filters that gives one frame for each.

    The chain is built anew for each call, which is quick, and lets the size and format change within a video.
    """
    graph = av.filter.Graph()
    width, height, pixel_format = _form(frames[0])
    source = graph.add_buffer(width=width, height=height, format=av.VideoFormat(pixel_format), time_base=Fraction(1))
    chain = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *chain, graph.add("buffersink")).configure()
    for frame in [*frames, None]:
        graph.push(frame)
    return [graph.pull() for _ in frames]
