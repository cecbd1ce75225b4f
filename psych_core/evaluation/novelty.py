"""Measures how far an input lies from the training data, against how far the training people lie from each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import SMALLEST_GROUP
from psych_core.evaluation.bootstrap import mean_where_defined

_FOLDS, _SNIPPETS_OF_AN_EXAMPLE = 5, 8
_SNIPPET = 4  # An input is refused only if it lies further out than even so few of a training person's turns or clips.
_EXCHANGE = 2  # A text of a few words is held only against so many turns: a question and its answer.
_LARGEST_Z = 20.0
# A limit lies beyond the 99th percentile of the held-out distances, by this share of that percentile's lead over their
# median, and by at least this distance. The pairs are for the warning and for the refusal.
_MARGINS = {True: ((0.1, 0.01), (0.5, 0.1)), False: ((0.25, 0.05), (3.0, 2.0))}

Pieces = Float[np.ndarray, "_pieces _features"]


class View(NamedTuple):
    """One kind of content in a corpus.

    Attributes:
        pieces: For each example, a vector for each of its turns or clips. An example may have none, and a feature
            that is no embedding may be NaN.
        is_text: Whether the vectors are embeddings of text, whose directions are compared. Any others are compared
            feature by feature, in standard deviations.
    """

    pieces: Sequence[Pieces]
    is_text: bool


class Familiar(NamedTuple):
    """What a model's training data was like in one view. It holds summaries only, and so may be exported.

    Attributes:
        centre: The mean of the people's mean vectors.
        spread: Each feature's standard deviation. Text has none.
        unusual: The distance beyond which an input is unusual.
        unlike: The distance beyond which it is nothing like the training data.
        unlike_if_brief: That distance for a text of a few words.
    """

    centre: list[float]
    spread: list[float]
    unusual: float
    unlike: float
    unlike_if_brief: float

    def judge(self, pieces: Pieces, is_brief: bool = False) -> tuple[bool, bool]:
        """Tells whether an input is unusual, and whether it is nothing like the training data."""
        if not np.isfinite(pieces).any() or pieces.shape[1] != len(self.centre):
            return False, False
        mean = _prepared(pieces, not self.spread).mean(0, keepdims=True)
        distance = _distances(mean, np.array(self.centre), np.array(self.spread))[0]
        unlike = self.unlike_if_brief if is_brief and not self.spread else self.unlike
        return bool(distance > self.unusual), bool(distance > unlike)


def familiar(view: View, rows: Sequence[int], people: np.ndarray) -> Familiar | None:
    """Summarises the examples in `rows`, or returns None if they are of too few people.

    The limits come from each example's distance to the centre of other people. A short input lies further out than a
    long one, so the limit for a refusal also allows for short stretches of the examples.
    """
    rows = [row for row in rows if np.isfinite(view.pieces[row]).any()]
    person = pd.factorize(people[rows])[0]
    if len(set(person)) < 2 * SMALLEST_GROUP:
        return None
    examples = [_prepared(view.pieces[row], view.is_text) for row in rows]
    moments = np.array([[pieces.mean(0), np.square(pieces).mean(0)] for pieces in examples])
    others = [_summary(moments[person % _FOLDS != fold], view.is_text) for fold in range(_FOLDS)]
    whole, snippets, exchanges = [], [], []
    for pieces, who in zip(examples, person, strict=True):
        whole.append(_distances(pieces.mean(0, keepdims=True), *others[who % _FOLDS]))
        snippets.append(_distances(_snippets(pieces, _SNIPPET), *others[who % _FOLDS]))
        exchanges.append(_distances(_snippets(pieces, _EXCHANGE), *others[who % _FOLDS]))
    for_warning, for_refusal = _MARGINS[view.is_text]
    unusual = _limit(np.concatenate(whole), *for_warning)
    unlike = max(_limit(np.concatenate(distances), *for_refusal) for distances in (whole, snippets))
    unlike_if_brief = max(unlike, _limit(np.concatenate(exchanges), *for_refusal))
    centre, spread = _summary(moments, view.is_text)
    return Familiar(_rounded(centre), _rounded(spread), *_rounded([unusual, unlike, unlike_if_brief]))


def _limit(distances: Float[np.ndarray, "rows"], share: float, least: float) -> float:
    median, high = np.quantile(distances, [0.5, 0.99])
    return float(high + max(share * (high - median), least))


def _prepared(pieces: Pieces, is_text: bool) -> Pieces:
    vectors = np.asarray(pieces, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12) if is_text else vectors


def _summary(moments: Float[np.ndarray, "examples 2 features"], is_text: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the centre and the spread, from each example's mean and mean square."""
    centre, square = np.nan_to_num(mean_where_defined(moments))
    spread = np.sqrt(np.maximum(square - centre**2, 0))
    return centre, np.zeros(0) if is_text else np.maximum(spread, 1e-3 * np.median(spread) + 1e-9)


def _snippets(pieces: Pieces, length: int) -> Float[np.ndarray, "snippets features"]:
    """Returns the means of a few short, evenly spaced stretches of an example."""
    size = min(length, len(pieces))
    count = len(pieces) // size
    means = pieces[: count * size].reshape(count, size, pieces.shape[1]).mean(1)
    return means[:: max(count // _SNIPPETS_OF_AN_EXAMPLE, 1)]


def _distances(vectors: Float[np.ndarray, "rows features"], centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Returns one minus the cosine to the centre or, given a spread, the mean distance in standard deviations."""
    if len(spread):
        return mean_where_defined(np.minimum(np.abs(vectors - centre[None]) / spread[None], _LARGEST_Z).T)
    return 1 - vectors @ centre / np.maximum(np.linalg.norm(vectors, axis=1) * np.linalg.norm(centre), 1e-12)


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
