"""MTSP's language-model stages: item-wise summaries (Appendix G), and ratings that need no labels."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.loose_files import interviews_in_folder, note_use
from mtsp_jax.data.prepared import read_corpus, with_or_without_labels
from mtsp_jax.data.ratings import PROMPTS, ask_for_ratings, by_item, item_line, turn_line
from mtsp_jax.data.sources import index_inputs
from mtsp_jax.data.transcripts.recordings import Recordings, rttm_files
from mtsp_jax.data.transcripts.speakers import Speakers
from mtsp_jax.data.transcripts.turns import Turn
from mtsp_jax.data.unrated import warn_of_left_out
from mtsp_jax.report.evidence import evidence_columns
from psych_core.data import statement
from psych_core.data.account import Account
from psych_core.data.examples import DEMO, Identity
from psych_core.data.folders.names import Known
from psych_core.data.inspections import Inspection
from psych_core.data.owners import origin_of
from psych_core.data.prepared import note_recordings
from psych_core.data.scales.scale import TOTAL, Scale, load_scale
from psych_core.errors import require
from psych_core.estimators.scored import as_predictions
from psych_core.files import tables
from psych_core.files.cells import id_key
from psych_core.files.reading import existing
from psych_core.llm.client import Answers, ask, one_answer, prompt
from psych_core.llm.server import BadReply, Endpoint
from psych_core.media import sound
from psych_core.runtime.progress import say
from psych_core.speech import transcriber as speech


def summarize(config: Config, endpoint: Endpoint) -> tuple[pd.DataFrame, Answers]:
    """Has a language model summarise each interview item by item, and returns a table and the model's answers.

    The table is itself a corpus. Each text has a line for each item, and the labels, people and split are carried over.
    An interview without a summary is left out.
    """
    corpus = read_corpus(config)
    statement.warn(corpus.examples.account)
    scale, fill = corpus.scale, prompt(PROMPTS, endpoint, "summarize")
    items = "\n".join(map(item_line, scale.items))
    requests = {
        row: functools.partial(fill, scale=scale.name, items=items, transcript="\n".join(map(turn_line, turns)))
        for row, turns in enumerate(corpus.turns)
        if turns
    }
    answers = ask(
        endpoint, requests, functools.partial(_notes, scale), lambda row, key: corpus.examples.note_owners({row: [key]})
    )
    warn_of_left_out(corpus, answers.failures)
    texts = [answers.values.get(row) for row in range(len(corpus.turns))]
    table = _as_corpus(corpus, texts, corpus.scores, corpus.totals)
    return table[table.text.notna()], answers


def score(config: Config, endpoint: Endpoint, wide: bool = False) -> tuple[pd.DataFrame, Answers]:
    """Has a language model rate each interview, and returns a table of the ratings and the model's answers.

    By default the table has the form that `--compare` reads. If `wide` is true or the corpus has no labels, it has a
    row for each interview instead. That row holds the transcript, so that the table is itself a corpus, and the turns
    that each rating cites.
    """
    corpus = with_or_without_labels(config)
    say(corpus.summary())
    statement.show(corpus.examples.account)
    ratings, answers = ask_for_ratings(corpus, endpoint, config.rater.samples)
    if wide or not any(corpus.examples.labelled):
        assert ratings.citations
        texts = ["\n".join(map(_tagged, turns)) for turns in corpus.turns]
        table = _as_corpus(corpus, texts, ratings.scores, ratings.scores.sum(1))
        table = table.join(evidence_columns(corpus.turns, ratings.citations, corpus.scale.names))
        return table[ratings.has].assign(model_labelled=True), answers
    ids, rows = np.array(corpus.examples.ids), ratings.has
    predictions = as_predictions(
        ids[rows], corpus.scores[rows], corpus.totals[rows], ratings.scores[rows], corpus.scale
    )
    return predictions.long().assign(variant="zero_shot", **_synthetic(corpus)), answers


def _as_corpus(corpus: Corpus, texts: Sequence[str | None], scores: np.ndarray, totals: np.ndarray) -> pd.DataFrame:
    """Returns a table of the corpus's interviews with these texts and scores, which can be read back as a corpus."""
    people: list[dict[str, Any]] = [
        {"id": identity.id, "person": identity.person, "split": identity.split, **identity.subgroups}
        for identity in corpus.examples.identities
    ]
    table = pd.DataFrame(people).assign(text=texts).join(pd.DataFrame(scores, columns=corpus.scale.names))
    # A person column that only repeats the ids would wrongly claim that each id is known to be a different person.
    if (table.person == table.id.map(id_key)).all():
        table = table.drop(columns="person")
    return table.assign(**{TOTAL: totals}, **_synthetic(corpus))


def _tagged(turn: Turn) -> str:
    """Formats a turn as a line that is read back as the same turn.

    A speaker without a role is tagged by name, since an untagged line would continue the previous speaker.
    """
    return f"{turn.role or turn.speaker}: {turn.text}".removeprefix(": ")


def _synthetic(corpus: Corpus) -> dict[str, bool]:
    """Returns the column that marks a table as synthetic if the corpus is the demo, and otherwise no column."""
    return {"synthetic": True} if corpus.examples.source == DEMO else {}


def _notes(scale: Scale, reply: str) -> str:
    """Formats a language model's summary as a line for each item. Raises BadReply unless it has exactly one."""

    def read(answer: dict[str, Any]) -> str:
        notes = by_item(scale, answer)
        if not all(isinstance(note, str) and note.strip() for note in notes):
            raise BadReply("missing an item")
        if all(not note.strip(".… ") or (note.startswith("<") and note.endswith(">")) for note in notes):
            raise BadReply("only a template")
        return "\n".join(f"{name}: {' '.join(note.split())}" for name, note in zip(scale.names, notes, strict=True))

    return one_answer(reply, read)


def recordings_by_id(config: Config) -> tuple[dict[str, tuple[Path, ...]], Account]:
    """Returns each interview's recordings in the file, folder or table at `data.path`, and the account of them."""
    require(config.data.path, "data.path must name a sound file or a folder of them.")
    root = existing(config.data.path, "data.path")
    account, scale = Account(root), load_scale(config.scale, config.data.encoding)
    files: dict[str, tuple[Path, ...]] = {root.stem: (root,)}
    with statement.warning_before_a_refusal(account):
        if root.is_dir():
            interviews = interviews_in_folder(account, config.data, Known(), sound.SUFFIXES)
            files = {interview.id: interview.files for interview in interviews.values()}
        elif root.suffix.lower() in tables.SUFFIXES:
            entries = index_inputs(root, config.data, scale, account).entries
            files = {entry.identity.id: entry.sounds for entry in entries if entry.sounds}
            account.leave_out_examples(
                {entry.identity.id: "it has no recording" for entry in entries if not entry.sounds}
            )
        else:
            note_use(account, [root], root.stem)
    require(files, f"data.path: {root} holds no sound file.")
    names = {name: name.rpartition("/")[2] for name in files}
    note_recordings(origin_of(root), ((Identity(names[name], names[name]), files[name]) for name in files))
    return files, account


def transcribe(config: Config, model: str, language: str) -> tuple[pd.DataFrame, Answers]:
    """Transcribes the recordings at `data.path`, and returns a table of ids and texts, and the answers.

    A text with speakers and times is in the format WebVTT.
    """
    files, account = recordings_by_id(config)
    data = dataclasses.replace(config.data, transcriber=model, language=language)
    recordings, inspections = Recordings(data, config.diarize, "model"), dict[Path, Inspection]()
    recordings.refuse_two_voices(files)
    role_of = Speakers(data.interviewer_names, data.participant_names, data.other_names).role
    answers = speech.transcribe(list(files), lambda name: _as_one(recordings(name, files[name], inspections, role_of)))
    for file, inspection in inspections.items():
        account.inspected(file, inspection)
    for name in answers.values:
        for rttm in filter(None, rttm_files(name, files[name]).values()):
            account.pass_over(rttm, "it says who speaks when", warns=False)
    account.leave_out_examples({name: f"its transcript is {fault}" for name, fault in answers.failures.items()})
    account.check(answers.values)
    statement.show(account)
    ids = [name.rpartition("/")[2] for name in answers.values]
    return pd.DataFrame(
        {"id": ids if len(set(ids)) == len(ids) else answers.values.keys(), "text": answers.values.values()}
    ), answers


def _as_one(parts: list[str]) -> str:
    """Joins the transcripts of an interview's parts. WebVTT's header stands only once."""
    return "\n".join([parts[0], *(part.removeprefix("WEBVTT\n") for part in parts[1:])])
