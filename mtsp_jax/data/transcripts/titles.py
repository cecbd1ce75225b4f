"""Recognises the title at the top of a transcript file, with fields such as `Date:`."""

import itertools
import re
from collections import Counter

from mtsp_jax.data.transcripts.speakers import is_name
from mtsp_jax.data.transcripts.turns import Turn

MOST_TITLE_LINES = 8
TITLES_DROPPED = "title lines above the first speaker dropped"
_FIELD = re.compile(
    r"(?:(?:audio|interview|recording|session|start|participant|patient|study) )?"
    r"(?:date|time|duration|length|location|place|title|file(?: ?name)?|language|transcriber|transcribed by|id|number"
    r"|project|study|attendees|participants|speakers|datum|dauer|ort|日期|时间|地点|时长)\s?[:：]",
    re.IGNORECASE,
)
_TITLE_WORD = re.compile(r"transcript|transkript|interview|meeting|recording|session|访谈|记录", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.?!…,。？！，][\"'”’)]?$")


def without_title(turns: list[Turn], counts: Counter[str]) -> list[Turn]:
    """Drops and counts the few lines above a file's first speaker or timestamp, if they look like a title.

    A title's lines do not end like sentences. Where the speech has no punctuation either, a title must have a field or
    a word such as "transcript".
    """
    runs = Counter(speaker for speaker, _ in itertools.groupby(turn.speaker for turn in turns))

    def is_field(turn: Turn) -> bool:
        return bool(_FIELD.match(turn.text) or (runs[turn.speaker] == 1 and _FIELD.match(f"{turn.speaker}:")))

    def is_dialogue(turn: Turn) -> bool:
        is_tagged = turn.speaker and (turn.role or runs[turn.speaker] > 1)
        return bool(is_tagged) or turn.start is not None or turn.end is not None

    top = list(itertools.takewhile(lambda turn: not _SENTENCE_END.search(turn.text), turns[: MOST_TITLE_LINES + 1]))
    below = turns[len(top) :]
    is_punctuated = 2 * sum(bool(_SENTENCE_END.search(turn.text)) for turn in below) > max(len(below), 1)
    has_fields = any(map(is_field, top))
    length = 0
    for turn in top:
        # Among other fields, `Interviewer: Anna Vos` says who the interviewer is.
        names_a_person = has_fields and is_punctuated and turn.start is None and is_name(turn.text)
        is_untagged = not is_dialogue(turn) and (not turn.speaker or _FIELD.match(f"{turn.speaker}:"))
        if len(turn.text) > 200 or not (is_field(turn) or names_a_person or is_untagged):
            break
        length += 1
    title, speech = turns[:length], turns[length:]
    is_marked = any(is_field(turn) or _TITLE_WORD.search(turn.text) for turn in title)
    is_above_dialogue = sum(map(is_dialogue, speech)) > 1 and (speech[0].speaker or is_dialogue(speech[0]))
    if length > MOST_TITLE_LINES or not is_above_dialogue or not (is_marked or is_punctuated):
        return turns
    counts[TITLES_DROPPED] += length
    return speech
