"""Converts weights from PyTorch's names and layouts to a Flax parameter tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

Arrays = Mapping[str, np.ndarray]


def in_each_layer(parts: Mapping[str, str], torch_layers: str, count: int) -> dict[str, str]:
    """Repeats one layer's map from Flax names to PyTorch names for each of `count` layers.

    The layers are called `layer_0`, `layer_1`, ... in Flax, and are numbered under `torch_layers` in PyTorch.
    """
    return {
        f"layer_{index}/{flax_name}": f"{torch_layers}.{index}.{torch_name}"
        for index in range(count)
        for flax_name, torch_name in parts.items()
    }


def tree(arrays: Arrays, modules: Mapping[str, str], others: Arrays) -> dict[str, Any]:
    """Builds a float32 Flax parameter tree from a PyTorch checkpoint's arrays.

    Args:
        arrays: The checkpoint's arrays, by their PyTorch names.
        modules: The PyTorch name of each linear layer, convolution and normalisation, by its Flax name.
        others: Arrays that need no conversion, by their Flax names.
    """
    flat = dict(others)
    for flax_name, torch_name in modules.items():
        weight = "scale" if flax_name.endswith("norm") else "kernel"
        flat[f"{flax_name}/{weight}"] = arrays[f"{torch_name}.weight"].T
        if f"{torch_name}.bias" in arrays:
            flat[f"{flax_name}/bias"] = arrays[f"{torch_name}.bias"]
    return unflatten_dict({name: array.astype(np.float32, copy=False) for name, array in flat.items()}, sep="/")


def without_prefix(arrays: Arrays, *prefixes: str) -> dict[str, np.ndarray]:
    """Removes prefixes from the arrays' names. A model that was saved with a head has its name before each weight's."""
    for prefix in prefixes:
        arrays = {name.removeprefix(prefix): array for name, array in arrays.items()}
    return dict(arrays)
