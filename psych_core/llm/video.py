"""Evenly spaced frames of a video, as parts of a chat message."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from psych_core.errors import InputError, require
from psych_core.media.display import displayed
from psych_core.media.video import playing

_LONGEST_SIDE = 512


def frame_parts(path: Path, count: int) -> list[dict[str, Any]]:
    """Returns up to `count` evenly spaced frames of a video, as JPEG images for a chat message.

    Raises InputError if the video is cut off or badly damaged, since its frames would stand for the whole.
    """
    _, frame_count = _pictures(path, set())  # A container's own frame count is unreliable.
    require(frame_count, f"{path} has no frames.")
    images, _ = _pictures(path, set(((np.arange(count) + 0.5) * frame_count / count).astype(int).tolist()))
    parts = []
    for image in images:
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        content = io.BytesIO()
        image.save(content, "JPEG")
        url = f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _pictures(path: Path, indices: set[int]) -> tuple[list[Image.Image], int]:
    """Returns the pictures of a video's intact frames that have these indices, and the number of intact frames."""
    with playing(path) as playback:
        if playback is None:
            raise InputError(f"{path} has no video.")
        images = [displayed(stored) for index, stored in enumerate(playback) if index in indices]
        require(not playback.is_cut_off, f"{path} is cut off, or more than a tenth of its picture is damaged.")
        return images, playback.timeline.frames
