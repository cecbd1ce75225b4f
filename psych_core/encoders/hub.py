"""Finds a model's files in a folder or in the Hugging Face cache, and fetches those that are missing."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError

from psych_core.errors import InputError, import_extra, require
from psych_core.runtime.progress import say

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
QUANTISED = "is quantised, which is not supported. Choose the same model in float32, float16 or bfloat16."
_FLOATS = ("F64", "F32", "F16", "BF16")  # These are safetensors' names.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "[0-9]_*/*"]  # The last matches sentence-transformers' modules.
_INPUT_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model", "preprocessor_config.json")
_NO_ANSWER = (OSError, ValueError, EntryNotFoundError, HfHubHTTPError)


def read_json(path: Path) -> Any:
    """Reads one of a model's JSON files, and returns an empty dict if the file does not exist."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError:
        raise InputError(f"{path} is damaged.") from None


def weight_files(folder: Path) -> list[Path]:
    """Returns a model's weight file or all of its shards, or an empty list if any is missing."""
    for name in WEIGHTS:
        if (folder / name).is_file():
            return [folder / name]
        names = read_json(folder / f"{name}.index.json").get("weight_map", {}).values()
        shards = sorted({folder / name for name in names})
        if shards and all(shard.is_file() for shard in shards):
            return shards
    return []


def read_weights(files: list[Path]) -> dict[str, np.ndarray]:
    """Reads every array in safetensors or PyTorch weight files, and returns them by name.

    Raises `InputError` if a weight is made of integers or 8-bit floats, which mean nothing without their scales.
    """
    arrays: dict[str, np.ndarray] = {}
    for file in files:
        if file.suffix == ".safetensors":
            with safetensors.safe_open(file, "numpy") as stored:
                names = stored.keys()
                _require_floats(file, {name: stored.get_slice(name).get_dtype() in _FLOATS for name in names})
            arrays |= safetensors.numpy.load_file(file)
        else:
            tensors = import_extra("torch", "torch").load(file, map_location="cpu", weights_only=True)
            _require_floats(file, {name: _is_float_tensor(tensor) for name, tensor in tensors.items()})
            arrays |= {name: tensor.float().numpy() for name, tensor in tensors.items()}
    return arrays


def _is_float_tensor(tensor: Any) -> bool:
    """Tells whether an entry of a PyTorch file is a tensor of floats with at least 16 bits."""
    return hasattr(tensor, "is_floating_point") and tensor.is_floating_point() and tensor.element_size() > 1


def _require_floats(file: Path, is_float: dict[str, bool]) -> None:
    """Raises `InputError` unless all of a file's weights are floats. Other arrays, such as positions, need not be."""
    weights = [name for name in is_float if name.endswith(("weight", "_packed_params"))]
    require(all(is_float[name] for name in weights), f"{file} {QUANTISED}")


def model_folder(name: str, check: Callable[[Path], object], optional_file: str = "") -> Path:
    """Returns the folder that holds a model, downloading only the files that the Hugging Face cache lacks.

    Args:
        name: A folder, or a model's name on the Hugging Face hub.
        check: Called with a hub model's folder once it has `config.json`. It may refuse the model, by raising, before
            the weights are fetched.
        optional_file: A file to fetch if the model has it. Another program's download could have left it out.

    Raises:
        InputError: If the model is gated or cannot be downloaded.
    """
    if name and Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
        config_file = cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, "config.json")
        folder = Path(config_file).parent
        check(folder)
        if not weight_files(folder) or not any(any(folder.glob(pattern)) for pattern in _INPUT_FILES):
            _fetch(name, folder)
        if optional_file and huggingface_hub.try_to_load_from_cache(name, optional_file) is None:
            with contextlib.suppress(*_NO_ANSWER):  # The cache remembers a file that the model does not have.
                huggingface_hub.snapshot_download(name, revision=folder.name, allow_patterns=_SMALL_FILES)
                huggingface_hub.hf_hub_download(name, optional_file, revision=folder.name)
        return folder
    except InputError:
        raise
    except GatedRepoError:
        raise InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name} and run `hf auth login`, "
            "or choose an open model."
        ) from None
    except _NO_ANSWER as error:
        raise InputError(
            f"{name!r} is not a folder and could not be downloaded ({type(error).__name__}). "
            "Check the name and the network; for a gated or private model run `hf auth login`."
        ) from None


def _fetch(name: str, folder: Path) -> None:
    """Downloads a model's files. The weights come last, so that their presence means that the download is complete."""
    say(f"Downloading the model {name}, once.")
    for patterns in (_SMALL_FILES, ["model.safetensors", "model-*.safetensors"], ["pytorch_model*.bin"]):
        huggingface_hub.snapshot_download(name, revision=folder.name, allow_patterns=patterns)
        if weight_files(folder):
            break
