"""Mamba's selective scan (Gu and Dao, 2023), with its gradient written out.

The steps are taken in stretches. Whatever needs no recurrence is computed for a whole stretch at once, which leaves one
multiplication and one addition for the innermost loop. Only the state between stretches is kept for the backward pass.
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
    """The scan's inputs at each step, with time on the leading axes."""

    drive: Float[Array, "*steps rows channels"]  # This is delta times x.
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
    """Runs Mamba's recurrence h = exp(delta a) h + delta b x along each row, and returns y = c h at each step.

    The state h starts from zero wherever `restart` is true. `a` must be negative.
    """
    rows, length, channels = x.shape
    size = min(_STRETCH, length)

    def in_stretches(array: Array) -> Array:
        padded = jnp.pad(array.swapaxes(0, 1), ((0, -length % size), (0, 0), (0, 0)))
        return padded.reshape(-1, size, *padded.shape[1:])

    forgetting = jnp.where(restart[..., None], 1e30, delta)  # A step this long decays the state to zero.
    y = _scan(a, _Inputs(*map(in_stretches, (delta * x, forgetting, b, c))))
    return y.reshape(-1, rows, channels)[:length].swapaxes(0, 1)


def _terms(a: Rates, steps: _Inputs) -> tuple[States, States]:
    """Returns the factor that multiplies the state at each step, and the term that is added to it."""
    return jnp.exp(steps.delta[:, :, None] * a[None, None]), steps.b[..., None] * steps.drive[:, :, None]


def _forward(a: Rates, inputs: _Inputs) -> tuple[Array, tuple[Rates, _Inputs, Array]]:
    """Runs the scan, and returns its outputs and what the backward pass needs, including each stretch's first state."""

    def step(h: State, terms: tuple[State, State]) -> tuple[State, State]:
        h = terms[0] * h + terms[1]
        return h, h

    def stretch(start: State, steps: _Inputs) -> tuple[State, tuple[Array, State]]:
        end, states = jax.lax.scan(step, start, _terms(a, steps))
        return end, ((steps.c[..., None] * states).sum(2), start)

    scanned: Any = jax.lax.scan(stretch, jnp.zeros((inputs.b.shape[2], *a.shape)), inputs)
    _, (y, starts) = scanned
    return kept_for_backward(y), (a, inputs, kept_for_backward(starts))


def _backward(residuals: tuple[Rates, _Inputs, Array], grad_y: Array) -> tuple[Rates, _Inputs]:
    """Returns the scan's gradients for `a` and for its inputs, recomputing the states one stretch at a time."""
    a, inputs, starts = residuals

    def step(h: State, terms: tuple[State, State]) -> tuple[State, State]:
        decayed = terms[0] * h
        return decayed + terms[1], decayed

    def step_back(grad_h: State, terms: tuple[State, State]) -> tuple[State, State]:
        grad_h += terms[1]
        return terms[0] * grad_h, grad_h

    def stretch(
        later: tuple[State, Rates], stretch_inputs: tuple[_Inputs, State, Array]
    ) -> tuple[tuple[State, Rates], _Inputs]:
        (grad_end, grad_a), (steps, start, grad_y) = later, stretch_inputs
        decay, added = _terms(a, steps)
        _, decayed = jax.lax.scan(step, start, (decay, added))
        grad_output = steps.c[..., None] * grad_y[:, :, None]
        grad_start, grad_states = jax.lax.scan(step_back, grad_end, (decay, grad_output), reverse=True)
        grad_exponent = grad_states * decayed
        grad_steps = _Inputs(
            drive=(grad_states * steps.b[..., None]).sum(2),
            delta=(grad_exponent * a[None, None]).sum(2),
            b=(grad_states * steps.drive[:, :, None]).sum(3),
            c=((decayed + added) * grad_y[:, :, None]).sum(3),
        )
        return (grad_start, grad_a + (grad_exponent * steps.delta[:, :, None]).sum((0, 1))), grad_steps

    zeros = jnp.zeros_like(starts[0]), jnp.zeros_like(a)
    (_, grad_a), grad_inputs = jax.lax.scan(stretch, zeros, (inputs, starts, grad_y), reverse=True)
    return grad_a, grad_inputs


_scan = jax.custom_vjp(lambda a, inputs: _forward(a, inputs)[0])
_scan.defvjp(_forward, _backward)
