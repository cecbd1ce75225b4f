"""Runs side by side on the devices. A lane holds one run, and takes the next when that one stops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from psych_core.data.splits import Rows
from psych_core.runtime.devices import compiler_options
from psych_core.training.batches import collect, prefetched, side_by_side
from psych_core.training.mesh import Placement
from psych_core.training.method import BatchLoader, Logs, MicroBatch
from psych_core.training.steps import Steps, TrainState


class Cohort:
    """The compiled steps and the runs that they work on. Arguments by lane leave out the idle lanes."""

    def __init__(
        self, steps: Steps, loader: BatchLoader, placement: Placement, state: TrainState, constants: PyTree
    ) -> None:
        self.lanes = placement.lanes
        self._loader = loader
        self._placement = placement
        by_lane, everywhere = placement.by_lane, placement.everywhere
        self._tables = placement.put(loader.tables, everywhere)
        repeated = jax.tree.map(lambda x: np.stack([x] * self.lanes), (state, constants))
        self._states, self._constants = placement.put(repeated, by_lane)

        def compiled(step: Callable[..., Any], axes: tuple[int | None, ...], out: Any, donate: bool = True) -> Any:
            return jax.jit(
                _over_lanes(step, axes, self.lanes),
                out_shardings=out,
                donate_argnums=(0,) if donate else (),
                compiler_options=compiler_options(),
            )

        self._accumulate = compiled(steps.accumulate, (0, 0, None, 0, 0), (by_lane, everywhere))
        self._update = compiled(steps.update, (0, 0, 0), by_lane)
        self._end_epoch = compiled(steps.end_epoch, (0, 0, 0, 0), by_lane)
        self._predict = compiled(steps.predict, (0, 0, None, 0), everywhere, donate=False)
        self._set = jax.jit(_set_lane, out_shardings=by_lane, donate_argnums=0)
        self._get = jax.jit(_get_lane, out_shardings=everywhere)

    def load(self, lane: int, state: TrainState, constants: PyTree) -> None:
        """Puts a run into a lane."""
        run = self._placement.put((state, constants), self._placement.everywhere)
        self._states, self._constants = self._set((self._states, self._constants), np.int32(lane), run)

    def state(self, lane: int) -> TrainState:
        """A lane's state, on the host."""
        return jax.device_get(self._get(self._states, np.int32(lane)))

    def train(
        self, batches: Mapping[int, Sequence[Rows]], rates: Mapping[int, float], key: Callable[..., np.uint32]
    ) -> dict[int, Logs]:
        """An epoch in each lane; returns the mean of its logs. `key(lane, step, micro_batch)` seeds dropout."""

        def prepare(step: int) -> tuple[list[tuple[MicroBatch, Any]], Any]:
            calls = self._plan(batches, step)
            stacked = []
            for index, by_lane in enumerate(calls):
                keys = {lane: key(lane, step, index) for lane in by_lane}
                stacked.append((self._stack(by_lane), self._stack(keys)))
            return stacked, self._stack(dict.fromkeys(calls[0], np.True_))

        logs: list[Logs] = []
        rate = self._stack({lane: np.float32(value) for lane, value in rates.items()})
        for calls, active in prefetched(prepare, range(max(map(len, batches.values())))):
            jax.block_until_ready(logs[-2:-1])  # Streamed batches would pile up behind a slow device.
            for micro_batch, keys in calls:
                self._states, found = self._accumulate(self._states, self._constants, self._tables, micro_batch, keys)
                logs.append(found)
            self._states = self._update(self._states, rate, active)
        totals = jax.tree.map(lambda *values: np.sum(values, 0, np.float64), *jax.device_get(logs))
        means = {}
        for lane, rows in batches.items():
            means[lane] = {name: (total[lane] / len(rows)).tolist() for name, total in totals.items()}
        return means

    def predict(self, batches: Mapping[int, Sequence[Rows]], best: bool) -> dict[int, PyTree]:
        """Each lane's outputs for its batches, in the order of their rows."""
        params = self._states.best_params if best else self._states.params
        found: dict[int, list[tuple[np.ndarray, PyTree]]] = {lane: [] for lane in batches}
        for calls in prefetched(lambda step: self._plan(batches, step), range(max(map(len, batches.values())))):
            running = [self._predict(params, self._constants, self._tables, self._stack(call)) for call in calls]
            for by_lane, outputs in zip(calls, jax.device_get(running), strict=True):
                for lane, micro_batch in by_lane.items():
                    found[lane].append((micro_batch.example, _get_lane(outputs, lane)))
        return {lane: collect(found[lane], np.concatenate(rows)) for lane, rows in batches.items() if rows}

    def end_epoch(self, epochs: Mapping[int, int], improved: Mapping[int, bool]) -> None:
        """Closes the epoch, counted from 0, that each lane has just trained."""
        epoch = self._stack({lane: np.int32(value) for lane, value in epochs.items()})
        self._states = self._end_epoch(self._states, self._constants, epoch, self._stack(improved))

    def _plan(self, batches: Mapping[int, Sequence[Rows]], step: int) -> list[dict[int, MicroBatch]]:
        """The micro-batches of one step: for each call to the devices, those of the lanes that have one."""
        plans = {lane: self._loader.plan(rows[step]) for lane, rows in batches.items() if step < len(rows)}
        return side_by_side(plans)

    def _stack(self, by_lane: Mapping[int, PyTree]) -> PyTree:
        return self._placement.stack([by_lane.get(lane) for lane in range(self.lanes)])


def _over_lanes(step: Callable[..., Any], axes: tuple[int | None, ...], lanes: int) -> Callable[..., Any]:
    """`vmap`, except that a single lane keeps its conditionals and its plain matrix products."""

    def single(*arguments: Any) -> Any:
        own = (tree if axis is None else _get_lane(tree, 0) for tree, axis in zip(arguments, axes, strict=True))
        return jax.tree.map(lambda x: jnp.asarray(x)[None], step(*own))

    single.__name__ = step.__name__
    return jax.vmap(step, axes) if lanes > 1 else single


def _get_lane(tree: PyTree, lane: Any) -> PyTree:
    return jax.tree.map(lambda x: x[lane], tree)


def _set_lane(tree: PyTree, lane: Any, values: PyTree) -> PyTree:
    return jax.tree.map(lambda x, value: jax.lax.dynamic_update_index_in_dim(x, value, lane, 0), tree, values)
