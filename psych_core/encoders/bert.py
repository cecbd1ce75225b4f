"""BERT (Devlin et al., 2019) over packed rows, for inference."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from psych_core.layers import TransformerLayer, gelu, layer_norm, segment_mean

_LAYER_PARTS = {
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


class BertShape(NamedTuple):
    """A checkpoint's sizes, under the names that its `config.json` uses."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    layer_norm_eps: float = 1e-12


class PackedTokens(NamedTuple):
    """Several texts to a row. `segment` is a token's slot in its row, or -1 for padding."""

    token: Int[Array, "rows tokens"]
    position: Int[Array, "rows tokens"]
    segment: Int[Array, "rows tokens"]
    first: Int[Array, "rows slots"]


class Bert(nn.Module):
    """Returns one pooled vector for each slot of each row."""

    shape: BertShape
    pooling: str
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, packed: PackedTokens) -> Float[Array, "rows slots width"]:
        shape, slots = self.shape, packed.first.shape[1]
        x = nn.Embed(shape.vocab_size, shape.hidden_size, name="words")(packed.token)
        x += nn.Embed(shape.max_position_embeddings, shape.hidden_size, name="positions")(packed.position)
        x = layer_norm("embedding_norm", self.dtype, shape.layer_norm_eps)(x)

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
        same_text = packed.segment[:, :, None] == packed.segment[:, None, :]
        for layer in layers:
            x = layer(x, x, same_text, segment=packed.segment)
        if self.pooling == "mean":
            return segment_mean(last(x, x, same_text, segment=packed.segment), packed.segment, slots)
        # Only [CLS] is read, so the last layer skips every other query.
        first = packed.first[:, :, None]
        queries, mask = jnp.take_along_axis(x, first, 1), jnp.take_along_axis(same_text, first, 1)
        return last(queries, x, mask).astype(jnp.float32)


def shape_of(config: dict[str, Any]) -> BertShape | None:
    """The sizes of a BERT with the usual activation and positions."""
    if config.get("hidden_act", "gelu") != "gelu" or config.get("position_embedding_type", "absolute") != "absolute":
        return None
    return BertShape(**{field: config[field] for field in BertShape._fields if field in config})


def params_of(shape: BertShape, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The parameter tree of `Bert`. Google's checkpoints have a prefix, and other names in LayerNorm."""
    stored = {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for name, array in arrays.items()
    }

    def take(name: str) -> np.ndarray:
        return stored[name].astype(np.float32, copy=False)

    # Every text is segment A, so that one vector can join the positions.
    segment_a = take("embeddings.token_type_embeddings.weight")[0]
    flat = {
        "words/embedding": take("embeddings.word_embeddings.weight"),
        "positions/embedding": take("embeddings.position_embeddings.weight") + segment_a,
    }
    parts = {"embedding_norm": "embeddings.LayerNorm"}
    for index in range(shape.num_hidden_layers):
        parts |= {f"layer_{index}/{ours}": f"encoder.layer.{index}.{theirs}" for ours, theirs in _LAYER_PARTS.items()}
    for ours, theirs in parts.items():
        weight = "scale" if ours.endswith("norm") else "kernel"
        flat[f"{ours}/{weight}"] = take(f"{theirs}.weight").T
        flat[f"{ours}/bias"] = take(f"{theirs}.bias")
    return unflatten_dict(flat, sep="/")
