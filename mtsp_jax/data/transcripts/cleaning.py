"""Cleaning and segmentation of turns, in English and Chinese (MTSP, section 3.2.1)."""

import dataclasses
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable

from mtsp_jax.data.transcripts.turns import Turn
from psych_core.config import limits
from psych_core.data.fillers import without_fillers
from psych_core.data.sentences import sentences

_FILLERS = "filler words removed"
_BRACKETED = re.compile(r"</?[^\W\d][^<>]{0,40}>|\[[^\[\]]{0,40}\]")
_PLACEHOLDER = re.compile(r"\bx{3,}\b|\bscrubbed_entry\b|[#({<]\d\d?:\d\d:\d\d(?:[-.,]\d{1,3})?[#)}>]", re.IGNORECASE)
# Brackets that hold only such words, numbers and punctuation are a tag. Any others are a transcriber's note.
_TAG_WORDS = re.compile(
    r"(?:laugh|sigh|cough|sniff|yawn|breath|inhal|exhal|chuckl|giggl|clear|throat|sneez|paus|nois|sync|synch|overlap"
    r"|tisk|tsk|mumbl|clap|beep)(?:e|es|s|ed|ing|ter|le|les)?|inaudible|unintelligible|indistinct|unclear|crosstalk"
    r"|silence|music|applause|background|static|blank|audio|deep|long|short|sec|seconds?|unk|vocalized|sound|x+"
    r"|br|p|b|i|u|em|strong|div|span|font|笑声?|咳嗽|叹气|噪音|杂音|听不清楚?|停顿|沉默|音乐",
    re.IGNORECASE,
)
# A stretched character is a Latin letter three times in a row, or any other character but a digit four times.
# Fewer repeats are ordinary spelling or reduplication (谢谢, 对对对).
_STRETCH = re.compile(r"([a-z])\1{2,}|([^\d\s])\2{3,}")


def clean(text: str, counts: Counter[str], keep_notes: bool = True) -> str:
    """Removes non-speech tags, fillers and stretched characters, and counts each.

    Short answers stay, and so does a filler that is the whole turn: "mm" or 嗯 is then a yes. Words in brackets
    that are no known tag stay too, unless `keep_notes` is off.
    """
    text, tags = without_tags(unicodedata.normalize("NFC", text), keep_notes)
    fluent, fillers = without_fillers(text)
    if _has_words(fluent):
        text = fluent
        counts[_FILLERS] += fillers
    text, stretches = _STRETCH.subn(lambda match: match[0][:2], text)
    counts["non-speech tags removed"] += tags
    counts["repeated characters shortened"] += stretches
    return " ".join(text.split()) if _has_words(text) else ""


def refine(
    pieces: Iterable[Turn],
    max_characters: int,
    counts: Counter[str],
    by_sentence: bool = False,
    keep_notes: bool = True,
) -> list[Turn]:
    """Cleans turns, drops those without words, and cuts long ones.

    A turn longer than `max_characters` is cut into sentences, and so is every turn if `by_sentence` is true. A sentence
    that is still too long is cut into chunks.
    """
    turns: list[Turn] = []
    for piece in pieces:
        first, fillers_before = len(turns), counts[_FILLERS]
        text = clean(piece.text, counts, keep_notes)
        counts["turns without words dropped"] += not text
        for sentence in sentences(text) if by_sentence or len(text) > max_characters else [text]:
            limits.check("the transcript", len(turns) + len(sentence) // (max_characters + 1), limits.TURNS, "turns")
            chunks = textwrap.wrap(sentence, max_characters, break_on_hyphens=False)
            turns += [dataclasses.replace(piece, text=chunk) for chunk in chunks if _has_words(chunk)]
        if len(turns) > first:
            turns[first] = dataclasses.replace(turns[first], fillers=counts[_FILLERS] - fillers_before)
    return turns


def without_tags(text: str, keep_notes: bool = True) -> tuple[str, int]:
    """Returns the text without non-speech tags and placeholders, and the number that were removed."""
    removed = 0

    def replacement(bracketed: re.Match[str]) -> str:
        nonlocal removed
        words = re.findall(r"[^\W\d_]+", bracketed[0])
        # DAIC-WOZ writes a word that was broken off as `people <peop>`.
        word_before = "".join(text[max(bracketed.start() - 40, 0) : bracketed.start()].split()[-1:])
        is_broken_off = bracketed[0].startswith("<") and word_before.startswith(bracketed[0][1:-1])
        if keep_notes and not is_broken_off and not all(map(_TAG_WORDS.fullmatch, words)):
            return bracketed[0]
        removed += 1
        return " "

    text, placeholders = _PLACEHOLDER.subn(" ", _BRACKETED.sub(replacement, text))
    return text, removed + placeholders


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)
