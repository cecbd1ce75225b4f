"""Voice features: 13 MFCCs, 100 times a second, as librosa defines them, or those of an openSMILE file."""

import itertools
import math
import struct
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.fft
from jaxtyping import Float

from pmlf_jax.data.features.frames import Frames, checked, read_numbers
from psych_core.errors import InputError, require
from psych_core.files.cells import plain
from psych_core.media.spectra import HOP, WINDOW, mel_filters

COEFFICIENTS = 13
NAMES = tuple(f"cepstrum_{index}" for index in range(COEFFICIENTS))
FRAMES_PER_SECOND = 100
_BANDS, _RANGE_DB = 40, 80.0
_BLOCK = 256  # This many frames are transformed at a time.
_NOT_FEATURES = ("name", "frameindex", "frametime")


def _log_mel(frames: Float[np.ndarray, "frames window"]) -> Float[np.ndarray, "frames bands"]:
    """Returns the power in each mel band, in decibels, of each Hann-windowed frame of sound."""
    power = np.abs(scipy.fft.rfft(frames * np.hanning(WINDOW + 1)[None, :-1].astype(np.float32))) ** 2
    return 10 * np.log10(np.maximum(power @ mel_filters(_BANDS), 1e-10), dtype=np.float32)


def _cepstrum(
    decibels: Float[np.ndarray, "frames bands"], floor: np.floating
) -> Float[np.ndarray, "frames coefficients"]:
    """Returns the MFCCs of log-mel frames, after raising values below `floor` to it."""
    return np.asarray(scipy.fft.dct(np.maximum(decibels, floor), norm="ortho")[:, :COEFFICIENTS])


def mfcc(blocks: Iterable[Float[np.ndarray, "_"]]) -> Float[np.ndarray, "frames coefficients"]:
    """Returns the MFCCs of 16 kHz sound that arrives in blocks.

    They are computed from 25 ms Hann windows, centred 10 ms apart, and 40 mel bands.
    """
    step = _BLOCK * HOP
    silence = np.zeros(step + WINDOW, np.float32)
    pending = silence[: WINDOW // 2]
    samples = -len(silence)
    bands = []
    for block in itertools.chain(blocks, [silence]):
        samples += len(block)
        pending = np.concatenate([pending, block])
        while len(pending) >= step - HOP + WINDOW:
            frames = np.lib.stride_tricks.sliding_window_view(pending, WINDOW)[:step:HOP]
            bands.append(_log_mel(frames))
            pending = pending[step:]
    count = 1 + samples // HOP
    floor = max(
        decibels[: count - index * _BLOCK].max() for index, decibels in enumerate(bands[: math.ceil(count / _BLOCK)])
    )
    return np.concatenate([_cepstrum(decibels, floor - np.float32(_RANGE_DB)) for decibels in bands])[:count]


def _is_heading(cell: str) -> bool:
    return plain(cell) in _NOT_FEATURES or "mfcc" in cell


def read_opensmile(
    content: bytes, name: str | Path, encoding: str = "utf-8", counts: Counter[str] | None = None
) -> Frames:
    """Parses the bytes of an openSMILE CSV file into frames.

    The features are all columns but the name and the time, in the order of their names. A row without a time is masked.
    So is a last row that is cut off, for which a warning is added to `counts`.
    """
    frames, _, size, _ = struct.unpack(">iihh", content[:12].ljust(12))
    require(
        12 + frames * size != len(content) or not size,
        f"{name} is in the format HTK. Have openSMILE write a CSV, with -csvoutput or -lldcsvoutput.",
    )
    table = read_numbers(content, name, encoding, _is_heading, Counter() if counts is None else counts)
    if table is None:
        raise InputError(f"{name} is not openSMILE's: it has no column frameTime. Save other features as a .npy array.")
    table = table.rename(columns=plain).dropna(axis=1, how="all")
    table = table.where(table.frametime.notna(), axis=0) if "frametime" in table else table
    features = table.drop(columns=list(_NOT_FEATURES), errors="ignore")
    require(features.size, f"{name} has no usable frame.")
    features = features.iloc[:, np.lexsort((features.columns, features.columns.str.len()))]
    seconds = table.frametime.ffill().fillna(0).to_numpy(float) if "frametime" in table else None
    return checked(Frames(features.to_numpy(float), tuple(features.columns), seconds), name)
