"""Transcribes an interview's recordings, with speakers and times if each speaker has a channel or a file."""

import re
from collections.abc import Sequence
from pathlib import Path

from psych_core.data.folders.names import words
from psych_core.data.inspections import Inspection, of_sound
from psych_core.errors import CutOff, require
from psych_core.media.sound import RATE, SUFFIXES, Sound, SoundSurvey, channel_counts
from psych_core.media.speaker_tracks import are_of_different_speakers
from psych_core.speech.transcriber import Said, Transcriber

_PART = re.compile(r"(?:part|pt|teil)? ?\d+", re.IGNORECASE)
_MOST_SECONDS_APART = 5


def is_recording(file: Path) -> bool:
    """Tells by its suffix whether a file is a recording, which has to be transcribed."""
    return file.suffix.lower() in SUFFIXES


def transcripts(files: Sequence[Path], transcriber: Transcriber, inspections: dict[Path, Inspection]) -> list[str]:
    """Transcribes one interview's recordings, and returns a transcript for each consecutive part.

    Files whose names differ only by a number are parts. Otherwise several files are the tracks of different speakers,
    who are named by the words that differ between the file names, and they give one transcript. What is
    found in each file is added to `inspections`. Raises CutOff if one is incomplete.
    """
    names = _distinct_words(files)
    if len(files) == 1 or all(map(_PART.fullmatch, names)):
        return [_of_one_file(file, transcriber, inspections) for file in files]
    sounds = list(map(Sound, files))
    tracks = [sound.whole() for sound in sounds]
    for file, sound in zip(files, sounds, strict=True):
        _inspect(file, sound.survey, inspections)
    lengths = [len(track) / RATE for track in tracks]
    require(
        max(lengths) - min(lengths) <= _MOST_SECONDS_APART,
        f"{files[0]} and the interview's other files differ in length, so they cannot be its speakers' tracks. "
        "If they are parts, end their names in _1, _2 and so on.",
    )
    require(all(names), f"{files[0]}: the interview has several files, and the name of one gives no speaker or part.")
    require(
        are_of_different_speakers(tracks),
        f"{files[0]} and the interview's other files are equally long, but do not take turns at being the loudest, so "
        "they are not its speakers' tracks. Keep one, or choose it with data.layout.",
    )
    return [_lines(transcriber.dialogue(files, tracks), names)]


def _of_one_file(file: Path, transcriber: Transcriber, inspections: dict[Path, Inspection]) -> str:
    """Transcribes one file, as a dialogue if its tracks or channels hold different speakers, or else as plain text."""
    channels = channel_counts(file)
    microphones = [Sound(file, track) for track in range(len(channels))]
    if len(channels) == 1:
        microphones = [Sound(file, 0, channel) for channel in range(channels[0])]
    tracks = [microphone.whole() for microphone in microphones] if len(microphones) > 1 else []
    if tracks and are_of_different_speakers(tracks):
        survey = max((microphone.survey for microphone in microphones), key=lambda survey: survey.is_cut_off)
        _inspect(
            file,
            survey._replace(tracks_used=len(channels), channels_used=survey.channels, is_silent=False),
            inspections,
        )
        return _lines(transcriber.dialogue([file], tracks), [f"Speaker {number + 1}" for number in range(len(tracks))])
    sound = Sound(file)
    sound.whole()
    _inspect(file, sound.survey, inspections)
    return transcriber.words(file)


def _inspect(file: Path, survey: SoundSurvey, inspections: dict[Path, Inspection]) -> None:
    """Notes what a recording holds, and raises CutOff if that is only a part of it."""
    inspections[file] = of_sound(survey, "recording")
    if survey.is_cut_off:
        raise CutOff(f"{file} is cut off or badly damaged.")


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
