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
from psych_core.training.method import BatchLoader, Constants, MicroBatch, Outputs
from psych_core.training.steps import Steps, TrainState


class Cohort:
    """The compiled steps and the carries that they work on. Arguments by lane leave out the idle lanes."""

    def __init__(
        self, steps: Steps, loader: BatchLoader, placement: Placement, carry: TrainState, constants: Constants
    ) -> None:
        self.count = placement.lanes
        self._loader, self._placement = loader, placement
        by_lane, everywhere = placement.by_lane, placement.everywhere
        self._tables = placement.put(loader.tables, everywhere)
        repeated = jax.tree.map(lambda x: np.broadcast_to(x, (self.count, *np.shape(x))), (carry, constants))
        self._carry, self._constants = placement.put(jax.tree.map(np.array, repeated), by_lane)

        def compiled(step: Callable[..., Any], axes: tuple[int | None, ...], out: Any, donate: bool = True) -> Any:
            return jax.jit(
                _over_lanes(step, axes, self.count),
                out_shardings=out,
                donate_argnums=(0,) * donate,
                compiler_options=compiler_options(),
            )

        self._accumulate = compiled(steps.accumulate, (0, 0, None, 0, 0), (by_lane, everywhere))
        self._update = compiled(steps.update, (0, 0, 0), by_lane)
        self._end_epoch = compiled(steps.end_epoch, (0, 0, 0, 0), by_lane)
        self._predict = compiled(steps.predict, (0, 0, None, 0), everywhere, donate=False)
        self._set = jax.jit(_set_lane, out_shardings=by_lane, donate_argnums=0)
        self._get = jax.jit(_get_lane, out_shardings=everywhere)

    def load(self, lane: int, carry: TrainState, constants: Constants) -> None:
        """Puts a run into a lane."""
        run = self._placement.put((carry, constants), self._placement.everywhere)
        self._carry, self._constants = self._set((self._carry, self._constants), np.int32(lane), run)

    def carry(self, lane: int) -> TrainState:
        """A lane's carry, on the host."""
        return jax.device_get(self._get(self._carry, np.int32(lane)))

    def train(
        self, batches: Mapping[int, Sequence[Rows]], rates: Mapping[int, float], key: Callable[..., np.uint32]
    ) -> dict[int, dict[str, Any]]:
        """An epoch in each lane; returns the mean of its logs. `key(lane, step, part)` seeds dropout."""

        def prepare(step: int) -> tuple[list[tuple[MicroBatch, Any]], Any]:
            plans = {lane: self._loader.plan(rows[step]) for lane, rows in batches.items() if step < len(rows)}
            parts = [
                (self._stack(parts), self._stack({lane: key(lane, step, index) for lane in parts}))
                for index, parts in enumerate(side_by_side(plans))
            ]
            return parts, self._stack(dict.fromkeys(plans, np.True_))

        logs: list[dict[str, jax.Array]] = []
        rate = self._stack({lane: np.float32(value) for lane, value in rates.items()})
        for parts, active in prefetched(prepare, range(max(map(len, batches.values())))):
            jax.block_until_ready(logs[-2:-1])  # Streamed batches would pile up behind a slow device.
            for part, keys in parts:
                self._carry, part_logs = self._accumulate(self._carry, self._constants, self._tables, part, keys)
                logs.append(part_logs)
            self._carry = self._update(self._carry, rate, active)
        totals = jax.tree.map(lambda *values: np.sum(values, 0, np.float64), *jax.device_get(logs))
        return {
            lane: {name: (total[lane] / len(rows)).tolist() for name, total in totals.items()}
            for lane, rows in batches.items()
        }

    def predict(self, batches: Mapping[int, Sequence[Rows]], best: bool) -> dict[int, Outputs]:
        """Each lane's outputs for its batches, in the order of their rows."""

        def prepare(step: int) -> list[dict[int, MicroBatch]]:
            return side_by_side({lane: self._loader.plan(r[step]) for lane, r in batches.items() if step < len(r)})

        weights = self._carry.best if best else self._carry.now
        found: dict[int, list[tuple[np.ndarray, Outputs]]] = {lane: [] for lane in batches}
        for plans in prefetched(prepare, range(max(map(len, batches.values())))):
            running = [self._predict(weights, self._constants, self._tables, self._stack(parts)) for parts in plans]
            for parts, outputs in zip(plans, jax.device_get(running), strict=True):
                for lane, part in parts.items():
                    found[lane].append((part.example, {name: value[lane] for name, value in outputs.items()}))
        return {lane: collect(found[lane], np.concatenate(rows)) for lane, rows in batches.items() if rows}

    def end_epoch(self, epochs: Mapping[int, int], improved: Mapping[int, bool]) -> None:
        """Closes the epoch, counted from 0, that each lane has just trained."""
        epoch = self._stack({lane: np.int32(value) for lane, value in epochs.items()})
        self._carry = self._end_epoch(self._carry, self._constants, epoch, self._stack(improved))

    def _stack(self, by_lane: Mapping[int, PyTree]) -> PyTree:
        return self._placement.stack([by_lane.get(lane) for lane in range(self.count)])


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
