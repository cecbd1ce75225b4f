"""Transcribes an interview's recordings, with speakers and times if each speaker has a channel or a file."""

import re
from collections.abc import Sequence
from pathlib import Path

from psych_core.errors import require
from psych_core.files.loose_files import words
from psych_core.media.sound import RATE, SUFFIXES, channel_count, read_sound
from psych_core.media.speaker_tracks import are_of_different_speakers
from psych_core.speech.transcriber import Said, Transcriber

_PART = re.compile(r"(?:part|pt|teil)? ?\d+", re.IGNORECASE)
_MOST_SECONDS_APART = 5


def is_recording(file: Path) -> bool:
    """Tells by its suffix whether a file is a recording, which has to be transcribed."""
    return file.suffix.lower() in SUFFIXES


def transcripts(files: Sequence[Path], transcriber: Transcriber) -> list[str]:
    """Transcribes one interview's recordings, and returns a transcript for each consecutive part.

    Files whose names differ only by a number are parts. Otherwise several files are the tracks of different speakers,
    who are named by the words that differ between the file names, and they give one transcript.
    """
    names = _distinct_words(files)
    if len(files) == 1 or all(map(_PART.fullmatch, names)):
        return [_of_channels(file, transcriber) for file in files]
    tracks = [read_sound(file, until_damage=True) for file in files]
    lengths = [len(track) / RATE for track in tracks]
    require(
        max(lengths) - min(lengths) <= _MOST_SECONDS_APART,
        f"{files[0]} and the interview's other files differ in length, so they cannot be its speakers' tracks. "
        "If they are parts, end their names in _1, _2 and so on.",
    )
    require(all(names), f"{files[0]}: the interview has several files, and the name of one gives no speaker or part.")
    return [_lines(transcriber.dialogue(files, tracks), names)]


def _of_channels(file: Path, transcriber: Transcriber) -> str:
    """Transcribes one file, as a dialogue if its channels hold different speakers and otherwise as plain text."""
    count = channel_count(file)
    tracks = [read_sound(file, until_damage=True, channel=channel) for channel in range(count if count > 1 else 0)]
    if not tracks or not are_of_different_speakers(tracks):
        return transcriber.words(file)
    return _lines(transcriber.dialogue([file], tracks), [f"Speaker {channel + 1}" for channel in range(count)])


def _distinct_words(files: Sequence[Path]) -> list[str]:
    """Returns each file's path without the words that all the paths start or end with.

    `speaker 1` is treated as one word, so that it is not mistaken for a part number.
    """
    names = (
        re.sub(r"(?i)(speaker|mic|channel|track) (?=\d)", r"\1", words(" ".join(file.with_suffix("").parts)))
        for file in files
    )
    paths = [name.split() for name in names]
    for end in (0, -1):
        while all(paths) and len({path[end] for path in paths}) == 1:
            paths = [path[1:] if end == 0 else path[:-1] for path in paths]
    return [" ".join(path) for path in paths]


def _lines(dialogue: list[Said], names: Sequence[str]) -> str:
    """Formats a dialogue as WebVTT, whose voice tags mark any name unambiguously as a speaker's."""
    cues = [
        f"{_time(utterance.start)} --> {_time(utterance.end)}\n<v {names[utterance.track]}>{utterance.words}"
        for utterance in dialogue
    ]
    return "\n\n".join(["WEBVTT", *cues]) if cues else ""


def _time(seconds: float) -> str:
    """Formats seconds as a WebVTT timestamp, `hh:mm:ss.mmm`."""
    minutes, rest = divmod(round(seconds, 3), 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}"
