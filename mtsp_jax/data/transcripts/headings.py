"""Finds the speakers that a plain text names in other ways than by `Name:`, such as on a line above their words."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from mtsp_jax.data.transcripts.speakers import is_name
from mtsp_jax.data.transcripts.stamps import BARE_STAMP, MARKED_STAMP, PRECISE_TIME, times_of
from mtsp_jax.data.transcripts.turns import Utterance
from psych_core.files.cells import plain

IsKnown = Callable[[str], bool]  # Such a function tells whether a name is certainly a speaker's.

_NAME = r"(?:#{1,4}\s)?\*{0,2}(?P<name>[^\W\d_][^:：\t*]{0,59}?)\*{0,2}"
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_NAME}\s?(?P<stamp>{MARKED_STAMP})\s?(?:[:：]\*{{0,2}}\s?(?P<words>.*)|$)",
        rf"{_NAME}(?P<gap>\s|\s[-–|]\s)(?P<stamp>{BARE_STAMP})(?:[:：]\s(?P<words>.*)|[:：]?$)",
        rf"\[{_NAME}\]\s(?P<stamp>{BARE_STAMP})(?P<words>)",
        rf"\[{_NAME}\s(?P<stamp>{BARE_STAMP})\](?P<gap>:?\s|$)(?P<words>.*)",
        rf"{_NAME}\s(?P<stamp>{MARKED_STAMP}|(?={PRECISE_TIME}){BARE_STAMP})(?P<gap>\s)(?:[-–|]\s)?(?P<words>.+)",
    )
]
_WIDE_GAPS = ("\t", "\u2003")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[JS]r)[.。?!？！]$")
_OTHER_TAGS = [
    re.compile(pattern)
    for pattern in (
        r"\*{0,2}(?P<name>\w[^:：\t*]{0,39}?)\*{0,2}(?:\s[-–—|]\s|\s?>{1,2}\s|[\t\u2003])",
        r"(?:\(|<|\*\*)(?P<name>\w[^()<>*]{0,39})(?:\)|>|\*\*):?\s",
        r"(?P<name>[^\W\d_]{1,10}[ _]?\d{1,3}|[A-Z]{2,20}|[A-Z](?=\.))\.?\s",
    )
]


def with_headings(lines: Sequence[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Turns headings such as `Name  0:03`, `[Name] 0:03` and `Name (0:03):` into utterances' speakers and times.

    A line such as "Around 4:30" counts as a heading only if a wide gap sets the time off, or if such lines recur.
    """
    headings = [_heading(line.text, is_known) for line in lines]
    uses = Counter(plain(heading["name"]) for heading in headings if heading)
    # If headings are the transcript's layout, about every other line is one, and a name need not be repeated.
    is_layout = uses.total() >= max(2, len(lines) / 3)
    headed: list[Utterance] = []
    for line, heading in zip(lines, headings, strict=True):
        if heading:
            name, gap = heading["name"].strip(), heading.groupdict().get("gap")
            awaits_words = headed and headed[-1].speaker and not headed[-1].text
            if heading.re in _HEADINGS[3:]:  # A note such as [crying 0:03], or a sentence, may have these forms too.
                is_heading = is_layout and is_name(name) and not name.islower() and uses[plain(name)] > 1
            elif gap in _WIDE_GAPS:
                is_heading = is_name(name) or uses.total() > 1
            else:
                is_heading = is_name(name) and (not gap or (not awaits_words and (is_layout or uses[plain(name)] > 2)))
            if is_heading or is_known(name):
                line = Utterance(heading["words"] or "", name, *times_of(heading["stamp"]), line.place)
        headed.append(line)
    return headed


def _heading(text: str, is_known: IsKnown) -> re.Match[str] | None:
    """Matches a line that has the form of a heading. A sentence with a timestamp after it is none."""
    if not re.search(r"\d[:.]\d", text):
        return None
    heading = next(filter(None, (pattern.fullmatch(text) for pattern in _HEADINGS)), None)
    if heading and _SENTENCE_END.search(heading["name"].strip()) and not is_known(heading["name"]):
        return None
    return heading


def with_other_tags(lines: Sequence[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Reads tags such as `Name - words`, `(Name) words` and `SPEAKER_00 words`, or a name and a tab.

    Speech may begin like that too, so only known names count, and only if two or more of them start many of the lines.
    """
    tags = {}
    for index, line in enumerate(lines):
        matches = filter(None, (pattern.match(line.text) for pattern in _OTHER_TAGS))
        tag = next((match for match in matches if is_known(match["name"]) and ":" not in match["name"]), None)
        if tag and not line.speaker and not line.text[tag.end() :].startswith((":", "：")):
            tags[index] = tag
    names = {plain(tag["name"]) for tag in tags.values()}
    tagged = list(lines)
    if len(names) > 1 and len(tags) >= sum(bool(line.text) for line in lines) / 4:
        for index, tag in tags.items():
            tagged[index] = lines[index]._replace(text=tag.string[tag.end() :], speaker=tag["name"])
    return tagged


def with_names_alone(lines: Sequence[Utterance], is_known: IsKnown) -> list[Utterance]:
    """Turns each line that holds only a speaker's name into an utterance with that speaker and no text.

    A name counts if it is known, or if the layout has a place for it: below every timestamp, as in older Microsoft
    Teams files, above every timestamp, or above each run of timed lines, as in aTrain's files.
    """
    names = [line.text.strip("*#[] ") if len(line.text) <= 60 else "" for line in lines]
    times = [index for index, line in enumerate(lines) if line.start is not None and not line.speaker]
    untimed = {index for index, line in enumerate(lines) if line.text and line.start is None}

    def is_alone(index: int) -> bool:
        name = names[index] if 0 <= index < len(lines) - 1 and not lines[index].speaker else ""
        return not re.search(r"[:：]|[.。?!]$", name) and is_name(name)

    def are_names(indices: Sequence[int]) -> bool:
        return len(indices) > 1 and all(map(is_alone, indices))

    below = [index if lines[index].text else index + 1 for index in times]
    above = [index - 1 for index in times]
    above_runs = sorted(index for index in untimed if times and times[0] - 1 <= index)
    if are_names(below) and all(index + 1 in untimed for index in below):
        chosen = below
    elif are_names(above) and untimed.issuperset(above):
        chosen = above
    elif are_names(above_runs) and above_runs[0] < times[0] and untimed.isdisjoint(index + 1 for index in above_runs):
        chosen = above_runs
    else:
        chosen = [index for index in range(len(lines)) if is_alone(index) and is_known(names[index])]
        # One name alone may be a word of the speech, unless it stands above the first timed line.
        if len(chosen) == 1 and chosen != above[:1]:
            chosen = []
    named = list(lines)
    for index in chosen:
        named[index] = lines[index]._replace(text="", speaker=names[index])
    return named
