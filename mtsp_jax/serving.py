"""MTSP's steps in applying a trained model: reading new interviews, getting their ratings, and quoting evidence."""

import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.prepared import load_corpus, load_inputs
from mtsp_jax.data.ratings import with_ratings
from mtsp_jax.estimators.rater import ReadsRatings
from mtsp_jax.estimators.registry import REGISTRY
from mtsp_jax.report.evidence import evidence_columns, evidence_page
from psych_core.config import STACKED
from psych_core.data.splits import make_folds
from psych_core.errors import require
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.unlearned import why_unscored
from psych_core.files.reading import existing
from psych_core.files.tables import FRAME
from psych_core.runs.sharing import LOCAL_MODEL
from psych_core.runtime.cache import digest
from psych_core.runtime.progress import say
from psych_core.study.method import Evidence, NewInput
from psych_core.study.plan import with_people_settled
from psych_core.study.serving import prediction_rule
from psych_core.study.study import Study


def with_any_ratings(corpus: Corpus, config: Config) -> Corpus:
    """Adds a language model's ratings to a training corpus, if the config names them or a variant needs them."""
    if not config.rater.has_source and not any(map(_reads_ratings, config.variants)):
        return corpus
    # The split is tried first, so that a corpus that cannot be split is refused before any transcript is sent.
    settled, split_as = with_people_settled(corpus, config)
    make_folds(settled.examples.for_splitting(), split_as)
    return with_ratings(corpus, config)


def read_new(study: Study, new: NewInput) -> Corpus:
    """Reads new interviews with the training corpus's speakers and name mask, and with ratings if they are needed."""
    source, config, facts = new.source, new.config, study.facts_of(new.variant)
    data = dataclasses.replace(config.data, speakers=facts.speakers)
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        # The second column keeps an empty text from counting as an empty row, which would be passed over.
        source = pd.DataFrame({"text": list(source), "origin": "list"})
        data = dataclasses.replace(data, id_column="id", text_column="text")
    if not new.labelled:
        path_or_table = source if isinstance(source, pd.DataFrame) else os.fspath(source)
        corpus = load_inputs(path_or_table, data, facts.scale, study.folder.manifest["layouts"], config.diarize)
    elif isinstance(source, pd.DataFrame):
        corpus = load_corpus(dataclasses.replace(data, path=FRAME), facts.scale, source, config.diarize)
    else:
        path = str(existing(os.fspath(source), "input"))
        corpus = load_corpus(dataclasses.replace(data, path=path), facts.scale, None, config.diarize)
    corpus = corpus.with_name_mask(facts.name_mask)
    may_use_ratings = new.labelled or (facts.ratings and split_name(new.variant)[0] == STACKED)
    if _reads_ratings(new.variant) or (may_use_ratings and config.rater.has_source):
        corpus = _with_ratings_as_in_training(study, new, corpus)
    say(corpus.summary())
    return corpus


def can_apply(baseline: str, corpus: Corpus) -> bool:
    """Tells whether a corpus has the ratings that a baseline may need."""
    return corpus.ratings is not None or not _reads_ratings(baseline)


def note(study: Study, variant: str) -> str:
    """Returns a note on which items a variant gives no score for, and why."""
    is_scored = np.isfinite(study.trained.pooled(variant, "dev").prediction[:, :-1]).any(0)
    labelled = study.folder.labelled_items(*study.trained.by_variant[variant])
    return why_unscored(variant, is_scored, labelled, study.facts_of(variant).scale)


def why_not_scored(study: Study, variant: str, corpus: Corpus) -> np.ndarray:
    """Returns for each interview the reason why it gets no score, or an empty string if it gets one.

    The only reason is that the language model did not rate the interview.
    """
    reasons = np.full(len(corpus.turns), "", object)
    if corpus.ratings:
        reasons[~corpus.ratings.has] = "The language model gave no rating."
    return reasons


def notes_on_rows(study: Study, variant: str, corpus: Corpus) -> np.ndarray:
    """Returns a note for each interview on why any of its items has no score."""
    unlearned = prediction_rule(study, variant).note
    if unlearned:
        say(unlearned)
    notes = np.full(len(corpus.turns), unlearned, object)
    if corpus.ratings:
        prorated = f"An item has no rating, so the total is prorated from the others. {unlearned}"
        notes[np.isnan(corpus.ratings.scores).any(1)] = prorated.strip()
    return notes


def evidence(study: Study, variant: str, corpus: Corpus, effects: Any) -> Evidence:
    """Quotes the turns that moved each item, as columns and as a page that marks them in the transcripts."""
    names, synthetic = corpus.scale.names, study.folder.manifest["synthetic"]

    def page(table: pd.DataFrame) -> str:
        return evidence_page(table, corpus.turns, effects, names, synthetic, prediction_rule(study, variant).note)

    return Evidence(evidence_columns(corpus.turns, effects, names), page)


def _reads_ratings(variant: str) -> bool:
    return isinstance(REGISTRY.estimator(split_name(variant)[0], Config()), ReadsRatings)


def _with_ratings_as_in_training(study: Study, new: NewInput, corpus: Corpus) -> Corpus:
    """Adds ratings to a corpus, and raises InputError if the variant was calibrated for another language model."""
    trained_with = study.config_of(new.variant).rater.model
    calibrated_for = study.facts_of(new.variant).rater
    if not calibrated_for and trained_with not in ("", LOCAL_MODEL):
        calibrated_for = digest(trained_with)

    def check(model: str) -> None:
        require(
            not calibrated_for or model in ("", LOCAL_MODEL) or digest(model) == calibrated_for,
            f"{new.variant} was calibrated for {trained_with or 'another language model'}, and not for {model}, which "
            "may rate differently. Use ratings from the original model, or train again with the new ratings.",
        )

    check(new.config.rater.model)  # The configured model is checked before any transcript is sent.
    corpus = with_ratings(corpus, new.config)
    check(corpus.ratings.model if corpus.ratings else "")
    return corpus
