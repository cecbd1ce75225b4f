"""Hides what may be somebody's name from the text encoder.

A model on embeddings learns whatever sets one person's words apart. Without this, anybody who holds the model could
type a patient's surname, and see from the score how ill that patient is.
"""

import functools
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import wordfreq

from psych_core.config import SMALLEST_GROUP

_PLACEHOLDER = "X"
# Words in the Latin, Greek or Cyrillic script. In other scripts nothing marks a name off from ordinary words.
_WORD = re.compile(r"[0-9A-Za-zÀ-ÖØ-öø-ɏͰ-ϿЀ-ӿḀ-ỿ]+")
_CAPITALISES_NOUNS = {"de", "lb"}


@dataclass(frozen=True)
class NameMask:
    """Replaces a word that only a few people used, if it also looks like a name or a number that identifies.

    That is a word that the language's word list lacks, one with a capital in the middle of a sentence, or a number of
    three digits or more. An ordinary word stays however rare it is, since its meaning is what the encoder is for.

    Attributes:
        languages: The languages of the training corpus.
        common_words: The hashes of the words that enough people used.
    """

    languages: tuple[str, ...]
    common_words: tuple[str, ...]

    @classmethod
    def of(cls, texts: Sequence[str], people: Sequence[str], languages: Collection[str]) -> "NameMask":
        """Builds the mask for a corpus by counting how many people used each word.

        `texts` and `people` have an entry for each example.
        """
        words_of_person: dict[str, set[str]] = defaultdict(set)
        for text, person in zip(texts, people, strict=True):
            words_of_person[person].update(word.casefold() for word in _WORD.findall(text))
        users = Counter(word for words in words_of_person.values() for word in words)
        common = (_hashed(word) for word, count in users.items() if count >= SMALLEST_GROUP)
        return cls(tuple(languages), tuple(sorted(common)))

    @classmethod
    def from_json(cls, content: Mapping[str, Any] | None) -> "NameMask | None":
        """Reads a mask from its entry in `manifest.json`. Returns None for a model that hides nothing."""
        return cls(tuple(content["languages"]), tuple(content["common_words"])) if content else None

    def __call__(self, text: str) -> str:
        return _WORD.sub(lambda word: _PLACEHOLDER if self._is_hidden(word) else word[0], text)

    def _is_hidden(self, match: re.Match[str]) -> bool:
        """Returns whether a matched word is rare in the corpus and looks like a name or an identifying number."""
        word = match[0]
        if _hashed(word.casefold()) in self._common:
            return False
        if any(map(str.isdigit, word)):
            return sum(map(str.isdigit, word)) > 2
        before = match.string[max(match.start() - 3, 0) : match.start()].rstrip()
        is_mid_sentence = before[-1:].isalpha() or before.endswith(",")
        if len(word) > 1 and word.istitle() and is_mid_sentence and _CAPITALISES_NOUNS.isdisjoint(self.languages):
            return True
        lists = [_word_list(language) for language in self.languages or ("en",)]
        return all(lists) and not any(word.casefold() in words for words in lists)

    @functools.cached_property
    def _common(self) -> frozenset[str]:
        return frozenset(self.common_words)


@functools.lru_cache(maxsize=2**16)
def _hashed(word: str) -> str:
    return hashlib.blake2b(word.encode(), digest_size=6).hexdigest()


@functools.cache
def _word_list(language: str) -> Collection[str]:
    """Returns a language's known words, or none if there is no list for it."""
    name = {"no": "nb", "hr": "sh", "sr": "sh", "bs": "sh", "tl": "fil"}.get(language, language)
    return wordfreq.get_frequency_dict(name) if name in wordfreq.available_languages() else ()
