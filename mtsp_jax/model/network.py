"""MTSP: a Transformer over the turns, the task graph, and a head for each item (sections 3.2.3 to 3.2.5)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from mtsp_jax.config import GraphConfig, ModelConfig
from mtsp_jax.model.dense_graph import DenseTaskGraph, ItemGate
from mtsp_jax.model.edges import Edges
from mtsp_jax.model.graph import TaskGraph
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import TransformerLayer, dense, segment_mean, sinusoids

_HEAD_START = 0.1  # Small head weights start every prediction near its bias.


class PackedTurns(NamedTuple):
    """The embedded turns of a batch, with several interviews packed into each row.

    Attributes:
        embedding: The vector of each turn.
        position: The index of each turn within its interview.
        segment: The slot that the turn's interview has in its row, or -1 for padding.
    """

    embedding: Float[Array, "rows turns features"]
    position: Int[Array, "rows turns"]
    segment: Int[Array, "rows turns"]

    @classmethod
    def padded(cls, embedding: Float[Any, "rows turns features"], mask: Bool[Any, "rows turns"]) -> "PackedTurns":
        """Builds a batch with one interview in each row. Its turns must come first, and be true in `mask`."""
        position = jnp.broadcast_to(jnp.arange(mask.shape[1]), mask.shape)
        return cls(jnp.asarray(embedding), position, jnp.where(mask, 0, -1))


class Scored(NamedTuple):
    """A network's outputs for each interview.

    Attributes:
        fraction: Each item's predicted score, as a fraction of its range.
        features: The representation of the interview that the report plots.
        attention: The attention along each edge of the task graph, or None without a graph.
        edge_weights: The weights of edges within and between clusters, or None without a graph.
    """

    fraction: Float[Any, "*interviews items"]
    features: Float[Any, "*interviews features"]
    attention: Float[Any, "*interviews edges"] | None = None
    edge_weights: Float[Any, "2"] | None = None


class DialogueEncoder(nn.Module):
    """Computes the interview summary z, which is the mean of a Transformer's outputs over the interview's turns."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, turns: PackedTurns, slots: int, key: Key) -> Float[Array, "rows slots width"]:
        config = self.config
        positions = jnp.asarray(sinusoids(turns.position.shape[1], config.width), self.dtype)
        as_pytorch = config.start == "pytorch"
        bias = initializers.random_bias(turns.embedding.shape[-1]) if as_pytorch else initializers.zeros
        x = dense(config.width, "project", self.dtype, bias=bias)(turns.embedding) + positions[turns.position]
        same_interview = turns.segment[:, :, None] == turns.segment[:, None, :]
        for index in range(config.layers):
            layer = TransformerLayer(
                config.heads,
                4 * config.width,
                config.dropout,
                dtype=self.dtype,
                as_pytorch=as_pytorch,
                name=f"layer_{index}",
            )
            x = layer(x, x, same_interview, key)
        return segment_mean(x, turns.segment, slots)


class Fusion(nn.Module):
    """Fuses the interview summary z with each item's node t_k into z_k, by a gate, a sum or concatenation.

    If `graph` is 0, the result depends on z alone.
    """

    kind: str

    @nn.compact
    def __call__(
        self,
        summary: Float[Array, "batch 1 width"],
        nodes: Float[Array, "batch items nodes"],
        graph: Float[Array, ""] | float,
    ) -> Float[Array, "batch items features"]:
        width = summary.shape[-1]
        task = dense(width, "project")(nodes)
        if self.kind == "concat":
            return jnp.concatenate([jnp.broadcast_to(summary, task.shape), graph * task], -1)
        if self.kind == "add":
            return summary + graph * task
        from_summary = dense(width, "gate_summary")(summary)
        gate = jax.nn.sigmoid(from_summary + dense(width, "gate_task", bias=None)(task))
        return summary + graph * gate * (task - summary)


class Mtsp(nn.Module):
    """The MTSP network, which predicts each item's score as a fraction of its range.

    Example:
        model = Mtsp(ModelConfig(), GraphConfig(), task_edges(load_scale("phq8")))
        turns = PackedTurns.padded(embeddings, mask)
        model.apply(model.init(jax.random.key(0), turns), turns).fraction
    """

    config: ModelConfig
    graph_config: GraphConfig
    edges: Edges
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, turns: PackedTurns, slots: int = 1, graph: Float[Array, ""] | float = 1.0, key: Key = None
    ) -> Scored:
        """Scores a batch of interviews.

        Args:
            turns: The embedded turns.
            slots: The largest number of interviews in a row.
            graph: 1 to use the task graph, or 0 to switch it off.
            key: The random key for dropout, or None for no dropout.
        """
        config = self.config
        pooled = DialogueEncoder(config, self.dtype, name="dialogue")(turns, slots, key)
        summary = Dropout(config.head_dropout)(pooled.reshape(-1, 1, config.width), key)
        graph_module = DenseTaskGraph if self.graph_config.form == "dense" else TaskGraph
        nodes, attention, edge_weights = graph_module(self.graph_config, self.edges, name="graph")(summary, key)
        fusion = ItemGate(name="fusion") if config.fusion == "item_gate" else Fusion(config.fusion, name="fusion")
        features = fusion(summary, nodes, graph)
        if config.head_dropout:  # Without the graph the features are z, which has had its dropout.
            features = jnp.where(graph, Dropout(config.head_dropout)(features, key), features)
        fraction = self._heads(features)

        def by_slot(values: Array) -> Array:
            return values.reshape(-1, slots, values.shape[-1])

        return Scored(by_slot(fraction), by_slot(features.mean(1)), by_slot(attention), edge_weights)

    def _heads(self, features: Float[Array, "batch items width"]) -> Float[Array, "batch items"]:
        """Applies each item's linear head, and maps its output to a fraction between 0 and 1."""
        items, width = features.shape[1:]
        as_pytorch = self.config.start == "pytorch"
        kernel = self.param("head_kernel", initializers.fan_in(1.0 if as_pytorch else _HEAD_START), (width, items))
        bias = self.param("head_bias", initializers.random_bias(width) if as_pytorch else initializers.zeros, (items,))
        output = (features * kernel.T[None]).sum(-1) + bias[None]
        return output.clip(0, 1) if self.config.output == "clamp" else jax.nn.sigmoid(output)
