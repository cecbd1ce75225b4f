"""What every reader gives: an interview's identity and scores, and where its transcript is."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mtsp_jax.data.scale import Scale
from psych_core.data.examples import Identity


class Scores(NamedTuple):
    """NaN is "not assessed". Where any item is assessed, `total` is the sum of those that are."""

    items: tuple[float, ...]
    total: float

    @classmethod
    def of(cls, items: list[float], total: float = math.nan) -> "Scores":
        """`total` counts only without any item."""
        assessed = [score for score in items if not math.isnan(score)]
        return cls(tuple(items), sum(assessed) if assessed else total)

    @classmethod
    def unknown(cls, scale: Scale) -> "Scores":
        """No label at all."""
        return cls.of([math.nan] * len(scale.items))


@dataclass(frozen=True)
class Entry:
    """An interview. Its transcript is `text`, or is in `files`, one after another. Its row may name its speakers."""

    identity: Identity
    scores: Scores
    text: str = ""
    files: tuple[Path, ...] = ()
    interviewers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Index:
    """A corpus before its transcripts are read."""

    source: str
    entries: list[Entry]
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
