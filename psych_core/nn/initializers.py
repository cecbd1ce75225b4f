"""Initialisers that a module declares, and that the trainer draws on the host.

Under `Module.init` they are ordinary Flax initialisers. Compiling `init` takes as long as compiling the training
step, so `declarations` only traces it, and `draw` takes the same distributions from NumPy.
"""

import contextvars
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

Initializer = nn.initializers.Initializer
Shape = tuple[int, ...]
# A distribution draws an array of a shape from NumPy's generator or from a `_KeyedGenerator`.
Distribution = Callable[[Any, Shape], Any]

_declaring = contextvars.ContextVar("declaring", default=False)


class _KeyedGenerator(NamedTuple):
    """Wraps a JAX key so that it has the methods of NumPy's random generator."""

    key: jax.Array

    def random(self, shape: Shape, dtype: Any) -> jax.Array:
        return jax.random.uniform(self.key, shape, dtype)

    def standard_normal(self, shape: Shape, dtype: Any) -> jax.Array:
        return jax.random.normal(self.key, shape, dtype)


class _Declared(flax.struct.PyTreeNode, nn.meta.AxisMetadata):
    """A parameter, boxed together with the distribution that it starts from.

    `drawn` is the shape of one draw. If `value` has more axes than that, it is stacked copies of one draw.
    """

    value: Any
    distribution: Distribution = flax.struct.field(pytree_node=False)
    drawn: Shape = flax.struct.field(pytree_node=False)

    def unbox(self) -> Any:
        return self.value

    def replace_boxed(self, val: Any) -> "_Declared":
        return self.replace(value=val)

    def add_axis(self, index: int, params: dict[Any, Any]) -> "_Declared":
        return self.replace(drawn=self.value.shape)

    def remove_axis(self, index: int, params: dict[Any, Any]) -> "_Declared":
        return self


def declare(distribution: Distribution) -> Initializer:
    """Returns a Flax initialiser for a distribution, which both JAX and NumPy can then draw from."""

    def initializer(key: Any, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Any:
        value = jnp.asarray(distribution(_KeyedGenerator(key), tuple(shape)), dtype)
        return _Declared(value, distribution, value.shape) if _declaring.get() else value

    return initializer


def _between(random: Any, shape: Shape, bound: float) -> Any:
    """Draws an array uniformly between -`bound` and `bound`."""
    return (2 * random.random(shape, np.float32) - 1) * np.float32(bound)


def uniform(bound: float) -> Initializer:
    """Returns an initialiser that is uniform between -`bound` and `bound`."""
    return declare(lambda random, shape: _between(random, shape, bound))


def fan_in(scale: float = 1.0) -> Initializer:
    """Returns PyTorch's default kernel initialiser, uniform within 1 / sqrt(inputs) of 0, multiplied by `scale`."""
    return declare(lambda random, shape: _between(random, shape, math.prod(shape[:-1]) ** -0.5) * scale)


def random_bias(inputs: int) -> Initializer:
    """Returns PyTorch's default initialiser for the bias of a layer with that many inputs."""
    return uniform(inputs**-0.5)


def xavier(inputs: int, outputs: int) -> Initializer:
    """Returns the uniform initialiser of Glorot and Bengio (2010) for a layer of this size."""
    return uniform((6 / (inputs + outputs)) ** 0.5)


normal = declare(lambda random, shape: random.standard_normal(shape, np.float32))
zeros = declare(lambda random, shape: np.zeros(shape, np.float32))
ones = declare(lambda random, shape: np.ones(shape, np.float32))


def declarations(init: Callable[..., Any], *inputs: Any) -> PyTree:
    """Returns the shape and initial distribution of each parameter of `init(key, *inputs)`, without compiling it."""
    token = _declaring.set(True)
    try:
        return jax.eval_shape(lambda *inputs: init(jax.random.key(0), *inputs), *inputs)["params"]
    finally:
        _declaring.reset(token)


def draw(declared: PyTree, seeds: Sequence[int]) -> PyTree:
    """Draws the initial value of each parameter in `declared`, which comes from `declarations`, with NumPy.

    Each value depends only on `seeds` and the parameter's name, so the variants of a model start alike.
    """

    def value(path: Any, parameter: Any) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if not isinstance(parameter, _Declared):
            raise TypeError(f"The parameter {name} needs an initialiser from psych_core.nn.initializers.")
        random = np.random.default_rng([*seeds, zlib.crc32(name.encode())])
        return np.broadcast_to(parameter.distribution(random, parameter.drawn), parameter.value.shape)

    return jax.tree.map_with_path(value, declared, is_leaf=lambda node: isinstance(node, _Declared))
