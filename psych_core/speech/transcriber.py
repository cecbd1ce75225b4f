"""Speech to text with a Whisper that runs on this machine."""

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
from psych_core.errors import InputError, import_extra
from psych_core.files.writing import write_json
from psych_core.llm.client import Answers
from psych_core.media.sound import RATE, read_sound
from psych_core.media.speaker_tracks import speech_spans
from psych_core.runtime.cache import cache_entry, digest, file_digest
from psych_core.runtime.progress import bar

_SILENCE = 1e-4  # Whisper invents words for silence.
# The published guards: a window that repeats itself or is unlikely is tried again, and one without speech skipped.
_GUARDS = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "compression_ratio_threshold": 1.35,  # transformers compresses tokens; for text the figure is 2.4.
    "logprob_threshold": -1.0,
    "no_speech_threshold": 0.6,
}


class Said(NamedTuple):
    """What one of several tracks has between two times, in seconds."""

    track: int
    start: float
    end: float
    words: str


class Transcriber:
    """`model` is a Hugging Face name or a folder, and is loaded only for a recording that the cache lacks."""

    def __init__(self, model: str, language: str = "", field: str = "model") -> None:
        self._checkpoint = Checkpoint(SpeechConfig(model), field)
        self._language = language
        self._field = field
        self.key = digest([self._checkpoint.revision, language, _GUARDS])

    def words(self, file: Path) -> str:
        """All that is said in a recording."""
        return str(self._cached("words", [file], lambda: self._heard(read_sound(file, until_damage=True))))

    def dialogue(self, files: Sequence[Path], tracks: Sequence[Float[np.ndarray, "_"]]) -> list[Said]:
        """What is said, in order, in `tracks` that start together and have one speaker each. They are from `files`."""

        def said() -> list[Said]:
            return [
                Said(track, start / RATE, end / RATE, self._heard(tracks[track][start:end]))
                for track, start, end in speech_spans(tracks)
            ]

        return [Said(*one) for one in self._cached("dialogue", files, said) if one[-1]]

    def _cached(self, kind: str, files: Sequence[Path], make: Callable[[], Any]) -> Any:
        first, *others = map(file_digest, files)
        path = epath.Path(cache_entry("transcripts", f"{first}-{digest([self.key, kind, *others])[:32]}"))
        if not path.exists():
            write_json(path, make())
        return json.loads(path.read_bytes())

    def _heard(self, samples: Float[np.ndarray, "samples"]) -> str:
        if np.abs(samples).max() <= _SILENCE:
            return ""
        processor, whisper = self._whisper
        long = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **long)
        import_extra("torch", "speech").manual_seed(0)  # A retry samples.
        options = {"return_timestamps": True, "language": self._language or None}
        tokens = whisper.generate(**inputs.to(whisper.device), **options, **_GUARDS)
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())

    @functools.cached_property
    def _whisper(self) -> tuple[Any, Any]:
        torch = import_extra("torch", "speech")
        transformers = import_extra("transformers", "speech")
        folder = self._checkpoint.folder
        try:
            processor = transformers.WhisperProcessor.from_pretrained(folder)
            whisper = transformers.WhisperForConditionalGeneration.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,  # The large ones are stored in float16.
            )
        except (OSError, TypeError, ValueError):
            raise InputError(f"{self._field}: {self._checkpoint.name!r} is not a Whisper that can be loaded.") from None
        languages = transformers.models.whisper.tokenization_whisper.LANGUAGES
        if self._language.lower() not in ("", *languages, *languages.values()):
            raise InputError(f"Whisper knows no language {self._language!r}. Give a code such as en or zh.")
        return processor, whisper.to("cuda" if torch.cuda.is_available() else "cpu")


def transcribe(files: Sequence[Any], words: Callable[[Any], str]) -> Answers[str]:
    """Each file's words. One without any counts as failed."""
    found = {file: words(file) for file in bar("Transcribing", "file", files)}
    return Answers(
        {file: text for file, text in found.items() if text}, {file: "empty" for file in found if not found[file]}
    )
