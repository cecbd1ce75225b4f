"""Describes how a text becomes one vector, following either the config or a sentence-transformers folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from psych_core.encoders.hub import read_json, read_weights, weight_files
from psych_core.errors import require

MODULES = "modules.json"
_POOLINGS = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean", "lasttoken": "last"}
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"Identity": lambda x: x, "Tanh": np.tanh}
_INSTEAD = "Set encoder.pooling to use the bare model."


@dataclass(frozen=True)
class Recipe:
    """The steps around a text model that turn a text into one vector.

    Attributes:
        pooling: How the tokens are pooled: `mean`, `cls` or `last`.
        prefix: The text that is put before every input.
        pools_prefix: Whether the prefix's tokens take part in the pooling.
        max_tokens: The folder's limit on the tokens of an input, if it has one.
        lower_case: Whether texts are put in lower case first.
        after: The kind and folder of each module that follows the pooling.
        files: The files that the recipe was read from.
    """

    pooling: str
    prefix: str = ""
    pools_prefix: bool = True
    max_tokens: int | None = None
    lower_case: bool = False
    after: tuple[tuple[str, Path], ...] = ()
    files: tuple[Path, ...] = ()

    def finished(self, vectors: Float[np.ndarray, "texts width"]) -> Float[np.ndarray, "texts outputs"]:
        """Applies the `Dense` and `Normalize` modules that follow the pooling to pooled vectors."""
        for kind, folder in self.after:
            if kind == "Normalize":
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            else:
                weights = read_weights(weight_files(folder))
                linear = vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0)
                vectors = _ACTIVATIONS[_activation(folder)](linear)
        return vectors


def folder_recipe(folder: Path, prefix: str) -> Recipe | None:
    """Reads the recipe of a sentence-transformers folder, and returns None for any other folder.

    `prefix` is either the text to put before each input, or the name of one of the folder's prompts.
    """
    modules = [(module["type"].rpartition(".")[2], folder / module["path"]) for module in read_json(folder / MODULES)]
    if not modules:
        return None
    kinds = [kind for kind, _ in modules]
    is_known = kinds[:2] == ["Transformer", "Pooling"] and set(kinds[2:]) <= {"Dense", "Normalize"}
    require(is_known, f"its modules {', '.join(kinds)} are not supported. {_INSTEAD}")
    dense_folders = [dense_folder for kind, dense_folder in modules if kind == "Dense"]
    for dense_folder in dense_folders:
        is_usable = weight_files(dense_folder) and _activation(dense_folder) in _ACTIVATIONS
        require(is_usable, f"its {dense_folder.name} cannot be used. {_INSTEAD}")

    files = (
        modules[1][1] / "config.json",
        folder / "sentence_bert_config.json",
        folder / "config_sentence_transformers.json",
    )
    pooling, text_config, model_config = map(read_json, files)
    enabled = [name for name, is_on in pooling.items() if is_on]
    modes = [name.removeprefix("pooling_mode_") for name in enabled if "_mode_" in name]
    mode = "+".join(np.ravel(pooling.get("pooling_mode") or modes))
    require(mode in _POOLINGS, f"its pooling ({mode or 'none'}) is not supported. {_INSTEAD}")
    prompts = model_config.get("prompts") or {}
    max_tokens = text_config.get("max_seq_length")
    if not max_tokens:
        max_tokens = read_json(folder / "tokenizer_config.json").get("model_max_length")
    dense_files = [file for module in dense_folders for file in (module / "config.json", *weight_files(module))]
    return Recipe(
        pooling=_POOLINGS[mode],
        prefix=prompts.get(prefix or model_config.get("default_prompt_name"), prefix),
        pools_prefix=pooling.get("include_prompt", True),
        max_tokens=max_tokens,
        lower_case=text_config.get("do_lower_case", False),
        after=tuple(modules[2:]),
        files=(folder / MODULES, *files, *dense_files),
    )


def _activation(folder: Path) -> str:
    """Returns the class name of the activation of the `Dense` module in a folder."""
    return str(read_json(folder / "config.json").get("activation_function", "Tanh")).rpartition(".")[2]
