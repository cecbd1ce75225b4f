"""Finds the speech in a speech recogniser's JSON, wherever it is nested, and checks that no other speech is left."""

import contextlib
import re
from collections import Counter
from typing import Any, NamedTuple

from mtsp_jax.data.transcripts.turns import NO_SPEAKER, seconds
from psych_core.errors import require
from psych_core.files import tables
from psych_core.files.cells import plain
from psych_core.files.tables import Table

_SEGMENT_LISTS = ("segments", "transcription", "utterances", "chunks")
_TEXT_KEYS = ("text", "transcript", "utterance", "content", "punctuatedword", "word", "display")
_SPEAKER_KEY = re.compile(r"(?:speaker|spk|spkr|talker)(?:name|label|id|tag|index|number)?|role|who|author")
_CHANNEL_KEY = re.compile(r"channel(?:label|tag|id|index)?")
_START_KEYS = ("start", "starttime", "startoffset", "begin", "begintime", "ts")
_END_KEYS = ("end", "endtime", "endoffset", "stop", "endts")
_RANKED_GUESSES = ("alternatives", "nbest")  # Such a list holds guesses at the same words, with the best first.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_DEEPEST = 12
_MOST_MISSING = 0.2  # A corrected transcript may differ this much from the other copies of the words in its file.

Where = tuple[str, ...]  # The keys that lead to a list.


class _Segment(NamedTuple):
    text: str = ""
    speaker: str = ""
    channel: str = ""
    start: float | None = None
    end: float | None = None


def recognised_table(content: dict[str, Any], name: str) -> Table:
    """Returns the speech in a JSON object as a table with the columns `start`, `end`, `speaker` and `text`.

    Recognisers give the same speech several times: whole, in segments and in words. The copy that is read has
    speakers if any has, and must hold the words of all the others. Raises InputError if there is no such copy.
    """
    for key in _SEGMENT_LISTS:
        for place, segment in enumerate(content[key] if isinstance(content.get(key), list) else (), 1):
            require(isinstance(segment, dict) and _has_speech(segment), f"{name}: segment {place} has no text.")
    found: dict[Where, list[_Segment]] = {}
    _collect(content, (), _Segment(), found)
    voices = {segment.speaker for segments in found.values() for segment in segments} - {""}
    copies = {where: _spoken(segments) for where, segments in found.items() if any(part.text for part in segments)}
    readable = [where for where in copies if _is_a_transcript(where, copies[where])]
    require(readable, f"{name}: expected a list with an object for each row, or a speech recogniser's segments.")
    chosen = max(readable, key=lambda where: _rank(where, copies[where]))
    segments = copies[chosen]
    speakers = {segment.speaker for segment in segments} - {""}
    words, notes = _words(segments), []
    for where, other in copies.items():
        if where[: len(chosen)] == chosen and chosen:  # These are the words or tokens inside the segments.
            continue
        other_words = _words(other)
        missing = (other_words - words).total()
        has_other_speaker = speakers and all(part.speaker and part.speaker not in speakers for part in other)
        is_shorter = other_words.total() < words.total() * (1 - _MOST_MISSING)
        require(
            missing <= _MOST_MISSING * other_words.total() and not (has_other_speaker and is_shorter),
            f"{name}: the JSON has different speech under {_named(chosen)} and under {_named(where)}, and only one "
            "list can be read. Keep one of them, or join them into one list with a speaker for each segment.",
        )
        if missing:
            notes = ["Warning: JSON transcripts whose segments lack some words that the file has elsewhere"]
    require(
        speakers or len(voices) < 2,
        f"{name}: the JSON has its speakers apart from the words under {_named(chosen)}. Give each segment a speaker.",
    )
    # AssemblyAI counts milliseconds.
    per_second = 1000 if "audio_duration" in content and "audio_url" in content else 1
    records = []
    for segment in segments:
        start, end = (None if time is None else time / per_second for time in (segment.start, segment.end))
        speaker = segment.speaker
        if speakers and not speaker:
            speaker = NO_SPEAKER
            notes.append("Warning: segments that the recogniser gave to no speaker, and that so have neither role")
        records.append({"start": start, "end": end, "speaker": speaker, "text": segment.text})
    table = tables.from_records(name, records)
    table.notes.extend(notes)
    return table


def _has_speech(segment: dict[str, Any]) -> bool:
    """Tells whether a segment has a text, which may be empty, or has words inside it."""
    if any(isinstance(value, str) and plain(key) in _TEXT_KEYS for key, value in segment.items()):
        return True
    found: dict[Where, list[_Segment]] = {}
    _collect(segment, (), _Segment(), found)
    return any(part.text for parts in found.values() for part in parts)


def _collect(node: dict[str, Any], where: Where, outer: _Segment, found: dict[Where, list[_Segment]]) -> None:
    """Adds an object, and the objects inside it, to the lists in `found`. Each inherits its speaker and channel."""
    fields = {plain(key): value for key, value in node.items()}
    for key in _RANKED_GUESSES:
        guesses = fields.pop(key, None)
        if guesses and isinstance(guesses, list) and isinstance(guesses[0], dict):
            fields |= {plain(key): value for key, value in guesses[0].items()}
    text_keys = (*_TEXT_KEYS, "value") if "type" in fields or "ts" in fields else _TEXT_KEYS
    text = next((fields[key] for key in text_keys if isinstance(fields.get(key), str)), "")
    speaker, channel = _label(fields, _SPEAKER_KEY) or outer.speaker, _label(fields, _CHANNEL_KEY) or outer.channel
    segment = _Segment(text.strip(), speaker, channel, *_times(fields))
    found.setdefault(where, []).append(segment)
    if len(where) >= _DEEPEST:
        return
    for key, value in fields.items():
        if isinstance(value, dict):
            _collect(value, (*where, key), segment, found)
        for number, element in enumerate(value if isinstance(value, list) else (), 1):
            if isinstance(element, dict):
                inherited = segment._replace(channel=str(number - 1)) if key == "channels" else segment
                # An element with segments of its own is a whole recording, unless it is a channel or a speaker.
                is_apart = key != "channels" and any(isinstance(element.get(inner), list) for inner in _SEGMENT_LISTS)
                is_apart = is_apart and not any(_SPEAKER_KEY.fullmatch(plain(inner)) for inner in element)
                _collect(element, (*where, f"{key} {number}" if is_apart else key), inherited, found)


def _label(fields: dict[str, Any], pattern: re.Pattern[str]) -> str:
    """Returns the speaker or channel that an object names. It may be the number 0, or an object with a name."""
    for key in sorted(filter(pattern.fullmatch, fields), key=lambda key: key not in ("speaker", "role")):
        value = fields[key]
        if isinstance(value, dict):
            value = next((value[inner] for inner in ("name", "label", "id", "speaker_label") if inner in value), None)
        is_unset = key == "speakertag" and value == 0  # Google numbers its speakers from 1.
        if isinstance(value, str | int | float) and value != "" and not is_unset:
            return str(value).removesuffix(".0")
    return ""


def _times(fields: dict[str, Any]) -> tuple[float | None, float | None]:
    offsets, span = fields.get("offsets"), fields.get("timestamp")
    if isinstance(offsets, dict):  # whisper.cpp counts milliseconds.
        return _time(offsets.get("from"), 1000), _time(offsets.get("to"), 1000)
    if isinstance(span, list) and len(span) == 2:
        return _time(span[0]), _time(span[1])
    start, end = (next((fields[key] for key in keys if key in fields), None) for keys in (_START_KEYS, _END_KEYS))
    return _time(start), _time(end)


def _time(value: Any, per_second: int = 1) -> float | None:
    """Returns the seconds in a number, a clock time or a text such as `1.5s`, or else None."""
    if not isinstance(value, str | int | float):
        return None
    with contextlib.suppress(ValueError):
        return float(str(value).removesuffix("s").replace(",", ".")) / per_second
    return seconds(str(value))


def _spoken(segments: list[_Segment]) -> list[_Segment]:
    """Returns a list's segments that have words, with the channel as the speaker where it tells speakers apart."""
    segments = [segment for segment in segments if segment.text]
    # Google gives the words without speakers, and then all of them again with speakers.
    first = next((index for index, segment in enumerate(segments) if segment.speaker), 0)
    texts = [segment.text for segment in segments]
    if first > 1 and texts[:first] == texts[first : 2 * first]:
        segments = segments[first:]
    pairs = {(segment.speaker, segment.channel) for segment in segments}
    speakers, channels = ({pair[side] for pair in pairs} for side in (0, 1))
    if len(channels - {""}) < 2 or len(pairs) == len(speakers):
        return segments
    if len(speakers) == 1:
        return [segment._replace(speaker=segment.channel) for segment in segments]
    return [segment._replace(speaker=f"{segment.speaker} on channel {segment.channel}") for segment in segments]


def _is_a_transcript(where: Where, segments: list[_Segment]) -> bool:
    """Tells whether a list is one recording's speech. A list of whole interviews has no speakers or times."""
    is_usual = not where or where[-1] in (*_SEGMENT_LISTS, "transcripts")
    return is_usual or any(segment.speaker or segment.start is not None for segment in segments)


def _rank(where: Where, segments: list[_Segment]) -> tuple[bool, bool, bool, int]:
    """Ranks copies of the speech: speakers count most, then times, and segments come before the whole or words."""
    has_speakers = any(segment.speaker for segment in segments)
    has_times = any(segment.start is not None for segment in segments)
    is_divided = bool(where) and where[-1] != "transcripts"
    return has_speakers, has_times, is_divided, -len(segments)


def _words(segments: list[_Segment]) -> Counter[str]:
    """Counts a copy's words, without the tags that Deepgram writes into one of its copies."""
    texts = (re.sub(r"(?:Speaker|Channel) \d+:", "", segment.text).casefold() for segment in segments)
    return Counter(word for text in texts for word in _WORD.findall(text))


def _named(where: Where) -> str:
    return ".".join(key[:30] for key in where) or "text"
