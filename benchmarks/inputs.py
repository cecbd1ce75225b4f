"""Seeded random inputs for the benchmarks. Only the sounds' lengths come from a corpus, and the others are assumed."""

import numpy as np

from mtsp_jax.data.corpus import Embedded
from pmlf_jax.data.paradigm import MMH_TASKS
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.media.sound import RATE

_FACE_FEATURES, _MFCCS, _BERT_WIDTH = 185, 13, 768


def turn_counts(interviews: int) -> np.ndarray:
    """Returns a random number of turns, between 20 and 256, for each interview."""
    return np.random.default_rng(0).lognormal(4.55, 0.4, interviews).clip(20, 256).astype(int)


def token_ids(interviews: int) -> list[list[list[int]]]:
    """Returns random token ids for each turn of each interview. A turn's length includes its special tokens."""
    random = np.random.default_rng(1)
    lengths = (
        random.lognormal(2.45, 0.8, turns).clip(3, 128).astype(int) for turns in map(int, turn_counts(interviews))
    )
    return [[random.integers(1000, 20_000, (length,)).tolist() for length in turns] for turns in lengths]


def sounds(clips: int) -> list[np.ndarray]:
    """Returns clips of noise whose lengths follow a log-normal fit to 768 clips of RAVDESS, with a mean of 3.7 s."""
    random = np.random.default_rng(4)
    seconds = random.lognormal(1.303, 0.083, clips).clip(3.07, 5.11)
    return [0.1 * random.standard_normal(int(length * RATE), np.float32) for length in seconds]


def embedded(interviews: int) -> Embedded:
    """Returns interviews with random turn embeddings and random PHQ-8 scores."""
    random, counts = np.random.default_rng(2), turn_counts(interviews)
    vectors, scores = (
        random.standard_normal((counts.sum(), _BERT_WIDTH), np.float32),
        random.integers(0, 4, (interviews, 8)),
    )
    return Embedded(
        vectors, np.split(np.arange(counts.sum()), np.cumsum(counts)[:-1]), scores * 1.0, scores.sum(1) * 1.0
    )


def recordings(people: int, seconds: tuple[float, float] = (8, 40)) -> Recordings:
    """Returns random features for MMH's 26 clips of each person, 16 of which have one to three sentences of speech.

    `seconds` gives the shortest and the longest length of a clip.
    """
    random, clips = np.random.default_rng(3), []
    tasks = [index for index, task in enumerate(MMH_TASKS) for _ in range(task.clips)] * people
    for task in tasks:
        length = random.uniform(*seconds)
        shapes = {"face": (int(10 * length), _FACE_FEATURES)}
        if MMH_TASKS[task].speech:
            shapes |= {"audio": (int(100 * length), _MFCCS), "text": (int(random.integers(1, 4)), _BERT_WIDTH)}
        clips.append({name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()})
    return as_recordings(clips, np.arange(people).repeat(len(tasks) // people), np.array(tasks))


def as_recordings(clips: list[dict[str, np.ndarray]], example: np.ndarray, task: np.ndarray) -> Recordings:
    """Builds `Recordings` from each clip's frames by modality, its example and its task."""
    widths = {name: frames.shape[1] for clip in clips for name, frames in clip.items()}
    moments = {name: Moments.zeros(len(clips), width) for name, width in widths.items()}
    for index, clip in enumerate(clips):
        for name, frames in clip.items():
            moments[name].record(index, frames)
    return Recordings(example.max() + 1, task.max() + 1, example, task, moments, clips.__getitem__)
