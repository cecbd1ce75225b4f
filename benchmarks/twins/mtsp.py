"""MTSP in PyTorch, with a dense attention matrix for the graph."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.twins.layers import Tree, linear, masked_mean, norm, numbered, parameter, positions, transformer_layer
from mtsp_jax.config import Config
from mtsp_jax.model.edges import Edges


class GraphLayer(nn.Module):
    """One graph attention (GAT) layer, with a residual connection and a LayerNorm."""

    def __init__(self, params: Tree, dropout: float) -> None:
        super().__init__()
        self.project, self.norm, self.dropout = linear(params["project"]), norm(params["norm"]), nn.Dropout(dropout)
        self.sender, self.receiver = parameter(params["sender_kernel"].T), parameter(params["receiver_kernel"].T)

    def forward(self, nodes: torch.Tensor, log_weights: torch.Tensor) -> torch.Tensor:
        h = self.project(nodes).unflatten(-1, self.sender.shape).transpose(1, 2)
        sent, received = ((h * side[:, None]).sum(-1) for side in (self.sender, self.receiver))
        logits = functional.leaky_relu(received[..., None] + sent[..., None, :], 0.2) + log_weights
        return self.norm(nodes + self.dropout(functional.elu((logits.softmax(-1) @ h).transpose(1, 2).flatten(2))))


class Mtsp(nn.Module):
    """MTSP's network in PyTorch, built from Flax parameters. Without `graph`, the graph layers are not run."""

    def __init__(self, params: Tree, config: Config, edges: Edges, graph: bool = True) -> None:
        super().__init__()
        dialogue, tasks, model = params["dialogue"], params["graph"], config.model
        self.kind, self.graph, self.project = model.fusion, graph, linear(dialogue["project"])
        self.layers = nn.ModuleList(
            transformer_layer(p, model.heads, model.dropout) for p in numbered(dialogue, "layer")
        )
        self.items, self.from_items = parameter(tasks["embedding"]), linear(tasks["from_items"])
        self.from_summary = linear(tasks["from_summary"])
        start = np.log([config.graph.intra_weight, config.graph.inter_weight], dtype=np.float32)
        self.log_weights = parameter(start + tasks["log_weight_change"])
        self.graph_layers = nn.ModuleList(GraphLayer(p, config.graph.dropout) for p in numbered(tasks, "layer"))
        self.fusion = nn.ModuleDict({name: linear(p) for name, p in params["fusion"].items()})
        self.head, self.bias = parameter(params["head_kernel"].T), parameter(params["head_bias"])
        kinds = torch.full((edges.items, edges.items), 3)
        kinds[list(edges.receivers), list(edges.senders)] = torch.tensor(edges.kinds)
        self.register_buffer("kinds", kinds)

    def encode(self, turns: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Encodes a padded batch of turn embeddings into each interview's summary, the paper's z."""
        x = self.project(turns)
        x = x + positions(x)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=~mask)
        return masked_mean(x, mask)

    def forward(self, summary: torch.Tensor) -> torch.Tensor:
        """Predicts each item's fraction of its range from the interviews' summaries."""
        z = summary[:, None].expand(-1, len(self.items), -1)
        if self.graph:
            nodes = self.from_items(self.items) + self.from_summary(summary)[:, None]
            by_kind = functional.pad(functional.pad(self.log_weights, (1, 0)), (0, 1), value=-torch.inf)
            for layer in self.graph_layers:
                nodes = layer(nodes, by_kind[self.kinds])
            task = self.fusion["project"](nodes)
            if self.kind == "gate":
                gate = torch.sigmoid(self.fusion["gate_summary"](summary)[:, None] + self.fusion["gate_task"](task))
                z = gate * task + (1 - gate) * z
            else:
                z = z + task if self.kind == "add" else torch.cat([z, task], -1)
        return torch.sigmoid((z * self.head[:, : z.shape[-1]]).sum(-1) + self.bias)


def loss(
    predicted: torch.Tensor, target: torch.Tensor, weights: torch.Tensor, pairs: torch.Tensor, by_item: bool = True
) -> torch.Tensor:
    """Returns MTSP's loss (Eq. 3), for items that have equal ranges.

    `weights` are the items' weights, and `pairs` combines beta, gamma and w into a weight for each pair of items.
    Without `by_item`, only the error of the total is fitted.
    """
    fit = (predicted - target).square() @ weights / weights.sum() if by_item else (predicted - target).mean(1).square()
    return (fit + (pairs * (predicted[:, :, None] - predicted[:, None]).square()).sum((1, 2))).mean()
