"""Finds the timestamps in a transcript's lines: before the words, after a speaker's tag, or at the end of a line."""

import math
import re
from collections.abc import Sequence

from mtsp_jax.data.transcripts.turns import TIME, Utterance, seconds

# A time with seconds or decimals is hardly ever a time of day. f4 adds tenths, and video editors add a frame number.
PRECISE_TIME = r"(?:\d{1,2}:\d\d:\d\d(?:-\d(?![\d:])|[:;]\d\d(?!\d)|[.,]\d{1,9})?|\d{1,3}:\d\d[.,]\d{1,9})"
_CLOCK = rf"(?:{PRECISE_TIME}(?: [AP]M\b)?|{TIME})"
_DOTTED = r"\d\d\.\d\d\.\d\d"
_DECIMAL = r"\d{1,5}\.\d{1,9}"
_TO = r"\s?(?:-+>?|[–~→])\s?"
_SPAN = (
    rf"(?:{_CLOCK}{_TO}{_CLOCK}|{PRECISE_TIME}[\s,]{PRECISE_TIME}"
    rf"|{_DECIMAL}s{_TO}{_DECIMAL}s|{_DECIMAL}(?:\s?-+>\s?|\t){_DECIMAL})"
)
_ENCLOSED = (
    rf"(?:[\[({{<#【（]\s?(?:{_SPAN}|{_CLOCK})\s?[\])}}>#】）]|[\[{{](?:{_DOTTED}|{_DECIMAL}{_TO}{_DECIMAL})[\]}}])"
)
MARKED_STAMP = rf"\*{{0,2}}{_ENCLOSED}(?:(?:{_TO}|\s?){_ENCLOSED})?\*{{0,2}}"
BARE_STAMP = rf"(?:{_SPAN}|{_CLOCK})"

_VALUE = re.compile(rf"{_CLOCK}|{_DOTTED}|{_DECIMAL}")
_PRECISE = re.compile(rf"{PRECISE_TIME}|{_DOTTED}|{_DECIMAL}")
_LEADING = re.compile(rf"(?P<stamp>{MARKED_STAMP}|{_SPAN}):?\s?(?:[-–|]\s)?")
_LEADING_BARE = re.compile(rf"(?P<stamp>{_CLOCK})(?::?\s(?:[-–|]\s)?|$)")
_TAG = re.compile(r"\*{0,2}[^\W\d_][^:：]{0,59}[:：](?!\d)\*{0,2}\s?|\[[^\W\d_][^\[\]]{0,59}\]:\s?")
_AFTER_TAG = re.compile(rf"(?P<stamp>{MARKED_STAMP}|{BARE_STAMP}(?=\s|$))\s?(?:[-–|]\s)?")
# A time without brackets must be set off from the words, since "I wake at 4:30" is speech.
_TRAILING = re.compile(rf"(?:{MARKED_STAMP}|(?:(?<=[.!?。！？…]\s)|(?<=[\t\u2003])){BARE_STAMP})$")
_LONGEST_STAMP = 70
_HALF_A_DAY = 12 * 3600


def times_of(stamp: str) -> tuple[float | None, float | None]:
    """Returns the start that a timestamp gives, in seconds, and the end if it gives one."""
    times = [_seconds(value) for value in _VALUE.findall(stamp)]
    return times[0], times[1] if len(times) > 1 else None


def with_leading_stamps(lines: Sequence[Utterance]) -> list[Utterance]:
    """Moves a timestamp at the start of a line from its text to its times.

    A time without brackets may be speech, as in "4:30 at the latest". It counts as a timestamp only if many lines start
    with one, or if several lines start with rising times that have seconds.
    """
    bare = _bare_stamps(lines)
    stamps = [match["stamp"] for match in bare.values()]
    precise = list(filter(_PRECISE.match, stamps))
    are_stamps = len(stamps) >= max(2, len(lines) / 4) and _rise(stamps)
    are_stamps |= len(stamps) >= max(3, len(lines) / 2)
    are_precise_stamps = len(precise) > 1 and _rise(precise)
    marked = [_LEADING.match(line.text) for line in lines]
    are_spans = sum(map(bool, marked)) >= max(2, len(lines) / 4, len(stamps) / 2)
    stamped = []
    for index, (line, match) in enumerate(zip(lines, marked, strict=True)):
        if match and not are_spans and _could_be_speech(match):  # An example is "4:30-5:00 is the worst".
            match = None
        if not match and (are_stamps or (are_precise_stamps and _PRECISE.match(line.text))):
            match = bare.get(index)
        if match:
            start, end = times_of(match["stamp"])
            line = line._replace(text=line.text[match.end() :], start=start, end=end)
        stamped.append(line)
    return stamped


def _bare_stamps(lines: Sequence[Utterance]) -> dict[int, re.Match[str]]:
    """Matches the times without brackets that start lines, except for those that begin a sentence.

    Such a time is out of order between its neighbours, or comes directly below a line that holds only a time.
    """
    matches = {index: match for index, line in enumerate(lines) if (match := _LEADING_BARE.match(line.text))}
    times = [times_of(match["stamp"])[0] or 0 for match in matches.values()]
    stamps = {}
    for position, (index, match) in enumerate(matches.items()):
        before = times[position - 1] if position else 0
        after = times[position + 1] if position + 1 < len(times) else math.inf
        is_out_of_order = before <= after and not before <= times[position] <= after
        is_below_a_time = index - 1 in matches and matches[index - 1][0] == lines[index - 1].text
        if not (_could_be_speech(match) and (is_out_of_order or is_below_a_time)):
            stamps[index] = match
    return stamps


def with_stamps_after_tags(lines: Sequence[Utterance]) -> list[Utterance]:
    """Moves the timestamp of a line such as `Name: (0:03) words` to its times, and leaves the tag in its text.

    An answer may begin with a time, so most tags must be followed by one, and the tags of more than one speaker.
    """
    tags = {index: tag for index, line in enumerate(lines) if line.start is None and (tag := _TAG.match(line.text))}
    matches = {index: match for index, tag in tags.items() if (match := _AFTER_TAG.match(tag.string, tag.end()))}
    stamps = [match["stamp"] for match in matches.values()]
    names = {tags[index][0] for index in matches}
    is_layout = 1 < len(names) < len(stamps) and len(stamps) >= 0.75 * len(tags) and _run_like_a_recording(stamps)
    stamped = list(lines)
    for index, match in matches.items():
        if is_layout or _is_certain(match["stamp"]):
            start, end = times_of(match["stamp"])
            stamped[index] = lines[index]._replace(
                text=tags[index][0] + match.string[match.end() :], start=start, end=end
            )
    return stamped


def with_trailing_stamps(lines: Sequence[Utterance], least_share: float = 0) -> list[Utterance]:
    """Moves a timestamp at the end of a line to its times. A single time there is the end of the words, as in f4.

    Nothing is moved unless more than `least_share` of the lines with words end in a timestamp.
    """
    matches = {}
    for index, line in enumerate(lines):
        match = _TRAILING.search(line.text, max(len(line.text) - _LONGEST_STAMP, 0))
        if match:
            matches[index] = match
    stamps = [match[0] for match in matches.values()]
    share = len(stamps) / max(sum(bool(line.text) for line in lines), 1)
    is_layout = len(stamps) > 2 and share > 0.6 and _run_like_a_recording(stamps)
    stamped = list(lines)
    for index, match in matches.items():
        if share > least_share and (is_layout or _is_certain(match[0])):
            line = lines[index]._replace(text=match.string[: match.start()].rstrip())
            start, end = times_of(match[0])
            stamped[index] = line._replace(end=start) if end is None else line._replace(start=start, end=end)
    return stamped


def _could_be_speech(leading: re.Match[str]) -> bool:
    """Tells whether a line's first time has no brackets, ends like a time of day, and comes before untagged words."""
    stamp, words = leading["stamp"], leading.string[leading.end() :]
    is_time_of_day = stamp[0].isdigit() and not _PRECISE.match(_VALUE.findall(stamp)[-1])
    return is_time_of_day and bool(words) and not _TAG.match(words)


def _is_certain(stamp: str) -> bool:
    """Tells whether a timestamp cannot be speech, because it is both precise and in brackets."""
    return not stamp[0].isdigit() and bool(_PRECISE.search(stamp))


def _rise(stamps: Sequence[str]) -> bool:
    starts = [times_of(stamp)[0] or 0 for stamp in stamps]
    return starts == sorted(starts)


def _run_like_a_recording(stamps: Sequence[str]) -> bool:
    """Tells whether times rise, and either are precise or begin in the first minute, unlike most times of day."""
    starts_early = (times_of(stamps[0])[0] or 0) < 60 and len(set(stamps)) > 2
    return _rise(stamps) and (starts_early or all(map(_PRECISE.search, stamps)))


def _seconds(value: str) -> float | None:
    if re.fullmatch(_DECIMAL, value):
        return float(value)
    if re.fullmatch(_DOTTED, value):
        return seconds(value.replace(".", ":"))
    clock, _, half = value.partition(" ")
    time = seconds(re.sub(r"(:\d\d:\d\d)[:;]\d\d$", r"\1", clock).replace("-", "."))
    if time is None or not half:
        return time
    return time % _HALF_A_DAY + _HALF_A_DAY * (half == "PM")
