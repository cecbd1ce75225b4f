"""The supported pretrained architectures, by the `model_type` in a checkpoint's `config.json`."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from psych_core.encoders import shapes


class Architecture(NamedTuple):
    """A kind of model. Its Flax module is imported only when it is needed.

    Attributes:
        shape: Returns the model's sizes from its `config.json`, or None for a form that is not supported.
        file: The name of its file in `models/`, which has its Flax module and the function `params_of`.
        name: The name of that Flax module.
        causal: Whether each token attends only to itself and earlier tokens.
        is_speech: Whether it encodes sound.
    """

    shape: Callable[[dict[str, Any]], Any]
    file: str
    name: str
    causal: bool = False
    is_speech: bool = False

    @property
    def module(self) -> Any:
        """The class of the Flax module."""
        return self._imported(self.name)

    @property
    def params(self) -> Callable[[Any, Any], dict[str, Any]]:
        """The function from the sizes and a checkpoint's arrays to the module's parameter tree."""
        return self._imported("params_of")

    def _imported(self, name: str) -> Any:
        return getattr(importlib.import_module(f"psych_core.encoders.models.{self.file}"), name)


_ROBERTA = Architecture(shapes.roberta_shape, "bert", "Bert")
_CLIP = Architecture(shapes.clip_shape, "clip", "ClipText", causal=True)
_DECODER = Architecture(shapes.decoder_shape, "decoder", "Decoder", causal=True)
ARCHITECTURES = {
    "bert": Architecture(shapes.bert_shape, "bert", "Bert"),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert", "mpnet"), _ROBERTA),
    **dict.fromkeys(("clip", "clip_text_model"), _CLIP),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _DECODER),
    "whisper": Architecture(shapes.whisper_shape, "whisper", "Whisper", is_speech=True),
    "wav2vec2": Architecture(shapes.wav2vec2_shape, "wav2vec2", "Wav2vec2", is_speech=True),
}
