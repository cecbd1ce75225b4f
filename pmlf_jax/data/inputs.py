"""Makes new recordings look as the training corpus did, or says why they cannot."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pmlf_jax.data.corpus import Corpus, Encoder
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.data.cells import plain
from psych_core.errors import require
from psych_core.runtime.progress import say


def as_in_training(
    corpus: Corpus, facts: dict[str, Any], widths: dict[str, int], encoder: Callable[[], Encoder], name: str
) -> Recordings:
    """The recordings with the model's tasks and modalities. `widths` has the features of each of its modalities."""
    places = {plain(task): place for place, task in enumerate(facts["tasks"])}
    for task in corpus.tasks:
        require(plain(task) in places, f"{name}: the model knows no task {task}. It knows {', '.join(facts['tasks'])}.")
    for modality in set(corpus.modalities) - set(widths):
        say(f"The model was trained without {modality}, so the input's is not used.")
    uses_words = "text" in widths and any(corpus.words)
    require(not uses_words or "text" not in facts["widths"], f"{name}: the model takes text as ready embeddings.")
    recordings = corpus.embedded(encoder) if uses_words else corpus.recordings

    moments = {}
    for modality, width in widths.items():
        moments[modality] = recordings.moments.get(modality) or Moments.zeros(len(recordings.task), width)
        found = moments[modality].mean.shape[1]
        require(found == width, f"{name}: {modality} has {found} features, and the model was trained on {width}.")
    named = corpus.face_names and facts["face_names"]
    require(
        not named or list(corpus.face_names) == facts["face_names"], f"{name}: face has other columns than in training."
    )
    usable = recordings.example[np.any([found.usable for found in moments.values()], 0)]
    for example, identity in enumerate(corpus.examples.identities):
        require(example in usable, f"{identity.place}: the id {identity.id[:40]} has no {' or '.join(widths)}.")
    task = np.array([places[plain(task)] for task in corpus.tasks])[recordings.task]
    return dataclasses.replace(recordings, tasks=len(places), task=task, moments=moments)
