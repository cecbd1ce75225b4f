"""Transcribes an interview's recordings, with speakers and times wherever those can be told."""

import collections
import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mtsp_jax.config import InterviewDataConfig
from psych_core.config import UNKNOWN_SPEAKERS, DiarizeConfig
from psych_core.data.folders.names import words
from psych_core.data.inspections import Inspection, of_sound
from psych_core.errors import CutOff, Empty, InputError, require
from psych_core.media.sound import RATE, SUFFIXES, Sound, SoundSurvey, channel_counts
from psych_core.media.speaker_tracks import are_of_different_speakers
from psych_core.speech.conversation import HOW_TO_NAME, INTERVIEWER, NO_SPEECH, PARTICIPANT, UNSURE, Parter
from psych_core.speech.second_voice import refuse_two_voices
from psych_core.speech.segments import rttm_beside
from psych_core.speech.transcriber import Said, Transcriber

_PART = re.compile(r"(?:part|pt|teil)? ?\d+", re.IGNORECASE)
_MOST_SECONDS_APART = 5


def is_recording(file: Path) -> bool:
    """Tells by its suffix whether a file is a recording, which has to be transcribed."""
    return file.suffix.lower() in SUFFIXES


class Recordings:
    """Transcribes interviews' recordings.

    Args:
        config: The transcriber, and the names of the roles.
        diarize: How the speakers on one microphone are parted.
        field: The config field or flag that names the transcriber, for messages.
    """

    def __init__(self, config: InterviewDataConfig, diarize: DiarizeConfig, field: str = "data.transcriber") -> None:
        self._config, self._diarize, self._field = config, diarize, field
        self._parter = Parter(diarize)

    @functools.cached_property
    def transcriber(self) -> Transcriber:
        """The Whisper transcriber, which is looked for only if an interview needs it."""
        return Transcriber(self._config.transcriber, self._config.language, self._field)

    def keys(self, interviews: Mapping[str, Sequence[Path]]) -> list[str]:
        """Returns the hashes of the models and RTTM files that decide the words of some interviews, given by id."""
        rttms = [rttm for name, files in interviews.items() for rttm in rttm_files(name, files).values()]
        parted = [self._parter.key(rttm) for rttm in rttms if self._parter.applies(rttm)]
        return [self.transcriber.key, *parted] if rttms else []

    def refuse_two_voices(self, interviews: Mapping[str, Sequence[Path]]) -> None:
        """Raises InputError if recordings that would be read as one person's seem to hold two voices."""
        if self._diarize.speakers != UNKNOWN_SPEAKERS:
            return
        in_turn = {name: files for name, files in interviews.items() if not files or _are_parts(files)}
        undivided = [
            file for name, files in in_turn.items() for file, rttm in rttm_files(name, files).items() if not rttm
        ]
        refuse_two_voices([file for file in undivided if not _has_a_track_for_each(file)], self._diarize)

    def __call__(
        self, example: str, files: Sequence[Path], inspections: dict[Path, Inspection], role_of: Callable[[str], str]
    ) -> list[str]:
        """Transcribes one interview's recordings, and returns a transcript for each consecutive part.

        Files whose names differ only by a number are parts. Otherwise several files are the tracks of different
        speakers, who are named by the words that differ between the file names, and they give one transcript.

        Args:
            example: The interview's id.
            files: Its recordings.
            inspections: What is found in each file is added to this.
            role_of: Gives the role of a speaker whom the user has named.

        Raises:
            CutOff: If a file is incomplete.
        """
        if not _are_parts(files):
            return [_of_speakers_files(files, self.transcriber, inspections)]
        return [
            self._of_one_file(file, rttm, inspections, role_of) for file, rttm in rttm_files(example, files).items()
        ]

    def _of_one_file(
        self, file: Path, rttm: Path | None, inspections: dict[Path, Inspection], role_of: Callable[[str], str]
    ) -> str:
        """Transcribes one file, as a dialogue if its speakers have tracks or are parted, or else as plain text."""
        tracks, survey = ([], None) if rttm and self._parter.applies(rttm) else _speakers_tracks(file)
        if survey:
            _inspect(file, survey, inspections)
            names = [f"Speaker {number + 1}" for number in range(len(tracks))]
            return _lines(self.transcriber.dialogue([file], tracks), names)
        sound = Sound(file)
        collections.deque(sound, 0)
        _inspect(file, sound.survey, inspections)
        if not self._parter.applies(rttm):
            return self.transcriber.words(file)
        conversation = self._parter(file, rttm, lambda: self.transcriber, role_of)
        if NO_SPEECH in conversation.faults:
            raise Empty(f"{file} {NO_SPEECH}.")
        faults = [f"{fault}. {HOW_TO_NAME}" if fault == UNSURE else fault for fault in conversation.faults]
        inspections[file].faults.extend(faults)
        turns, config = conversation.turns, self._config
        of_role = {INTERVIEWER: config.interviewer_names, PARTICIPANT: config.participant_names}
        names = [(*of_role.get(conversation.roles.get(turn.speaker, ""), ()), turn.speaker)[0] for turn in turns]
        heard = enumerate(zip(turns, self.transcriber.turns(file, turns), strict=True))
        return _lines([Said(number, turn.start, turn.end, words) for number, (turn, words) in heard if words], names)


def rttm_files(example: str, files: Sequence[Path]) -> dict[Path, Path | None]:
    """Returns each of an interview's recordings with the RTTM file beside it, if there is one."""
    return {file: rttm_beside(file, example if len(files) == 1 else "") for file in files if is_recording(file)}


def _are_parts(files: Sequence[Path]) -> bool:
    return len(files) == 1 or all(map(_PART.fullmatch, _distinct_words(files)))


def _of_speakers_files(files: Sequence[Path], transcriber: Transcriber, inspections: dict[Path, Inspection]) -> str:
    """Transcribes an interview that has a file for each speaker."""
    names = _distinct_words(files)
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
    return _lines(transcriber.dialogue(files, tracks), names)


def _speakers_tracks(file: Path) -> tuple[list[np.ndarray], SoundSurvey | None]:
    """Returns a file's tracks or channels and what they hold, if they are of different speakers, or else nothing."""
    channels = channel_counts(file)
    microphones = [Sound(file, track) for track in range(len(channels))]
    if len(channels) == 1:
        microphones = [Sound(file, 0, channel) for channel in range(channels[0])]
    tracks = [microphone.whole() for microphone in microphones] if len(microphones) > 1 else []
    if not (tracks and are_of_different_speakers(tracks)):
        return [], None
    survey = max((microphone.survey for microphone in microphones), key=lambda survey: survey.is_cut_off)
    return tracks, survey._replace(tracks_used=len(channels), channels_used=survey.channels, is_silent=False)


def _has_a_track_for_each(file: Path) -> bool:
    """Tells whether a file has a track or a channel for each speaker. A faulty file is reported when it is read."""
    with contextlib.suppress(InputError):
        return bool(_speakers_tracks(file)[0])
    return False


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
