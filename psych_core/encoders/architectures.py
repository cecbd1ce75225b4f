"""The supported pretrained architectures, by the `model_type` in a checkpoint's `config.json`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from psych_core.encoders.models import bert, clip, decoder, wav2vec2, whisper
from psych_core.encoders.models.sound import SpeechModel
from psych_core.encoders.models.tokens import TextModel
from psych_core.encoders.models.weights import Arrays


class Architecture(NamedTuple):
    """A Flax module, with the functions that read a checkpoint for it.

    Attributes:
        shape: Returns the model's sizes from its `config.json`, or None for a form that is not supported.
        module: The class of the Flax module.
        params: Returns the module's parameter tree from the sizes and the checkpoint's arrays.
        causal: Whether each token attends only to itself and earlier tokens.
    """

    shape: Callable[[dict[str, Any]], Any]
    module: type[TextModel] | type[SpeechModel]
    params: Callable[[Any, Arrays], dict[str, Any]]
    causal: bool = False


_ROBERTA = Architecture(bert.offset_shape_of, bert.Bert, bert.params_of)
_CLIP = Architecture(clip.shape_of, clip.ClipText, clip.params_of, causal=True)
_DECODER = Architecture(decoder.shape_of, decoder.Decoder, decoder.params_of, causal=True)
ARCHITECTURES = {
    "bert": Architecture(bert.shape_of, bert.Bert, bert.params_of),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert", "mpnet"), _ROBERTA),
    **dict.fromkeys(("clip", "clip_text_model"), _CLIP),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _DECODER),
    "whisper": Architecture(whisper.shape_of, whisper.Whisper, whisper.params_of),
    "wav2vec2": Architecture(wav2vec2.shape_of, wav2vec2.Wav2vec2, wav2vec2.params_of),
}
