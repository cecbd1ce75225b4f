"""Reads transcripts in plain text, with a line for each turn or with a name and a time above each turn's words."""

import re
from collections import Counter

from mtsp_jax.data.transcripts.headings import IsKnown, with_headings, with_names_alone, with_other_tags
from mtsp_jax.data.transcripts.stamps import (
    BARE_STAMP,
    MARKED_STAMP,
    PRECISE_TIME,
    with_leading_stamps,
    with_stamps_after_tags,
    with_trailing_stamps,
)
from mtsp_jax.data.transcripts.titles import MOST_TITLE_LINES, TITLES_DROPPED
from mtsp_jax.data.transcripts.turns import Utterance
from psych_core.files.cells import plain, unescaped

_NOT_SPEECH = re.compile(
    r".{0,80} (?:started|stopped) transcription|Transcribed by https?://\S+"
    r"|Transcribed with noScribe.{0,600}|\(.{0,200}\| Speaker detection: .{0,200}\)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[\[(]?(\d{1,5})[.:)\]]?(?:\s|$)")
_STAMP = re.compile(rf"{MARKED_STAMP}|{PRECISE_TIME}|{BARE_STAMP}\s[^:：]{{1,40}}[:：]\s")
_TAG = re.compile(r"[^\W\d_][^:：\t]{0,39}(?=[:：\t])")


def read_lines(text: str, is_known: IsKnown, counts: Counter[str]) -> list[Utterance]:
    """Returns an utterance for each line of speech in a text. Speaker tags such as `Name:` are left in the words."""
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        for part in filter(None, map(str.strip, unescaped(line).splitlines())):
            # A wide gap becomes one character, so that no pattern has to look along a run of spaces.
            words = re.sub(r"\s{2,}|\t", _gap, part)
            if _NOT_SPEECH.fullmatch(words):
                counts["lines that a program added dropped"] += 1
            else:
                lines.append(Utterance(words, place=f"line {number}"))
    lines = with_leading_stamps(_without_line_numbers(lines, is_known))
    lines = with_stamps_after_tags(lines)
    # Headings end in a time too, but they are at most every other line.
    lines = with_trailing_stamps(lines, least_share=0.6)
    lines = with_trailing_stamps(with_headings(lines, is_known))
    lines = with_names_alone(with_other_tags(lines, is_known), is_known)
    return _under_their_headings(_without_title(lines, counts), counts)


def _gap(run: re.Match[str]) -> str:
    """Returns the character that replaces a run of white space: a tab if it has one, and otherwise an em space."""
    return "\t" if "\t" in run[0] else "\u2003"


def _without_line_numbers(lines: list[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Removes the numbers of lines, turns or subtitle cues.

    They count up by one, and stand before timestamps or speakers' tags. A list of numbered answers has neither.
    """
    numbers = [(index, match) for index, line in enumerate(lines) if (match := _NUMBER.match(line.text))]
    counted: dict[int, str] = {}  # This holds the rest of each line whose number continues the count.
    expected = None
    for position, (index, match) in enumerate(numbers):
        following = [int(later[1]) for _, later in numbers[position + 1 : position + 3]]
        if int(match[1]) == expected or int(match[1]) + 1 in following:
            counted[index] = match.string[match.end() :]
            expected = int(match[1]) + 1
    # What follows a number that is alone on its line is on the next line.
    rests = [rest or "".join(line.text for line in lines[index + 1 : index + 2]) for index, rest in counted.items()]
    tags = Counter(plain(tag[0]) for tag in map(_TAG.match, filter(None, counted.values())) if tag)
    speakers = [count for name, count in tags.items() if count > 1 or is_known(name)]
    evidence = sum(bool(_STAMP.match(rest)) for rest in rests) + (sum(speakers) if len(speakers) > 1 else 0)
    if len(counted) < max(2, len(lines) / 5) or evidence < max(2, len(counted) / 5):
        return lines
    lines = [line._replace(text=counted.get(index, line.text)) for index, line in enumerate(lines)]
    return [line for line in lines if line.text]


def _without_title(lines: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Drops the few lines above the first heading, which are taken to be a title."""
    headings = [index for index, line in enumerate(lines) if line.speaker and not line.text]
    if len(headings) < 2 or headings[0] > MOST_TITLE_LINES:
        return lines
    above = [line for line in lines[: headings[0]] if line.start is not None or line.speaker]
    counts[TITLES_DROPPED] += headings[0] - len(above)
    return above + lines[headings[0] :]


def _under_their_headings(lines: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Returns the spoken lines, each with the speaker and times of the heading above it."""
    spoken = []
    heading = Utterance("")  # A heading gains text once words have been placed under it.
    for line in lines:
        awaits_words = bool(heading.speaker) and not heading.text
        counts["speakers' headings without words dropped"] += awaits_words and bool(line.speaker)
        if line.start is not None:
            heading = line._replace(speaker=heading.speaker) if awaits_words and not line.speaker else line
        elif line.speaker:
            heading = line if heading.speaker or heading.text else heading._replace(speaker=line.speaker)
        if line.text:
            end = heading.end if line.end is None else line.end
            spoken.append(heading._replace(text=line.text, end=end, place=line.place))
            heading = heading._replace(text=line.text)
    counts["speakers' headings without words dropped"] += bool(heading.speaker) and not heading.text
    return spoken
