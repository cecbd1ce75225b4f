"""BERT (Devlin et al., 2019), and RoBERTa, XLM-R and MPNet (Song et al., 2020), which differ only in positions."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from psych_core.encoders.models.tokens import PackedTokens, TextModel
from psych_core.encoders.models.weights import Arrays, in_each_layer, tree, without_prefix
from psych_core.encoders.shapes import BertShape
from psych_core.nn.layers import TransformerLayer, gelu, layer_norm

_LAYER = {
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_MPNET_LAYER = _LAYER | {
    **{f"attention/{name}": f"attention.attn.{name[0]}" for name in ("query", "key", "value", "output")},
    "attention_norm": "attention.LayerNorm",
}
_FARTHEST = 128  # MPNet has one bucket for every distance from here on.


class Bert(TextModel):
    """Embeds each packed text with post-norm Transformer layers that attend to the whole text."""

    @nn.compact
    def __call__(self, packed: PackedTokens) -> Float[Array, "rows slots width"]:
        shape = self.shape
        x = nn.Embed(shape.vocab_size, shape.hidden_size, name="words")(packed.token)
        x += nn.Embed(shape.max_position_embeddings, shape.hidden_size, name="positions")(packed.position)
        x = layer_norm("embedding_norm", self.dtype, shape.layer_norm_eps)(x)
        bias = None
        buckets = shape.relative_attention_num_buckets
        if buckets:
            table = nn.Embed(buckets, shape.num_attention_heads, name="distances")
            bias = table(distance_buckets(x.shape[1], buckets)).transpose(2, 0, 1)[None]

        *layers, last = (
            TransformerLayer(
                shape.num_attention_heads,
                shape.intermediate_size,
                activation=gelu,
                epsilon=shape.layer_norm_eps,
                dtype=self.dtype,
                name=f"layer_{index}",
            )
            for index in range(shape.num_hidden_layers)
        )
        same_text = packed.same_text()
        for layer in layers:
            x = layer(x, x, same_text, segment=packed.segment, bias=bias)
        if self.pooling != "cls" or bias is not None:
            return self.pooled(last(x, x, same_text, segment=packed.segment, bias=bias), packed)
        # Only [CLS] is read, so the last layer skips every other query.
        first = packed.first[:, :, None] + self.skipped
        queries, mask = jnp.take_along_axis(x, first, 1), jnp.take_along_axis(same_text, first, 1)
        return last(queries, x, mask).astype(jnp.float32)


def distance_buckets(tokens: int, buckets: int) -> Int[np.ndarray, "tokens tokens"]:
    """Returns MPNet's relative position bucket for each pair of tokens.

    Each direction gets half of the buckets. Near distances have one each, and far ones share them on a logarithmic
    scale.
    """
    ahead = np.arange(tokens)[None] - np.arange(tokens)[:, None]
    distance, near = np.abs(ahead), buckets // 4
    far = near + (np.log2(distance.clip(near) / near) / np.log2(_FARTHEST / near) * near).astype(int)
    return np.where(distance < near, distance, far.clip(max=2 * near - 1)) + 2 * near * (ahead > 0)


def params_of(shape: BertShape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `Bert`.

    Google's checkpoints call LayerNorm's weight and bias `gamma` and `beta`.
    """
    stored = {
        name.replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for name, array in without_prefix(arrays, "bert.", "roberta.", "mpnet.").items()
    }
    positions = stored["embeddings.position_embeddings.weight"][-shape.max_position_embeddings :].astype(np.float32)
    others = {"words/embedding": stored["embeddings.word_embeddings.weight"], "positions/embedding": positions}
    if shape.relative_attention_num_buckets:
        layer = _MPNET_LAYER
        others["distances/embedding"] = stored["encoder.relative_attention_bias.weight"]
    else:
        layer = _LAYER
        # Every text is segment A, so that segment's embedding is added to the position embeddings once.
        others["positions/embedding"] += stored["embeddings.token_type_embeddings.weight"][0].astype(np.float32)
    modules = in_each_layer(layer, "encoder.layer", shape.num_hidden_layers)
    return tree(stored, modules | {"embedding_norm": "embeddings.LayerNorm"}, others)
