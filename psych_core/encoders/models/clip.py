"""CLIP's text tower (Radford et al., 2021)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from psych_core.encoders.models.tokens import PackedTokens, TextModel
from psych_core.encoders.models.weights import Arrays, in_each_layer, sizes, tree, without_prefix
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


class ClipShape(NamedTuple):
    """The sizes of CLIP's text tower.

    The defaults are those of ViT-B, which `config.json` may leave out. A `projection_dim` of 0 means no projection.
    """

    vocab_size: int = 49_408
    hidden_size: int = 512
    num_hidden_layers: int = 12
    num_attention_heads: int = 8
    intermediate_size: int = 2048
    max_position_embeddings: int = 77
    layer_norm_eps: float = 1e-5
    hidden_act: str = "quick_gelu"
    projection_dim: int = 512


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


def shape_of(config: dict[str, Any]) -> ClipShape | None:
    """Returns the sizes of CLIP's text tower, or None if its activation is not supported.

    `config` may be that of a whole CLIP, or of a text tower that was saved by itself.
    """
    is_projected = "text_config" in config or "CLIPTextModelWithProjection" in config.get("architectures", ())
    tower = config.get("text_config", config) | (config.get("text_config_dict") or {})
    shape = sizes(ClipShape, tower | {"projection_dim": config.get("projection_dim") if is_projected else 0})
    return shape if shape.hidden_act in _ACTIVATIONS else None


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
