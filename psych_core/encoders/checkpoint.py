"""Finds a Hugging Face checkpoint, and reads it for its architecture."""

import functools
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

from psych_core.config import BERT_CHINESE, MINILM
from psych_core.encoders.architectures import ARCHITECTURES, Architecture
from psych_core.errors import InputError, import_extra, require
from psych_core.runtime.cache import digest, file_digest
from psych_core.runtime.progress import say

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_OTHER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt")


class Checkpoint:
    """A pretrained model on disk, downloaded first if `name` is not a folder."""

    def __init__(self, name: str) -> None:
        self.name = name
        local = Path(name).expanduser()
        self.folder = local if name and local.is_dir() else _download(name)
        require((self.folder / "config.json").is_file(), f"encoder.name: {name} has no config.json.")
        self.architecture, self.shape = _architecture(name, self.folder)
        weights = _weight_file(self.folder)
        if weights is None:
            raise InputError(f"encoder.name: {name} has neither {' nor '.join(_WEIGHT_FILES)}.")
        self._weights = weights

    @functools.cached_property
    def revision(self) -> str:
        """A hash of every file that an embedding depends on."""
        files = [self._weights, *(self.folder / name for name in _OTHER_FILES)]
        return digest([file_digest(file) for file in files if file.exists()])

    def tokenizer(self) -> Any:
        """The checkpoint's own tokenizer. No code from the checkpoint runs."""
        import transformers  # Takes seconds, and a run whose turns are cached never needs it.

        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        # Without its files transformers builds a tokenizer that reads every word as unknown.
        has_words = len(tokenizer) > len(tokenizer.all_special_ids)
        require(has_words, f"encoder.name: {self.name} has neither tokenizer.json nor vocab.txt.")
        return tokenizer

    def params(self) -> dict[str, Any]:
        """The parameter tree of the architecture's module."""
        try:
            return self.architecture.params(self.shape, _read_weights(self._weights))
        except KeyError as error:
            raise InputError(f"encoder.name: {self.name} lacks the weight {error.args[0]}.") from None


def _weight_file(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHT_FILES if (folder / name).is_file()), None)


def _architecture(name: str, folder: Path) -> tuple[Architecture, Any]:
    """A checkpoint's architecture and sizes."""
    config = json.loads((folder / "config.json").read_text("utf-8"))
    kind = config.get("model_type", "bert")
    shape = ARCHITECTURES[kind].shape(config) if kind in ARCHITECTURES else None
    require(
        shape,
        f"encoder.name: {name} is a {kind} model of a form that is not supported. "
        f"Choose a BERT or a MiniLM, such as {MINILM} or {BERT_CHINESE}.",
    )
    return ARCHITECTURES[kind], shape


def _download(name: str) -> Path:
    """The model's folder in the Hugging Face cache. The hub is asked only if it is not there yet."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and _weight_file(Path(cached).parent):
            return Path(cached).parent
        folder = Path(huggingface_hub.hf_hub_download(name, "config.json")).parent
        _architecture(name, folder)  # Refuses an unsupported model before its weights are fetched.
        say(f"Downloading the encoder {name}, once.")
        # The weights come last, so that their presence means a whole download.
        for files in (_OTHER_FILES, *((weights,) for weights in _WEIGHT_FILES)):
            huggingface_hub.snapshot_download(name, allow_patterns=list(files))
            if _weight_file(folder):
                break
        return folder
    except InputError:
        raise
    except GatedRepoError:
        raise InputError(
            f"encoder.name: {name} is gated. Accept its terms at https://huggingface.co/{name} and run "
            f"`hf auth login`, or choose an open model such as {MINILM}."
        ) from None
    except (OSError, ValueError, LocalEntryNotFoundError, huggingface_hub.errors.HfHubHTTPError) as error:
        raise InputError(
            f"encoder.name: {name!r} is not a folder and could not be downloaded ({type(error).__name__}). "
            "Check the name and the network; for a gated or private model run `hf auth login`."
        ) from None


def _read_weights(path: Path) -> dict[str, np.ndarray]:
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    tensors = import_extra("torch", "torch").load(path, map_location="cpu", weights_only=True)
    return {name: tensor.float().numpy() for name, tensor in tensors.items()}
