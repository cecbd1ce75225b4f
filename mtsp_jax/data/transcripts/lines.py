"""Transcripts as running text: a line for each turn, or a heading with a name and a time above the words."""

import re
from collections import Counter
from collections.abc import Callable

from mtsp_jax.data.transcripts.speakers import is_name
from mtsp_jax.data.transcripts.turns import TIME, Utterance, seconds
from psych_core.files.cells import plain

IsKnown = Callable[[str], object]  # Whether a name has a role.

_SPAN = rf"(?P<start>{TIME})\s?(?:-+>?|–|~)\s?(?P<end>{TIME})"
_LEADING_TIMES = [
    re.compile(pattern)
    for pattern in (rf"[\[(]{_SPAN}[\])]:?\s?", rf"{_SPAN}\s?", rf"[\[(](?P<start>{TIME})[\])]:?\s?")
]
_BARE_TIME = re.compile(rf"(?P<start>{TIME})(?:\s(?:- )?|$)")
_NAME = r"(?P<name>[^\W\d_][^:：\t]{0,59}?)"
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_NAME}\s?[\[(](?P<start>{TIME})(?:\s?(?:-+>?|–)\s?(?P<end>{TIME}))?[\])]\s?(?:[:：]\s?(?P<words>.*)|$)",
        rf"{_NAME}(?P<gap>\s|\s[-–|]\s)(?P<start>{TIME})(?:[:：]\s(?P<words>.*)|[:：]?$)",
        rf"\[{_NAME}\]\s(?P<start>{TIME})(?P<words>)",
    )
]
_NOT_SPEECH = re.compile(r".{0,80} (?:started|stopped) transcription|Transcribed by https?://\S+", re.IGNORECASE)
_MOST_TITLE_LINES = 8


def read_lines(text: str, is_known: IsKnown, counts: Counter[str]) -> list[Utterance]:
    """An utterance for each line of words. Tags such as `Name:` are still in them."""
    # A wide gap becomes a tab, so that no pattern has to look along a run of spaces.
    lines = [re.sub(r"\s{2,}|\t", _gap, line.strip()) for line in text.splitlines()]
    lines = [line for line in lines if line]
    spoken = [line for line in lines if not _NOT_SPEECH.fullmatch(line)]
    counts["lines that a program added dropped"] += len(lines) - len(spoken)
    utterances = _without_leading_times(spoken)
    utterances = _with_names_alone(_with_headings(utterances, is_known), is_known)
    return _under_their_headings(utterances, counts)


def _gap(run: re.Match[str]) -> str:
    return "\t" if "\t" in run[0] else "\u2003"


def _without_leading_times(lines: list[str]) -> list[Utterance]:
    """A time without brackets may be spoken, as in "4:30 at the latest". It is a stamp if many lines start so."""
    bare = [seconds(found["start"]) or 0 for line in lines if (found := _BARE_TIME.match(line))]
    are_stamps = len(bare) >= max(2, len(lines) / 4) and bare == sorted(bare)
    are_stamps |= len(bare) >= max(3, len(lines) / 2)
    patterns = [*_LEADING_TIMES, _BARE_TIME] if are_stamps else _LEADING_TIMES
    utterances = []
    for line in lines:
        found = next(filter(None, (pattern.match(line) for pattern in patterns)), None)
        times = found.groupdict() if found else {}
        words = line[found.end() :] if found else line
        utterances.append(Utterance(words, "", seconds(times.get("start")), seconds(times.get("end"))))
    return utterances


def _with_headings(utterances: list[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Finds `Name  0:03`, `[Name] 0:03` and `Name (0:03):`. "Around 4:30" is one only if set off or repeated."""
    found = [next(filter(None, (pattern.fullmatch(one.text) for pattern in _HEADINGS)), None) for one in utterances]
    uses = Counter(plain(heading["name"]) for heading in found if heading)
    # In such a layout headings are about every other line, and a name may then come only once.
    is_layout = uses.total() >= max(2, len(utterances) / 3)
    headed: list[Utterance] = []
    for utterance, heading in zip(utterances, found, strict=True):
        if heading:
            name, gap = heading["name"].strip(), heading.groupdict().get("gap")
            awaits_words = headed and headed[-1].speaker and not headed[-1].text
            if gap in ("\t", "\u2003"):
                is_heading = is_name(name) or uses.total() > 1
            else:
                is_heading = is_name(name) and (not gap or (not awaits_words and (is_layout or uses[plain(name)] > 2)))
            if is_heading or is_known(name):
                times = seconds(heading["start"]), seconds(heading.groupdict().get("end"))
                utterance = Utterance(heading["words"] or "", name, *times)
        headed.append(utterance)
    return headed


def _with_names_alone(utterances: list[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Finds names on a line of their own: known ones, or those that follow every time, as in Teams' older files."""
    times = [index for index, one in enumerate(utterances) if one.start is not None and not one.speaker]
    named = [index if utterances[index].text else index + 1 for index in times]
    with_words = {index for index, one in enumerate(utterances) if one.text and one.start is None}

    def is_alone(index: int) -> bool:
        text = utterances[index].text if index + 1 in with_words else ""
        return 0 < len(text) <= 60 and not re.search(r"[:：]|[.。?!]$", text) and is_name(text)

    if len(named) < 2 or not all(map(is_alone, named)):
        named = [index for index, one in enumerate(utterances) if not one.speaker and is_alone(index)]
        named = [index for index in named if is_known(utterances[index].text)]
    chosen = set(named) if len(named) > 1 else set()
    return [one._replace(text="", speaker=one.text) if index in chosen else one for index, one in enumerate(utterances)]


def _under_their_headings(utterances: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Gives a heading's name and times to the words below it. A few lines above the first heading are a title."""
    headings = [index for index, one in enumerate(utterances) if one.speaker and not one.text]
    if len(headings) > 1 and headings[0] <= _MOST_TITLE_LINES:
        is_title = [one.start is None and not one.speaker for one in utterances[: headings[0]]]
        counts["title lines above the first speaker dropped"] += sum(is_title)
        above = [one for one, dropped in zip(utterances, is_title, strict=False) if not dropped]
        utterances = above + utterances[headings[0] :]
    spoken = []
    heading = Utterance("")  # It has text once it has been used.
    for one in utterances:
        if one.start is not None:
            heading = one
        elif one.speaker:
            heading = one if heading.speaker or heading.text else heading._replace(speaker=one.speaker)
        if one.text:
            spoken.append(heading._replace(text=one.text))
            heading = heading._replace(text=one.text)
    return spoken
