"""Speech to text with a Whisper that runs on this machine."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epath

from psych_core.data.sound import RATE, read_sound
from psych_core.errors import InputError, import_extra
from psych_core.llm.client import Answers
from psych_core.runs.outputs import write_whole
from psych_core.runtime.cache import cache_folder, digest, file_digest
from psych_core.runtime.progress import bar

_SILENCE = 1e-4  # Whisper invents words for silence.
# The published guards: a window that repeats itself or is unlikely is tried again, and one without speech skipped.
_GUARDS = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "compression_ratio_threshold": 1.35,  # transformers compresses tokens; for text the figure is 2.4.
    "logprob_threshold": -1.0,
    "no_speech_threshold": 0.6,
}


def transcribe(files: Sequence[Path], model: str, language: str = "") -> Answers[str]:
    """Each file's words. `model` is a Hugging Face name or a folder."""
    torch = import_extra("torch", "speech")
    transformers = import_extra("transformers", "speech")
    try:
        processor = transformers.WhisperProcessor.from_pretrained(model)
        whisper = transformers.WhisperForConditionalGeneration.from_pretrained(
            model,
            use_safetensors=True,
            dtype=torch.float32,  # The large ones are stored in float16.
        )
    except (OSError, ValueError):
        raise InputError(f"model: {model!r} is not a Whisper model that can be loaded.") from None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    whisper.to(device)

    def words(samples: np.ndarray) -> str:
        long = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **long)
        torch.manual_seed(0)  # A retry samples.
        tokens = whisper.generate(**inputs.to(device), return_timestamps=True, language=language or None, **_GUARDS)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    local = sorted(file for file in Path(model).glob("*") if file.is_file())
    revision = [file_digest(file) for file in local] or getattr(whisper.config, "_commit_hash", None)
    answers: Answers[str] = Answers({}, {})
    for file in bar("Transcribing", "file", files):
        path = epath.Path(cache_folder("answers")) / digest([model, revision, language, _GUARDS, file_digest(file)])
        if not path.exists() and np.abs(samples := read_sound(file)).max() > _SILENCE and (text := words(samples)):
            write_whole(path, text.encode())
        if path.exists():
            answers.values[file] = path.read_bytes().decode()
        else:
            answers.failures[file] = "empty"
    return answers
