"""PMLF's contrastive loss (Eq. 1) and classification loss (Eq. 2)."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int


def cosine_similarities(first: Float[Array, "a width"], second: Float[Array, "b width"]) -> Float[Array, "a b"]:
    """Returns the cosine similarity of each row of `first` with each row of `second`.

    A zero vector has a similarity of zero, and a finite gradient.
    """
    first, second = (x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12) for x in (first, second))
    return first @ second.T


def contrastive_loss(
    first: Float[Array, "pairs width"],
    second: Float[Array, "pairs width"],
    paired: Bool[Array, "pairs"],
    temperature: float,
    form: str = "symmetric",
    identity: Int[Array, "pairs"] | None = None,
) -> Float[Array, ""]:
    """Returns the contrastive loss (Eq. 1), which draws each row of `first` towards the same row of `second`.

    A row without a negative is left out of the mean, so the loss is zero if no row has one.

    Args:
        first: One side of each pair.
        second: The other side.
        paired: The rows that have both sides. The others are ignored.
        temperature: The divisor of the cosine similarities.
        form: `symmetric` is InfoNCE in both directions. `printed` goes only from `first` to `second`, and leaves the
            positive out of the denominator.
        identity: Rows with the same value here are not each other's negatives. By default, all rows differ.
    """
    logits = cosine_similarities(first, second) / temperature
    identity = jnp.arange(len(logits)) if identity is None else identity
    negative = paired[:, None] & paired[None] & (identity[:, None] != identity[None])
    counted = negative.any(1)
    with_positive = (form == "symmetric") | ~counted
    masked = jnp.where(negative | (jnp.eye(len(logits), dtype=bool) & with_positive[:, None]), logits, -1e9)
    denominator = jax.nn.logsumexp(masked, 1)
    if form == "symmetric":
        denominator = (denominator + jax.nn.logsumexp(masked, 0)) / 2
    return jnp.where(counted, denominator - logits.diagonal(), 0).sum() / jnp.maximum(counted.sum(), 1)


def classification_loss(
    logits: Float[Array, "examples classes"],
    labels: Float[Array, "examples classes"],
    class_weights: Float[Array, "classes"],
    multi_label: bool,
) -> Float[Array, ""]:
    """Returns the class-weighted mean cross-entropy (Eq. 2), or with `multi_label` a sigmoid loss for each class.

    A row without a label is padding. Under a softmax, several labels share the row's probability equally.
    """
    share = labels / jnp.maximum(labels.sum(1, keepdims=True), 1)
    weight = (share * class_weights[None]).sum(1)
    if multi_label:
        row_losses = optax.sigmoid_binary_cross_entropy(logits, labels).sum(1)
    else:
        row_losses = -(share * jax.nn.log_softmax(logits)).sum(1)
    return (weight * row_losses).sum() / jnp.maximum(weight.sum(), 1e-12)
