"""How a text becomes one vector: as the config says, or as a sentence-transformers folder does."""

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
    """`after` holds the modules that follow the pooling, as their kinds and folders. `files` are its sources."""

    pooling: str
    prefix: str = ""
    pools_prefix: bool = True
    max_tokens: int | None = None
    lower_case: bool = False
    after: tuple[tuple[str, Path], ...] = ()
    files: tuple[Path, ...] = ()

    def finished(self, vectors: Float[np.ndarray, "texts width"]) -> Float[np.ndarray, "texts outputs"]:
        """Applies the modules `Dense` and `Normalize`."""
        for kind, folder in self.after:
            if kind == "Normalize":
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            else:
                weights = read_weights(weight_files(folder))
                linear = vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0)
                vectors = _ACTIVATIONS[_activation(folder)](linear)
        return vectors


def folder_recipe(folder: Path, prefix: str) -> Recipe | None:
    """What a sentence-transformers folder says; None for any other. `prefix` may name one of its prompts."""
    modules = [(module["type"].rpartition(".")[2], folder / module["path"]) for module in read_json(folder / MODULES)]
    if not modules:
        return None
    kinds = [kind for kind, _ in modules]
    is_known = kinds[:2] == ["Transformer", "Pooling"] and set(kinds[2:]) <= {"Dense", "Normalize"}
    require(is_known, f"its modules {', '.join(kinds)} are not supported. {_INSTEAD}")
    dense = [own for kind, own in modules if kind == "Dense"]
    for own in dense:
        require(weight_files(own) and _activation(own) in _ACTIVATIONS, f"its {own.name} cannot be used. {_INSTEAD}")

    files = (
        modules[1][1] / "config.json",
        folder / "sentence_bert_config.json",
        folder / "config_sentence_transformers.json",
    )
    pooling, text, model = map(read_json, files)
    modes = [name.removeprefix("pooling_mode_") for name, on in pooling.items() if "_mode_" in name and on]
    mode = "+".join(np.ravel(pooling.get("pooling_mode") or modes))
    require(mode in _POOLINGS, f"its pooling ({mode or 'none'}) is not supported. {_INSTEAD}")
    prompts = model.get("prompts") or {}
    return Recipe(
        pooling=_POOLINGS[mode],
        prefix=prompts.get(prefix or model.get("default_prompt_name"), prefix),
        pools_prefix=pooling.get("include_prompt", True),
        max_tokens=text.get("max_seq_length") or read_json(folder / "tokenizer_config.json").get("model_max_length"),
        lower_case=text.get("do_lower_case", False),
        after=tuple(modules[2:]),
        files=(
            folder / MODULES,
            *files,
            *(file for own in dense for file in (own / "config.json", *weight_files(own))),
        ),
    )


def _activation(folder: Path) -> str:
    return str(read_json(folder / "config.json").get("activation_function", "Tanh")).rpartition(".")[2]
