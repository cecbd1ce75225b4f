"""Videos and voices made for a test."""

import os

import av
import numpy as np
import pytest

FACE_MODEL, FACE_VIDEO = (os.environ.get(f"TEST_FACE_{name}", "") for name in ("MODEL", "VIDEO"))
needs_a_face = pytest.mark.skipif(
    not FACE_MODEL, reason="Set TEST_FACE_MODEL and TEST_FACE_VIDEO; see CONTRIBUTING.md."
)


def pictures(count=8):
    """Of the video with a face, a tenth of a second apart."""
    with av.open(FACE_VIDEO) as container:
        return [frame.to_image() for frame in container.decode(video=0)][: 3 * count : 3]


def tone(hertz, seconds=0.8, seed=0):
    time = np.arange(int(16_000 * seconds)) / 16_000
    return (0.3 * np.sin(2 * np.pi * hertz * time) + np.random.default_rng(seed).normal(0, 0.01, len(time))).astype(
        "f4"
    )


def write_video(path, images, sound=None, codec="mpeg4"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        video = container.add_stream(codec, 10, width=images[0].width, height=images[0].height, bit_rate=4_000_000)
        audio = None if sound is None else container.add_stream("aac", 16_000, layout="mono")
        for image in [*images, None]:
            container.mux(video.encode(image and av.VideoFrame.from_image(image)))
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
            frame.rate = 16_000
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return path
