"""The modality interaction and fusion module, and the classifier (PMLF, section 4.3)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pmlf_jax.config import BackboneSize
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key
from psych_core.nn.layers import TransformerLayer, dense, masked_mean

_EMBEDDING_SCALE = 0.1  # This is small so that, at the start, a token's content outweighs its task.


class Fused(NamedTuple):
    """The outputs of the fusion module.

    Attributes:
        logits: The classifier's output.
        features: The classifier's input.
        aligned: A projection of each modality's mean token before cross-attention, for the contrastive losses.
    """

    logits: Float[Array, "*examples classes"]
    features: Float[Array, "*examples features"]
    aligned: Float[Array, "*examples modalities width"]


def mean_of_tasks(
    tokens: Float[Array, "examples modalities clips width"],
    present: Bool[Array, "examples modalities clips"],
    task: Int[Array, "examples clips"],
    tasks: int,
) -> Float[Array, "examples modalities width"]:
    """Averages each modality's tokens within each task, and then over the tasks that are present.

    In this way a task of 15 questions does not outweigh a task of one reading.
    """
    member = present[:, :, None] & (task[:, None, None] == jnp.arange(tasks)[None, None, :, None])
    by_task = member.astype(tokens.dtype) @ tokens / jnp.maximum(member.sum(-1, keepdims=True), 1)
    return masked_mean(by_task, member.any(-1))


class Fusion(nn.Module):
    """Fuses the modalities by cross-attention, pools their tokens, and classifies the result.

    Each clip's token attends to the tokens of the other modalities, or to those of its own if no other is present. When
    `cross_attention` is false, the classifier gets the pooled tokens from before the attention.
    """

    size: BackboneSize
    tasks: int
    classes: int

    @nn.compact
    def __call__(
        self,
        tokens: Float[Array, "examples modalities clips width"],
        present: Bool[Array, "examples modalities clips"],
        task: Int[Array, "examples clips"],
        cross_attention: Bool[Array, ""],
        key: Key = None,
    ) -> Fused:
        size = self.size
        examples, modalities, clips, width = tokens.shape
        tokens = jnp.where(present[..., None], tokens, 0)
        pooled = mean_of_tasks(tokens, present, task, self.tasks)
        aligned = [dense(width, f"align_{index}")(pooled[:, index]) for index in range(modalities)]

        modality_embeddings = self.param("modality_embedding", initializers.normal, (modalities, width))
        task_embeddings = nn.Embed(self.tasks, width, embedding_init=initializers.normal, name="tasks")(task)
        embeddings = task_embeddings[:, None] + modality_embeddings[None, :, None]
        x = (tokens + _EMBEDDING_SCALE * embeddings).reshape(examples, -1, width)
        modality = np.repeat(np.arange(modalities), clips)
        keys = present.reshape(examples, 1, -1)
        others = keys & (modality[:, None] != modality[None])[None]
        mask = jnp.where(others.any(-1, keepdims=True), others, keys)
        x = TransformerLayer(size.heads, 4 * width, size.dropout, name="cross_attention")(x, x, mask, key)
        attended = mean_of_tasks(x.reshape(tokens.shape), present, task, self.tasks)

        features = jnp.where(cross_attention, attended, pooled).reshape(examples, -1)
        logits = dense(self.classes, "classifier")(Dropout(size.dropout)(features, key))
        return Fused(logits, features, jnp.stack(aligned, 1))
