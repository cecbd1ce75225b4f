"""MTSP: a Transformer over the turns, the task graph, and a head for each item (sections 3.2.3 to 3.2.5)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from mtsp_jax.config import GraphConfig, ModelConfig
from mtsp_jax.model.graph import Edges, TaskGraph
from psych_core.dropout import Key
from psych_core.layers import TransformerLayer, dense, segment_mean, sinusoids


class PackedTurns(NamedTuple):
    """Several interviews to a row. `segment` is a turn's slot in its row, or -1 for padding."""

    embedding: Float[Array, "rows turns features"]
    position: Int[Array, "rows turns"]
    segment: Int[Array, "rows turns"]


class DialogueEncoder(nn.Module):
    """z, the mean of the Transformer's outputs over each interview's turns."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, turns: PackedTurns, slots: int, key: Key) -> Float[Array, "rows slots width"]:
        config = self.config
        positions = jnp.asarray(sinusoids(turns.position.shape[1], config.width), self.dtype)
        x = dense(config.width, self.dtype, "project")(turns.embedding) + positions[turns.position]
        same_interview = turns.segment[:, :, None] == turns.segment[:, None, :]
        for index in range(config.layers):
            layer = TransformerLayer(
                config.heads, 4 * config.width, config.dropout, dtype=self.dtype, name=f"layer_{index}"
            )
            x = layer(x, x, same_interview, key)
        return segment_mean(x, turns.segment, slots)


class Fusion(nn.Module):
    """z_k, from z and the item's node t_k. With `graph` at 0 it holds z alone."""

    kind: str

    @nn.compact
    def __call__(
        self, summary: Float[Array, "batch 1 width"], nodes: Float[Array, "batch items nodes"], graph: Float[Array, ""]
    ) -> Float[Array, "batch items features"]:
        width = summary.shape[-1]
        task = nn.Dense(width, name="project")(nodes)
        if self.kind == "concat":
            return jnp.concatenate([jnp.broadcast_to(summary, task.shape), graph * task], -1)
        if self.kind == "add":
            return summary + graph * task
        from_summary = nn.Dense(width, name="gate_summary")(summary)
        gate = jax.nn.sigmoid(from_summary + nn.Dense(width, use_bias=False, name="gate_task")(task))
        return summary + graph * gate * (task - summary)


class Mtsp(nn.Module):
    """Predicts each item as a fraction of its range."""

    config: ModelConfig
    graph_config: GraphConfig
    edges: Edges
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, turns: PackedTurns, slots: int, graph: Float[Array, ""], key: Key = None
    ) -> tuple[dict[str, Float[Array, "rows slots _"]], dict[str, Array]]:
        pooled = DialogueEncoder(self.config, self.dtype, name="dialogue")(turns, slots, key)
        summary = pooled.reshape(-1, 1, self.config.width)
        nodes, attention, edge_weights = TaskGraph(self.graph_config, self.edges, name="graph")(summary, key)
        features = Fusion(self.config.fusion, name="fusion")(summary, nodes, graph)

        items, width = features.shape[1:]
        kernel = self.param("head_kernel", nn.initializers.lecun_normal(), (width, items))
        bias = self.param("head_bias", nn.initializers.zeros, (items,))
        fraction = jax.nn.sigmoid((features * kernel.T[None]).sum(-1) + bias[None])
        outputs = {"fraction": fraction, "features": features.mean(1), "attention": attention}
        return {name: value.reshape(-1, slots, value.shape[-1]) for name, value in outputs.items()}, {
            "edge_weights": edge_weights
        }
