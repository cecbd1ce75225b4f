"""MTSP's losses (Eqs. 1 and 3), computed for each interview. Scores are fractions of each item's range."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from psych_core.data.scales.labels import Labels
from psych_core.data.scales.scale import Scale
from psych_core.errors import require_choice


def pair_weights(scores: Float[np.ndarray, "interviews items"], scale: Scale) -> Float[np.ndarray, "items items"]:
    """Returns the weight of each pair of items in Eq. 1, gamma times w, as an upper triangular matrix.

    Gamma is the weight of the pair's cluster, and w is the pair's correlation in `scores`, clipped to [0, 1].
    """
    correlation = np.nan_to_num(pd.DataFrame(scores).corr().to_numpy()).clip(0, 1)
    weights = np.zeros(correlation.shape, np.float32)
    for first, second, gamma in scale.pairs_within_clusters():
        weights[first, second] += gamma * correlation[first, second]
    return weights


def listed_pair_weights(pairs: Sequence[str], scale: Scale) -> Float[np.ndarray, "items items"]:
    """Returns the pair weights of Eq. 1 as an upper triangular matrix, from entries such as `Sleep:Tired:0.7`."""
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
    """Returns the weighted squared differences between predicted items, which pull a cluster together (Eq. 1)."""
    return (weights[None] * (predicted[:, :, None] - predicted[:, None, :]) ** 2).sum((1, 2))


def item_errors(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews items"]:
    """Returns the squared error of each item, or 0 where the item was not assessed."""
    return jnp.where(labels.assessed, predicted - labels.items, 0) ** 2


def subscore_loss(
    predicted: Float[Array, "interviews items"], labels: Labels, weights: Float[Array, "items"], summed: bool = False
) -> Float[Array, "interviews"]:
    """Returns the first term of Eq. 3: the mean of the items' squared errors under their self-paced weights.

    If `summed` is true, the weighted sum is not divided by the sum of the weights.
    """
    weights = weights[None] * labels.assessed
    total = (weights * item_errors(predicted, labels)).sum(1)
    return total if summed else total / jnp.maximum(weights.sum(1), 1e-12)


def total_loss(predicted: Float[Array, "interviews items"], labels: Labels) -> Float[Array, "interviews"]:
    """Returns the squared error of the total score, which is predicted as the sum of the items."""
    return ((predicted * labels.total_weights).sum(1) - labels.total) ** 2
