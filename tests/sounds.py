"""Sound files made for a test."""

import av
import numpy as np


def babble(seconds, seed=0):
    """A tone that wanders in pitch, so that two seeds have nothing in common."""
    time = np.arange(int(16_000 * seconds)) / 16_000
    hertz = np.interp(time, np.linspace(0, seconds, 20), np.random.default_rng(seed).uniform(150, 900, 20))
    return (0.3 * np.sin(2 * np.pi * np.cumsum(hertz) / 16_000)).astype("f4")


def write_sound(path, tracks, options=None):
    """A file with an AAC track for each array."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options or {}) as container:
        streams = [container.add_stream("aac", 16_000, layout="mono") for _ in tracks]
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), "fltp", "mono")
            frame.rate = 16_000
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
