"""The frozen speech encoder: each recording is encoded once and then read from the cache."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from etils import epy
from jaxtyping import Float

from psych_core.config import SpeechConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.shapes import STEPS_PER_SECOND
from psych_core.encoders.store import EmbeddingStore
from psych_core.errors import require
from psych_core.media.sound import RATE, VERSION, Speech
from psych_core.nn.packing import round_up
from psych_core.runtime.cache import digest
from psych_core.runtime.devices import compute_dtype
from psych_core.runtime.progress import bar, say

with epy.lazy_imports():
    from psych_core.encoders import sound_embedder

_FORMAT_VERSION = 1
_STEPS_PER_FRAME = 4  # With float16, 100 hours of a model of width 512 then take 4.6 GB instead of 37 GB.
_SAMPLES_PER_STEP = RATE // STEPS_PER_SECOND
_SHORTEST = 2 * _SAMPLES_PER_STEP
_CALLS_PER_WRITE = 16
_MOST_SAMPLES_PER_WRITE = 3600 * RATE

Sound = Float[np.ndarray, "_"]


class SpeechEncoder:
    """The `Featurizer` of speech, which encodes recordings at 12.5 frames a second.

    Each frame is a mean over the layers in `config.layers` and over four of the model's steps.
    """

    def __init__(self, config: SpeechConfig, precision: str = "auto") -> None:
        self._checkpoint = Checkpoint(config)
        shape, dtype = self._checkpoint.shape, compute_dtype(precision)
        depth = shape.num_hidden_layers
        layers = tuple(sorted(config.layers or range(1, depth + 1)))
        require(layers[0] >= 0 and layers[-1] <= depth, f"speech.layers: {config.name} has the layers 0 to {depth}.")
        module: Any = self._checkpoint.architecture.module
        self._model = module(shape, layers, dtype)
        self.key = digest((_FORMAT_VERSION, VERSION, self._checkpoint.revision, layers, np.dtype(dtype).name))
        self._store = EmbeddingStore(self.key, "<f2")

    def __call__(self, recordings: Sequence[Speech]) -> "CachedFrames":
        names = [speech.key for speech in recordings]
        distinct = dict(zip(names, recordings, strict=True))
        new = {name: file for name, file in distinct.items() if not self._store.read([name])}
        say(f"Encoding {len(new):,} new recordings; {len(distinct) - len(new):,} come from the cache.")
        if new:
            self._encode(new)
        return CachedFrames(self._store, names, self._model.shape.hidden_size)

    def steps(self, sounds: Sequence[Sound]) -> list[Float[np.ndarray, "_ width"]]:
        """Returns the model's output for each sound, at 50 steps a second.

        A long sound is encoded in windows of equal length.
        """
        windows = [self._windows(sound) for sound in sounds]
        encoded = iter(self._embedder([window for sound_windows in windows for window in sound_windows]))
        return [np.concatenate([next(encoded) for _ in sound_windows]) for sound_windows in windows]

    def _windows(self, sound: Sound) -> list[Sound]:
        """Splits a sound into windows of about equal length that fit the model, and pads any that is too short."""
        if len(sound) < _SHORTEST:
            return [np.pad(sound, (0, _SHORTEST - len(sound)))]
        count = -(-len(sound) // (self._model.shape.most_steps * _SAMPLES_PER_STEP))
        length = round_up(len(sound) / count, _SAMPLES_PER_STEP)
        windows = [sound[start : start + length] for start in range(0, len(sound), length)]
        return [np.pad(window, (0, max(_SHORTEST - len(window), 0))) for window in windows]

    @functools.cached_property
    def _embedder(self) -> "sound_embedder.SoundEmbedder":
        return sound_embedder.SoundEmbedder(self._model, self._checkpoint.params())

    def _encode(self, files: dict[str, Speech]) -> None:
        """Encodes recordings, and stores their frames in the cache under their keys in `files`."""
        sounds = ((name, speech.whole()) for name, speech in files.items())
        size = min(_CALLS_PER_WRITE * self._embedder.tokens_per_call * _SAMPLES_PER_STEP, _MOST_SAMPLES_PER_WRITE)
        with bar("Encoding speech", "file", total=len(files)) as progress:
            for chunk in _chunks(sounds, size):
                self._store.write(dict(zip(chunk, map(_frames, self.steps(list(chunk.values()))), strict=True)))
                progress.update(len(chunk))


class CachedFrames:
    """Reads each recording's frames from the cache when asked, since a whole corpus's may not fit in memory."""

    def __init__(self, store: EmbeddingStore, names: list[str], width: int) -> None:
        self._store = store
        self._names = names
        self.width = width

    def __getitem__(self, index: int) -> Float[np.ndarray, "frames width"]:
        stored = self._store.read([self._names[index]])
        require(stored, "The cache of embeddings was cleared or damaged while in use. Run the command again.")
        return stored[self._names[index]].reshape(-1, self.width).astype(np.float32)


def _chunks(sounds: Iterable[tuple[str, Sound]], size: int) -> Iterator[dict[str, Sound]]:
    """Yields groups of sounds with about `size` samples in each.

    This bounds the memory in use and the work that an interruption loses.
    """
    chunk: dict[str, Sound] = {}
    for name, sound in sounds:
        chunk[name] = sound
        if sum(map(len, chunk.values())) >= size:
            yield chunk
            chunk = {}
    if chunk:
        yield chunk


def _frames(steps: Float[np.ndarray, "steps width"]) -> Float[np.ndarray, "frames width"]:
    """Averages every four steps into one frame, and clips the result to the range of float16."""
    starts = np.arange(0, len(steps), _STEPS_PER_FRAME)
    means = np.add.reduceat(steps, starts) / np.diff(starts, append=len(steps))[:, None]
    return means.clip(np.finfo(np.float16).min, np.finfo(np.float16).max)
