"""A loop over the inputs that are wanted, each with one of several sets of parameters, and its gradient.

`lax.map` would visit every input, and keep a copy of the parameters and of their gradient for each. On a CPU that
costs more than anything but the products.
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
    """`function(stacked[which[i]], inputs[i])` for each i that is wanted, and else zeros. `inputs` get no gradient."""
    return _for_each(lambda index: function(_at(stacked, which[index]), _at(inputs, index)), wanted)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Parameter:
    """Stands for a parameter among what the backward pass needs, since that can be read again."""

    place: int


def _forward(function: Function, stacked: PyTree, which: Which, inputs: PyTree, wanted: Wanted) -> tuple[Array, Any]:
    def one(index: Array) -> tuple[Array, PyTree]:
        params = _at(stacked, which[index])
        output, backward = jax.vjp(lambda params: function(params, _at(inputs, index)), params)
        known = {id(leaf): _Parameter(place) for place, leaf in enumerate(jax.tree.leaves(params))}
        return output, jax.tree.map(lambda leaf: known.get(id(leaf), leaf), backward)

    outputs, backwards = _for_each(one, wanted)
    return outputs, (stacked, which, wanted, backwards)


def _backward(_: Function, kept: Any, of_outputs: Array) -> tuple[PyTree, None, None, None]:
    stacked, which, wanted, backwards = kept

    def add(index: Array, total: PyTree) -> PyTree:
        params = jax.tree.leaves(_at(stacked, which[index]))
        backward = jax.tree.map(
            lambda leaf: params[leaf.place] if isinstance(leaf, _Parameter) else leaf[index],
            backwards,
            is_leaf=lambda leaf: isinstance(leaf, _Parameter),
        )
        (gradient,) = backward(of_outputs[index])
        return _with(total, which[index], jax.tree.map(jnp.add, _at(total, which[index]), gradient))

    return _fold(add, wanted, jax.tree.map(jnp.zeros_like, stacked)), None, None, None


in_turn.defvjp(_forward, _backward)


def _for_each(make: Callable[[Array], PyTree], wanted: Wanted) -> PyTree:
    make = jax.jit(make)  # Traced once, used twice.
    shapes = jax.eval_shape(make, jnp.int32(0))
    zeros = jax.tree.map(lambda one: jnp.zeros((len(wanted), *one.shape), one.dtype), shapes)
    return _fold(lambda index, made: _with(made, index, make(index)), wanted, zeros)


def _fold(step: Callable[[Array, PyTree], PyTree], wanted: Wanted, start: PyTree) -> PyTree:
    order = jnp.argsort(~wanted)
    return jax.lax.fori_loop(0, wanted.sum(), lambda turn, carried: step(order[turn], carried), start)


def _at(tree: PyTree, index: Array) -> PyTree:
    return jax.tree.map(lambda x: x[index], tree)


def _with(tree: PyTree, index: Array, values: PyTree) -> PyTree:
    return jax.tree.map(lambda x, value: jax.lax.dynamic_update_index_in_dim(x, value, index, 0), tree, values)
