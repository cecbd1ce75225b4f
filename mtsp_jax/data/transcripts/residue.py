"""Refuses a transcript whose layout was not recognised, by what that layout leaves behind in the turns.

Speech may hold a time or a name anywhere. Only a layout puts them at the start or end of turn after turn.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mtsp_jax.data.transcripts.cleaning import without_tags
from mtsp_jax.data.transcripts.speakers import NAME_FIELDS, SPEAKER_CODE, Speakers, is_name
from mtsp_jax.data.transcripts.stamps import PRECISE_TIME
from mtsp_jax.data.transcripts.turns import Turn
from psych_core.errors import InputError
from psych_core.files.cells import plain

_REMEDY = "Save the transcript as WebVTT, as lines like `Name: words`, or as a table with the columns speaker and text."
_FIRST_LINES = {
    "JSON": r"(?:\[\s*)?\{\s*[\"'][^\n\"']{1,80}[\"']\s*:"
    r"|\[\s*[\"'](?=[^\n]{0,2000}?[\"'],\s*[\"'])(?s:.*)[\"']\]\Z",
    "XML or HTML": r"<(?:\?xml|!DOCTYPE|html|tt |TEI|Trans\b|ANNOTATION_DOCUMENT)",
    "a Praat TextGrid": r"(?:File type = )?\"ooTextFile",
    "in the subtitle format SSA": r"\[Script Info\]",
    "RTF": r"\{\\rtf",
}
_DATE = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}"
_ZOOM_TIME = re.compile(rf"(?m)^(?:{_DATE} )?\d\d:\d\d:\d\d\s")
# Zoom writes "From Anna to Everyone:" in the user's language, and its later versions indent the message below.
_ZOOM_SENDER = re.compile(
    r"[ \t]{0,4}(?:(?:From|Von|De|Da|Van|Från|Od|从|来自)\s[^\n:]{1,150}[:：]|[^\n]{1,150}[:：]\s?\n\t)"
)

_NOT_AFTER_A_WORD = r"(?<![a-zà-ÿ] )(?<![\d:.])"
_NO_TIME_OF_DAY = r"(?<!\bat )(?<!\bby )(?<!\bto )(?<!\bum )(?<!til )(?<!ill )(?<!und )(?<!out )(?<!ter )(?<!ore )"
_LOOSE_TIME = re.compile(
    rf"{_NO_TIME_OF_DAY}(?<![\d:.,/-])(?:\d{{1,3}}(?:[:：]\d\d){{1,3}}|\d{{1,5}}(?:\.\d+){{1,2}}(?![\d.])"
    r"|(?:\d{1,2}m ?|\d{1,2} minutes? )?\d{1,8} ?(?:m?s|secs?|seconds?)\b)"
)
_FIELD = re.compile(r"[^\d:：]{1,40}[:：] ?[\d:.]{1,8}")  # A form has such lines, as in "Bedtime: 22:00".
_MARK = r"(?:\s?[:：|=>\t\u2003]|\s[-–—]\s|[\])】]\s?)"
_HEAD = re.compile(rf"[^\w\s]{{0,3}}\s?(?P<name>\w[^:：|=>\t\u2003\])】]{{0,39}}?){_MARK}(?!(?<=\d:)\d)")
_FIRST_WORD = re.compile(r"\W{0,3}(\w{1,30})\W?[ ,;]\"?(?=[^\Wa-z])")
_LAST_WORDS = re.compile(r"(?:[\t\u2003|(\[]|\s[-–—]\s?)(\w[\w .]{0,30})[)\]]?$")
_NUMBER = re.compile(r"(\d{1,5})(?:\s|$)")
_REPLIES = {"yes", "no", "yeah", "ok", "okay", "right", "well", "ja", "nein", "是", "对", "嗯", "好", "有", "没有"}
_LONGEST_EDGE = 80
_LONGEST_QUESTIONNAIRE = 40


class _Sign(NamedTuple):
    """A trace of a layout. A certain one hardly occurs in speech or in free writing, so two of them are enough."""

    what: str
    pattern: str
    is_certain: bool


_SIGNS = (
    _Sign("the dates and senders of a chat log", rf"^\W?{_DATE},?[ T]\d\d?[:.]\d\d[^\n]{{0,60}}?\w[:：]\s", True),
    _Sign("timestamps", rf"{_NOT_AFTER_A_WORD}{PRECISE_TIME}|\d ?--> ?\d", True),
    _Sign("speakers' codes", rf"(?i)^\W{{0,3}}{SPEAKER_CODE}(?!\w)(?! (?-i:[a-z]))|\b(?:speaker|spk)_\d+\b", True),
    _Sign(
        "the names of tiers",
        r"^(?:%[a-z]{3,5}:|@(?:Begin|End|UTF8|ID:|Participants:)|\\[a-z]{2,}\s|\w+@\w+[\t:])",
        True,
    ),
    _Sign("the cells of a table", r"(?:^|\t)[\d.,:]+\t[\d.,:]+(?:\t|$)|\d\.\d+[,;| ]\d+\.\d+[,;|]\S", True),
    _Sign("the ids of subtitle cues", r"^[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-", True),
    _Sign("the cells of a table", r"\t[^\t]+\t|\|[^|]+\||^\d+[,;]\d+[,;][^\d\s]|\d\.\d+ \d+\.\d+ |\"[,;]\"", False),
    _Sign("markup", r"^<\w+ [\w:]+=|</\w+>$|^\{[\\\d]|^\"\w+\": |^\w+ = [\"\d]", False),
    _Sign("dates and times", rf"(?:^\W?|\W ?){_DATE},?[ T]\d\d?:\d\d", False),
)


def check_format(text: str) -> None:
    """Raises InputError if a text is plainly something other than a transcript in lines, such as JSON or a chat log."""
    body = text.strip()
    line = text.count("\n", 0, len(text) - len(text.lstrip())) + 1
    for form, pattern in _FIRST_LINES.items():
        if re.match(pattern, body, re.IGNORECASE):
            remedy = "A speech recogniser's JSON is read from a file that ends in .json." if form == "JSON" else _REMEDY
            raise InputError(f"line {line}: the text is {form}, and not plain text. {remedy}")
    senders = [_ZOOM_SENDER.match(body, time.end()) for time in _ZOOM_TIME.finditer(body)]
    if _ZOOM_TIME.match(body) and senders[0] and 2 * sum(map(bool, senders)) > len(senders):
        raise InputError(f"line {line}: the text is a meeting's chat log. Give the meeting's transcript or recording.")


def check_turns(turns: Sequence[Turn], speakers: Speakers, is_free_text: bool) -> None:
    """Raises InputError if times, speakers, numbers or markup recur at the edges of turns that are not yet cleaned.

    Args:
        turns: The turns as they were read, each with its line or row.
        speakers: The speakers' names that are known.
        is_free_text: Whether the text may be a person's own writing, as in a table's cell. Lists and diaries have
            layouts of their own, so only certain signs count there.
    """
    # Cleaning removes stamps and tags in square brackets, so only what stands behind them matters.
    texts = [without_tags(turn.text)[0].strip() for turn in turns]
    runs = Counter(speaker for speaker, _ in itertools.groupby(turn.speaker for turn in turns) if speaker)
    has_speakers = sum(count > 1 or speakers.is_known(speaker) for speaker, count in runs.items()) > 1

    def refuse_if(rows: Sequence[int], least: float, what: str, remedy: str = _REMEDY) -> None:
        if len(rows) >= least:
            place = turns[rows[0]].place
            raise InputError(f"{place}: the layout is not recognised, since {what} recur in the turns' words. {remedy}")

    few, many = min(max(2, len(turns) / 10), 10), max(3, len(turns) / 3)
    for sign in _SIGNS:
        if sign.is_certain or not is_free_text:
            pattern = re.compile(sign.pattern)
            # A whole transcript may be on one line, and then the signs recur inside one turn.
            most = 3 if len(turns) < 3 and sign.is_certain else 1
            rows = [row for row, text in enumerate(texts) for _ in itertools.islice(pattern.finditer(text), most)]
            refuse_if(rows, few if sign.is_certain else many, sign.what)
    refuse_if(_known_names(texts, speakers.role), many if is_free_text else max(3, few), "speakers' names")
    if is_free_text:
        return
    refuse_if([row for row, turn in enumerate(turns) if re.search(rf"{_DATE}|\d:\d\d", turn.speaker)], many, "times")
    for rows in _rising_times(texts):
        # In a dialogue, every answer may be a time of day.
        if not has_speakers or len({turns[row].speaker for row in rows}) > 1:
            refuse_if(rows, max(4, len(turns) / 4), "times")
    refuse_if(_line_numbers(turns, texts), max(3, len(turns) / 4), "line numbers")
    if not has_speakers:
        remedy = f"If they are speakers, name them in {NAME_FIELDS}. {_REMEDY}"
        refuse_if(_unknown_tags(turns), max(4, len(turns) / 3), "the same few labels", remedy)
        refuse_if(_names_alone(texts), max(4, len(turns) / 4), "the same few names", remedy)


def _known_names(texts: Sequence[str], role: Callable[[str], str]) -> list[int]:
    """Returns the turns that start or end with a known name, if names of more than one role do.

    "Doctor, I cannot sleep" and "Patient reports poor sleep" do not count.
    """
    roles = {}
    for row, text in enumerate(texts):
        matches = _HEAD.match(text), _FIRST_WORD.match(text), _LAST_WORDS.search(text[-_LONGEST_EDGE:])
        names = [match[1] for match in matches if match]
        if len(text) < _LONGEST_EDGE and text[-1:].isalnum():
            names.append(text)
        for name in names:
            if not name.isdigit() and role(name):
                roles[row] = role(name)
    return list(roles) if len(set(roles.values())) > 1 else []


def _rising_times(texts: Sequence[str]) -> Iterator[list[int]]:
    """Yields the turns that have a time in one notation near their start or end, for each notation whose times rise."""
    notations: dict[str, dict[int, list[int]]] = {}
    for row, text in enumerate(texts):
        for time in () if _FIELD.fullmatch(text) else _LOOSE_TIME.finditer(text):
            is_a_diary = time.start() == 0 and re.match(r" ?[ap]\.?m\b(?![^:]{1,40}:\s)", text[time.end() :], re.I)
            is_after_a_word = re.search(r"\b[a-z]+ $", text[max(time.start() - 20, 0) : time.start()])
            is_in_a_sentence = is_after_a_word and re.match(r" [a-z]", text[time.end() : time.end() + 2])
            if (time.start() < 40 or len(text) - time.end() < 6) and not is_a_diary and not is_in_a_sentence:
                times = notations.setdefault(re.sub(r"\d+", "0", time[0]), {})
                times.setdefault(row, [int(number) for number in re.findall(r"\d{1,9}", time[0])])
    for notation, times in notations.items():
        steps = list(itertools.pairwise(times.values()))
        counting = sum(later == [*earlier[:-1], earlier[-1] + 1] for earlier, later in steps)
        are_section_numbers = "." in notation and 3 * counting >= len(steps)
        if sum(earlier < later for earlier, later in steps) >= 0.7 * len(steps) and not are_section_numbers:
            yield list(times)


def _line_numbers(turns: Sequence[Turn], texts: Sequence[str]) -> list[int]:
    """Returns the turns that are, or start with, a number that counts up through the transcript.

    Numbered answers, ratings and counting aloud do not count.
    """
    numbers = {row: match[1] for row, text in enumerate(texts) if (match := _NUMBER.match(text))}
    steps = list(itertools.pairwise(map(int, numbers.values())))
    if sum(later == earlier + 1 for earlier, later in steps) < 0.8 * len(steps):
        return []
    if len(numbers) > _LONGEST_QUESTIONNAIRE or any(re.match(r"00\d", number) for number in numbers.values()):
        return list(numbers)
    # A number on a line of its own has no tag, so it seems to continue the speaker before it.
    alone = [row for row in numbers if texts[row].isdigit() and row + 1 not in numbers and row + 1 < len(turns)]
    return [
        row for row in alone if turns[row + 1].speaker and (row == 0 or turns[row - 1].speaker == turns[row].speaker)
    ]


def _unknown_tags(turns: Sequence[Turn]) -> list[int]:
    """Returns the turns that start with one of a few recurring labels, which a dash, a tab or the like sets off."""
    labels = {}
    for row, turn in enumerate(turns):
        head = _HEAD.match(turn.text)
        if not head:
            continue
        name = head["name"]
        is_noise = head[0][0] in "([<" and len(name) > 1 and (name.islower() or without_tags(f"[{name}]")[1])
        is_a_double_space = head[0].endswith("\u2003") and (name.islower() or not is_name(name))
        if not (is_noise or is_a_double_space):
            labels[row] = name
    return _recurring(labels)


def _names_alone(texts: Sequence[str]) -> list[int]:
    """Returns the turns that are one of a few recurring names, if words follow each of them."""
    short = {row: text for row, text in enumerate(texts) if len(text) < 40 and not text.endswith(".")}
    rows = _recurring({row: text for row, text in short.items() if is_name(text) and not text.islower()})
    are_headings = all(later > row + 1 for row, later in itertools.pairwise([*rows, len(texts)]))
    return rows if are_headings else []


def _recurring(labels: dict[int, str]) -> list[int]:
    """Returns the turns whose label recurs, if more than one label does and together they make up most labels."""
    uses = Counter(map(plain, labels.values()))
    recurring = {label for label, count in uses.items() if count > 1} - _REPLIES
    rows = [row for row, label in labels.items() if plain(label) in recurring]
    return rows if len(recurring) > 1 and 2 * len(rows) > len(labels) else []
