"""PyTorch's own layers, filled with Flax parameters."""

from typing import Any

import numpy as np
import torch
from torch import nn

Tree = dict[str, Any]


def parameter(array: Any) -> nn.Parameter:
    """Returns a copy of an array as a PyTorch parameter."""
    return nn.Parameter(torch.tensor(np.ascontiguousarray(array)))


def linear(params: Tree) -> nn.Linear:
    """Returns a PyTorch linear layer with the parameters of a Flax `Dense`."""
    layer = nn.Linear(*params["kernel"].shape, bias="bias" in params)
    layer.weight = parameter(params["kernel"].T)
    if "bias" in params:
        layer.bias = parameter(params["bias"])
    return layer


def norm(params: Tree) -> nn.LayerNorm:
    """Returns a PyTorch LayerNorm with the parameters of a Flax `LayerNorm`."""
    layer = nn.LayerNorm(len(params["scale"]))
    layer.weight, layer.bias = parameter(params["scale"]), parameter(params["bias"])
    return layer


def transformer_layer(params: Tree, heads: int, dropout: float) -> nn.TransformerEncoderLayer:
    """Returns a PyTorch encoder layer with the parameters of the toolkit's `TransformerLayer`."""
    width, hidden = params["expand"]["kernel"].shape
    layer = nn.TransformerEncoderLayer(width, heads, hidden, dropout, batch_first=True)
    inputs = [params["attention"][name] for name in ("query", "key", "value")]
    layer.self_attn.in_proj_weight = parameter(np.vstack([part["kernel"].T for part in inputs]))
    layer.self_attn.in_proj_bias = parameter(np.concatenate([part["bias"] for part in inputs]))
    layer.self_attn.out_proj = linear(params["attention"]["output"])
    layer.linear1, layer.linear2 = linear(params["expand"]), linear(params["contract"])
    layer.norm1, layer.norm2 = norm(params["attention_norm"]), norm(params["output_norm"])
    return layer


def numbered(params: Tree, prefix: str) -> list[Tree]:
    """Returns the parameters named `prefix_0`, `prefix_1` and so on, in order."""
    return [params[f"{prefix}_{index}"] for index in range(len(params)) if f"{prefix}_{index}" in params]


def positions(x: torch.Tensor) -> torch.Tensor:
    """Returns sinusoidal position embeddings for an input of shape (batch, steps, width)."""
    steps, width = x.shape[1:]
    rates = 10_000 ** (-torch.arange(0, width, 2, device=x.device) / width)
    angles = torch.arange(steps, device=x.device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


def masked_mean(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Returns the mean of `x` over its second-to-last axis, counting only the entries in `mask`."""
    return (x * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


def padded(sequences: list[torch.Tensor], multiple: int = 1) -> tuple[torch.Tensor, torch.Tensor]:
    """Pads sequences to the longest, rounded up to `multiple`, and returns the batch and a mask of its real steps."""
    x = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    x = nn.functional.pad(x, (0, 0, 0, -x.shape[1] % multiple)) if multiple > 1 else x
    lengths = torch.tensor([len(sequence) for sequence in sequences], device=x.device)
    return x, torch.arange(x.shape[1], device=x.device) < lengths[:, None]
