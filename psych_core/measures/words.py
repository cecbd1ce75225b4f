"""Measures what a participant's words are like, apart from their meaning."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.preprocessing import normalize

from psych_core.encoders.languages import language_of

_CHINESE = "\u3400-\u9fff"
_WORD = re.compile(rf"[{_CHINESE}]|[^\W{_CHINESE}]+(?:['’][^\W{_CHINESE}]+)?")
_WINDOW = 50
# Languages that usually drop the pronoun, such as Spanish, have no list.
_FIRST_PERSON = {
    "en": r"\b(?:i|me|my|mine|myself)\b",
    "zh": r"[我俺](?![们們])",
    "de": r"\b(?:ich|mich|mir|mein(?:e[mnrs]?)?)\b",
    "fr": r"\b(?:je|me|moi|mon|ma|mes)\b|\b[jm]['’]",
    "nl": r"\b(?:ik|me|mij|mijn|mezelf)\b",
}
_WITH_FILLERS = ("en", "zh")
_ENGLISH = re.compile(r"\b(?:the|and|you|not|have|my|it|i am|i feel)\b", re.IGNORECASE)


def words_in(text: str) -> list[str]:
    """Returns a text's words in lower case. Each Chinese character counts as one."""
    return _WORD.findall(text.lower())


def language_for_measures(text: str) -> str:
    """Returns a text's language. A short one counts as Chinese or English by its script or its commonest words."""
    if language := language_of(text):
        return language
    if re.search(f"[{_CHINESE}]", text):
        return "zh"
    return "en" if _ENGLISH.search(text) else ""


def word_measures(text: str, fillers: int, language: str) -> dict[str, float]:
    """Returns the measures that a language allows, of a text from which so many `fillers` have been removed."""
    words, measures = words_in(text), {}
    if len(words) >= _WINDOW:
        measures["lexical_diversity"] = _moving_diversity(words)
    if words and language in _FIRST_PERSON:
        measures["first_person_share"] = len(re.findall(_FIRST_PERSON[language], text.lower())) / len(words)
    if words and language in _WITH_FILLERS:
        measures["filler_share"] = fillers / (len(words) + fillers)
    return measures


def successive_similarity(vectors: Float[np.ndarray, "sentences features"]) -> float:
    """Returns the mean cosine between each sentence's embedding and the next, or NaN for fewer than two."""
    if len(vectors) < 2:
        return np.nan
    unit = normalize(vectors)
    return float((unit[1:] * unit[:-1]).sum(1).mean())


def _moving_diversity(words: list[str]) -> float:
    """Returns the moving-average type-token ratio (Covington and McFall, 2010), which does not depend on length."""
    windows = np.sort(np.lib.stride_tricks.sliding_window_view(pd.factorize(np.array(words, object))[0], _WINDOW))
    return float((1 + np.count_nonzero(np.diff(windows), axis=1)).mean() / _WINDOW)
