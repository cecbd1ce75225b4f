"""Batches of examples' clips, from tables on the device or streamed from disk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.layout import Layout
from pmlf_jax.model.network import Clips
from psych_core.data.splits import Rows
from psych_core.layers import Standardiser
from psych_core.packing import unroll
from psych_core.training.method import MicroBatch

_SAMPLE_BATCHES = 48


class Descriptions(NamedTuple):
    """Stage 1's targets. Row 0 of `vectors` stands for no description."""

    vectors: Float[Any, "texts features"]
    of_clip: Int[Any, "clips"]

    def standardiser(self, clips: Bool[np.ndarray, "clips"]) -> Standardiser:
        """The mean and SD of the distinct descriptions of `clips`. Their embeddings are alike until standardised."""
        rows = np.setdiff1d(self.of_clip[clips], 0)
        vectors = self.vectors[rows if len(rows) else [0]]
        return Standardiser.of(vectors.mean(0), vectors.std(0))


class Batch(NamedTuple):
    """The model's input, and what its losses need."""

    clips: Clips
    description: Int[Array, "examples clips"]  # The row of `Descriptions.vectors`.
    labels: Float[Array, "examples classes"]


class Tables(NamedTuple):
    """What stays on the device. A corpus that streams from disk has no frames here."""

    labels: Float[Any, "examples classes"]
    descriptions: Float[Any, "texts features"] | None
    frames: dict[str, Float[Any, "_ _"]]


class ClipLoader:
    """A batch is never cut into micro-batches, since the contrastive losses compare all of its examples."""

    def __init__(
        self,
        recordings: Recordings,
        labels: Bool[np.ndarray, "examples classes"],
        descriptions: Descriptions | None,
        batch_size: int,
        audio_stride: int,
        memory_gb: float,
    ) -> None:
        self._recordings = recordings
        self._size = min(batch_size, recordings.examples)
        order = np.argsort(recordings.example, kind="stable")
        self._clips = np.split(order, np.searchsorted(recordings.example[order], np.arange(recordings.examples)))[1:]
        self._most_clips = max(map(len, self._clips))
        self._description_of_clip = descriptions.of_clip if descriptions else np.zeros_like(recordings.task)

        random = np.random.default_rng(0)
        samples = []
        for _ in range(_SAMPLE_BATCHES):
            rows = random.choice(recordings.examples, self._size, replace=False)
            samples.append(np.concatenate([self._clips[row] for row in rows]))
        self._layouts = {}
        for name, moments in recordings.moments.items():
            # Only the face has an extractor for each task.
            task = recordings.task if name == "face" else np.zeros_like(recordings.task)
            self._layouts[name] = Layout(moments.length, task, audio_stride if name == "audio" else 1, samples)

        size = sum(4 * moments.length.sum() * moments.mean.shape[1] for moments in recordings.moments.values())
        self._streams = size > memory_gb * 1e9
        frames, self._first_frames = ({}, {}) if self._streams else self._read(range(len(recordings.example)))
        padded_labels = np.pad(labels, ((1, 0), (0, 0))).astype(np.float32)
        self.tables = Tables(padded_labels, descriptions.vectors if descriptions else None, frames)

    def plan(self, rows: Rows) -> list[MicroBatch]:
        """Lays out one batch. A streamed one carries its frames."""
        clips = np.concatenate([self._clips[row] for row in rows])
        example, place = unroll(np.array([len(self._clips[row]) for row in rows]))
        tokens = example * self._most_clips + place
        packed = {}
        if self._streams:
            frames, first = self._read(clips.tolist())
            for name, layout in self._layouts.items():
                indices = layout(clips, tokens, first[name])
                packed[name] = indices._replace(frames=frames[name][indices.frames])
        else:
            for name, layout in self._layouts.items():
                packed[name] = layout(clips, tokens, self._first_frames[name][clips])
        task, description = np.zeros((2, self._size, self._most_clips), np.int32)
        task[example, place] = self._recordings.task[clips]
        description[example, place] = self._description_of_clip[clips]
        members = np.pad(rows + 1, (0, self._size - len(rows))).astype(np.int32)
        return [MicroBatch(members, np.array(1 / len(rows), np.float32), (packed, task, description))]

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """The model's batch."""
        packed, task, description = micro_batch.layout
        if not self._streams:
            packed = {name: own._replace(frames=tables.frames[name][own.frames]) for name, own in packed.items()}
        vectors = None if tables.descriptions is None else tables.descriptions[description]
        return Batch(Clips(packed, task, vectors), description, tables.labels[micro_batch.example])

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
