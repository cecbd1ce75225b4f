"""Reads each architecture's sizes from its `config.json`, and tells whether its form is supported."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from psych_core.media.sound import RATE

STEPS_PER_SECOND = 50
_BIASED = ("query", "key", "value")
S = TypeVar("S")


class BertShape(NamedTuple):
    """A BERT's sizes, under the names that its `config.json` uses. Only MPNet has relative attention buckets."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int  # This counts only the positions that tokens can get.
    layer_norm_eps: float = 1e-12
    relative_attention_num_buckets: int = 0


def bert_shape(config: dict[str, Any]) -> BertShape | None:
    """Returns a BERT's sizes, or None unless it uses GELU and absolute positions."""
    if config.get("hidden_act", "gelu") != "gelu" or config.get("position_embedding_type", "absolute") != "absolute":
        return None
    return _sizes(BertShape, config)


def roberta_shape(config: dict[str, Any]) -> BertShape | None:
    """Returns the sizes of a RoBERTa or MPNet, which number their positions from after the padding token's id."""
    unused = config.get("pad_token_id", 1) + 1
    return bert_shape(config | {"max_position_embeddings": config["max_position_embeddings"] - unused})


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


def clip_shape(config: dict[str, Any]) -> ClipShape | None:
    """Returns the sizes of CLIP's text tower, or None if its activation is not supported.

    `config` may be that of a whole CLIP, or of a text tower that was saved by itself.
    """
    is_projected = "text_config" in config or "CLIPTextModelWithProjection" in config.get("architectures", ())
    tower = config.get("text_config", config) | (config.get("text_config_dict") or {})
    shape = _sizes(ClipShape, tower | {"projection_dim": config.get("projection_dim") if is_projected else 0})
    return shape if shape.hidden_act in ("gelu", "quick_gelu") else None


class DecoderShape(NamedTuple):
    """A decoder's sizes, under the names that its `config.json` uses, and the options that set its family apart."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    num_key_value_heads: int
    frequencies: tuple[float, ...]  # Each pair of a head's features rotates at one of these frequencies.
    rms_norm_eps: float = 1e-6
    biased: tuple[str, ...] = ()  # These linear layers have a bias.
    head_norms: bool = False


def decoder_shape(config: dict[str, Any]) -> DecoderShape | None:
    """Returns a decoder's sizes, or None if its form is not supported.

    A model that brings its own code, or is marked as not causal, is not supported, since it may compute anything.
    """
    kind, heads = config["model_type"], config["num_attention_heads"]
    frequencies = _frequencies(config, config.get("head_dim") or config["hidden_size"] // heads)
    is_custom = "auto_map" in config or not config.get("is_causal", True) or config.get("use_bidirectional_attention")
    if frequencies is None or is_custom or config.get("hidden_act", "silu") != "silu":
        return None
    biased: tuple[str, ...] = _BIASED if kind == "qwen2" else ()
    if config.get("attention_bias"):
        biased = (*_BIASED, "output")
    if config.get("mlp_bias"):
        biased = (*biased, "gate", "up", "down")
    longest = config["max_position_embeddings"]
    if config.get("use_sliding_window", kind == "mistral"):  # A text that fits the window never meets its edge.
        longest = min(longest, config.get("sliding_window") or longest)
    family_options = {"frequencies": tuple(frequencies.tolist()), "biased": biased, "head_norms": kind == "qwen3"}
    return _sizes(
        DecoderShape, {"num_key_value_heads": heads} | config | family_options | {"max_position_embeddings": longest}
    )


def _frequencies(config: dict[str, Any], depth: int) -> Float[np.ndarray, "pairs"] | None:
    """Returns the frequencies of the rotary positions, or None if their scaling is not supported.

    Llama 3 lowers the low frequencies, leaves the high ones unchanged, and blends the two in between.
    """
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    base = rope.get("rope_theta", config.get("rope_theta", 10_000))
    frequencies = 1 / np.float32(base) ** (np.arange(0, depth, 2, dtype=np.float32) / depth)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
        return frequencies * np.interp(
            turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1]
        )
    return frequencies if kind == "default" else None


class WhisperShape(NamedTuple):
    """The sizes of Whisper's encoder. Each step covers `stride` mel frames of `channels` bands."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    most_steps: int
    channels: int
    stride: int = 2


def whisper_shape(config: dict[str, Any]) -> WhisperShape | None:
    """Returns the sizes of Whisper's encoder, or None if its activation is not GELU."""
    names = "d_model", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "max_source_positions"
    shape = WhisperShape(*(config[name] for name in (*names, "num_mel_bins")))
    return shape if config.get("activation_function", "gelu") == "gelu" else None


class Wav2vec2Shape(NamedTuple):
    """The sizes of a wav2vec 2.0 model, under the names that its files use. Each step covers `stride` samples."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    conv_dim: tuple[int, ...] = (512,) * 7
    conv_kernel: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    num_conv_pos_embeddings: int = 128
    num_conv_pos_embedding_groups: int = 16
    feat_extract_norm: str = "group"
    do_stable_layer_norm: bool = False
    do_normalize: bool = True
    layer_norm_eps: float = 1e-5
    most_steps: int = 30 * STEPS_PER_SECOND
    channels: int = 1
    stride: int = RATE // STEPS_PER_SECOND


def wav2vec2_shape(config: dict[str, Any]) -> Wav2vec2Shape | None:
    """Returns a wav2vec 2.0 model's sizes, or None if its form is not supported.

    A supported model uses GELU, has no adapters, and gives 50 steps a second from 16 kHz sound.
    """
    shape = _sizes(
        Wav2vec2Shape, {name: tuple(value) if isinstance(value, list) else value for name, value in config.items()}
    )
    activations = {config.get(name, "gelu") for name in ("hidden_act", "feat_extract_activation")}
    has_adapter = config.get("add_adapter") or config.get("adapter_attn_dim")
    is_usual = activations == {"gelu"} and math.prod(shape.conv_stride) == shape.stride
    return shape if is_usual and not has_adapter and config.get("sampling_rate", RATE) == RATE else None


def _sizes(kind: type[S], config: Mapping[str, Any]) -> S:
    """Builds the named tuple `kind` from the entries of `config.json` that have its fields' names."""
    fields: tuple[str, ...] = getattr(kind, "_fields")  # noqa: B009
    return kind(**{field: config[field] for field in fields if config.get(field) is not None})
