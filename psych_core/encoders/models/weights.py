"""From PyTorch's names and layouts to a Flax parameter tree."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from flax.traverse_util import unflatten_dict

Arrays = Mapping[str, np.ndarray]
S = TypeVar("S")


def sizes(kind: type[S], config: Mapping[str, Any]) -> S:
    """A named tuple of sizes, from the entries of `config.json` that have its fields' names."""
    fields: tuple[str, ...] = getattr(kind, "_fields")  # noqa: B009
    return kind(**{field: config[field] for field in fields if config.get(field) is not None})


def in_each_layer(parts: Mapping[str, str], their_layers: str, count: int) -> dict[str, str]:
    """A layer's map from our names to theirs, for `layer_0` and all that follow."""
    return {
        f"layer_{index}/{ours}": f"{their_layers}.{index}.{theirs}"
        for index in range(count)
        for ours, theirs in parts.items()
    }


def tree(arrays: Arrays, modules: Mapping[str, str], others: Arrays) -> dict[str, Any]:
    """`modules` maps our linear layers, convolutions and norms to theirs. `others` are ready, under our names."""
    flat = dict(others)
    for ours, theirs in modules.items():
        weight = "scale" if ours.endswith("norm") else "kernel"
        flat[f"{ours}/{weight}"] = arrays[f"{theirs}.weight"].T
        if f"{theirs}.bias" in arrays:
            flat[f"{ours}/bias"] = arrays[f"{theirs}.bias"]
    return unflatten_dict({name: array.astype(np.float32, copy=False) for name, array in flat.items()}, sep="/")


def without_prefix(arrays: Arrays, *prefixes: str) -> dict[str, np.ndarray]:
    """A model that was saved with a head has its own name before every weight's."""
    for prefix in prefixes:
        arrays = {name.removeprefix(prefix): array for name, array in arrays.items()}
    return dict(arrays)
