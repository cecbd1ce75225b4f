"""Defines the spectrum that MFCCs and Whisper start from: 25 ms windows, 10 ms apart, of 16 kHz sound."""

import functools

import numpy as np
from jaxtyping import Float

from psych_core.media.sound import RATE

WINDOW, HOP = 400, 160


@functools.cache
def mel_filters(bands: int) -> Float[np.ndarray, "frequencies bands"]:
    """Returns the matrix that turns a power spectrum into mel bands.

    The filters are triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz and logarithmic above.
    """
    from transformers.audio_utils import mel_filter_bank  # Importing transformers is slow, and few runs need this.

    filters = mel_filter_bank(
        num_frequency_bins=WINDOW // 2 + 1,
        num_mel_filters=bands,
        min_frequency=0,
        max_frequency=RATE / 2,
        sampling_rate=RATE,
        norm="slaney",
        mel_scale="slaney",
    )
    return filters.astype(np.float32)
