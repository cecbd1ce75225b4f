"""wav2vec 2.0 (Baevski et al., 2020), in its base form and in the pre-norm form of the large and XLS-R models."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from psych_core.encoders.models.sound import PackedSound, SpeechModel, as_linear, convolve, most_slots
from psych_core.encoders.models.weights import Arrays, in_each_layer, tree, without_prefix
from psych_core.encoders.shapes import Wav2vec2Shape
from psych_core.nn.layers import PreNormLayer, TransformerLayer, dense, gelu, layer_norm

_LAYER = {
    **{f"attention/{name}": f"attention.{name[0]}_proj" for name in ("query", "key", "value")},
    "attention/output": "attention.out_proj",
    "attention_norm": "layer_norm",
    "expand": "feed_forward.intermediate_dense",
    "contract": "feed_forward.output_dense",
    "output_norm": "final_layer_norm",
}


class WindowNorm(nn.Module):
    """Standardises each channel over each window's frames."""

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows steps frames width"],
        counted: Bool[Array, "rows steps frames"],
        slot: Int[Array, "rows steps"],
    ) -> Float[Array, "rows steps frames width"]:
        same_window = (slot[:, :, None] == slot[:, None, :]).astype(jnp.float32)
        count = jnp.maximum(same_window @ counted.sum(2)[..., None], 1)

        def mean(values: Array) -> Array:
            by_step = jnp.where(counted[..., None], values, 0).sum(2, dtype=jnp.float32)
            return (jnp.matmul(same_window, by_step, precision="highest") / count)[:, :, None]

        centred = x - mean(x)
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])[None, None, None]
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])[None, None, None]
        return (centred * jax.lax.rsqrt(mean(centred**2) + 1e-5) * scale + bias).astype(x.dtype)


class Wav2vec2(SpeechModel):
    """Encodes samples with convolutions, a convolutional position embedding and Transformer layers."""

    @nn.compact
    def __call__(self, packed: PackedSound) -> Float[Array, "rows steps width"]:
        shape, epsilon = self.shape, self.shape.layer_norm_eps
        x = layer_norm("projection_norm", self.dtype, epsilon)(self._convolved(packed))
        x = dense(shape.hidden_size, "projection", self.dtype)(x)
        segment = jnp.where(packed.position < self.steps(packed.length), packed.slot, -1)
        x += self._positions(x, segment)

        norm = layer_norm("encoder_norm", self.dtype, epsilon)
        outputs = [x if shape.do_stable_layer_norm else norm(x)]
        mask = segment[:, :, None] == segment[:, None, :]
        widths = shape.num_attention_heads, shape.intermediate_size
        for index in range(shape.num_hidden_layers):
            x, name = outputs[-1], f"layer_{index}"
            if shape.do_stable_layer_norm:
                outputs.append(PreNormLayer(*widths, gelu, epsilon, self.dtype, name=name)(x, mask, segment))
            else:
                layer = TransformerLayer(*widths, 0.0, gelu, epsilon, self.dtype, name=name)
                outputs.append(layer(x, x, mask, segment=segment))
        if shape.do_stable_layer_norm:
            outputs[-1] = norm(outputs[-1])
        return self.averaged(outputs)

    @nn.nowrap
    def inputs(self, samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "inputs channels"]:
        """Returns the samples as one channel, standardised if the model was trained on standardised sound."""
        if self.shape.do_normalize:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        return samples[:, None]

    @nn.nowrap
    def steps(self, inputs: Any) -> Any:
        """Returns how many steps the convolutions compute from that many samples, without padding."""
        for size, stride in zip(self.shape.conv_kernel, self.shape.conv_stride, strict=True):
            inputs = (inputs - size) // stride + 1
        return inputs

    @nn.nowrap
    def _convolved(self, packed: PackedSound) -> Float[Array, "rows steps features"]:
        """Applies the convolutional feature encoder, which turns samples into one vector for each step."""
        shape, (rows, steps) = self.shape, packed.slot.shape
        x = packed.inputs.reshape(rows, -1, 1)
        layers = zip(shape.conv_dim, shape.conv_kernel, shape.conv_stride, strict=True)
        for index, (features, size, stride) in enumerate(layers):
            x = convolve(x, features, size, stride, 0, f"convolution_{index}", self.dtype)
            if shape.feat_extract_norm == "layer":
                x = layer_norm(f"convolution_{index}_norm", self.dtype)(x)
            elif index == 0:
                counted = packed.among_first((packed.length - size) // stride + 1, shape.stride // stride)
                by_step = x.reshape(rows, steps, -1, features), counted.reshape(rows, steps, -1)
                x = WindowNorm(name="convolution_0_norm")(*by_step, packed.slot).reshape(x.shape)
            x = gelu(x)
        return x

    @nn.nowrap
    def _positions(
        self, x: Float[Array, "rows steps width"], segment: Int[Array, "rows steps"]
    ) -> Float[Array, "rows steps width"]:
        """Returns the convolutional position embedding of each step.

        The kernel is wide, so the windows in a row are first moved apart, which at most doubles the row's length.
        """
        shape, (rows, steps, width) = self.shape, x.shape
        size, gap = shape.num_conv_pos_embeddings, shape.num_conv_pos_embeddings // 2
        length = steps + gap * (most_slots(steps) - 1)
        row, column = np.arange(rows)[:, None], np.arange(steps)[None] + gap * segment
        spread = jnp.zeros((rows, length, width), x.dtype).at[row, jnp.where(segment < 0, length, column)].set(x)
        groups, padding = shape.num_conv_pos_embedding_groups, [(gap, size - 1 - gap)]
        convolution = nn.Conv(width, (size,), 1, padding, feature_group_count=groups, name="positions")
        return gelu(convolution(spread)[row, column]).astype(x.dtype)


def params_of(shape: Wav2vec2Shape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `Wav2vec2`.

    The checkpoint stores the position convolution's kernel with weight normalisation, as a length and a direction.
    """
    stored = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): array
        for name, array in without_prefix(arrays, "wav2vec2.").items()
    }
    positions = "encoder.pos_conv_embed.conv"
    length, direction = (stored[f"{positions}.weight_{part}"].astype(np.float64) for part in "gv")
    stored[f"{positions}.weight"] = length * direction / np.linalg.norm(direction, axis=(0, 1), keepdims=True)

    convolutions = {f"convolution_{k}": f"feature_extractor.conv_layers.{k}" for k in range(len(shape.conv_dim))}
    modules = in_each_layer(_LAYER, "encoder.layers", shape.num_hidden_layers) | {
        "projection_norm": "feature_projection.layer_norm",
        "projection": "feature_projection.projection",
        "positions": positions,
        "encoder_norm": "encoder.layer_norm",
    }
    for index, (flax_name, torch_name) in enumerate(convolutions.items()):
        modules[flax_name] = f"{torch_name}.conv"
        if index == 0 or shape.feat_extract_norm == "layer":
            modules[f"{flax_name}_norm"] = f"{torch_name}.layer_norm"
    params = tree(stored, modules, {})
    return params | {name: as_linear(params[name]) for name in convolutions}
