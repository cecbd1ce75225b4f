"""PMLF's part in applying a trained model: reading new recordings, checking their modalities, and giving evidence."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus, Facts
from pmlf_jax.data.inputs import as_in_training
from pmlf_jax.data.sources import load_corpus
from pmlf_jax.estimators.two_stages import TwoStages
from pmlf_jax.estimators.variants import VARIANTS
from pmlf_jax.report.sections import linear_note
from psych_core.data.folders.names import Known
from psych_core.data.splits import run_name
from psych_core.errors import require
from psych_core.estimators.stacked import Stacked
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.class_outcome import ClassOutcome
from psych_core.evaluation.novelty import View
from psych_core.evaluation.outcome import Outcome
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.runtime.progress import say
from psych_core.study.method import Evidence, NewInput
from psych_core.study.study import Study


def outcome(facts: Facts, of_all_arms: Sequence[Facts]) -> Outcome:
    """Returns what one arm of a sweep predicts: a scale's scores, or classes."""
    if facts.scale:
        return ScaleOutcome(facts.scale, concordance=True)
    return ClassOutcome(facts.classes, facts.multi_label, comorbid=any(arm.comorbid for arm in of_all_arms))


def read_new(study: Study, new: NewInput) -> Corpus:
    """Reads new recordings or texts, with the training corpus's classes, tasks and modalities."""
    source, config, facts = new.source, new.config, study.facts_of(new.variant)
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        require(len(facts.tasks) == 1, "The model has several tasks, so give a DataFrame with a column task.")
        columns = {config.data.id_column: range(1, len(source) + 1), config.data.text_column: list(source)}
        source = pd.DataFrame(columns).assign(task=facts.tasks[0])
    path_or_table = source if isinstance(source, pd.DataFrame) else os.fspath(source)
    face_model = config.face_model if "face" in facts.modalities else None
    known = Known(classes=facts.classes, tasks=facts.tasks, layouts=study.folder.manifest["layouts"])
    corpus = load_corpus(
        path_or_table,
        config.data,
        face_model,
        known,
        new.labelled,
        facts.scale,
        facts.feature_names or (),
        config.diarize,
    )
    corpus = as_in_training(corpus, facts, new.labelled)
    say(corpus.summary() if new.labelled else corpus.examples.summary("example", "seconds recorded"))
    return corpus


def note(study: Study, variant: str) -> str:
    """Returns a sentence on the linear model's part in a variant, or an empty string if it has no part."""
    runs = study.results.by_variant.get(variant) or study.trained.by_variant[variant]
    return linear_note(variant, (study.folder.model(run_name(variant, *run)) for run in runs))


def why_not_scored(study: Study, variant: str, corpus: Corpus) -> np.ndarray:
    """Returns for each example the reason why it gets no prediction, or an empty string if it gets one.

    An example is refused if training did not have its set of modalities. A PMLF model that was trained with modality
    dropout also accepts a subset of such a set.
    """
    name, facts = split_name(variant)[0], study.facts_of(variant)
    used_modalities = set(VARIANTS[name].modalities if name in VARIANTS else facts.modalities)
    trained_sets = [
        used_modalities & set(names.split("+")) for names in facts.modality_sets or ["+".join(facts.modalities)]
    ]
    is_pmlf = isinstance(study.estimator_of(variant), TwoStages)
    trained_with_gaps = is_pmlf and study.config_of(variant).model.modality_dropout > 0
    trained_names = " or ".join(
        dict.fromkeys("+".join(sorted(trained_set)) for trained_set in trained_sets if trained_set)
    )
    reasons = np.full(len(corpus.examples.ids), "", object)
    if isinstance(study.estimator_of(variant), Stacked) or not facts.modalities:
        return reasons  # It weighs whichever sources there are, and `screening` judges whether those suffice.
    for row, names in enumerate(corpus.modality_sets()):
        present = used_modalities & set(names.split("+"))
        is_subset = trained_with_gaps and any(present < trained_set for trained_set in trained_sets)
        if not present or not (present in trained_sets or is_subset):
            present_names = "+".join(sorted(present)) or "none of them"
            reasons[row] = f"The model was trained for {trained_names}, and the input has {present_names}."
    return reasons


def views(corpus: Corpus, config: Config, encoders: Sequence[Any]) -> dict[str, View]:
    """Returns each example's clips in each modality, as the words' mean embedding or the features' mean and SD."""
    by_name = {}
    if corpus.table.shape[1]:
        by_name["features"] = View(list(corpus.table.to_numpy()[:, None]), is_text=False)
    # Without the speech encoder among them, the variant never sees its frames.
    recordings = corpus.features(config if config.speech in encoders else config.replace({"speech.name": ""}))
    for modality, moments in recordings.moments.items():
        is_text = modality == "text"
        vectors = moments.mean if is_text else np.hstack([moments.mean, moments.deviation])
        clips = pd.Series(np.flatnonzero(moments.usable)).groupby(recordings.example[moments.usable > 0]).agg(list)
        pieces = [vectors[clips.get(example, [])] for example in range(recordings.examples)]
        by_name[{"text": "words", "audio": "voice"}.get(modality, modality)] = View(pieces, is_text)
    return by_name


def evidence(study: Study, variant: str, corpus: Corpus, effects: Float[np.ndarray, "examples hidden"]) -> Evidence:
    """Returns the table of how far each example's prediction falls without each modality and each task."""
    facts = study.facts_of(variant)
    hidden = [*facts.modalities, *(f"task_{task}" for task in facts.tasks)]
    return Evidence(pd.DataFrame(effects, columns=[f"effect_{name}" for name in hidden]))
