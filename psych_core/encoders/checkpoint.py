"""Reads a Hugging Face checkpoint's architecture and weights."""

import functools
from pathlib import Path
from typing import Any

from psych_core.config import MINILM, MULTILINGUAL_MINILM, EncoderConfig, SpeechConfig
from psych_core.encoders import hub
from psych_core.encoders.architectures import ARCHITECTURES
from psych_core.encoders.recipe import MODULES, Recipe, folder_recipe
from psych_core.errors import InputError, placed, require
from psych_core.runtime.cache import digest, file_digest

# Run folders store a BERT's hash, which covers its weights and just these files, so the list must not change.
_BERT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt")
_OTHER_FILES = ("vocab.json", "merges.txt", "sentencepiece.bpe.model", "tokenizer.model", "preprocessor_config.json")
# These two models are pooled by a plain mean over up to 512 tokens, whatever their folders say, because the results of
# the shipped configs were measured that way.
_ALWAYS_MEAN = (MINILM, MULTILINGUAL_MINILM)


class Checkpoint:
    """A pretrained model on disk, which is downloaded first if its name is not a folder.

    `field` is the config field that names the model, for error messages.
    """

    def __init__(self, config: EncoderConfig | SpeechConfig, field: str = "") -> None:
        self.name = config.model if isinstance(config, EncoderConfig) else config.name
        self._config = config
        self._is_speech = isinstance(config, SpeechConfig)
        self.field = field or ("speech.name" if self._is_speech else "encoder.name")
        self._follows_folder = isinstance(config, EncoderConfig) and config.pooling == "auto"
        self._follows_folder &= self.name not in _ALWAYS_MEAN
        with placed(self.field):
            self.folder = hub.model_folder(self.name, self._kind_and_shape, MODULES if self._follows_folder else "")
            self._kind, self.shape = self._kind_and_shape(self.folder)
            self._weights = hub.weight_files(self.folder)
            require(self._weights, f"{self.name} has neither {' nor '.join(hub.WEIGHTS)}, or lacks one of its shards.")
        self.architecture = ARCHITECTURES[self._kind]

    @functools.cached_property
    def recipe(self) -> Recipe:
        """Returns how a text model's tokens are pooled into one vector.

        In a causal model only the last token has seen the whole text, so `auto` and `cls` mean `last` there.
        """
        config, is_causal = self._config, self.architecture.causal
        assert isinstance(config, EncoderConfig)
        with placed(f"{self.field}: {self.name}"):
            if self._follows_folder:
                recipe = folder_recipe(self.folder, config.prefix)
                if recipe:
                    return recipe
        substitutes = {"auto": "last", "cls": "last"} if is_causal else {"auto": "mean"}
        return Recipe(substitutes.get(config.pooling, config.pooling), config.prefix)

    @functools.cached_property
    def revision(self) -> str:
        """Returns a hash of every file that an embedding depends on.

        The hash also records whether a causal model's pooling is `auto`, which does not stand for `mean` there.
        """
        names = _BERT_FILES if self._kind == "bert" else _BERT_FILES + _OTHER_FILES
        files = [*self._weights, *(self.folder / name for name in names)]
        if self._follows_folder:
            files += self.recipe.files
        hashes = [file_digest(file) for file in files if file.exists()]
        return digest([*hashes, "auto"] if self._follows_folder and self.architecture.causal else hashes)

    def params(self) -> dict[str, Any]:
        """Reads the weights, and returns them as the parameter tree of the architecture's Flax module."""
        try:
            with placed(self.field):
                return self.architecture.params(self.shape, hub.read_weights(self._weights))
        except KeyError as error:
            raise InputError(f"{self.field}: {self.name} lacks the weight {error.args[0]}.") from None

    def _kind_and_shape(self, folder: Path) -> tuple[str, Any]:
        """Returns the `model_type` and sizes of the model in a folder. Raises `InputError` if it is not supported."""
        require((folder / "config.json").is_file(), f"{self.name} has no config.json.")
        config = hub.read_json(folder / "preprocessor_config.json") | hub.read_json(folder / "config.json")
        kind = config.get("model_type", "bert")
        supported = [name for name, architecture in ARCHITECTURES.items() if architecture.is_speech == self._is_speech]
        require(kind in supported, f"{self.name} is a {kind} model. Choose one of the type {', '.join(supported)}.")
        require(not config.get("quantization_config"), f"{self.name} {hub.QUANTISED}")
        try:
            shape = ARCHITECTURES[kind].shape(config)
        except (KeyError, TypeError):
            raise InputError(f"the config.json of {self.name} lacks sizes that a {kind} model has.") from None
        require(shape, f"{self.name} is a {kind} model of a form that is not supported.")
        return kind, shape
