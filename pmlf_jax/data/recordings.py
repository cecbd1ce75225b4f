"""A corpus in the form that the model takes: clips of frames, each of which belongs to an example and a task."""

import dataclasses
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pmlf_jax.data.paradigm import MODALITIES
from psych_core.data.splits import Rows
from psych_core.nn.standardiser import Standardiser


class Moments(NamedTuple):
    """One modality's statistics for each clip. All are zero for a clip that lacks the modality.

    Attributes:
        length: The number of frames, including failed ones.
        usable: The number of frames that did not fail.
        mean: Each feature's mean over the usable frames.
        deviation: Each feature's standard deviation over the usable frames.
    """

    length: Int[np.ndarray, "clips"]
    usable: Int[np.ndarray, "clips"]
    mean: Float[np.ndarray, "clips features"]
    deviation: Float[np.ndarray, "clips features"]

    @classmethod
    def zeros(cls, clips: int, features: int) -> "Moments":
        """Returns statistics that are all zero, to be filled in with `record`."""
        return cls(*np.zeros((2, clips), int), *np.zeros((2, clips, features), np.float32))

    def record(self, clip: int, frames: Float[np.ndarray, "frames features"]) -> None:
        """Computes the statistics of one clip's frames, and stores them in place."""
        usable = frames[np.isfinite(frames[:, 0])].astype(float)
        self.length[clip], self.usable[clip] = len(frames), len(usable)
        self.mean[clip], self.deviation[clip] = usable.mean(0), usable.std(0)

    def standardiser(self, clips: Bool[np.ndarray, "clips"]) -> Standardiser:
        """Returns a standardiser with each feature's mean and SD over all usable frames of the marked clips."""
        share = self.usable[clips] / max(self.usable[clips].sum(), 1)
        mean = share @ self.mean[clips]
        deviation = np.sqrt(share @ (self.deviation[clips].astype(float) ** 2 + (self.mean[clips] - mean) ** 2))
        return Standardiser.of(mean, deviation)


@dataclass(frozen=True)
class Recordings:
    """All clips of a corpus, with their statistics in memory and their frames read on demand.

    Attributes:
        examples: The number of examples.
        tasks: The number of tasks.
        example: Each clip's example, or -1 for a clip that only stage 1 uses.
        task: Each clip's task.
        moments: The clips' statistics, for each modality that the corpus has.
        read: Returns a clip's frames by modality. A failed frame is a row of NaN.
    """

    examples: int
    tasks: int
    example: Int[np.ndarray, "clips"]
    task: Int[np.ndarray, "clips"]
    moments: dict[str, Moments]
    read: Callable[[int], dict[str, Float[np.ndarray, "frames features"]]]

    @property
    def widths(self) -> dict[str, int]:
        """The number of features of each modality."""
        return {name: moments.mean.shape[1] for name, moments in self.moments.items()}

    def of(self, rows: Rows) -> Bool[np.ndarray, "clips"]:
        """Returns a mask of the clips that belong to the examples in `rows`."""
        return np.isin(self.example, rows)

    def with_modality(self, name: str, frames_of: Callable[[int], Float[np.ndarray, "_ features"]]) -> "Recordings":
        """Returns the recordings with one modality added, or with its features replaced.

        `frames_of` returns a clip's new frames, and an array without rows for a clip that lacks the modality.
        """
        moments = Moments.zeros(len(self.task), frames_of(0).shape[1])
        for clip in range(len(self.task)):
            frames = frames_of(clip)
            if len(frames):
                moments.record(clip, frames)
        by_name = self.moments | {name: moments}
        return dataclasses.replace(
            self,
            moments={modality: by_name[modality] for modality in MODALITIES if modality in by_name},
            read=lambda clip: self.read(clip) | {name: frames_of(clip)},
        )

    def shuffled(self) -> "Recordings":
        """Returns the recordings with each clip's frames in a random order, seeded by the frames themselves.

        The clips' statistics are unchanged.
        """

        def in_random_order(frames: np.ndarray) -> np.ndarray:
            return np.random.default_rng(zlib.crc32(frames.tobytes())).permutation(frames)

        def read(clip: int) -> dict[str, np.ndarray]:
            return {name: in_random_order(frames) for name, frames in self.read(clip).items()}

        return dataclasses.replace(self, read=read)

    def faces_alone(self) -> "Recordings":
        """Returns the recordings as stage 1 uses them: only the face, with each clip an example of a single task."""
        clips = np.arange(len(self.example))
        moments = {"face": self.moments["face"]}
        return dataclasses.replace(self, examples=len(clips), tasks=1, example=clips, task=0 * clips, moments=moments)
