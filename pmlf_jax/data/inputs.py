"""Makes new recordings look as the training corpus did, or says why they cannot."""

import dataclasses

import numpy as np
from jaxtyping import Bool

from pmlf_jax.data.corpus import Corpus, Facts
from pmlf_jax.data.features import audio
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.errors import InputError, require
from psych_core.files.cells import plain, spelling_key
from psych_core.runtime.progress import say


def as_in_training(corpus: Corpus, facts: Facts, labelled: bool = False) -> Corpus:
    """The corpus with the model's classes and tasks, and without anything that the model does not use.

    A `labelled` one keeps its labels, and an example of another class or without content is then only not `usable`.
    """
    name, recordings = corpus.name, corpus.recordings
    places = {plain(task): place for place, task in enumerate(facts.tasks)}
    for task in corpus.tasks:
        require(plain(task) in places, f"{name}: the model knows no task {task}. It knows {', '.join(facts.tasks)}.")
    for modality in corpus.modalities:
        if modality not in facts.modalities:
            say(f"The model was trained without {modality}, so the input's is not used.")
    words = corpus.words if "text" in facts.modalities else [""] * len(corpus.words)
    require(not any(words) or "text" not in facts.widths, f"{name}: the model takes text as ready embeddings.")
    named = {"face": (corpus.face_names, facts.face_names), "audio": (corpus.voice_names, facts.voice_names)}
    for modality, (found, trained) in named.items():
        if found and trained and found != trained:
            kinds = f"it is {_kind(found)}, and the model learned from {_kind(trained)}"
            raise InputError(f"{name}: {modality} has other columns than in training: {kinds}.")

    moments = {modality: own for modality, own in recordings.moments.items() if modality in facts.modalities}
    has_content = np.array([bool(text) for text in words])
    for own in moments.values():
        has_content |= own.usable > 0
    owner = np.where(has_content, corpus.owner, -1)
    for example, identity in enumerate(corpus.examples.identities):
        require(
            labelled or example in owner,
            f"{identity.place}: the id {identity.id[:40]} has no {' or '.join(facts.modalities)}.",
        )
    task_of_clip = np.array([places[plain(task)] for task in corpus.tasks])[recordings.task]
    return dataclasses.replace(
        corpus,
        classes=facts.classes,
        labels=_labels(corpus, facts)
        if labelled and facts.classes
        else np.zeros((recordings.examples, len(facts.classes)), bool),
        whole=corpus if labelled else None,
        owner=owner,
        tasks=facts.tasks,
        recordings=dataclasses.replace(recordings, tasks=len(places), task=task_of_clip, moments=moments),
        words=words,
        description_kind="",
        multi_label=facts.multi_label,
        name_mask=facts.name_mask,
    )


def _labels(corpus: Corpus, facts: Facts) -> Bool[np.ndarray, "examples classes"]:
    by_name = dict(zip(map(spelling_key, corpus.classes), corpus.labels.T, strict=True))
    if others := [name for name in corpus.classes if spelling_key(name) not in map(spelling_key, facts.classes)]:
        say(
            f"Warning: the model knows {', '.join(facts.classes)}. Examples that have only {', '.join(others)} "
            "are left out."
        )
    return np.stack([by_name.get(spelling_key(name), np.zeros(len(corpus.labels), bool)) for name in facts.classes], 1)


def _kind(names: tuple[str, ...]) -> str:
    if names == audio.NAMES:
        return "a recording"
    return f"{len(names)} features " + ("from video" if "jawopen" in names else f"such as {names[0]}")


def with_widths(recordings: Recordings, widths: dict[str, int], name: str) -> Recordings:
    """The recordings with every modality of a model, which takes `widths` features. One that they lack is empty."""
    moments = {}
    for modality in (modality for modality in MODALITIES if modality in widths):
        width = int(widths[modality])
        found = recordings.widths.get(modality, width)
        require(found == width, f"{name}: {modality} has {found} features, and the model was trained on {width}.")
        moments[modality] = recordings.moments.get(modality) or Moments.zeros(len(recordings.task), width)
    return dataclasses.replace(recordings, moments=moments)
