"""Gets a language model's item scores for a corpus, from a table or from a server."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Citations, Corpus, Ratings
from mtsp_jax.data.rating_tables import read_ratings
from mtsp_jax.data.transcripts.turns import Turn
from mtsp_jax.data.unrated import warn_of_left_out
from psych_core.data.scales.scale import Item, Scale
from psych_core.errors import require
from psych_core.files.cells import plain
from psych_core.files.reading import existing
from psych_core.llm.client import Answers, Request, ask, one_answer, prompt
from psych_core.llm.server import BadReply, Endpoint
from psych_core.runtime.progress import say

PROMPTS = Path(__file__).parent.parent / "prompts"


def with_ratings(corpus: Corpus, config: Config) -> Corpus:
    """Returns a copy of the corpus with the ratings from the table or server that the config names.

    An interview without a rating is counted in the summary, and is not `usable`.
    """
    rater = config.rater
    require(
        rater.has_source,
        "Name the ratings: a table with --config.rater.ratings, or a server with --config.rater.endpoint and "
        "--config.rater.model. The ratings that a run folder was trained with are never reused automatically.",
    )
    if rater.ratings:
        ratings = read_ratings(existing(rater.ratings, "rater.ratings"), corpus, config)
        require(ratings.has.any(), f"rater.ratings: {rater.ratings} rates enough items for none of the corpus's ids.")
        unrated_rows = np.flatnonzero(corpus.usable & ~ratings.has).tolist()
        warn_of_left_out(corpus, dict.fromkeys(unrated_rows, "with too few items in rater.ratings"))
    else:
        require(rater.model, "rater.model: name the model that the endpoint serves.")
        ratings, answers = ask_for_ratings(corpus, rater.server, rater.samples)
        require(ratings.has.any(), f"rater.endpoint gave no rating: {answers.summary()}")
        say(answers.summary())
    unrated = Counter({"interviews without a rating, left out": int((corpus.usable & ~ratings.has).sum())})
    examples = dataclasses.replace(corpus.examples, counts=corpus.examples.counts + unrated)
    return dataclasses.replace(corpus, examples=examples, ratings=ratings)


class _Reply(NamedTuple):
    """One parsed reply: each item's score, and the turns that it cites or None if the reply does not say."""

    scores: list[float]
    turns: list[list[Any] | None]


def ask_for_ratings(corpus: Corpus, endpoint: Endpoint, samples: int = 1) -> tuple[Ratings, Answers[Any]]:
    """Asks a language model to rate each usable interview, and returns the ratings and the model's answers.

    An interview's scores are the mean of up to `samples` replies. A citation of a turn that the transcript lacks is
    dropped, and counted in a warning. Another warning tells which kind of interview was left without a rating.
    """
    scale, fill = corpus.scale, prompt(PROMPTS, endpoint, "score")
    window = scale.window or "the time of the interview"
    fields = {"scale": scale.name, "window": window, "items": "\n".join(map(_explained, scale.items))}

    def request(row: int, sample: int) -> Request:
        return Request(fill(fields, transcript=_numbered(corpus.turns[row])), _schema(scale), sample)

    def note_owner(name: tuple[int, int], key: str) -> None:
        corpus.examples.note_owners({name[0]: [key]})

    rows, numbers = np.flatnonzero(corpus.usable).tolist(), range(1, samples + 1) if samples > 1 else [0]
    requests = {(row, sample): functools.partial(request, row, sample) for row in rows for sample in numbers}
    answers = ask(endpoint, requests, functools.partial(one_answer, read=functools.partial(_rating, scale)), note_owner)

    scores = np.full(corpus.scores.shape, np.nan)
    citations = Citations(
        [np.zeros((len(turns), len(scale.items))) for turns in corpus.turns], np.zeros(scores.shape, bool)
    )
    invented, causes = 0, {}
    for row in rows:
        replies = [answers.values[row, sample] for sample in numbers if (row, sample) in answers.values]
        if replies:
            scores[row] = np.mean([reply.scores for reply in replies], 0)
            citations.did_not_come_up[row] = np.all([[cited == [] for cited in reply.turns] for reply in replies], 0)
            invented += sum(_tally(reply, citations.weights[row]) for reply in replies)
        else:
            causes[row] = answers.failures[row, numbers[0]]
    warn_of_left_out(corpus, causes)
    if invented:
        say(f"Warning: {invented:,} citations name no turn of their transcript, and are dropped.")
    return Ratings(scores, citations, endpoint.model), answers


def by_item(scale: Scale, answer: dict[str, Any]) -> list[Any]:
    """Returns each item's value in a reply's JSON object, in the scale's order. Raises BadReply if one is missing."""
    values = {plain(name): value for name, value in answer.items()}
    if not all(plain(name) in values for name in scale.names):
        raise BadReply("missing an item")
    return [values[plain(name)] for name in scale.names]


def item_line(item: Item) -> str:
    """Formats an item for a prompt, as a line with its name, its range and its first description."""
    return f"- {item.name} ({item.min:g} to {item.max:g}): {' '.join(item.description[:1])}"


def turn_line(turn: Turn) -> str:
    """Formats a turn for a prompt, with the speaker's role but without the speaker's name."""
    return f"{turn.role}: {turn.text}".removeprefix(": ")


def _explained(item: Item) -> str:
    """Formats an item for a prompt, with its scoring anchors indented below it."""
    return "\n    ".join([item_line(item), *item.anchors])


def _numbered(turns: Sequence[Turn]) -> str:
    """Formats a transcript for a prompt, with one numbered line for each turn.

    Each turn is a single line without a `<`, so that it cannot close the transcript's tag or pass for another turn.
    """
    lines = (turn_line(turn).replace("<", "‹") for turn in turns)
    return "\n".join(f"[{number}] {line}" for number, line in enumerate(lines, 1))


def _schema(scale: Scale) -> dict[str, Any]:
    """Returns the JSON schema of a reply, which must give cited turns and a score for every item."""

    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    rating = closed({"turns": {"type": "array", "items": {"type": "integer"}}, "score": {"type": "number"}})
    return closed(dict.fromkeys(scale.names, rating))


def _rating(scale: Scale, answer: dict[str, Any]) -> _Reply:
    """Reads a JSON object's scores and citations. Raises BadReply if a score is missing, unreadable or out of range.

    An item's value may also be a bare number, since a user's prompt may ask for that.
    """
    ratings = [value if isinstance(value, dict) else {"score": value} for value in by_item(scale, answer)]
    try:
        scores = np.array([float(str(rating.get("score"))) for rating in ratings])
    except ValueError:
        raise BadReply("unreadable") from None
    if not ((scores >= scale.low) & (scores <= scale.low + scale.span)).all():
        raise BadReply("out of range")
    turns = [rating["turns"] if isinstance(rating.get("turns"), list) else None for rating in ratings]
    return _Reply(scores.tolist(), turns)


def _tally(reply: _Reply, weights: Float[np.ndarray, "turns items"]) -> int:
    """Adds a reply's citations to `weights`, and returns how many of them name no turn of the transcript.

    A turn that is cited earlier gets more weight.
    """
    invented = 0
    for item, cited in enumerate(reply.turns):
        for rank, turn in enumerate(cited or (), 1):
            if re.fullmatch(r"[0-9]{1,9}", str(turn)) and 1 <= int(turn) <= len(weights):
                weights[int(turn) - 1, item] += 1 / rank
            else:
                invented += 1
    return invented
