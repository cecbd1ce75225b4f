"""The short-time spectrum that MFCCs and Whisper start from: 25 ms windows, 10 ms apart, of 16 kHz sound."""

import functools

import numpy as np
from jaxtyping import Float

from psych_core.media.sound import RATE

WINDOW, HOP = 400, 160


@functools.cache
def mel_filters(bands: int) -> Float[np.ndarray, "frequencies bands"]:
    """Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    filters = [np.interp(hertz, three, [0, 2 / (three[2] - three[0]), 0]) for three in corners]
    return np.stack(filters, 1).astype(np.float32)
