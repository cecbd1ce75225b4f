"""Runs the two ONNX models that part speakers: one finds speech and changes of speaker, and one embeds a voice."""

import functools
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from jaxtyping import Float, Int

from psych_core.errors import InputError, import_extra, require
from psych_core.media.sound import RATE
from psych_core.media.spectra import HOP, WINDOW
from psych_core.runtime.cache import file_digest

WINDOW_SAMPLES = 10 * RATE
FRAME_SAMPLES, FIRST_FRAME_START = 270, 360  # The segmenter's frames are so far apart, and the first starts here.
# The segmenter's seven classes are nobody, each of three speakers, and their pairs.
_SPEAKERS_OF_CLASS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)
_BANDS, _FFT, _PREEMPHASIS = 80, 512, 0.97


class OnnxModel:
    """A model in an ONNX file, or on the Hugging Face hub as `OWNER/MODEL/FILE.onnx`. `field` names it in messages."""

    def __init__(self, name: str, field: str) -> None:
        self._name, self._field = name, field

    @functools.cached_property
    def key(self) -> str:
        """The hash of the model's file."""
        return file_digest(self._file)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Returns the model's first output for one input, without the batch's axis."""
        try:
            return np.asarray(self._session.run(None, {self._session.get_inputs()[0].name: values[None]})[0][0])
        except InputError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common class.
            cause = str(error).splitlines()[0][:200]
            raise InputError(
                f"{self._field}: {self._name} is not a model of the kind that is needed ({cause})."
            ) from None

    @functools.cached_property
    def _file(self) -> Path:
        if Path(self._name).expanduser().is_file():
            return Path(self._name).expanduser()
        owner, model, file = (*self._name.split("/", 2), "", "")[:3]
        repository, file = f"{owner}/{model}", file or "onnx/model.onnx"
        try:
            cached = huggingface_hub.try_to_load_from_cache(repository, file)
            return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file))
        except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError, huggingface_hub.errors.HfHubHTTPError):
            raise InputError(
                f"{self._field}: {self._name} is not a file and could not be downloaded. Check the network, or name an "
                f"ONNX file with --config.{self._field}=FILE."
            ) from None

    @functools.cached_property
    def _session(self) -> Any:
        runtime = import_extra("onnxruntime", "diarize")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        # Each stretch has another length, for which the runtime would otherwise keep another plan of its memory.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return runtime.InferenceSession(self._file, options, ["CPUExecutionProvider"])


def local_speakers(segmenter: OnnxModel, window: Float[np.ndarray, "samples"]) -> Int[np.ndarray, "frames 3"]:
    """Returns which of three speakers talk in each frame of up to 10 s of sound. Their numbers hold only within it."""
    scores = segmenter(np.pad(window, (0, WINDOW_SAMPLES - len(window)))[None].astype(np.float32))
    require(
        scores.shape[1:] == (len(_SPEAKERS_OF_CLASS),), "diarize.segmenter must be a pyannote model of seven classes."
    )
    frames = max((len(window) - FIRST_FRAME_START) // FRAME_SAMPLES, 0)
    return _SPEAKERS_OF_CLASS[scores.argmax(1)[:frames]].astype(np.int8)


def voice_embedding(embedder: OnnxModel, samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "features"]:
    """Returns the unit-length embedding of a stretch of one voice."""
    bands = filter_banks(samples)
    vector = embedder(bands - bands.mean(0, keepdims=True)).ravel()
    vector = vector - vector.mean()  # The embeddings of a model that ends in a ReLU would otherwise all look alike.
    return np.asarray(vector / max(np.linalg.norm(vector), 1e-12))


def filter_banks(samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "frames 80"]:
    """Returns Kaldi's 80 log filter banks, which the models of WeSpeaker and 3D-Speaker take."""
    frames = np.lib.stride_tricks.sliding_window_view(samples * 2.0**15, WINDOW)[::HOP]
    frames = frames - frames.mean(1, keepdims=True)
    emphasised = frames - _PREEMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(emphasised * np.hanning(WINDOW)[None] ** 0.85, _FFT)) ** 2
    return np.log(np.maximum(power @ _kaldi_filters(), np.finfo(np.float32).eps)).astype(np.float32)


@functools.cache
def _kaldi_filters() -> np.ndarray:
    from transformers.audio_utils import mel_filter_bank  # Importing transformers is slow, and few runs need this.

    return mel_filter_bank(
        _FFT // 2 + 1, _BANDS, 20, RATE / 2, RATE, mel_scale="kaldi", triangularize_in_mel_space=True
    )
