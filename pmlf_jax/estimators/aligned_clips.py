"""Batches for DepMamba and MulT, which need all of a clip's modalities on one time axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from pmlf_jax.data.recordings import Recordings
from psych_core.data.splits import Rows
from psych_core.nn.packing import unroll
from psych_core.training.method import BatchPlan, MicroBatch

STEPS = 16

# Each modality's frames. A step without a usable frame is NaN, and so is all of row 0, which is padding.
Frames = dict[str, Float[Any, "clips steps _"]]


class Tables(NamedTuple):
    """The arrays that stay on the device throughout training. Row 0 of each is padding."""

    frames: Frames
    clips: Int[Any, "examples places"]  # Each example's clips, as row numbers in `frames`.
    targets: Float[Any, "examples columns"]


class Batch(NamedTuple):
    """A batch of examples for DepMamba or MulT.

    `frames` is the whole corpus's table, so that a model can also read the clips on which BatchNorm's statistics are
    measured. `clips` holds the row numbers of the batch's clips in that table.
    """

    frames: Frames
    clips: Int[Array, "examples places"]
    targets: Float[Array, "examples columns"]


def resampled(frames: Float[np.ndarray, "frames features"], steps: int) -> Float[np.ndarray, "steps features"]:
    """Resamples a clip to `steps` steps, each the mean of the usable frames in an equal span of the clip.

    A span without a usable frame gives NaN. If the clip has fewer frames than steps, its frames are repeated.
    """
    edges = np.arange(steps + 1) * len(frames) // steps
    means = np.full((steps, frames.shape[1]), np.nan, np.float32)
    for step in range(steps):
        span = frames[edges[step] : max(edges[step + 1], edges[step] + 1)]
        usable = span[np.isfinite(span[:, 0])]
        if len(usable):
            means[step] = usable.mean(0, dtype=float)
    return means


class AlignedLoader:
    """A loader that holds every clip in memory, resampled to `STEPS` steps.

    A batch is never split into micro-batches, because BatchNorm needs all of it at once.
    """

    streams = False

    def __init__(self, recordings: Recordings, targets: Float[np.ndarray, "examples columns"], batch_size: int) -> None:
        self._size = min(batch_size, recordings.examples)
        used = np.flatnonzero(recordings.example >= 0)
        shape = 1 + len(recordings.example), STEPS
        frames = {name: np.full((*shape, width), np.nan, np.float32) for name, width in recordings.widths.items()}
        for clip in used.tolist():
            for name, clip_frames in recordings.read(clip).items():
                if name in frames and len(clip_frames):
                    frames[name][1 + clip] = resampled(clip_frames, STEPS)

        counts = np.bincount(recordings.example[used], minlength=recordings.examples)
        clips = np.zeros((1 + recordings.examples, counts.max()), np.int32)
        clips[1:][unroll(counts)] = 1 + used[np.argsort(recordings.example[used], kind="stable")]
        self.tables = Tables(frames, clips, np.pad(targets, ((1, 0), (0, 0))))

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Returns the plan of the batches, each padded to the same number of examples."""
        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        return BatchPlan(MicroBatch(example, (1 / sizes).astype(np.float32), ()), np.arange(len(batches)))

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """Looks up a micro-batch's clips and targets in the tables, and returns the model's input."""
        return Batch(tables.frames, tables.clips[micro_batch.example], tables.targets[micro_batch.example])
