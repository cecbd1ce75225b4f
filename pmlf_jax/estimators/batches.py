"""Batches of examples' clips, from tables on the device or streamed from disk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.layout import Layout
from pmlf_jax.model.clips import PackedClips
from psych_core.data.splits import Rows
from psych_core.packing import unroll
from psych_core.training.method import MicroBatch

_SAMPLE_BATCHES = 48


class Descriptions(NamedTuple):
    """Stage 1's targets. Row 0 of `vectors` stands for no description."""

    vectors: Float[Any, "texts features"]
    of_clip: Int[Any, "clips"]


class Batch(NamedTuple):
    """Each example's clips are its tokens, in the corpus's order."""

    packed: dict[str, PackedClips]
    task: Int[Array, "examples clips"]
    description: Int[Array, "examples clips"]
    description_vectors: Float[Array, "examples clips features"]
    labels: Float[Array, "examples classes"]


class ClipLoader:
    """A batch is one part, since the contrastive losses compare all of its examples."""

    def __init__(
        self,
        recordings: Recordings,
        labels: Float[np.ndarray, "examples classes"],
        descriptions: Descriptions | None,
        batch_size: int,
        audio_stride: int,
        memory_gb: float,
    ) -> None:
        self._recordings, self._size = recordings, min(batch_size, recordings.examples)
        order = np.argsort(recordings.example, kind="stable")
        self._clips = np.split(order, np.searchsorted(recordings.example[order], np.arange(recordings.examples)))[1:]
        self._most_clips = max(map(len, self._clips))
        self._descriptions = descriptions or Descriptions(np.zeros((1, 1), np.float32), 0 * recordings.task)

        random, moments = np.random.default_rng(0), recordings.moments
        samples = [
            np.concatenate([self._clips[row] for row in random.choice(recordings.examples, self._size, replace=False)])
            for _ in range(_SAMPLE_BATCHES)
        ]
        # Only the face has an extractor for each task.
        self._layouts = {
            name: Layout(
                found.length, recordings.task * (name == "face"), audio_stride if name == "audio" else 1, samples
            )
            for name, found in moments.items()
        }
        self.tables = {
            "labels": np.pad(labels, ((1, 0), (0, 0))).astype(np.float32),
            "descriptions": self._descriptions.vectors,
        }
        self.streams = sum(4 * found.length.sum() * found.mean.shape[1] for found in moments.values()) > memory_gb * 1e9
        if not self.streams:
            frames, self._first_frames = self._read(range(len(recordings.example)))
            self.tables |= frames

    def plan(self, rows: Rows) -> list[MicroBatch]:
        """Lays out one batch. A streamed one carries its frames."""
        clips = np.concatenate([self._clips[row] for row in rows])
        example, place = unroll(np.array([len(self._clips[row]) for row in rows]))
        tokens = example * self._most_clips + place
        if self.streams:
            frames, first = self._read(clips.tolist())
            indices = {name: layout(clips, tokens, first[name]) for name, layout in self._layouts.items()}
            packed = {name: found._replace(frames=frames[name][found.frames]) for name, found in indices.items()}
        else:
            packed = {
                name: layout(clips, tokens, self._first_frames[name][clips]) for name, layout in self._layouts.items()
            }
        by_clip = np.zeros((2, self._size, self._most_clips), np.int32)
        by_clip[:, example, place] = self._recordings.task[clips], self._descriptions.of_clip[clips]
        members = np.pad(rows + 1, (0, self._size - len(rows))).astype(np.int32)
        return [MicroBatch(members, np.array(1 / len(rows), np.float32), (packed, *by_clip))]

    def gather(self, tables: PyTree, part: MicroBatch) -> Batch:
        """The model's batch."""
        packed, task, description = part.layout
        if not self.streams:
            packed = {name: found._replace(frames=tables[name][found.frames]) for name, found in packed.items()}
        return Batch(packed, task, description, tables["descriptions"][description], tables["labels"][part.example])

    def _read(self, clips: Sequence[int]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Each modality's frames end to end, after a failed frame for padding to read; and where each clip starts."""
        tables, starts = {}, {}
        for name, moments in self._recordings.moments.items():
            lengths = moments.length[list(clips)]
            tables[name] = np.full((1 + lengths.sum(), moments.mean.shape[1]), np.nan, np.float32)
            starts[name] = 1 + np.cumsum(lengths) - lengths
        for index, clip in enumerate(clips):
            for name, frames in self._recordings.read(clip).items():
                if name in tables:
                    tables[name][starts[name][index] : starts[name][index] + len(frames)] = frames
        return tables, starts
