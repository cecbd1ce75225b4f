"""Takes the named measures of each example, over all of its clips and in each task."""

import functools

import numpy as np
import pandas as pd
from jaxtyping import Bool

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.features.face_measures import face_measures
from pmlf_jax.data.features.frames import Frames
from psych_core.data.fillers import without_fillers
from psych_core.measures import words
from psych_core.measures.dictionary import FACE, MEASURES, TOTALS, WORDS, names_from, of_task
from psych_core.measures.recordings import measure_recordings

_FROM_TEXT = [*names_from(WORDS), "speech_rate"]

Kept = Bool[np.ndarray, "clips"]


def measures_of(corpus: Corpus, config: Config) -> pd.DataFrame:
    """Returns a row of measures for each example, followed by the features from the user's table."""
    named = named_measures(corpus, config, dict.fromkeys(corpus.modalities, corpus.recordings.example >= 0))
    return named.drop(columns=corpus.table.columns, errors="ignore").join(corpus.table)


def named_measures(corpus: Corpus, config: Config, kept: dict[str, Kept]) -> pd.DataFrame:
    """Returns each example's measures from the clips that are `kept` of each modality. What is unknown is NaN."""
    clips, nothing = _of_clips(corpus, config), np.zeros(len(corpus.owner), bool)
    by_modality = {"face": clips.filter(names_from(FACE)), "text": clips.filter(_FROM_TEXT)}
    by_modality["audio"] = clips.drop(columns=[*by_modality["face"], *by_modality["text"]])
    clips = pd.concat([table[kept.get(name, nothing)] for name, table in by_modality.items()], axis=1).reindex(
        clips.index
    )
    clips["text"] = np.where(kept.get("text", nothing), np.array(corpus.words, object), "")
    languages = [words.language_for_measures(text) for text in corpus.words_by_example()]

    def of_examples(chosen: Kept) -> pd.DataFrame:
        groups = clips[chosen].groupby(corpus.recordings.example[chosen])
        table = groups.mean(numeric_only=True)
        totals = table.columns.intersection(TOTALS)
        table[totals] = groups[totals].sum(min_count=1)
        if "text" in corpus.modalities:
            texts = groups.text.agg("\n".join)
            rows = [words.word_measures(*without_fillers(text), languages[row]) for row, text in texts.items()]
            table = table.join(pd.DataFrame(rows, texts.index, names_from(WORDS)[:-1], float))
        return table.filter(list(MEASURES)).reindex(range(corpus.recordings.examples))

    tables = [of_examples(corpus.recordings.example >= 0)]
    for number, task in enumerate(corpus.tasks if len(corpus.tasks) > 1 else ()):
        tables.append(
            of_examples(corpus.recordings.task == number).rename(columns=functools.partial(of_task, task=task))
        )
    return pd.concat(tables, axis=1)


@functools.lru_cache(maxsize=1)  # Each variant and the report ask for the same table.
def _of_clips(corpus: Corpus, config: Config) -> pd.DataFrame:
    """Returns the measures of each clip by itself, with columns for the modalities that the corpus has."""
    moments, table = corpus.recordings.moments, pd.DataFrame(index=range(len(corpus.owner)))
    if "audio" in moments and any(corpus.sounds):
        files = {
            clip: file for clip in np.flatnonzero(moments["audio"].usable).tolist() if (file := corpus.sounds[clip])
        }
        table = table.join(measure_recordings(list(files.values())).set_axis(list(files)))
    if "face" in moments and corpus.face_names:
        clips = np.flatnonzero(moments["face"].usable).tolist()
        faces = (Frames(corpus.recordings.read(clip)["face"], corpus.face_names) for clip in clips)
        rows = [face_measures(face, config.data.face_rate) for face in faces]
        table = table.join(pd.DataFrame(rows, clips, names_from(FACE), float))
    if any(corpus.words):
        vectors = corpus.sentence_vectors(config)
        table["sentence_similarity"] = [words.successive_similarity(of_clip) for of_clip in vectors]
        counts = pd.Series([len(words.words_in(text)) or np.nan for text in corpus.words])
        table["speech_rate"] = counts / table.get("talk_seconds", np.nan)
    return table
