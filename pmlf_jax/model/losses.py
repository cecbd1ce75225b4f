"""PMLF's Eqs. 1 and 2."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int


def cosine_similarities(first: Float[Array, "a width"], second: Float[Array, "b width"]) -> Float[Array, "a b"]:
    """Zero, with a finite gradient, for a zero vector."""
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
    """Eq. 1, over the rows that are `paired`. Rows with the same `identity` are not each other's negatives.

    The `symmetric` form is InfoNCE in both directions. The `printed` one goes from `first` to `second` and leaves
    the positive out of the denominator. A row without a negative is left out, so the loss is zero without any.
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
    """Eq. 2, or a sigmoid loss for each class. A row without a label is padding.

    Under a softmax, several labels share the row's probability equally.
    """
    share = labels / jnp.maximum(labels.sum(1, keepdims=True), 1)
    weight = (share * class_weights[None]).sum(1)
    if multi_label:
        each = optax.sigmoid_binary_cross_entropy(logits, labels).sum(1)
    else:
        each = -(share * jax.nn.log_softmax(logits)).sum(1)
    return (weight * each).sum() / jnp.maximum(weight.sum(), 1e-12)
