"""A corpus as the model sees it: clips of frames, each of an example and a task."""

import dataclasses
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pmlf_jax.data.paradigm import MODALITIES
from psych_core.data.splits import Rows
from psych_core.nn.layers import Standardiser


class Moments(NamedTuple):
    """One modality's statistics for each clip, over its usable frames. All are zero where the modality is missing."""

    length: Int[np.ndarray, "clips"]  # Failed frames included.
    usable: Int[np.ndarray, "clips"]
    mean: Float[np.ndarray, "clips features"]
    deviation: Float[np.ndarray, "clips features"]

    @classmethod
    def zeros(cls, clips: int, features: int) -> "Moments":
        """Statistics to fill in with `record`."""
        return cls(*np.zeros((2, clips), int), *np.zeros((2, clips, features), np.float32))

    def record(self, clip: int, frames: Float[np.ndarray, "frames features"]) -> None:
        """Fills in a clip's statistics."""
        usable = frames[np.isfinite(frames[:, 0])].astype(float)
        self.length[clip], self.usable[clip] = len(frames), len(usable)
        self.mean[clip], self.deviation[clip] = usable.mean(0), usable.std(0)

    def standardiser(self, clips: Bool[np.ndarray, "clips"]) -> Standardiser:
        """Each feature's mean and SD over all usable frames of `clips`."""
        share = self.usable[clips] / max(self.usable[clips].sum(), 1)
        mean = share @ self.mean[clips]
        deviation = np.sqrt(share @ (self.deviation[clips].astype(float) ** 2 + (self.mean[clips] - mean) ** 2))
        return Standardiser.of(mean, deviation)


@dataclass(frozen=True)
class Recordings:
    """`read` gives a clip's frames by modality, in which a failed frame is a row of NaN."""

    examples: int
    tasks: int
    example: Int[np.ndarray, "clips"]  # -1 for a clip that only stage 1 uses.
    task: Int[np.ndarray, "clips"]
    moments: dict[str, Moments]  # For each modality that the corpus has.
    read: Callable[[int], dict[str, Float[np.ndarray, "frames features"]]]

    @property
    def widths(self) -> dict[str, int]:
        """Each modality's features."""
        return {name: moments.mean.shape[1] for name, moments in self.moments.items()}

    def of(self, rows: Rows) -> Bool[np.ndarray, "clips"]:
        """The clips of some examples."""
        return np.isin(self.example, rows)

    def with_modality(self, name: str, frames_of: Callable[[int], Float[np.ndarray, "_ features"]]) -> "Recordings":
        """With one more modality, or with other features for one. A clip that lacks it has no frames."""
        moments = Moments.zeros(len(self.task), frames_of(0).shape[1])
        for clip in range(len(self.task)):
            if len(frames := frames_of(clip)):
                moments.record(clip, frames)
        by_name = self.moments | {name: moments}
        return dataclasses.replace(
            self,
            moments={modality: by_name[modality] for modality in MODALITIES if modality in by_name},
            read=lambda clip: self.read(clip) | {name: frames_of(clip)},
        )

    def shuffled(self) -> "Recordings":
        """Each clip's frames in a random order, which its own content seeds. Its statistics stay as they are."""

        def in_random_order(frames: np.ndarray) -> np.ndarray:
            return np.random.default_rng(zlib.crc32(frames.tobytes())).permutation(frames)

        def read(clip: int) -> dict[str, np.ndarray]:
            return {name: in_random_order(frames) for name, frames in self.read(clip).items()}

        return dataclasses.replace(self, read=read)

    def faces_alone(self) -> "Recordings":
        """Stage 1's view: each face clip is an example, and all are of one task."""
        clips = np.arange(len(self.example))
        moments = {"face": self.moments["face"]}
        return dataclasses.replace(self, examples=len(clips), tasks=1, example=clips, task=0 * clips, moments=moments)
