"""Turns a recording from one microphone into who speaks when, what each says, and in which role."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from etils import epath

from psych_core.config import AUTO, DiarizeConfig
from psych_core.errors import import_extra
from psych_core.files.writing import write_json
from psych_core.media import sound
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.speech.onnx_models import OnnxModel
from psych_core.speech.parting import Parted, part
from psych_core.speech.roles import interviewer_among
from psych_core.speech.segments import Segment, in_order_of_speaking, joined, read_rttm
from psych_core.speech.transcriber import Transcriber

INTERVIEWER, PARTICIPANT = "interviewer", "participant"
NO_SPEECH, ONE_VOICE = "holds no speech", "seems to hold only one voice"
UNSURE = "has speakers whose roles cannot be told from their words"
HOW_TO_NAME = (
    "Pass --config.diarize.interviewer=first or second, or name them interviewer and participant in an RTTM file "
    "beside the recording, which launch.annotate speakers writes"
)
_MORE_VOICES = "seems to hold more voices than diarize.speakers says"
_VERSION = 1
_SHORTEST_TURN = 0.2
_ROLE_OF_NAME = dict.fromkeys((INTERVIEWER, "doctor", "clinician", "therapist", "医生"), INTERVIEWER)
_ROLE_OF_NAME |= dict.fromkeys((PARTICIPANT, "patient", "client", "患者"), PARTICIPANT)


class Conversation(NamedTuple):
    """A recording with its speakers parted.

    Attributes:
        segments: Who speaks when.
        roles: The role of each speaker whose role is known.
        faults: What the user should know. Each continues the words "a recording that".
    """

    segments: list[Segment]
    roles: dict[str, str]
    faults: list[str]

    @property
    def turns(self) -> list[Segment]:
        """The stretches that are transcribed one by one."""
        return [turn for turn in joined(self.segments) if turn.end - turn.start >= _SHORTEST_TURN]


class Parter:
    """Parts the speakers of recordings, and caches the result of each."""

    def __init__(self, config: DiarizeConfig) -> None:
        self._config = config
        self._segmenter = OnnxModel(config.segmenter, "diarize.segmenter")
        self._embedder = OnnxModel(config.embedder, "diarize.embedder")

    def applies(self, rttm: Path | None) -> bool:
        """Tells whether a recording is parted, given the RTTM file beside it."""
        return self._config.speakers > 1 or (bool(rttm) and self._config.speakers < 0)

    def key(self, rttm: Path | None) -> str:
        """Returns the hash of all that decides how a recording is parted, apart from the recording itself."""
        return digest([file_digest(rttm) if rttm else self._models_key(), self._config.interviewer])

    def __call__(
        self,
        file: Path,
        rttm: Path | None,
        transcriber: Callable[[], Transcriber] | None = None,
        role_of: Callable[[str], str] = lambda name: "",
    ) -> Conversation:
        """Returns a recording's conversation.

        Args:
            file: The recording.
            rttm: A file that says who speaks when, and is used in place of the models.
            transcriber: Gives the transcriber, if the roles may be told from the words.
            role_of: Gives the role of a speaker whom the user has named, or an empty string.
        """
        segments, has_more_voices = Parted(read_rttm(rttm, file)) if rttm else self._parted(file)
        speakers = in_order_of_speaking(segments)
        roles = {name: role for name in speakers if (role := role_of(name) or _ROLE_OF_NAME.get(name))}
        conversation = Conversation(segments, roles, [_MORE_VOICES] if has_more_voices else [])
        if len(speakers) == 2 and not roles and self._config.interviewer != AUTO:
            roles[speakers[self._config.interviewer == "second"]] = INTERVIEWER
        elif len(speakers) == 2 and not roles and transcriber:
            turns = conversation.turns
            said = zip((turn.speaker for turn in turns), transcriber().turns(file, turns), strict=True)
            interviewer = interviewer_among((speaker, words) for speaker, words in said if words)
            roles |= {interviewer: INTERVIEWER} if interviewer else {}
        unnamed, lacking = set(speakers) - roles.keys(), {INTERVIEWER, PARTICIPANT} - set(roles.values())
        if len(unnamed) == len(lacking) == 1:
            roles[unnamed.pop()] = lacking.pop()
        if PARTICIPANT not in roles.values():
            conversation.faults.append((NO_SPEECH, ONE_VOICE, UNSURE)[min(len(speakers), 2)])
        return conversation

    def _models_key(self) -> str:
        import_extra("onnxruntime", "diarize")  # This is checked before any model is downloaded.
        return digest([_VERSION, sound.VERSION, self._config.speakers, self._segmenter.key, self._embedder.key])

    def _parted(self, file: Path) -> Parted:
        entry = epath.Path(cache_entry("speakers", f"{file_digest(file)}-{self._models_key()[:32]}"))
        with contextlib.suppress(OSError, TypeError, ValueError):
            segments, has_more_voices = json.loads(entry.read_bytes())
            return Parted([Segment(*fields) for fields in segments], has_more_voices)
        parted = part(sound.Sound(file), self._config.speakers, self._segmenter, self._embedder)
        write_json(entry, [[list(segment) for segment in parted.segments], parted.has_more_voices])
        return parted
