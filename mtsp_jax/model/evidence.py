"""The network that corrects the closed-form start. It begins as the identity."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mtsp_jax.config import EvidenceConfig, GraphConfig
from mtsp_jax.model.graph import Edges, TaskGraph
from mtsp_jax.model.network import PackedTurns, Scored
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import dense

_WIDTH = 32
_DROPOUT = 0.3
_SHRINKAGE = 0.02  # The attended turns can overfit a small corpus far sooner than the two gains can.


def rescaled(deviation: Float[Any, "*rows items"], gains: Float[Any, "2"]) -> Float[Any, "*rows items"]:
    """What the two gains add: some of an item's own deviation, and some of all items' mean deviation."""
    own, shared = gains
    return own * deviation + shared * deviation.mean(-1, keepdims=True)


class Correction(nn.Module):
    """Rescales the start, shares the items' mean among them, and adds what learned attention finds."""

    config: EvidenceConfig
    edges: Edges

    @nn.compact
    def __call__(
        self,
        turns: PackedTurns,
        queries: Float[Array | np.ndarray, "items features"],
        start: Float[Array, "rows slots items"],
        mean: Float[Array, "items"],
        key: Key = None,
    ) -> Scored:
        rows, slots, items = start.shape
        queries = queries + self.param("query_change", initializers.zeros, queries.shape) * _SHRINKAGE
        similarity = jnp.einsum("rtf,kf->rkt", turns.embedding, queries) / self.config.temperature
        member = turns.segment[:, None] == jnp.arange(slots)[None, :, None]
        weights = jax.nn.softmax(jnp.where(member[:, :, None], similarity[:, None], -1e30))

        projected = dense(2 * _WIDTH, "values")(turns.embedding * queries.shape[1] ** 0.5)
        asked, answered = jnp.split(projected, 2, -1)
        continues = jnp.pad(turns.segment[:, 1:] == turns.segment[:, :-1], ((0, 0), (0, 1)))
        values = asked + jnp.roll(answered, -1, 1) * continues[..., None]
        nodes = Dropout(_DROPOUT)(jnp.einsum("rskt,rtd->rskd", weights, values).reshape(-1, items, _WIDTH), key)

        deviation = start - mean[None, None]
        attention = edge_weights = None
        if self.config.graph:
            graph = TaskGraph(GraphConfig(embedding=_WIDTH, width=_WIDTH, layers=1), self.edges, name="graph")
            inputs = jnp.concatenate([nodes, deviation.reshape(-1, items, 1)], -1)
            nodes, attention, edge_weights = graph(inputs, key)
            attention = attention.reshape(rows, slots, -1)
        head = self.param("head_change", initializers.zeros, (items, _WIDTH))
        change = rescaled(deviation, self.param("gain_change", initializers.zeros, (2,)))
        change += _SHRINKAGE * (nodes * head[None]).sum(-1).reshape(start.shape)
        return Scored(start + change, deviation + change, attention, edge_weights)
