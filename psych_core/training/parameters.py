"""Starting values without a compilation, and a parameter tree as one vector."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Float, PyTree

from psych_core.data.splits import Fold


def shapes_of(init: Callable[..., Any], *inputs: Any) -> PyTree:
    """The shapes of the parameters that a module's `init` would make."""
    return jax.eval_shape(lambda *inputs: init(jax.random.key(0), *inputs), *inputs)["params"]


def initial_values(shapes: PyTree, fold: Fold) -> dict[str, Any]:
    """PyTorch's defaults by a parameter's name, drawn on the host: compiling `init` takes as long as the step.

    A value depends on the seed, the fold and its own name alone, so variants start alike. Biases, and any
    parameter of another name, start at zero.
    """

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        random = np.random.default_rng([fold.seed, fold.index, zlib.crc32(name.encode())])
        if name.endswith("kernel"):
            return (2 * random.random(shape, np.float32) - 1) * np.float32(math.prod(shape[:-1]) ** -0.5)
        if name.endswith("embedding"):
            return random.standard_normal(shape, np.float32)
        return np.full(shape, name.endswith("scale"), np.float32)

    flat = flatten_dict(shapes, sep="/")
    return unflatten_dict({name: draw(name, leaf.shape) for name, leaf in flat.items()}, sep="/")


class Flattener:
    """Lays a tree's arrays end to end, which makes the optimiser one kernel and not one for each array."""

    def __init__(self, tree: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._shapes = [leaf.shape for leaf in leaves]
        self._ends = np.cumsum([leaf.size for leaf in leaves])

    def flatten(self, tree: PyTree) -> Float[np.ndarray, "parameters"]:
        """The vector for a tree on the host."""
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float32)

    def unflatten(self, vector: Any) -> PyTree:
        """The tree for a vector, on the host or traced."""
        pieces = (np if isinstance(vector, np.ndarray) else jax.numpy).split(vector, self._ends[:-1])
        return jax.tree.unflatten(
            self._structure, [p.reshape(shape) for p, shape in zip(pieces, self._shapes, strict=True)]
        )
