"""Reads transcripts in plain text, with a line for each turn or with a name and a time above each turn's words."""

import re
from collections import Counter
from collections.abc import Callable

from mtsp_jax.data.transcripts.speakers import is_name
from mtsp_jax.data.transcripts.turns import TIME, Utterance, seconds
from psych_core.files.cells import plain

IsKnown = Callable[[str], object]  # Such a function tells whether a speaker's name has a known role.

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
    """Returns an utterance for each line of speech in a text. Speaker tags such as `Name:` are left in the words."""
    # A wide gap becomes one character, so that no pattern has to look along a run of spaces.
    lines = [re.sub(r"\s{2,}|\t", _gap, line.strip()) for line in text.splitlines()]
    lines = [line for line in lines if line]
    spoken = [line for line in lines if not _NOT_SPEECH.fullmatch(line)]
    counts["lines that a program added dropped"] += len(lines) - len(spoken)
    utterances = _without_leading_times(spoken)
    utterances = _with_names_alone(_with_headings(utterances, is_known), is_known)
    return _under_their_headings(utterances, counts)


def _gap(run: re.Match[str]) -> str:
    """Returns the character that replaces a run of white space: a tab if it has one, and otherwise an em space."""
    return "\t" if "\t" in run[0] else "\u2003"


def _without_leading_times(lines: list[str]) -> list[Utterance]:
    """Returns each line as an utterance, with any leading timestamp moved from its text to its times.

    A time without brackets may be speech, as in "4:30 at the latest". It counts as a timestamp only if many lines start
    with one.
    """
    bare_matches = filter(None, map(_BARE_TIME.match, lines))
    bare = [seconds(bare_match["start"]) or 0 for bare_match in bare_matches]
    are_stamps = len(bare) >= max(2, len(lines) / 4) and bare == sorted(bare)
    are_stamps |= len(bare) >= max(3, len(lines) / 2)
    patterns = [*_LEADING_TIMES, _BARE_TIME] if are_stamps else _LEADING_TIMES
    utterances = []
    for line in lines:
        stamp = next(filter(None, (pattern.match(line) for pattern in patterns)), None)
        times = stamp.groupdict() if stamp else {}
        words = line[stamp.end() :] if stamp else line
        utterances.append(Utterance(words, "", seconds(times.get("start")), seconds(times.get("end"))))
    return utterances


def _with_headings(utterances: list[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Turns headings such as `Name  0:03`, `[Name] 0:03` and `Name (0:03):` into utterances' speakers and times.

    A line such as "Around 4:30" counts as a heading only if a wide gap sets the time off, or if such lines recur.
    """
    headings = [
        next(filter(None, (pattern.fullmatch(line.text) for pattern in _HEADINGS)), None) for line in utterances
    ]
    uses = Counter(plain(heading["name"]) for heading in headings if heading)
    # If headings are the transcript's layout, about every other line is one, and a name need not be repeated.
    is_layout = uses.total() >= max(2, len(utterances) / 3)
    headed: list[Utterance] = []
    for utterance, heading in zip(utterances, headings, strict=True):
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
    """Turns each line that holds only a speaker's name into an utterance with that speaker and no text.

    A name counts if its role is known, or if a name follows every timestamp, as in older Microsoft Teams files.
    """
    times = [index for index, line in enumerate(utterances) if line.start is not None and not line.speaker]
    named = [index if utterances[index].text else index + 1 for index in times]
    with_words = {index for index, line in enumerate(utterances) if line.text and line.start is None}

    def is_alone(index: int) -> bool:
        text = utterances[index].text if index + 1 in with_words else ""
        return 0 < len(text) <= 60 and not re.search(r"[:：]|[.。?!]$", text) and is_name(text)

    if len(named) < 2 or not all(map(is_alone, named)):
        named = [index for index, line in enumerate(utterances) if not line.speaker and is_alone(index)]
        named = [index for index in named if is_known(utterances[index].text)]
    chosen = set(named) if len(named) > 1 else set()
    return [
        line._replace(text="", speaker=line.text) if index in chosen else line for index, line in enumerate(utterances)
    ]


def _under_their_headings(utterances: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Returns the spoken lines, each with the speaker and times of the heading above it.

    A few lines above the first heading are taken to be a title, and are dropped.
    """
    headings = [index for index, line in enumerate(utterances) if line.speaker and not line.text]
    if len(headings) > 1 and headings[0] <= _MOST_TITLE_LINES:
        is_title = [line.start is None and not line.speaker for line in utterances[: headings[0]]]
        counts["title lines above the first speaker dropped"] += sum(is_title)
        above = [line for line, dropped in zip(utterances, is_title, strict=False) if not dropped]
        utterances = above + utterances[headings[0] :]
    spoken = []
    heading = Utterance("")  # A heading gains text once words have been placed under it.
    for line in utterances:
        if line.start is not None:
            heading = line
        elif line.speaker:
            heading = line if heading.speaker or heading.text else heading._replace(speaker=line.speaker)
        if line.text:
            spoken.append(heading._replace(text=line.text))
            heading = heading._replace(text=line.text)
    return spoken
