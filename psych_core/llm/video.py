"""Evenly spaced frames of a video, as parts of a chat message."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from psych_core.errors import require
from psych_core.media.sound import open_media
from psych_core.media.video import upright

_LONGEST_SIDE = 512


def frame_parts(path: Path, count: int) -> list[dict[str, Any]]:
    """Returns up to `count` evenly spaced frames of a video, as JPEG images for a chat message.

    The video is read twice, since a container's own frame count is unreliable.
    """
    with open_media(path, "video") as container:
        require(container.streams.video, f"{path} has no video.")
        frame_count = sum(packet.size > 0 for packet in container.demux(video=0))
    frame_indices = set(((np.arange(count) + 0.5) * frame_count / count).astype(int).tolist())
    with open_media(path, "video") as container:
        frames = (frame for index, frame in enumerate(container.decode(video=0)) if index in frame_indices)
        images = list(map(upright, frames))
    require(images, f"{path} has no frames.")
    parts = []
    for image in images:
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        content = io.BytesIO()
        image.save(content, "JPEG")
        url = f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts
