"""Compiles a cohort's programs, which map one run's steps over the lanes and loop them over an epoch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt32

from psych_core.runtime.devices import backend, compiler_options
from psych_core.training.mesh import Placement
from psych_core.training.method import Logs, MicroBatch
from psych_core.training.steps import Steps, TrainState

Index = Int[Array, ""]


class Turns(NamedTuple):
    """The micro-batch and dropout key of each lane in each turn, and whether an optimiser step follows it."""

    micro_batch: MicroBatch
    key: UInt32[Any, "lanes turns"]
    ends_step: Bool[Any, "lanes turns"]


class Programs:
    """The compiled functions that work on the states and constants of all lanes.

    Those that return new states donate the buffers of the old ones, which cannot be used afterwards.
    """

    def __init__(self, steps: Steps, placement: Placement) -> None:
        self._steps = steps
        self._placement = placement
        by_lane, everywhere = placement.by_lane, placement.everywhere
        self.train = self._compiled(self._train, (by_lane, everywhere), donate=True)
        self.accumulate_alone = self._compiled(self._accumulate_alone, (by_lane, everywhere), donate=True)
        self.end_epoch = self._compiled(self._over_lanes(steps.end_epoch, (0, 0, 0, 0)), by_lane, donate=True)
        self.predict = self._compiled(self._over_lanes(steps.predict, (0, 0, None, 0)), everywhere)
        self.predict_alone = self._compiled(self._predict_alone, everywhere)
        self.set_lane = self._compiled(_with_lane, by_lane, donate=True)
        self.get_lane = self._compiled(of_lane, everywhere)

    def _train(
        self,
        states: TrainState,
        constants: PyTree,
        tables: PyTree,
        turns: Turns,
        rates: Float[Array, "lanes"],
        start: Index,
        stop: Index,
    ) -> tuple[TrainState, Logs]:
        """Trains all lanes from turn `start` up to `stop`, and returns the new states and the sum of the logs.

        The bounds are traced values, so that epochs of any length share one program.
        """
        # The step is jitted so that it is traced only once, although it is used twice below.
        accumulate = jax.jit(self._over_lanes(self._steps.accumulate, (0, 0, None, 0, 0)))
        update = self._over_lanes(self._steps.update, (0, 0, 0))

        def accumulated(states: TrainState, turn: Index) -> tuple[TrainState, Logs]:
            micro_batch, key = jax.tree.map(lambda x: x[:, turn], (turns.micro_batch, turns.key))
            return accumulate(states, constants, tables, micro_batch, key)

        def take_turn(turn: Index, carried: tuple[TrainState, Logs]) -> tuple[TrainState, Logs]:
            states, logs = accumulated(carried[0], turn)
            ends = turns.ends_step[:, turn]
            # Only on a CPU are most batches split into several micro-batches, so that many turns need no update.
            # An accelerator would lose more by waiting for the condition than it saves.
            if backend() == "cpu":
                states = jax.lax.cond(ends.any(), update, lambda states, *_: states, states, rates, ends)
            else:
                states = update(states, rates, ends)
            return states, jax.tree.map(jnp.add, carried[1], logs)

        no_logs = jax.tree.map(jnp.zeros_like, jax.eval_shape(accumulated, states, start)[1])
        return jax.lax.fori_loop(start, stop, take_turn, (states, no_logs))

    def _accumulate_alone(
        self, states: TrainState, constants: PyTree, tables: PyTree, micro_batch: MicroBatch, key: Array, lane: Index
    ) -> tuple[TrainState, Logs]:
        """Adds one micro-batch's gradient to the state of a single lane, and returns all states and the logs."""
        state, logs = self._steps.accumulate(of_lane(states, lane), of_lane(constants, lane), tables, micro_batch, key)
        return _with_lane(states, lane, state), logs

    def _predict_alone(
        self, params: Array, constants: PyTree, tables: PyTree, micro_batch: MicroBatch, lane: Index
    ) -> PyTree:
        """Returns the outputs of a single lane's model for one micro-batch."""
        return self._steps.predict(params[lane], of_lane(constants, lane), tables, micro_batch)

    def _over_lanes(self, step: Callable[..., Any], axes: tuple[int | None, ...]) -> Callable[..., Any]:
        """Maps a step over the lanes with `vmap`, except that a single lane keeps its plain matrix products."""
        if self._placement.lanes > 1:
            return jax.vmap(step, axes, spmd_axis_name="run" if self._placement.mesh.size > 1 else None)

        @functools.wraps(step)
        def single(*arguments: Any) -> Any:
            lane_arguments = (
                tree if axis is None else of_lane(tree, 0) for tree, axis in zip(arguments, axes, strict=True)
            )
            return jax.tree.map(lambda x: jnp.asarray(x)[None], step(*lane_arguments))

        return single

    def _compiled(self, function: Callable[..., Any], out: Any, donate: bool = False) -> Any:
        """Jits a function on the cohort's mesh, with output shardings `out`. `donate` donates its first argument."""

        @functools.wraps(function)
        def on_mesh(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self._placement.mesh.abstract_mesh):
                return function(*arguments)

        donated = (0,) if donate else ()
        return jax.jit(on_mesh, out_shardings=out, donate_argnums=donated, compiler_options=compiler_options())


def of_lane(tree: PyTree, lane: Any) -> PyTree:
    """Returns one lane's part of each array in a tree."""
    return jax.tree.map(lambda x: x[lane], tree)


def _with_lane(tree: PyTree, lane: Any, values: PyTree) -> PyTree:
    """Returns the tree with one lane's part of each array replaced by `values`."""
    return jax.tree.map(lambda x, value: jax.lax.dynamic_update_index_in_dim(x, value, lane, 0), tree, values)
