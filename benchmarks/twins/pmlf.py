"""PMLF in PyTorch, on padded batches of clips."""

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.twins.layers import (
    Tree,
    linear,
    masked_mean,
    norm,
    numbered,
    padded,
    parameter,
    positions,
    transformer_layer,
)
from pmlf_jax.config import Config

# Each modality has a list of clips, given as (example, place in the example, task, standardised frames).
Clips = dict[str, list[tuple[int, int, int, torch.Tensor]]]


class ResidualBlock(nn.Module):
    """A ResNet block of two masked convolutions and a shortcut."""

    def __init__(self, params: Tree, dropout: float) -> None:
        super().__init__()
        self.convolutions, self.norms, self.dropout = nn.ModuleList(), nn.ModuleList(), nn.Dropout(dropout)
        for name in ("first", "second"):
            width = len(params[name]["bias"])
            convolution = nn.Conv1d(width, width, 3, padding=1)
            convolution.weight = parameter(params[name]["kernel"].reshape(3, width, width).T)
            convolution.bias = parameter(params[name]["bias"])
            self.convolutions.append(convolution)
            self.norms.append(norm(params[f"{name}_norm"]))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        def convolve(index: int, x: torch.Tensor) -> torch.Tensor:
            return self.norms[index](self.convolutions[index]((x * mask[..., None]).mT).mT)

        return functional.relu(x + convolve(1, self.dropout(functional.relu(convolve(0, x)))))


class Direction(nn.Module):
    """One direction of a Mamba layer, whose recurrence is computed a step at a time."""

    def __init__(self, params: Tree) -> None:
        super().__init__()
        self.taps, self.bias = parameter(params["conv_kernel"][::-1].T[:, None]), parameter(params["conv_bias"])
        self.select, self.delta, self.skip = (
            linear(params["select"]),
            linear(params["delta"]),
            parameter(params["skip_scale"]),
        )
        self.delta.bias.data += torch.tensor(np.log(np.expm1(np.geomspace(1e-3, 1e-1, len(self.bias))))).float()
        self.log_a = parameter(params["log_rate_change"].T + np.log(np.arange(1, 17, dtype=np.float32)))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        x = functional.pad((x * mask[..., None]).mT, (3, 0))
        x = functional.silu(functional.conv1d(x, self.taps, self.bias, groups=len(self.bias)).mT)
        low_rank, b, c = self.select(x).split([self.delta.in_features, 16, 16], -1)
        delta, state, outputs = functional.softplus(self.delta(low_rank)) * mask[..., None], torch.zeros(()), []
        for t in range(x.shape[1]):
            step = delta[:, t, :, None]
            state = torch.exp(-step * self.log_a.exp()) * state + step * x[:, t, :, None] * b[:, t, None]
            outputs.append((state * c[:, t, None]).sum(-1))
        return torch.stack(outputs, 1) + self.skip * x


class MambaLayer(nn.Module):
    """A residual Mamba layer that averages a forward and a backward scan."""

    def __init__(self, params: Tree, dropout: float) -> None:
        super().__init__()
        self.norm, self.expand, self.contract = (
            norm(params["norm"]),
            linear(params["expand"]),
            linear(params["contract"]),
        )
        self.ahead, self.behind, self.dropout = (
            Direction(params["forward"]),
            Direction(params["backward"]),
            nn.Dropout(dropout),
        )

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        inner, gate = self.expand(self.norm(x)).chunk(2, -1)
        both = self.ahead(inner, mask) + self.behind(inner.flip(1), mask.flip(1)).flip(1)
        return x + self.dropout(self.contract(both / 2 * functional.silu(gate)))


class Extractor(nn.Module):
    """Encodes each clip's frames into one vector.

    `group` is the number of clips of similar length that share a padded batch, or 0 for all of them.
    """

    def __init__(self, params: Tree, config: Config, stride: int = 1) -> None:
        super().__init__()
        size, self.stride, self.stem, self.group = config.size, stride, linear(params["stem"]), 0
        self.blocks = nn.ModuleList(ResidualBlock(p, size.dropout) for p in numbered(params, "block"))
        self.layers = nn.ModuleList(transformer_layer(p, size.heads, size.dropout) for p in numbered(params, "layer"))
        self.mamba = nn.ModuleList(MambaLayer(p, size.dropout) for p in numbered(params, "mamba"))
        self.norm = norm(params["mamba_norm"]) if self.mamba else nn.Identity()

    def encode(self, frames: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Encodes a padded batch of clips, and returns each clip's mean over its steps."""
        x, mask = self.stem(frames.reshape(len(frames), -1, self.stem.in_features)), mask[:, :: self.stride]
        for block in self.blocks:
            x = block(x, mask)
        x = x + positions(x) if self.layers else x
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=~mask)
        for layer in self.mamba:
            x = layer(x, mask)
        return masked_mean(self.norm(x), mask)

    def forward(self, clips: list[torch.Tensor]) -> torch.Tensor:
        order = torch.tensor([len(clip) for clip in clips]).argsort()
        batches = (
            padded([clips[index] for index in part], self.stride) for part in order.split(self.group or len(clips))
        )
        return torch.cat([self.encode(*batch) for batch in batches])[order.argsort()]


def info_nce(first: torch.Tensor, second: torch.Tensor, temperature: float) -> torch.Tensor:
    """Returns the InfoNCE loss between matching rows of `first` and `second`, averaged over both directions."""
    logits = functional.normalize(first) @ functional.normalize(second).T / temperature
    positives = torch.arange(len(logits), device=logits.device)
    return (functional.cross_entropy(logits, positives) + functional.cross_entropy(logits.T, positives)) / 2


class Pmlf(nn.Module):
    """Stage 2's `full` variant, for examples that have all three modalities."""

    def __init__(self, params: Tree, config: Config) -> None:
        super().__init__()
        fusion, size, self.temperature = params["fusion"], config.size, config.loss.temperature
        self.tasks, self.kinds = parameter(fusion["tasks"]["embedding"]), parameter(fusion["modality_embedding"])
        faces = (jax.tree.map(lambda p, task=task: p[task], params["face"]) for task in range(len(self.tasks)))
        self.face = nn.ModuleList(Extractor(face_params, config) for face_params in faces)
        self.audio, self.text = (
            Extractor(params["audio"], config, config.model.audio_stride),
            Extractor(params["text"], config),
        )
        self.align = nn.ModuleList(map(linear, numbered(fusion, "align")))
        self.attention = transformer_layer(fusion["cross_attention"], size.heads, size.dropout)
        self.classifier, self.dropout = linear(fusion["classifier"]), nn.Dropout(size.dropout)

    def forward(self, clips: Clips, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns a batch's training loss and its logits."""
        most_clips = 1 + max(place for members in clips.values() for _, place, _, _ in members)
        shape, device = (len(labels), 3, most_clips), labels.device
        tokens, task = torch.zeros(*shape, self.kinds.shape[1], device=device), torch.full(shape, -1, device=device)
        groups = []
        for index, extractor in enumerate(self.face):
            groups.append((0, extractor, [clip for clip in clips["face"] if clip[2] == index]))
        for modality, extractor, members in [*groups, (1, self.audio, clips["audio"]), (2, self.text, clips["text"])]:
            if members:
                examples, places, tasks, frames = map(list, zip(*members, strict=True))
                tokens[examples, modality, places] = extractor(frames).float()
                task[examples, modality, places] = torch.tensor(tasks, device=device)

        def pool(x: torch.Tensor) -> torch.Tensor:
            member = task[:, :, None] == torch.arange(len(self.tasks), device=device)[:, None]
            return masked_mean(masked_mean(x[:, :, None], member), member.any(-1))

        face, audio, text = (align(pooled) for align, pooled in zip(self.align, pool(tokens).unbind(1), strict=True))
        x = (tokens + 0.1 * (self.tasks[task] + self.kinds[:, None])).flatten(1, 2)
        kind = torch.arange(3, device=device).repeat_interleave(shape[2])
        x = self.attention(x, kind[:, None] == kind, (task < 0).flatten(1))
        logits = self.classifier(self.dropout(pool(x.view_as(tokens)).flatten(1)))
        aligned = info_nce(face, audio, self.temperature) + info_nce(text, audio, self.temperature)
        return functional.cross_entropy(logits, labels) + aligned, logits
