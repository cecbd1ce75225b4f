"""Tells which of two speakers is the interviewer, from who asks the questions."""

import math
import re
from collections.abc import Iterable

_QUESTION = re.compile(
    r"[?？¿]|[吗嗎呢么麼吧你您]|\b(?:you|your|yourself)\b",
    re.IGNORECASE,
)
_NOT_TO_THE_OTHER = re.compile(r"\b(?:you know|you see|thank you|mind you|if you like)\b\W*", re.IGNORECASE)
_OF_ONESELF = re.compile(r"\b(?:i|my|me|myself)\b(?<!tell me)(?<!let me)(?! see\b)|我(?![们們])", re.IGNORECASE)
# These are standard errors: of the lead in asking, and of that plus the other's lead in speaking of themselves.
_LEAST_LEAD, _LEAST_EVIDENCE = 1.2, 2.8


def interviewer_among(turns: Iterable[tuple[str, str]]) -> str | None:
    """Returns the speaker with the larger share of turns that have a question mark, a question particle or "you".

    It returns None if there are not exactly two speakers, if their shares are too close to tell apart, or if the one
    who asks also speaks more of themselves.

    Args:
        turns: Each turn's speaker and words.
    """
    by_speaker: dict[str, list[str]] = {}
    for speaker, words in turns:
        by_speaker.setdefault(speaker, []).append(_NOT_TO_THE_OTHER.sub("", words))
    if len(by_speaker) != 2:
        return None
    first, second = by_speaker
    asks, of_oneself = (_lead(pattern, *by_speaker.values()) for pattern in (_QUESTION, _OF_ONESELF))
    against = math.copysign(1, asks) * of_oneself
    if abs(asks) < _LEAST_LEAD or abs(asks) - against < _LEAST_EVIDENCE or against > abs(asks) / 6:
        return None
    return first if asks > 0 else second


def _lead(pattern: re.Pattern[str], first: list[str], second: list[str]) -> float:
    """Returns by how many standard errors the first speaker's share of matching turns exceeds the second's."""
    hits = [sum(bool(pattern.search(words)) for words in turns) for turns in (first, second)]
    share = sum(hits) / (len(first) + len(second))
    error = math.sqrt(share * (1 - share) * (1 / len(first) + 1 / len(second)))
    return (hits[0] / len(first) - hits[1] / len(second)) / error if error else 0.0
