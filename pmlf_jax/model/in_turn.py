"""A differentiable loop that skips unwanted inputs, and applies one of several sets of parameters to each of the rest.

`lax.map` would visit every input, and keep a copy of the parameters and of their gradient for each. On a CPU, that
costs more than anything but the matrix products.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PyTree

Function = Callable[[PyTree, PyTree], Array]
Which = Int[Array, "inputs"]
Wanted = Bool[Array, "inputs"]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def in_turn(function: Function, stacked: PyTree, which: Which, inputs: PyTree, wanted: Wanted) -> Array:
    """Returns `function(stacked[which[i]], inputs[i])` for each i where `wanted[i]` is true, and zeros for the rest.

    The inputs are processed one at a time. Only the parameters, `stacked`, get a gradient.
    """
    return _for_each(lambda index: function(_at(stacked, which[index]), _at(inputs, index)), wanted)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Parameter:
    """Stands for a parameter in the backward pass's residuals, because a parameter can be read again without a copy."""

    place: int


def _forward(function: Function, stacked: PyTree, which: Which, inputs: PyTree, wanted: Wanted) -> tuple[Array, Any]:
    """Computes the outputs of `in_turn`, and saves each input's backward function without its parameters."""

    def output_and_backward(index: Array) -> tuple[Array, PyTree]:
        params = _at(stacked, which[index])
        output, backward = jax.vjp(lambda params: function(params, _at(inputs, index)), params)
        placeholders = {id(leaf): _Parameter(place) for place, leaf in enumerate(jax.tree.leaves(params))}
        return output, jax.tree.map(lambda leaf: placeholders.get(id(leaf), leaf), backward)

    outputs, backwards = _for_each(output_and_backward, wanted)
    return outputs, (stacked, which, wanted, backwards)


def _backward(_: Function, residuals: Any, output_gradients: Array) -> tuple[PyTree, None, None, None]:
    """Returns the gradient of `in_turn` for the stacked parameters, summed over the wanted inputs."""
    stacked, which, wanted, backwards = residuals

    def add(index: Array, total: PyTree) -> PyTree:
        params = jax.tree.leaves(_at(stacked, which[index]))
        backward = jax.tree.map(
            lambda leaf: params[leaf.place] if isinstance(leaf, _Parameter) else leaf[index],
            backwards,
            is_leaf=lambda leaf: isinstance(leaf, _Parameter),
        )
        (gradient,) = backward(output_gradients[index])
        return _with(total, which[index], jax.tree.map(jnp.add, _at(total, which[index]), gradient))

    return _fold(add, wanted, jax.tree.map(jnp.zeros_like, stacked)), None, None, None


in_turn.defvjp(_forward, _backward)


def _for_each(make: Callable[[Array], PyTree], wanted: Wanted) -> PyTree:
    """Returns `make(index)` for each wanted index, stacked along a new first axis, with zeros for the other indices."""
    make = jax.jit(make)  # With `jit`, one trace serves both of the calls below.
    shapes = jax.eval_shape(make, jnp.int32(0))
    zeros = jax.tree.map(lambda leaf: jnp.zeros((len(wanted), *leaf.shape), leaf.dtype), shapes)
    return _fold(lambda index, results: _with(results, index, make(index)), wanted, zeros)


def _fold(step: Callable[[Array, PyTree], PyTree], wanted: Wanted, start: PyTree) -> PyTree:
    """Updates `start` with `step(index, carried)` for each wanted index in order, and returns the final value."""
    order = jnp.argsort(~wanted)
    return jax.lax.fori_loop(0, wanted.sum(), lambda turn, carried: step(order[turn], carried), start)


def _at(tree: PyTree, index: Array) -> PyTree:
    """Returns the entry at `index` of every array in a tree."""
    return jax.tree.map(lambda x: x[index], tree)


def _with(tree: PyTree, index: Array, values: PyTree) -> PyTree:
    """Returns a tree whose arrays have `values` in place of their entries at `index`."""
    return jax.tree.map(lambda x, value: jax.lax.dynamic_update_index_in_dim(x, value, index, 0), tree, values)
