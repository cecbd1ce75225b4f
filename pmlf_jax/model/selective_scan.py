"""Mamba's selective scan (Gu and Dao, 2023), with its gradient written out.

The steps are taken in stretches. All that needs no recurrence is computed for a whole stretch at once, which leaves
one multiplication and addition for the innermost loop. Only the state between stretches is kept for the backward pass.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from psych_core.nn.layers import kept_for_backward

_STRETCH = 16

State = Float[Array, "rows state channels"]
States = Float[Array, "steps rows state channels"]
Rates = Float[Array, "state channels"]


class _Inputs(NamedTuple):
    drive: Float[Array, "*steps rows channels"]  # delta x
    delta: Float[Array, "*steps rows channels"]
    b: Float[Array, "*steps rows state"]
    c: Float[Array, "*steps rows state"]


def selective_scan(
    x: Float[Array, "rows steps channels"],
    delta: Float[Array, "rows steps channels"],
    a: Rates,
    b: Float[Array, "rows steps state"],
    c: Float[Array, "rows steps state"],
    restart: Bool[Array, "rows steps"],
) -> Float[Array, "rows steps channels"]:
    """h = exp(delta a) h + delta b x and y = c h, where h starts from zero at each `restart`. `a` is negative."""
    rows, length, channels = x.shape
    size = min(_STRETCH, length)

    def in_stretches(array: Array) -> Array:
        padded = jnp.pad(array.swapaxes(0, 1), ((0, -length % size), (0, 0), (0, 0)))
        return padded.reshape(-1, size, *padded.shape[1:])

    forgetting = jnp.where(restart[..., None], 1e30, delta)  # So long a step leaves nothing of the state.
    y = _scan(a, _Inputs(*map(in_stretches, (delta * x, forgetting, b, c))))
    return y.reshape(-1, rows, channels)[:length].swapaxes(0, 1)


def _terms(a: Rates, steps: _Inputs) -> tuple[States, States]:
    """What multiplies the state at each step, and what is added to it."""
    return jnp.exp(steps.delta[:, :, None] * a[None, None]), steps.b[..., None] * steps.drive[:, :, None]


def _forward(a: Rates, inputs: _Inputs) -> tuple[Array, tuple[Rates, _Inputs, Array]]:
    def step(h: State, terms: tuple[State, State]) -> tuple[State, State]:
        h = terms[0] * h + terms[1]
        return h, h

    def stretch(start: State, steps: _Inputs) -> tuple[State, tuple[Array, State]]:
        end, states = jax.lax.scan(step, start, _terms(a, steps))
        return end, ((steps.c[..., None] * states).sum(2), start)

    scanned: Any = jax.lax.scan(stretch, jnp.zeros((inputs.b.shape[2], *a.shape)), inputs)
    _, (y, starts) = scanned
    return kept_for_backward(y), (a, inputs, kept_for_backward(starts))


def _backward(kept: tuple[Rates, _Inputs, Array], of_y: Array) -> tuple[Rates, _Inputs]:
    """`of_x` is the gradient of x."""
    a, inputs, starts = kept

    def step(h: State, terms: tuple[State, State]) -> tuple[State, State]:
        decayed = terms[0] * h
        return decayed + terms[1], decayed

    def step_back(of_h: State, terms: tuple[State, State]) -> tuple[State, State]:
        of_h += terms[1]
        return terms[0] * of_h, of_h

    def stretch(later: tuple[State, Rates], given: tuple[_Inputs, State, Array]) -> tuple[tuple[State, Rates], _Inputs]:
        (of_end, of_a), (steps, start, of_y) = later, given
        decay, added = _terms(a, steps)
        _, decayed = jax.lax.scan(step, start, (decay, added))
        of_output = steps.c[..., None] * of_y[:, :, None]
        of_start, of_states = jax.lax.scan(step_back, of_end, (decay, of_output), reverse=True)
        of_exponent = of_states * decayed
        of_steps = _Inputs(
            drive=(of_states * steps.b[..., None]).sum(2),
            delta=(of_exponent * a[None, None]).sum(2),
            b=(of_states * steps.drive[:, :, None]).sum(3),
            c=((decayed + added) * of_y[:, :, None]).sum(3),
        )
        return (of_start, of_a + (of_exponent * steps.delta[:, :, None]).sum((0, 1))), of_steps

    zeros = jnp.zeros_like(starts[0]), jnp.zeros_like(a)
    (_, of_a), of_inputs = jax.lax.scan(stretch, zeros, (inputs, starts, of_y), reverse=True)
    return of_a, of_inputs


_scan = jax.custom_vjp(lambda a, inputs: _forward(a, inputs)[0])
_scan.defvjp(_forward, _backward)
