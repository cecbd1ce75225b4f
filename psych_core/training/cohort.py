"""Runs side by side on the devices. A lane holds one run, and takes the next when that one stops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from psych_core.data.splits import Rows
from psych_core.training.batches import Schedule, collect, prefetched, spans
from psych_core.training.mesh import Placement
from psych_core.training.method import BatchLoader, Logs
from psych_core.training.programs import Programs, Turns, of_lane
from psych_core.training.steps import Steps, TrainState

Batches = Mapping[int, Sequence[Rows]]  # By lane.
KeyOf = Callable[[int, int, int], np.uint32]  # From a lane, a step and a micro-batch's place in it.


class Cohort:
    """The compiled programs and the runs that they work on. Arguments by lane leave out the idle lanes."""

    def __init__(
        self, steps: Steps, loader: BatchLoader, placement: Placement, state: TrainState, constants: PyTree
    ) -> None:
        self.lanes = placement.lanes
        self._loader = loader
        self.placement = placement
        self._programs = Programs(steps, placement)
        self._tables = placement.put(loader.tables, placement.everywhere)
        repeated = jax.tree.map(lambda x: np.stack([x] * self.lanes), (state, constants))
        self._states, self._constants = placement.put(repeated, placement.by_lane)
        self._room = 0  # The turns that the epoch's program has room for. More would compile it again.

    def load(self, lane: int, state: TrainState, constants: PyTree) -> None:
        """Puts a run into a lane."""
        run = self.placement.put((state, constants), self.placement.everywhere)
        self._states, self._constants = self._programs.set_lane((self._states, self._constants), np.int32(lane), run)

    def state(self, lane: int) -> TrainState:
        """A lane's state, on the host."""
        return jax.device_get(self._programs.get_lane(self._states, np.int32(lane)))

    def plan(self, batches: Batches, key: KeyOf, steps: range) -> tuple[Schedule, Turns]:
        """All that the host does for some steps of training."""
        schedule = Schedule.of(self._loader, batches, steps)
        if schedule.turns > self._room:
            self._room = schedule.turns if self._loader.streams else 2 ** (schedule.turns * 5 // 4 + 1).bit_length()
        keys = np.array(list(map(key, schedule.lane.tolist(), schedule.step.tolist(), schedule.place.tolist())))
        turns = schedule.by_lane_and_turn(Turns(schedule.usual, keys, schedule.ends_step), self.lanes, self._room)
        return schedule, self.placement.put_batch(turns, "run", None)

    def lower(self, turns: Turns) -> jax.stages.Lowered:
        """The program that `train` runs, for the compiler to be asked about."""
        rates, bound = self._by_lane({}, np.float32), np.int32(0)
        return self._programs.train.lower(self._states, self._constants, self._tables, turns, rates, bound, bound)

    def train(self, batches: Batches, rates: Mapping[int, float], key: KeyOf) -> dict[int, Logs]:
        """An epoch in each lane; returns the mean of its logs.

        That is one call to the devices, unless the loader streams or an unusual micro-batch comes between.
        """
        rate = self._by_lane(rates, np.float32)
        together: list[Logs] = []
        alone: dict[int, list[Logs]] = {lane: [] for lane in batches}

        def run(turns: Turns, start: int, stop: int) -> None:
            inputs = self._constants, self._tables, turns, rate, np.int32(start), np.int32(stop)
            self._states, logs = self._programs.train(self._states, *inputs)
            together.append(logs)

        for schedule, turns in prefetched(lambda steps: self.plan(batches, key, steps), self._spans(batches)):
            jax.block_until_ready(together[-2:-1])  # Streamed batches would pile up behind a slow device.
            done = 0
            for turn, lane, step, place, micro_batch in schedule.unusual:
                run(turns, done, turn)
                done = turn
                inputs = self.placement.put_batch(micro_batch), key(lane, step, place), np.int32(lane)
                self._states, logs = self._programs.accumulate_alone(
                    self._states, self._constants, self._tables, *inputs
                )
                alone[lane].append(logs)
            run(turns, done, schedule.turns)

        totals = _summed(jax.device_get(together))
        means = {}
        for lane, steps in batches.items():
            own = _summed([of_lane(totals, lane), *jax.device_get(alone[lane])])
            means[lane] = {name: (total / len(steps)).tolist() for name, total in own.items()}
        return means

    def predict(self, batches: Batches, best: bool) -> dict[int, PyTree]:
        """Each lane's outputs for its batches, in the order of their rows."""
        batches = {lane: own for lane, own in batches.items() if own}
        model = self._states.best_params if best else self._states.params, self._constants, self._tables
        found: dict[int, list[tuple[np.ndarray, PyTree]]] = {lane: [] for lane in batches}
        for schedule in prefetched(lambda steps: Schedule.of(self._loader, batches, steps), self._spans(batches)):
            table = schedule.by_lane_and_turn(schedule.usual, self.lanes, schedule.turns)
            running = []
            for turn in range(schedule.turns):
                micro_batch = jax.tree.map(lambda x, turn=turn: x[:, turn], table)
                running.append(self._programs.predict(*model, self.placement.put_batch(micro_batch, "run")))
            outputs = jax.device_get(running)
            for lane, turn in zip(schedule.lane.tolist(), schedule.turn.tolist(), strict=True):
                found[lane].append((table.example[lane, turn], of_lane(outputs[turn], lane)))
            for one in schedule.unusual:
                own = self._programs.predict_alone(
                    *model, self.placement.put_batch(one.micro_batch), np.int32(one.lane)
                )
                found[one.lane].append((one.micro_batch.example, jax.device_get(own)))
        return {lane: collect(found[lane], np.concatenate(rows)) for lane, rows in batches.items()}

    def end_epoch(self, epochs: Mapping[int, int], improved: Mapping[int, bool]) -> None:
        """Closes the epoch, counted from 0, that each lane has just trained."""
        closed = self._by_lane(epochs, np.int32), self._by_lane(improved, bool)
        self._states = self._programs.end_epoch(self._states, self._constants, *closed)

    def _spans(self, batches: Batches) -> list[range]:
        return spans(self._loader, max(map(len, batches.values()))) if batches else []

    def _by_lane(self, values: Mapping[int, Any], dtype: Any) -> jax.Array:
        filled = np.array([values.get(lane, 0) for lane in range(self.lanes)], dtype)
        return self.placement.put(filled, self.placement.by_lane)


def _summed(logs: list[Logs]) -> Logs:
    return jax.tree.map(lambda *values: np.sum(values, 0, np.float64), *logs)
