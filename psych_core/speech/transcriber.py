"""Transcribes speech with a Whisper model that runs locally."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Float

from psych_core.config import SpeechConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import CutOff, Empty, InputError, import_extra, require
from psych_core.files.writing import write_json
from psych_core.llm.client import Answers
from psych_core.media.sound import RATE, SILENCE, VERSION, Sound, read_sound
from psych_core.media.speaker_tracks import speech_spans
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.runtime.progress import bar
from psych_core.speech.segments import Segment

_MARGIN = 0.1  # So many seconds are heard before and after a turn.
# These are Whisper's published safeguards. A window whose text repeats itself or is unlikely is decoded again, and a
# window without speech is skipped.
_GUARDS = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "compression_ratio_threshold": 1.35,  # transformers compresses tokens; for text the figure is 2.4.
    "logprob_threshold": -1.0,
    "no_speech_threshold": 0.6,
}


class Said(NamedTuple):
    """One utterance in a recording with several tracks. `start` and `end` are in seconds."""

    track: int
    start: float
    end: float
    words: str


class Transcriber:
    """Transcribes recordings with Whisper, and caches the transcripts.

    Args:
        model: A Hugging Face name or a folder. The model is loaded only for a recording that the cache lacks.
        language: The spoken language. If it is empty, Whisper detects it.
        field: The config field or flag that names the model, for error messages.
    """

    def __init__(self, model: str, language: str = "", field: str = "model") -> None:
        self._checkpoint = Checkpoint(SpeechConfig(model), field)
        self._language = language
        self._field = field
        self.key = digest([self._checkpoint.revision, language, _GUARDS])

    def words(self, file: Path) -> str:
        """Returns the transcript of a whole recording. Raises CutOff if only a part of it is there."""

        def transcribe_whole() -> str:
            sound = Sound(file)
            samples = sound.whole()
            if sound.survey.is_cut_off:
                raise CutOff(f"{file} is cut off or badly damaged.")
            return self._heard(samples)

        return str(self._cached("words", [file], transcribe_whole))

    def dialogue(self, files: Sequence[Path], tracks: Sequence[Float[np.ndarray, "_"]]) -> list[Said]:
        """Returns the utterances of a conversation in order, leaving out those without words.

        Args:
            files: The recordings that the tracks were read from, which identify the transcript in the cache.
            tracks: The samples of each speaker. All tracks start at the same time.
        """

        def transcribe_spans() -> list[Said]:
            return [
                Said(track, start / RATE, end / RATE, self._heard(tracks[track][start:end]))
                for track, start, end in speech_spans(tracks)
            ]

        utterances = [Said(*fields) for fields in self._cached("dialogue", files, transcribe_spans)]
        return [utterance for utterance in utterances if utterance.words]

    def turns(self, file: Path, turns: Sequence[Segment]) -> list[str]:
        """Returns the words of each of a recording's turns. What lies between them is not heard."""

        def transcribe_turns() -> list[str]:
            samples = read_sound(file)
            pieces = [
                samples[max(round((start - _MARGIN) * RATE), 0) : round((end + _MARGIN) * RATE)]
                for start, end, _ in turns
            ]
            # A short answer is easily taken for another language, so the longest turns decide for all.
            language = self._spoken_language(np.concatenate(sorted(pieces, key=len, reverse=True)[:10])[: 30 * RATE])
            return [self._heard(piece, language) for piece in pieces]

        return list(self._cached(digest([turn[:2] for turn in turns]), [file], transcribe_turns)) if turns else []

    def _spoken_language(self, samples: Float[np.ndarray, "samples"]) -> str:
        """Returns the code of the language that Whisper hears, unless the user has named it or the model knows one."""
        processor, whisper = self._whisper
        if self._language or not _is_multilingual(whisper):
            return self._language
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features.to(whisper.device)
        with import_extra("torch", "speech").no_grad():
            return str(
                processor.tokenizer.convert_ids_to_tokens(int(whisper.detect_language(features)[0])).strip("<|>")
            )

    def _cached(self, kind: str, files: Sequence[Path], make: Callable[[], Any]) -> Any:
        """Returns the cached transcript of `files`, first storing the result of `make` if there is none."""
        first, *others = map(file_digest, files)
        path = epath.Path(cache_entry("transcripts", f"{first}-{digest([self.key, VERSION, kind, *others])[:32]}"))
        if not path.exists():
            write_json(path, make())
        return json.loads(path.read_bytes())

    def _heard(self, samples: Float[np.ndarray, "samples"], language: str = "") -> str:
        """Returns Whisper's transcript of 16 kHz samples, or an empty string for silence."""
        if np.abs(samples).max(initial=0) <= SILENCE:  # Whisper would invent words.
            return ""
        processor, whisper = self._whisper
        long_form_options = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(
            samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **long_form_options
        )
        import_extra("torch", "speech").manual_seed(0)  # Whisper samples when it decodes a window again.
        # transformers refuses any language, even English, for a model that knows only English.
        language = (self._language or language) if _is_multilingual(whisper) else ""
        tokens = whisper.generate(
            **inputs.to(whisper.device), return_timestamps=True, language=language or None, **_GUARDS
        )
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())

    @functools.cached_property
    def _whisper(self) -> tuple[Any, Any]:
        """Loads Whisper's processor and model, on a GPU if there is one, and checks that it knows the language."""
        torch = import_extra("torch", "speech")
        transformers = import_extra("transformers", "speech")
        folder = self._checkpoint.folder
        try:
            processor = transformers.WhisperProcessor.from_pretrained(folder)
            whisper = transformers.WhisperForConditionalGeneration.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,  # The large models are stored in float16.
            )
        except (OSError, TypeError, ValueError):
            raise InputError(f"{self._field}: {self._checkpoint.name!r} is not a Whisper that can be loaded.") from None
        languages = transformers.models.whisper.tokenization_whisper.LANGUAGES
        if self._language.lower() not in ("", *languages, *languages.values()):
            raise InputError(f"Whisper knows no language {self._language!r}. Give a code such as en or zh.")
        require(
            _is_multilingual(whisper) or self._language.lower() in ("", "en", "english"),
            f"{self._field}: {self._checkpoint.name} knows only English, and the language is {self._language!r}.",
        )
        return processor, whisper.to("cuda" if torch.cuda.is_available() else "cpu")


def _is_multilingual(whisper: Any) -> bool:
    return bool(getattr(whisper.generation_config, "is_multilingual", True))


def transcribe(files: Sequence[Any], words: Callable[[Any], str]) -> Answers[str]:
    """Transcribes each file with the function `words`. A file that is cut off or has no words counts as a failure."""
    answers = Answers[str]({}, {})
    for file in bar("Transcribing", "file", files):
        try:
            text = words(file)
        except CutOff:
            answers.failures[file] = "cut off"
            continue
        except Empty:
            text = ""
        if text:
            answers.values[file] = text
        else:
            answers.failures[file] = "empty"
    return answers
