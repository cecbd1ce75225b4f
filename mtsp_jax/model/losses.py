"""Eqs. 1 and 3 of MTSP, for each interview. Scores are fractions of each item's range."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from psych_core.data.scales.labels import Labels
from psych_core.data.scales.scale import Scale
from psych_core.errors import require_choice


def pair_weights(scores: Float[np.ndarray, "interviews items"], scale: Scale) -> Float[np.ndarray, "items items"]:
    """Gamma times w of Eq. 1, above the diagonal. w is the pair's correlation in `scores`, clipped to [0, 1]."""
    correlation = np.nan_to_num(pd.DataFrame(scores).corr().to_numpy()).clip(0, 1)
    weights = np.zeros(correlation.shape, np.float32)
    for first, second, gamma in scale.pairs_within_clusters():
        weights[first, second] += gamma * correlation[first, second]
    return weights


def listed_pair_weights(pairs: Sequence[str], scale: Scale) -> Float[np.ndarray, "items items"]:
    """The same, from entries such as `Sleep:Tired:0.7`."""
    weights = np.zeros((len(scale.items), len(scale.items)), np.float32)
    for pair in pairs:
        *names, weight = pair.split(":")
        for name in names:
            require_choice("loss.prior_pairs", name, scale.names)
        first, second = sorted(map(scale.names.index, names))
        weights[first, second] += float(weight)
    return weights


def prior_loss(
    predicted: Float[Array, "interviews items"], weights: Float[Array, "items items"]
) -> Float[Array, "interviews"]:
    """Pulls together the items of a cluster (Eq. 1)."""
    return (weights[None] * (predicted[:, :, None] - predicted[:, None, :]) ** 2).sum((1, 2))


def item_errors(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews items"]:
    """The squared error of each assessed item."""
    return jnp.where(labels.assessed, predicted - labels.items, 0) ** 2


def subscore_loss(
    predicted: Float[Array, "interviews items"], labels: Labels, weights: Float[Array, "items"], summed: bool = False
) -> Float[Array, "interviews"]:
    """The first term of Eq. 3: the items' errors, averaged or `summed` with their self-paced weights."""
    weights = weights[None] * labels.assessed
    total = (weights * item_errors(predicted, labels)).sum(1)
    return total if summed else total / jnp.maximum(weights.sum(1), 1e-12)


def total_loss(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews"]:
    """The squared error of the summed items."""
    return ((predicted * labels.total_weights).sum(1) - labels.total) ** 2
