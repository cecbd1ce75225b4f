"""The task graph and the fusion as the MTSP authors' released code computes them: `graph.form=dense`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mtsp_jax.config import GraphConfig
from mtsp_jax.model.edges import Edges
from mtsp_jax.model.graph import LEAKY_SLOPE
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import dense, layer_norm


def _linear(features: int, name: str, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
    return dense(features, name, bias=initializers.random_bias(x.shape[-1]))(x)


class DenseGraphLayer(nn.Module):
    """A GAT layer over every pair of items, which returns the new nodes and the attention averaged over heads.

    Each head has the full width, and a projection joins the heads. An edge's weight multiplies its logit, so a pair
    without an edge has the logit 0 and gets attention too.
    """

    config: GraphConfig

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "batch items width"], weights: Float[Array, "items items"], key: Key
    ) -> tuple[Float[Array, "batch items width"], Float[Array, "batch items items"]]:
        heads, width = self.config.heads, self.config.width
        projected = dense(heads * width, "project", bias=None)(nodes).reshape(*nodes.shape[:2], heads, width)

        def score(name: str) -> Float[Array, "batch heads items"]:
            kernel = self.param(name, initializers.xavier(2 * width, 1), (width, heads))
            return jnp.einsum("bihw,wh->bhi", projected, kernel)

        logits = score("receiver_kernel")[..., None] + score("sender_kernel")[..., None, :]
        attention = jax.nn.softmax(jax.nn.leaky_relu(logits, LEAKY_SLOPE) * weights[None, None])
        messages = jnp.einsum("bhij,bjhw->bihw", Dropout(self.config.dropout)(attention, key), projected)
        change = _linear(width, "join", jax.nn.elu(messages).reshape(*nodes.shape[:2], -1))
        return Dropout(self.config.dropout)(layer_norm("norm", jnp.float32)(nodes + change), key), attention.mean(1)


class DenseTaskGraph(nn.Module):
    """The task graph as the authors' code computes it, with attention between every pair of items.

    Like `TaskGraph`, it returns the item nodes, the attention along the graph's real edges, and the two edge weights.
    """

    config: GraphConfig
    edges: Edges

    @nn.compact
    def __call__(
        self, summary: Float[Array, "batch 1 summary"], key: Key
    ) -> tuple[Float[Array, "batch items width"], Float[Array, "batch edges"], Float[Array, "2"]]:
        config, items = self.config, self.edges.items
        embedding = self.param("embedding", initializers.xavier(config.embedding, items), (items, config.embedding))
        nodes = _linear(config.width, "from_items", embedding)[None] + _linear(config.width, "from_summary", summary)

        start = np.array([config.intra_weight, config.inter_weight], np.float32)
        edge_weights = jnp.add(start, self.param("weight_change", initializers.zeros, (2,)))
        by_kind = jnp.pad(edge_weights, (1, 0), constant_values=1)
        receivers, senders = np.array(self.edges.receivers), np.array(self.edges.senders)
        weights = jnp.zeros((items, items)).at[receivers, senders].set(by_kind[np.array(self.edges.kinds)])
        for index in range(config.layers):
            nodes, attention = DenseGraphLayer(config, name=f"layer_{index}")(nodes, weights, key)
        return nodes, attention[:, receivers, senders], edge_weights


class ItemGate(nn.Module):
    """Fuses the interview summary z with each item's node into z_k, with a separate gate and projection per item.

    If `graph` is 0, the result is z.
    """

    @nn.compact
    def __call__(
        self,
        summary: Float[Array, "batch 1 width"],
        nodes: Float[Array, "batch items nodes"],
        graph: Float[Array, ""] | float,
    ) -> Float[Array, "batch items width"]:
        batch, items, _ = nodes.shape
        width = summary.shape[-1]

        def by_item(name: str, x: Array) -> Array:
            start = initializers.uniform(x.shape[-1] ** -0.5)
            kernel = self.param(f"{name}_kernel", start, (items, x.shape[-1], width))
            return jnp.einsum("bik,ikw->biw", x, kernel) + self.param(f"{name}_bias", start, (items, width))[None]

        both = jnp.concatenate([jnp.broadcast_to(summary, (batch, items, width)), nodes], -1)
        keep = jax.nn.sigmoid(by_item("gate", both))
        return summary + graph * (1 - keep) * (by_item("project", nodes) - summary)
