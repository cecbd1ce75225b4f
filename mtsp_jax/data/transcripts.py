"""Segmentation and cleaning of a transcript, in English and Chinese (MTSP, section 3.2.1)."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from psych_core.data.cells import plain
from psych_core.data.sentences import sentences

INTERVIEWER, PARTICIPANT, UNKNOWN = "interviewer", "participant", ""

_TIME = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_TIME_SPAN = rf"{_TIME}\s*(?:-+>?|–|~)\s*{_TIME}"
_LEADING_TIME = re.compile(rf"^\s*(?:{_TIME_SPAN}|[\[(]{_TIME}[\])])\s*")
_TAG = re.compile(r"</?[^\W\d][^<>]{0,40}>|\[[^\[\]]{0,40}\]|\bx{3,}\b|\bscrubbed_entry\b", re.IGNORECASE)
_FILLER = re.compile(r"(?<![\w'-])(?:u+m+|u+h+|erm+|h+m+|m{2,})(?![\w'-]),?|[嗯呃]+[，,、]?", re.IGNORECASE)
# Three of a Latin letter, or four of anything else but a digit. Fewer is spelling or reduplication (谢谢, 对对对).
_STRETCH = re.compile(r"([a-z])\1{2,}|([^\d\s])\2{3,}")


class Turn(NamedTuple):
    """What was said, and by whom if that is known."""

    text: str
    role: str = UNKNOWN


def clean(text: str, counts: Counter[str]) -> str:
    """Removes non-speech tags, fillers and stretched characters, and counts each.

    Short answers stay, and so does a filler that is the whole turn: "mm" or 嗯 is then a yes.
    """
    text, tags = _TAG.subn(" ", text)
    without_fillers, fillers = _FILLER.subn("", text)
    if _has_words(without_fillers):
        text = without_fillers
        counts["filler words removed"] += fillers
    text, stretches = _STRETCH.subn(lambda match: match[0][:2], text)
    counts["non-speech tags removed"] += tags
    counts["repeated characters shortened"] += stretches
    return " ".join(text.split()) if _has_words(text) else ""


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


class Segmenter:
    """Cuts a transcript into clean turns: by line, by speaker tag, by sentence, then by length.

    Lines and speaker tags always cut. Sentences cut a transcript that has neither, and any piece longer than
    `max_characters`; a sentence that is still longer is cut into chunks.
    """

    def __init__(self, interviewers: Sequence[str], participants: Sequence[str], max_characters: int) -> None:
        self._max_characters = max_characters
        self._roles = {plain(name): INTERVIEWER for name in interviewers}
        self._roles |= {plain(name): PARTICIPANT for name in participants}
        names = "|".join(map(re.escape, sorted([*interviewers, *participants], key=len, reverse=True))) or "(?!)"
        # A name within running words ("I told my doctor: ...") is no tag.
        self._speaker_tag = re.compile(
            rf"(?:^|(?<=[.!?。！？…\t\"”\])>]))\s*(?:({names})\s*[:：]|[\[【]({names})[\]】]\s*[:：]?)"
            rf"|(?<=[\s，,])(?<!\b[Mm]y )(?<!\b[Tt]he )({names})[:：]",
            re.IGNORECASE,
        )

    def role(self, speaker: str) -> str:
        """The role of a speaker's name."""
        return self._roles.get(plain(speaker), UNKNOWN)

    def __call__(self, transcript: str, counts: Counter[str]) -> list[Turn]:
        pieces = list(self._by_line_and_speaker(transcript))
        return self.refine(pieces, counts, by_sentence=len(pieces) == 1)

    def refine(self, pieces: Iterable[Turn], counts: Counter[str], by_sentence: bool = False) -> list[Turn]:
        """Cleans turns that are already apart, and cuts those that are too long."""
        turns: list[Turn] = []
        for text, role in pieces:
            text = clean(text, counts)
            counts["turns without words dropped"] += not text
            too_long = len(text) > self._max_characters
            for sentence in sentences(text) if by_sentence or too_long else [text]:
                chunks = textwrap.wrap(sentence, self._max_characters, break_on_hyphens=False)
                turns += [Turn(chunk, role) for chunk in chunks if _has_words(chunk)]
        return turns

    def _by_line_and_speaker(self, transcript: str) -> Iterator[Turn]:
        """A line without a tag goes on with the speaker before it."""
        role = UNKNOWN
        for line in transcript.splitlines():
            line, start = _LEADING_TIME.sub("", line), 0
            for tag in self._speaker_tag.finditer(line):
                if text := line[start : tag.start()].strip():
                    yield Turn(text, role)
                role, start = self.role(tag[tag.lastindex or 0]), tag.end()
            if text := line[start:].strip():
                yield Turn(text, role)
