"""Batches of clips for PMLF's two stages, read from tables on the device or streamed from disk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.layout import Layout, Members
from pmlf_jax.model.network import Clips
from psych_core.data.splits import Rows
from psych_core.nn.packing import unroll
from psych_core.nn.standardiser import Standardiser
from psych_core.runtime.devices import room_for_data
from psych_core.training.method import BatchPlan, MicroBatch

_SAMPLE_BATCHES = 48


class Descriptions(NamedTuple):
    """The embeddings of the clips' descriptions, with which stage 1 aligns the faces.

    Attributes:
        vectors: The embedding of each distinct description. Row 0 stands for no description.
        of_clip: Each clip's row in `vectors`.
    """

    vectors: Float[Any, "texts features"]
    of_clip: Int[Any, "clips"]

    def standardiser(self, clips: Bool[np.ndarray, "clips"]) -> Standardiser:
        """Returns the mean and SD of the embeddings of the distinct descriptions of `clips`.

        The embeddings are all much alike until they are standardised.
        """
        rows = np.setdiff1d(self.of_clip[clips], 0)
        vectors = self.vectors[rows if len(rows) else [0]]
        return Standardiser.of(vectors.mean(0), vectors.std(0))


class Batch(NamedTuple):
    """The model's input for a batch of examples, and what the losses need besides."""

    clips: Clips
    description: Int[Array, "examples clips"]  # Each clip's row in `Descriptions.vectors`.
    labels: Float[Array, "examples columns"]  # Each example's row of `Targets.table`.
    example: Int[Array, "examples"]  # Each example's number, counted from 1. Zero is padding.


class Tables(NamedTuple):
    """The arrays that stay on the device throughout training. `frames` is empty if the corpus streams from disk."""

    labels: Float[Any, "examples columns"]
    descriptions: Float[Any, "texts features"] | None
    frames: dict[str, Float[Any, "_ _"]]


class _Placed(NamedTuple):
    """Where a micro-batch's clips are packed, with each clip's task and description."""

    clips: dict[str, Any]  # Each modality's `Pieces`, or its `PackedClips` if the corpus streams.
    task: Int[Any, "*examples clips"]
    description: Int[Any, "*examples clips"]


class ClipLoader:
    """A loader that packs the clips of each batch's examples into arrays of a fixed shape.

    A batch is never split into micro-batches, because the contrastive losses compare all of its examples. The frames
    stream from disk if they exceed `memory_gb`, or the device's room for data if `memory_gb` is negative.
    """

    def __init__(
        self,
        recordings: Recordings,
        labels: Float[np.ndarray, "examples columns"],
        descriptions: Descriptions | None,
        batch_size: int,
        audio_stride: int,
        memory_gb: float,
        is_tight: bool = True,
    ) -> None:
        self._recordings = recordings
        self._size = min(batch_size, recordings.examples)
        self._by_example = np.argsort(recordings.example, kind="stable")
        self._counts = np.bincount(recordings.example, minlength=recordings.examples)
        self._most_clips = int(self._counts.max())
        self._description_of_clip = descriptions.of_clip if descriptions else np.zeros_like(recordings.task)

        random = np.random.default_rng(0)
        drawn = [random.choice(recordings.examples, self._size, replace=False) for _ in range(_SAMPLE_BATCHES)]
        samples = self._members(drawn)
        self._layouts = {}
        for name, moments in recordings.moments.items():
            # Only the face has an extractor for each task.
            task = recordings.task if name == "face" else np.zeros_like(recordings.task)
            stride = audio_stride if name == "audio" else 1
            self._layouts[name] = Layout(moments.length, task, stride, samples, is_tight)

        size = sum(4 * moments.length.sum() * moments.mean.shape[1] for moments in recordings.moments.values())
        self.streams = bool(size > (room_for_data() if memory_gb < 0 else memory_gb * 1e9))
        frames, self._first_frames = ({}, {}) if self.streams else self._read(range(len(recordings.example)))
        padded_labels = np.pad(labels, ((1, 0), (0, 0))).astype(np.float32)
        self.tables = Tables(padded_labels, descriptions.vectors if descriptions else None, frames)

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        """Packs the clips of each batch, and returns the plan that the trainer follows.

        A batch that needs more than the usual number of chunks becomes an unusual micro-batch, and padding takes its
        place among the usual ones.
        """
        members = self._members(batches)
        if self.streams:
            frames, first = self._read(members.clip.tolist())
        else:
            first = {name: starts[members.clip] for name, starts in self._first_frames.items()}
        clips: dict[str, Any] = {}
        for name, layout in self._layouts.items():
            pieces = layout(members, first[name], len(batches))
            clips[name] = layout.filled(pieces, frames[name]) if self.streams else pieces

        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        task, description = np.zeros((2, *example.shape, self._most_clips), np.int32)
        place = members.batch, *np.divmod(members.token, self._most_clips)
        task[place] = self._recordings.task[members.clip]
        description[place] = self._description_of_clip[members.clip]
        return self._split(MicroBatch(example, (1 / sizes).astype(np.float32), _Placed(clips, task, description)))

    def gather(self, tables: Tables, micro_batch: MicroBatch) -> Batch:
        """Looks up a micro-batch's frames, descriptions and labels in the tables, and returns the model's input."""
        clips, task, description = micro_batch.layout
        if not self.streams:
            clips = {name: self._layouts[name].filled(pieces, tables.frames[name]) for name, pieces in clips.items()}
        vectors = None if tables.descriptions is None else tables.descriptions[description]
        return Batch(Clips(clips, task, vectors), description, tables.labels[micro_batch.example], micro_batch.example)

    def _members(self, batches: Sequence[Rows]) -> Members:
        """Lists every clip of the batches' examples, with its batch and the token that it is pooled into."""
        rows = np.concatenate(batches)
        batch, example = unroll(np.array([len(batch_rows) for batch_rows in batches]))
        owner, place = unroll(self._counts[rows])
        first = (np.cumsum(self._counts) - self._counts)[rows]
        return Members(self._by_example[first[owner] + place], batch[owner], example[owner] * self._most_clips + place)

    def _split(self, stacked: MicroBatch) -> BatchPlan:
        """Separates the batches that fit in the usual number of chunks from those that need more."""
        is_large = np.zeros(len(stacked.example), bool)
        usual_clips = {}
        for name, clips in stacked.layout.clips.items():
            chunks = self._layouts[name].chunks
            is_large |= clips.task[:, chunks:].any(1)
            usual_clips[name] = type(clips)(*(part[:, :chunks] for part in clips))
        large = np.flatnonzero(is_large).tolist()
        unusual = [(batch, jax.tree.map(lambda x, batch=batch: x[batch].copy(), stacked)) for batch in large]
        usual = stacked._replace(layout=stacked.layout._replace(clips=usual_clips))
        for array in jax.tree.leaves(usual):
            array[is_large] = 0
        return BatchPlan(usual, np.arange(len(is_large)), unusual)

    def _read(self, clips: Sequence[int]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Reads clips, and returns each modality's table of frames and the row at which each clip starts in it.

        The clips lie end to end. Row 0 is a failed frame, all NaN, for padding to read.
        """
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
