"""Hugging Face's Whisper encoder on less than 30 s, which its own `forward` refuses."""

from typing import Any

import torch
from torch.nn.functional import gelu


def at_own_length(encoder: Any, mels: torch.Tensor) -> list[torch.Tensor]:
    """The `hidden_states` of the encoder's own modules, with as many positions as there are steps."""
    x = gelu(encoder.conv2(gelu(encoder.conv1(mels)))).transpose(1, 2).contiguous()
    states = [x + encoder.embed_positions.weight[: x.shape[1]].to(x.dtype)]
    for layer in encoder.layers:
        states.append(layer(states[-1], None))
    return [*states[:-1], encoder.layer_norm(states[-1])]
