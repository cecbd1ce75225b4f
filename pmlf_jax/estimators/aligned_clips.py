"""Batches for the rivals, which need all of a clip's modalities on one time axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from pmlf_jax.data.recordings import Recordings
from psych_core.data.splits import Rows
from psych_core.nn.packing import unroll
from psych_core.training.method import BatchPlan, MicroBatch

STEPS = 16

Frames = dict[str, Float[Any, "clips steps _"]]  # By modality. A step with no usable frame is NaN, as is all of row 0.


class Tables(NamedTuple):
    """What stays on the device. Row 0 of each is padding."""

    frames: Frames
    clips: Int[Any, "examples places"]  # Rows of `frames`.
    targets: Float[Any, "examples columns"]


class Batch(NamedTuple):
    """`frames` is the whole table, so that a model can also read the clips that BatchNorm's statistics come from."""

    frames: Frames
    clips: Int[Array, "examples places"]
    targets: Float[Array, "examples columns"]


def resampled(frames: Float[np.ndarray, "frames features"], steps: int) -> Float[np.ndarray, "steps features"]:
    """The mean of the usable frames in each of `steps` equal spans. With fewer frames than steps, they repeat."""
    edges = np.arange(steps + 1) * len(frames) // steps
    found = np.full((steps, frames.shape[1]), np.nan, np.float32)
    for step in range(steps):
        span = frames[edges[step] : max(edges[step + 1], edges[step] + 1)]
        usable = span[np.isfinite(span[:, 0])]
        if len(usable):
            found[step] = usable.mean(0, dtype=float)
    return found


class AlignedLoader:
    """Holds every clip at `STEPS` steps. A batch is one micro-batch, since BatchNorm looks at all of it."""

    streams = False

    def __init__(self, recordings: Recordings, targets: Float[np.ndarray, "examples columns"], batch_size: int) -> None:
        self._size = min(batch_size, recordings.examples)
        used = np.flatnonzero(recordings.example >= 0)
        shape = 1 + len(recordings.example), STEPS
        frames = {name: np.full((*shape, width), np.nan, np.float32) for name, width in recordings.widths.items()}
        for clip in used.tolist():
            for name, own in recordings.read(clip).items():
                if name in frames and len(own):
                    frames[name][1 + clip] = resampled(own, STEPS)

        counts = np.bincount(recordings.example[used], minlength=recordings.examples)
        clips = np.zeros((1 + recordings.examples, counts.max()), np.int32)
        clips[1:][unroll(counts)] = 1 + used[np.argsort(recordings.example[used], kind="stable")]
        self.tables = Tables(frames, clips, np.pad(targets, ((1, 0), (0, 0))))

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """All batches have one shape."""
        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        return BatchPlan(MicroBatch(example, (1 / sizes).astype(np.float32), ()), np.arange(len(batches)))

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """The model's batch."""
        return Batch(tables.frames, tables.clips[micro_batch.example], tables.targets[micro_batch.example])
