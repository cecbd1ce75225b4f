"""The GAT over the task correlation graph (MTSP, section 3.2.4)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from mtsp_jax.config import GraphConfig
from mtsp_jax.model.edges import Edges
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import dense, layer_norm

LEAKY_SLOPE = 0.2


class GraphLayer(nn.Module):
    """One GAT layer (Velickovic et al., 2018) with a residual connection and LayerNorm.

    It returns the new nodes and each edge's attention, averaged over heads.
    """

    config: GraphConfig

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, key: Key
    ) -> tuple[Float[Array, "items batch width"], Float[Array, "edges batch"]]:
        nodes: Float[Array, "items batch width"] = jnp.asarray(graph.nodes)
        heads, depth = self.config.heads, self.config.width // self.config.heads
        project = dense(self.config.width, "project", bias=None)
        to_sender = self.param("sender_kernel", initializers.fan_in(), (depth, heads)).T[None, None]
        to_receiver = self.param("receiver_kernel", initializers.fan_in(), (depth, heads)).T[None, None]

        def query(nodes: Array) -> Float[Array, "items batch heads depth"]:
            return project(nodes).reshape(*nodes.shape[:2], heads, depth)

        def logit(sent: Array, received: Array, log_weight: Array) -> Float[Array, "edges batch heads 1"]:
            score = (sent * to_sender + received * to_receiver).sum(-1, keepdims=True)
            return jax.nn.leaky_relu(score, LEAKY_SLOPE) + log_weight[:, None, None, None]

        def update(messages: Array) -> Float[Array, "items batch width"]:
            return jax.nn.elu(messages.reshape(nodes.shape))

        change = jnp.asarray(jraph.GAT(query, logit, update)(graph).nodes)
        # jraph does not return its attention, so it is computed again. The compiler merges the two computations, or
        # drops this one if it is unused.
        logits = logit(query(nodes)[graph.senders], query(nodes)[graph.receivers], jnp.asarray(graph.edges))
        attention = jraph.segment_softmax(logits, jnp.asarray(graph.receivers), len(nodes)).mean((2, 3))
        change = Dropout(self.config.dropout)(change, key)
        return layer_norm("norm", jnp.float32)(nodes + change), attention


class TaskGraph(nn.Module):
    """Computes the item representations T = GAT(E, z, G).

    Each node starts as the sum of projections of its item's embedding and of the interview's summary, which may differ
    by item. The module returns the nodes, the last layer's attention, and the edge weights within and between clusters.
    """

    config: GraphConfig
    edges: Edges

    @nn.compact
    def __call__(
        self, summary: Float[Array, "batch #items summary"], key: Key
    ) -> tuple[Float[Array, "batch items width"], Float[Array, "batch edges"], Float[Array, "2"]]:
        config, items = self.config, self.edges.items
        embedding = self.param("embedding", initializers.normal, (items, config.embedding))
        nodes = dense(config.width, "from_items")(embedding)[:, None]
        nodes += dense(config.width, "from_summary")(summary).swapaxes(0, 1)

        # The two edge weights are learned as changes to their logarithms, so that they stay positive.
        start = np.log([config.intra_weight, config.inter_weight]).astype(np.float32)
        log_weights = start + self.param("log_weight_change", initializers.zeros, (2,))
        graph = jraph.GraphsTuple(
            nodes=nodes,
            edges=jnp.pad(log_weights, (1, 0))[np.array(self.edges.kinds)],
            senders=jnp.array(self.edges.senders),
            receivers=jnp.array(self.edges.receivers),
            globals=None,
            n_node=jnp.array([items]),
            n_edge=jnp.array([len(self.edges.kinds)]),
        )
        for index in range(config.layers):
            nodes, attention = GraphLayer(config, name=f"layer_{index}")(graph._replace(nodes=nodes), key)
        return nodes.swapaxes(0, 1), attention.T, jnp.exp(log_weights)
