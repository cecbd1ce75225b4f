"""Reads the files that a manifest's row names into a clip."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, is_sound, read_face, read_voice, read_voice_features
from pmlf_jax.data.faces.tracks import FaceTracks, Track
from pmlf_jax.data.features.frames import Frames, read_array
from pmlf_jax.data.inspections import FACE, VOICE, inspect_face, inspect_missing_sound
from psych_core.config import DiarizeConfig
from psych_core.data.inspections import of_sound
from psych_core.errors import InputError, require
from psych_core.files.cells import unescaped
from psych_core.files.documents import document_text
from psych_core.files.reading import read_text
from psych_core.media import sound
from psych_core.media.sound import Span
from psych_core.media.video import lacks_its_index
from psych_core.speech.conversation import HOW_TO_NAME, PARTICIPANT, UNSURE, Conversation, Parter
from psych_core.speech.second_voice import refuse_two_voices
from psych_core.speech.segments import alone
from psych_core.speech.transcriber import Transcriber

# A manifest row's files or words, by column. `video` supplies the face and the voice where those columns are empty.
Cells = Mapping[str, str | Path]

SPEAKERS = "speakers"
_FOR_ROLES = "openai/whisper-small"  # This tells the roles if the config names no transcriber.
_TIME = re.compile(r"^\W{0,2}\d{1,3}:\d\d(?::\d\d|[.,]\d|\W{0,2}$|[\])])|[\[(#]\d{1,3}:\d\d[\d:.,-]*[\])#]")
_TAG = re.compile(r"\W{0,2}([^\W\d][\w .]{0,24})[:：]")


def video_of(cells: Cells) -> Path | None:
    """Returns the video in which a row's face is to be tracked, or None if the row has no such video."""
    file = cells.get("face", cells.get("video"))
    is_video = isinstance(file, Path) and ("face" not in cells or file.suffix.lower() in sound.VIDEO_SUFFIXES)
    return Path(file or "") if is_video else None


def sound_of(cells: Cells) -> Path | None:
    """Returns the recording that has a row's voice, or None if the voice is missing or is given as features."""
    file = cells.get("audio", cells.get("video"))
    return file if isinstance(file, Path) and is_sound(file) else None


def rttm_of(cells: Cells) -> Path | None:
    """Returns the file that says who speaks when in a row's recording, if there is one."""
    file = cells.get(SPEAKERS)
    return file if isinstance(file, Path) else None


def has_sound_track(video: Path) -> bool:
    """Returns whether a video has a sound track that can be read."""
    return not lacks_its_index(video) and bool(sound.channel_counts(video))


def _refuse_transcript_marks(words: str, file: Path) -> None:
    """Raises InputError if times or speakers' tags recur in a clip's text, since they would be read as its words."""
    lines = [(number, line) for number, line in enumerate(words.splitlines(), 1) if line.strip()]
    tags = Counter(tag[1] for _, line in lines if (tag := _TAG.match(line)))
    is_dialogue = len(tags) > 1 and 2 * sum(count for count in tags.values() if count > 1) > len(lines)
    marked = [number for number, line in lines if _TIME.search(line) or (is_dialogue and _TAG.match(line))]
    require(
        not re.search(r"\d --> \d", words) and len(marked) < max(2, len(lines) / 3),
        f"{file}, line {min(marked, default=1)}: the text has subtitles' times or speakers' tags. Give the "
        "clip's words alone.",
    )


class ClipReader:
    """Reads a manifest's rows into clips, tracking faces and transcribing speech where that is needed.

    Faces are tracked in all the videos of `rows` at once, when the first is needed. A `face_model` of None skips them.
    """

    def __init__(
        self, rows: Sequence[Cells], config: ClipDataConfig, face_model: str | None, diarize: DiarizeConfig
    ) -> None:
        self._rows, self._diarize, self._parter = rows, diarize, Parter(diarize)
        self._videos = [] if face_model is None else list(dict.fromkeys(filter(None, map(video_of, rows))))
        self._config = config
        self._face_model = face_model

    def models(self, cells: Cells) -> list[Any]:
        """Returns the hashes of the models that a row needs: for its face, its speakers and its words."""
        faces = [self._faces.key] if self._videos and video_of(cells) else []
        parted = [self._parter.key(rttm_of(cells))] if self._is_parted(cells) else []
        return faces + parted + ([self._transcriber.key] if self._transcribes(cells) else [])

    def prepare(self) -> None:
        """Refuses recordings that seem to hold two voices and are not parted, and tracks the faces in all videos.

        An error in the face model is raised here, and an error in a video is raised when its row is read.
        """
        self.refuse_two_voices()
        _ = self._tracks

    def refuse_two_voices(self) -> None:
        """Raises InputError if recordings that would be read as one person's seem to hold two voices."""
        undivided = (sound_of(cells) for cells in self._rows if not self._is_parted(cells))
        refuse_two_voices(list(filter(None, undivided)), self._diarize)

    def uses(self, cells: Cells) -> list[tuple[Path, str]]:
        """Returns the files of a row that are read, each with what it is read as."""
        skips_face = video_of(cells) and not self._videos
        files = {
            FACE: None if skips_face else cells.get("face", cells.get("video")),
            VOICE: cells.get("audio", cells.get("video")),
            SPEAKERS: rttm_of(cells) if self._is_parted(cells) else None,
            "text": cells.get("text"),
            "description": cells.get("description"),
        }
        return [(file, use) for use, file in files.items() if isinstance(file, Path)]

    def track(self, video: Path) -> Track:
        """Returns the track of the face in one of the rows' videos. Raises InputError if the video cannot be read."""
        track = self._tracks[video]
        if isinstance(track, InputError):
            raise track
        return track

    def __call__(self, task: str, cells: Cells, counts: Counter[str]) -> Iterator[Clip]:
        """Yields the single clip of a manifest's row. It is empty if a recording is cut off."""
        config, frames, inspections = self._config, dict[str, Frames](), []
        video, face, spans = video_of(cells), cells.get("face"), tuple[Span, ...]()
        if video:
            track = self.track(video) if self._videos else None
            inspections += [(video, inspect_face(track))] if track else []
            face = track.file if track and track.frames_with_face else None
        if isinstance(face, Path):
            frames["face"] = read_face(face, config, counts)
        voice = cells.get("audio", cells.get("video"))
        if isinstance(voice, Path) and not is_sound(voice):
            frames["audio"] = read_voice_features(voice, config, counts)
        elif isinstance(voice, Path) and ("audio" in cells or has_sound_track(voice)) and not lacks_its_index(voice):
            mfccs, survey = read_voice(voice)
            inspection = of_sound(survey, VOICE)
            if self._is_parted(cells) and not (survey.is_silent or survey.is_cut_off):
                conversation, participant = self._conversation(cells)
                spans = alone(conversation.segments, participant)
                inspection = inspection._replace(faults=inspection.faults + conversation.faults)
                if spans:
                    mfccs, _ = read_voice(voice, spans)
                else:
                    inspection = inspection._replace(why_unused="it holds no speech of the participant")
            inspections.append((voice, inspection))
            frames |= {} if inspection.why_unused else {"audio": mfccs}
        elif isinstance(voice, Path):
            inspections.append((voice, inspect_missing_sound(voice)))
        if any(inspection.is_cut_off for _, inspection in inspections):
            yield Clip(task, {}, inspections=inspections)
            return
        text = cells.get("text", "")
        if isinstance(text, Path) and text.suffix.lower() == ".npy":
            frames["text"], text = read_array(text), ""
        words = self._words(text, counts)
        if self._transcribes(cells) and "audio" in frames:
            words = self.participants_words(cells)
            counts["clips transcribed" if words else "clips in which Whisper heard no words"] += 1
        yield Clip(
            task, frames, words, self._words(cells.get("description", ""), counts), inspections=inspections, spans=spans
        )

    def participants_words(self, cells: Cells) -> str:
        """Transcribes a row's recording, or only the participant's turns if it is parted."""
        file = Path(sound_of(cells) or "")
        if not self._is_parted(cells):
            return self._transcriber.words(file)
        conversation, participant = self._conversation(cells)
        said = zip(conversation.turns, self._transcriber.turns(file, conversation.turns), strict=True)
        return "\n".join(words for turn, words in said if turn.speaker == participant and words)

    def _is_parted(self, cells: Cells) -> bool:
        return bool(sound_of(cells)) and self._parter.applies(rttm_of(cells))

    def _conversation(self, cells: Cells) -> tuple[Conversation, str]:
        """Parts a row's recording, and returns it with the participant's name. A lone voice is theirs."""
        file = Path(sound_of(cells) or "")
        conversation = self._parter(file, rttm_of(cells), lambda: self._transcriber)
        speakers, roles = {segment.speaker for segment in conversation.segments}, conversation.roles
        require(UNSURE not in conversation.faults, f"{file} {UNSURE}. {HOW_TO_NAME}.")
        theirs = [name for name in speakers if roles.get(name) == PARTICIPANT or not roles]
        require(len(theirs) < 2, f"{file} has several speakers who are named as the participant.")
        return conversation, "".join(theirs)

    def _transcribes(self, cells: Cells) -> bool:
        """Returns whether a row is to be transcribed: it has a recording and no text, and a transcriber is set."""
        return bool(self._config.transcriber and sound_of(cells)) and "text" not in cells

    def _words(self, cell: str | Path, counts: Counter[str]) -> str:
        """Returns the words in a cell, or in the text file or Word document that it names."""
        if isinstance(cell, str):
            return unescaped(cell)
        is_document = cell.suffix.lower() == ".docx"
        words = (document_text(cell, counts) if is_document else read_text(cell, self._config.encoding)).strip()
        _refuse_transcript_marks(words, cell)
        return words

    @functools.cached_property
    def _faces(self) -> FaceTracks:
        return FaceTracks(self._face_model or "", self._config.face_rate)

    @functools.cached_property
    def _tracks(self) -> dict[Path, Track | InputError]:
        return dict(zip(self._videos, self._faces(self._videos), strict=True)) if self._videos else {}

    @functools.cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self._config.transcriber or _FOR_ROLES, self._config.language, "data.transcriber")
