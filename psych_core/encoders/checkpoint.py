"""A Hugging Face checkpoint, read for its architecture."""

import functools
from pathlib import Path
from typing import Any

from psych_core.config import MINILM, MULTILINGUAL_MINILM, EncoderConfig, SpeechConfig
from psych_core.encoders import hub
from psych_core.encoders.architectures import ARCHITECTURES
from psych_core.encoders.models.sound import SpeechModel
from psych_core.encoders.recipe import MODULES, Recipe, folder_recipe
from psych_core.errors import InputError, placed, require
from psych_core.runtime.cache import digest, file_digest

# Run folders hold a BERT's hash of just these files.
_BERT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt")
_OTHER_FILES = ("vocab.json", "merges.txt", "sentencepiece.bpe.model", "tokenizer.model", "preprocessor_config.json")
# The shipped configs' figures rest on these two's plain mean over up to 512 tokens, and not on their folders' recipes.
_ALWAYS_MEAN = (MINILM, MULTILINGUAL_MINILM)


class Checkpoint:
    """A pretrained model on disk, downloaded first if its name is not a folder. `field` is for messages."""

    def __init__(self, config: EncoderConfig | SpeechConfig, field: str = "") -> None:
        self.name = config.model if isinstance(config, EncoderConfig) else config.name
        self._config = config
        self._is_speech = isinstance(config, SpeechConfig)
        self._field = field or ("speech.name" if self._is_speech else "encoder.name")
        self._follows_folder = isinstance(config, EncoderConfig) and config.pooling == "auto"
        self._follows_folder &= self.name not in _ALWAYS_MEAN
        with placed(self._field):
            self.folder = hub.model_folder(self.name, self._kind_and_shape, MODULES if self._follows_folder else "")
            self._kind, self.shape = self._kind_and_shape(self.folder)
            self._weights = hub.weight_files(self.folder)
            require(self._weights, f"{self.name} has neither {' nor '.join(hub.WEIGHTS)}, or lacks one of its shards.")
        self.architecture = ARCHITECTURES[self._kind]

    @functools.cached_property
    def recipe(self) -> Recipe:
        """A text model's pooling. In a causal one, only the last token can stand for the text."""
        config, is_causal = self._config, self.architecture.causal
        assert isinstance(config, EncoderConfig)
        with placed(f"{self._field}: {self.name}"):
            if self._follows_folder and (own := folder_recipe(self.folder, config.prefix)):
                return own
        usual = {"auto": "last", "cls": "last"} if is_causal else {"auto": "mean"}
        return Recipe(usual.get(config.pooling, config.pooling), config.prefix)

    @functools.cached_property
    def revision(self) -> str:
        """A hash of every file that an embedding depends on, and of what `auto` stands for unless that is `mean`."""
        names = _BERT_FILES if self._kind == "bert" else _BERT_FILES + _OTHER_FILES
        files = [*self._weights, *(self.folder / name for name in names)]
        if self._follows_folder:
            files += self.recipe.files
        hashes = [file_digest(file) for file in files if file.exists()]
        return digest([*hashes, "auto"] if self._follows_folder and self.architecture.causal else hashes)

    def tokenizer(self) -> Any:
        """The checkpoint's own tokenizer. No code from the checkpoint runs."""
        import transformers  # Takes seconds, and a run whose turns are cached never needs it.

        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        # Without its files transformers builds a tokenizer that reads every word as unknown.
        has_words = len(tokenizer) > len(tokenizer.all_special_ids)
        require(has_words, f"{self._field}: {self.name} has neither tokenizer.json nor a vocabulary.")
        return tokenizer

    def params(self) -> dict[str, Any]:
        """The parameter tree of the architecture's module."""
        try:
            return self.architecture.params(self.shape, hub.read_weights(self._weights))
        except KeyError as error:
            raise InputError(f"{self._field}: {self.name} lacks the weight {error.args[0]}.") from None

    def _kind_and_shape(self, folder: Path) -> tuple[str, Any]:
        require((folder / "config.json").is_file(), f"{self.name} has no config.json.")
        config = hub.read_json(folder / "preprocessor_config.json") | hub.read_json(folder / "config.json")
        kind = config.get("model_type", "bert")
        fitting = [
            name for name, own in ARCHITECTURES.items() if issubclass(own.module, SpeechModel) == self._is_speech
        ]
        require(kind in fitting, f"{self.name} is a {kind} model. Choose one of the type {', '.join(fitting)}.")
        try:
            shape = ARCHITECTURES[kind].shape(config)
        except (KeyError, TypeError):
            raise InputError(f"the config.json of {self.name} lacks sizes that a {kind} model has.") from None
        require(shape, f"{self.name} is a {kind} model of a form that is not supported.")
        return kind, shape
