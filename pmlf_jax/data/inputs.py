"""Gives new recordings the form of the training corpus, or says why that is not possible."""

import dataclasses

import numpy as np
from jaxtyping import Bool

from pmlf_jax.data.corpus import Corpus, Facts
from pmlf_jax.data.features import audio
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.errors import InputError, require
from psych_core.files.cells import id_key, plain, spelling_key
from psych_core.runtime.progress import say


def as_in_training(corpus: Corpus, facts: Facts, labelled: bool = False) -> Corpus:
    """Returns new data with a trained model's classes and tasks, and without anything that the model does not use.

    Args:
        corpus: The new data.
        facts: What the run folder records of the training corpus.
        labelled: Whether the labels are kept, for evaluation. An example of another class or without content is then
            marked as not `usable`, and is no error.

    Raises:
        InputError: If the data has an unknown task or other features than in training, or if, without `labelled`, an
            example has none of the model's modalities.
    """
    name, recordings = corpus.name, corpus.recordings
    task_numbers = {plain(task): place for place, task in enumerate(facts.tasks)}
    if not corpus.modalities:  # Nothing could be read, so the corpus's task is only a placeholder.
        corpus = dataclasses.replace(corpus, tasks=facts.tasks[:1])
    for task in corpus.tasks:
        require(
            plain(task) in task_numbers, f"{name}: the model knows no task {task}. It knows {', '.join(facts.tasks)}."
        )
    for modality in corpus.modalities:
        if modality not in facts.modalities:
            say(f"The model was trained without {modality}, so the input's is not used.")
    words = corpus.words if "text" in facts.modalities else [""] * len(corpus.words)
    require(not any(words) or "text" not in facts.widths, f"{name}: the model takes text as ready embeddings.")
    feature_names = {"face": (corpus.face_names, facts.face_names), "audio": (corpus.voice_names, facts.voice_names)}
    for modality, (input_names, trained_names) in feature_names.items():
        if input_names and trained_names and input_names != trained_names:
            kinds = f"it is {_kind(input_names)}, and the model learned from {_kind(trained_names)}"
            raise InputError(f"{name}: {modality} has other columns than in training: {kinds}.")

    moments = {modality: stats for modality, stats in recordings.moments.items() if modality in facts.modalities}
    has_content = np.array([bool(text) for text in words], bool)
    for stats in moments.values():
        has_content |= stats.usable > 0
    owner = np.where(has_content, corpus.owner, -1)
    for example, identity in enumerate(corpus.examples.identities):
        require(
            labelled or example in owner or corpus.is_a_table or id_key(identity.id) in corpus.examples.account.dropped,
            f"{identity.place}: the id {identity.id[:40]} has no {' or '.join(facts.modalities)}.",
        )
    task_of_clip = np.array([task_numbers[plain(task)] for task in corpus.tasks])[recordings.task]
    if labelled and facts.classes:
        labels = _labels(corpus, facts)
    else:
        labels = np.zeros((recordings.examples, len(facts.classes)), bool)
    return dataclasses.replace(
        corpus,
        classes=facts.classes,
        labels=labels,
        whole=corpus if labelled else None,
        owner=owner,
        tasks=facts.tasks,
        recordings=dataclasses.replace(recordings, tasks=len(task_numbers), task=task_of_clip, moments=moments),
        words=words,
        description_kind="",
        multi_label=facts.multi_label,
        name_mask=facts.name_mask,
        trained_modalities=facts.modalities,
    )


def _labels(corpus: Corpus, facts: Facts) -> Bool[np.ndarray, "examples classes"]:
    """Returns the corpus's labels with the model's classes as columns, and warns of classes that the model lacks."""
    by_name = dict(zip(map(spelling_key, corpus.classes), corpus.labels.T, strict=True))
    other_classes = [name for name in corpus.classes if spelling_key(name) not in map(spelling_key, facts.classes)]
    if other_classes:
        say(
            f"Warning: the model knows {', '.join(facts.classes)}. Examples that have only {', '.join(other_classes)} "
            "are left out."
        )
    return np.stack([by_name.get(spelling_key(name), np.zeros(len(corpus.labels), bool)) for name in facts.classes], 1)


def _kind(names: tuple[str, ...]) -> str:
    """Describes in a few words, for a message, what kind of input has features with these names."""
    if names == audio.NAMES:
        return "a recording"
    return f"{len(names)} features " + ("from video" if "jawopen" in names else f"such as {names[0]}")


def with_widths(recordings: Recordings, widths: dict[str, int], name: str) -> Recordings:
    """Returns the recordings with every modality that a model takes. A modality that they lack is added as empty.

    Args:
        recordings: The new recordings.
        widths: The number of features that the model takes for each modality.
        name: The input's name, for messages.

    Raises:
        InputError: If a modality has another number of features than in training.
    """
    moments = {}
    for modality in (modality for modality in MODALITIES if modality in widths):
        width = int(widths[modality])
        input_width = recordings.widths.get(modality, width)
        require(
            input_width == width,
            f"{name}: {modality} has {input_width} features, and the model was trained on {width}.",
        )
        moments[modality] = recordings.moments.get(modality) or Moments.zeros(len(recordings.task), width)
    return dataclasses.replace(recordings, moments=moments)
