"""MTSP's language-model stages: item-wise summaries (Appendix G) and the zero-shot baseline."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.prepared import read_corpus
from mtsp_jax.data.scale import TOTAL, Scale
from mtsp_jax.report.metrics import as_predictions
from psych_core.data.cells import plain
from psych_core.data.examples import DEMO
from psych_core.llm.client import Answers, BadReply, Endpoint, ask, json_object, prompt

T = TypeVar("T")
_PROMPTS = Path(__file__).parent.parent / "prompts"


def summarize(config: Config, endpoint: Endpoint) -> tuple[pd.DataFrame, Answers]:
    """A table of interviews whose text is a line for each item, with the corpus's labels, people and split."""
    corpus, scale, answers = _ask(config, endpoint, "summarize", _notes)
    rows = [
        {"id": one.id, "person": one.person, "split": one.split, **one.subgroups, "text": answers.values[row]}
        | dict(zip(scale.names, corpus.scores[row], strict=True))
        | {TOTAL: corpus.totals[row]}
        for row, one in enumerate(corpus.examples.identities)
        if row in answers.values
    ]
    return pd.DataFrame(rows).assign(**_synthetic(corpus)), answers


def score(config: Config, endpoint: Endpoint) -> tuple[pd.DataFrame, Answers]:
    """Predictions for every interview, in the form that `--compare` reads."""
    corpus, scale, answers = _ask(config, endpoint, "score", _scores)
    rows, predicted = list(answers.values), np.reshape(list(answers.values.values()), (-1, len(scale.items)))
    predictions = as_predictions(
        np.array(corpus.examples.ids)[rows], corpus.scores[rows], corpus.totals[rows], predicted, scale
    )
    return predictions.long().assign(variant="zero_shot", **_synthetic(corpus)), answers


def _synthetic(corpus: Corpus) -> dict[str, bool]:
    return {"synthetic": True} if corpus.examples.source == DEMO else {}


def _ask(
    config: Config, endpoint: Endpoint, name: str, parse: Callable[[Scale, str], T]
) -> tuple[Corpus, Scale, Answers[T]]:
    corpus = read_corpus(config)
    scale = corpus.scale
    fill = prompt(_PROMPTS, endpoint, name)
    items = "\n".join(
        f"- {item.name} ({item.min:g} to {item.max:g}): {' '.join(item.description[:1])}" for item in scale.items
    )
    transcripts = (
        "\n".join(f"{turn.role}: {turn.text}".removeprefix(": ") for turn in turns) for turns in corpus.turns
    )
    requests = {
        row: functools.partial(fill, scale=scale.name, items=items, transcript=text)
        for row, text in enumerate(transcripts)
        if text
    }
    return corpus, scale, ask(endpoint, requests, functools.partial(parse, scale))


def _by_item(scale: Scale, reply: str) -> list[Any]:
    values = {plain(name): value for name, value in json_object(reply).items()}
    if not all(plain(name) in values for name in scale.names):
        raise BadReply("missing an item")
    return [values[plain(name)] for name in scale.names]


def _notes(scale: Scale, reply: str) -> str:
    notes = _by_item(scale, reply)
    if not all(isinstance(note, str) and note.strip() for note in notes):
        raise BadReply("missing an item")
    return "\n".join(f"{name}: {' '.join(note.split())}" for name, note in zip(scale.names, notes, strict=True))


def _scores(scale: Scale, reply: str) -> np.ndarray:
    try:
        scores = np.array([float(str(value)) for value in _by_item(scale, reply)])
    except ValueError:
        raise BadReply("unreadable") from None
    if not ((scores >= scale.low) & (scores <= scale.low + scale.span)).all():
        raise BadReply("out of range")
    return scores
