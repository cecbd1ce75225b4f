"""Whisper's encoder (Radford et al., 2023), which here takes a window at its own length and not padded to 30 s."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array, Float

from psych_core.encoders.models.sound import PackedSound, SpeechModel, as_linear, convolve
from psych_core.encoders.models.weights import Arrays, in_each_layer, tree, without_prefix
from psych_core.encoders.shapes import WhisperShape
from psych_core.media.spectra import HOP, WINDOW, mel_filters
from psych_core.nn.layers import PreNormLayer, gelu, layer_norm

_LAYER = {
    **{f"attention/{name}": f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    "attention/output": "self_attn.out_proj",
    "attention_norm": "self_attn_layer_norm",
    "expand": "fc1",
    "contract": "fc2",
    "output_norm": "final_layer_norm",
}
_RANGE = 8.0  # The spectrogram is clipped this many powers of ten below its loudest band.
_HANN = np.hanning(WINDOW + 1)[None, :-1].astype(np.float32)


class Whisper(SpeechModel):
    """Encodes log-mel frames with two convolutions and pre-norm Transformer layers.

    As in Hugging Face's `hidden_states`, the last layer's output is normalised.
    """

    @nn.compact
    def __call__(self, packed: PackedSound) -> Float[Array, "rows steps width"]:
        shape, width = self.shape, self.shape.hidden_size
        mels = packed.inputs.reshape(len(packed.inputs), -1, shape.channels)
        x = gelu(convolve(mels, width, 3, 1, 1, "first", self.dtype))
        x = jnp.where(packed.among_first(packed.length, 2)[..., None], x, 0)
        x = gelu(convolve(x, width, 3, 2, 1, "second", self.dtype))
        position = jnp.minimum(packed.position, shape.most_steps - 1)
        outputs = [x + nn.Embed(shape.most_steps, width, dtype=self.dtype, name="positions")(position)]

        segment = jnp.where(packed.position < self.steps(packed.length), packed.slot, -1)
        mask = segment[:, :, None] == segment[:, None, :]
        for index in range(shape.num_hidden_layers):
            sizes = shape.num_attention_heads, shape.intermediate_size
            outputs.append(PreNormLayer(*sizes, dtype=self.dtype, name=f"layer_{index}")(outputs[-1], mask, segment))
        outputs[-1] = layer_norm("final_norm", self.dtype)(outputs[-1])
        return self.averaged(outputs)

    @nn.nowrap
    def inputs(self, samples: Float[np.ndarray, "samples"]) -> Float[np.ndarray, "inputs channels"]:
        """Returns Whisper's log-mel spectrogram of the samples."""
        padded = np.pad(samples, WINDOW // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:-1]
        power = np.abs(scipy.fft.rfft(frames * _HANN)) ** 2
        level = np.log10(np.maximum(power @ mel_filters(self.shape.channels), 1e-10))
        return (np.maximum(level, level.max() - _RANGE) + 4) / 4

    @nn.nowrap
    def steps(self, inputs: Any) -> Any:
        """Returns how many steps come of that many mel frames, which is one for every two."""
        return (inputs + 1) // 2


def params_of(shape: WhisperShape, arrays: Arrays) -> dict[str, Any]:
    """Converts a checkpoint's arrays to the parameter tree of `Whisper`. The attention's keys get a bias of zero."""
    stored = without_prefix(arrays, "model.")
    modules = in_each_layer(_LAYER, "encoder.layers", shape.num_hidden_layers)
    modules |= {"first": "encoder.conv1", "second": "encoder.conv2", "final_norm": "encoder.layer_norm"}
    others = {f"{name}/bias": np.zeros(shape.hidden_size) for name in modules if name.endswith("/key")}
    params = tree(stored, modules, others | {"positions/embedding": stored["encoder.embed_positions.weight"]})
    return params | {name: as_linear(params[name]) for name in ("first", "second")}
