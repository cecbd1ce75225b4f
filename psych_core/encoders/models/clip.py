"""CLIP's text tower (Radford et al., 2021)."""

from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from psych_core.encoders.models.tokens import PackedTokens, TextModel
from psych_core.encoders.models.weights import Arrays, in_each_layer, tree, without_prefix
from psych_core.encoders.shapes import ClipShape
from psych_core.nn.layers import PreNormLayer, dense, gelu, layer_norm

_LAYER = {
    "attention/query": "self_attn.q_proj",
    "attention/key": "self_attn.k_proj",
    "attention/value": "self_attn.v_proj",
    "attention/output": "self_attn.out_proj",
    "attention_norm": "layer_norm1",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    "output_norm": "layer_norm2",
}
_ACTIVATIONS = {"gelu": gelu, "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x)}


class ClipText(TextModel):
    """Embeds each packed text with causal pre-norm layers, and projects it into the space shared with images."""

    @nn.compact
    def __call__(self, packed: PackedTokens) -> Float[Array, "rows slots width"]:
        shape = self.shape
        x = nn.Embed(shape.vocab_size, shape.hidden_size, name="words")(packed.token)
        x += nn.Embed(shape.max_position_embeddings, shape.hidden_size, name="positions")(packed.position)
        mask = packed.earlier_in_text()
        layer = shape.num_attention_heads, shape.intermediate_size, _ACTIVATIONS[shape.hidden_act], shape.layer_norm_eps
        for index in range(shape.num_hidden_layers):
            x = PreNormLayer(*layer, self.dtype, name=f"layer_{index}")(x, mask)
        pooled = self.pooled(layer_norm("final_norm", self.dtype, shape.layer_norm_eps)(x), packed)
        return dense(shape.projection_dim, "projection", bias=None)(pooled) if shape.projection_dim else pooled


def params_of(shape: ClipShape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `ClipText`."""
    stored = without_prefix(arrays, "text_model.")
    modules = in_each_layer(_LAYER, "encoder.layers", shape.num_hidden_layers) | {"final_norm": "final_layer_norm"}
    if shape.projection_dim:
        modules["projection"] = "text_projection"
    tables = {
        "words/embedding": stored["embeddings.token_embedding.weight"],
        "positions/embedding": stored["embeddings.position_embedding.weight"],
    }
    return tree(stored, modules, tables)
