"""The workload `encode_speech`: whisper-base's encoder, from audio samples to the mean of its layers.

Each side has the same random weights.
"""

import tempfile
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import inputs, torch_settings
from benchmarks.twins.whisper import at_own_length
from benchmarks.workload import Prepared, Settings
from psych_core.config import SpeechConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.models.whisper import Whisper
from psych_core.encoders.sound_embedder import SoundEmbedder
from psych_core.media.sound import RATE
from psych_core.media.spectra import HOP
from psych_core.runtime.devices import compute_dtype

_LAYERS = (1, 2, 3, 4, 5, 6)
_USUAL_BATCH = 8


def prepare(side: str, settings: Settings) -> Prepared:
    """Prepares one side's job of encoding some clips of sound with whisper-base.

    Eager PyTorch pads every clip to 30 s. Tuned PyTorch sorts the clips, and pads each batch to its longest. Padding
    changes Whisper's output, so the sides are compared on one clip of 30 s, which none of them pads.
    """
    clips = inputs.sounds(settings.size(quick=8, cpu=32, accelerator=768))
    whole = [np.resize(np.concatenate(clips), 30 * RATE)]
    torch.manual_seed(0)
    encoder = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
    model = transformers.WhisperModel(
        transformers.WhisperConfig(**encoder, decoder_layers=0, decoder_attention_heads=8)
    ).eval()
    if side == "ours":
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            checkpoint = Checkpoint(SpeechConfig(folder))
            params = checkpoint.params()
        sound_embedder = SoundEmbedder(Whisper(checkpoint.shape, _LAYERS, compute_dtype(settings.precision)), params)
        return Prepared(
            lambda: sound_embedder(clips), lambda: SoundEmbedder(Whisper(checkpoint.shape, _LAYERS), params)(whole)[0]
        )

    best, device = side == "torch_best", torch_settings.DEVICE
    extractor = transformers.WhisperFeatureExtractor()
    network = model.encoder.to(device)
    size = 128 if best and device == "cuda" else _USUAL_BATCH

    @torch.inference_mode()
    def encode(clips: list[np.ndarray], mixed_precision: bool) -> Any:
        ordered = sorted(clips, key=len) if best else clips
        padding = "longest" if best else "max_length"
        embeddings = []
        for start in range(0, len(ordered), size):
            batch = ordered[start : start + size]
            mels = extractor(batch, sampling_rate=RATE, padding=padding, return_tensors="pt", device=device)
            features = mels.input_features.to(device)
            with torch_settings.autocast(mixed_precision):
                if best:
                    states = at_own_length(network, features)
                else:
                    states = network(features, output_hidden_states=True).hidden_states
            total: Any = sum(states[layer].float() for layer in _LAYERS)
            mean = np.asarray((total / len(_LAYERS)).cpu())
            embeddings += [frames[: (len(clip) // HOP + 1) // 2] for frames, clip in zip(mean, batch, strict=True)]
        return embeddings

    return Prepared(lambda: encode(clips, best), lambda: encode(whole, False)[0])
