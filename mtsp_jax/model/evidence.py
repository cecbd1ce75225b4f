"""The network of the variant `evidence`, which corrects a ridge regression's scores and starts as the identity."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mtsp_jax.config import EvidenceConfig, GraphConfig
from mtsp_jax.model.edges import Edges
from mtsp_jax.model.graph import TaskGraph
from mtsp_jax.model.network import PackedTurns, Scored
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import dense

_WIDTH = 32
_DROPOUT = 0.3
# What is learned from the attended turns is scaled down, since it overfits a small corpus far sooner than the gains.
_SHRINKAGE = 0.02


def rescaled(deviation: Float[Any, "*rows items"], gains: Float[Any, "2"]) -> Float[Any, "*rows items"]:
    """Returns the change that two learned gains make to each item's score.

    `deviation` is each score minus its training mean. The first gain multiplies the item's deviation, and the second
    multiplies the mean deviation of all items.
    """
    item_gain, shared_gain = gains
    return item_gain * deviation + shared_gain * deviation.mean(-1, keepdims=True)


class Correction(nn.Module):
    """Corrects `start`, the ridge regression's item scores.

    It rescales each item's deviation from the training `mean`, adds a share of the mean deviation of all items, and
    adds a term from the turns that the item's query attends to.
    """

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
