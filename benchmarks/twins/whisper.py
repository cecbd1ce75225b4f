"""Runs Hugging Face's Whisper encoder on less than 30 s of sound, which its `forward` refuses."""

from typing import Any

import torch
from torch.nn.functional import gelu


def at_own_length(encoder: Any, mels: torch.Tensor) -> list[torch.Tensor]:
    """Runs a Whisper encoder's modules on an unpadded spectrogram, and returns what `hidden_states` would hold."""
    x = gelu(encoder.conv2(gelu(encoder.conv1(mels)))).transpose(1, 2).contiguous()
    states = [x + encoder.embed_positions.weight[: x.shape[1]].to(x.dtype)]
    for layer in encoder.layers:
        states.append(layer(states[-1], None))
    return [*states[:-1], encoder.layer_norm(states[-1])]
