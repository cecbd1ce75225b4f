"""Trains several runs side by side on the devices. Each lane holds one run, and takes the next when that stops."""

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

Batches = Mapping[int, Sequence[Rows]]  # Holds each lane's batches.
KeyOf = Callable[[int, int, int], np.uint32]  # Gives the dropout key for a lane, a step and a micro-batch's index.


class Cohort:
    """Holds the states of the runs that train side by side, one in each lane, and the programs that update them.

    An argument that is a mapping by lane leaves out the idle lanes.
    """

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
        self._room = 0  # The training program has room for this many turns. More would compile it again.

    def load(self, lane: int, state: TrainState, constants: PyTree) -> None:
        """Puts a run's state and constants into a lane, replacing the run that was there."""
        run = self.placement.put((state, constants), self.placement.everywhere)
        self._states, self._constants = self._programs.set_lane((self._states, self._constants), np.int32(lane), run)

    def state(self, lane: int) -> TrainState:
        """Returns a copy on the host of the state of the run in a lane."""
        return jax.device_get(self._programs.get_lane(self._states, np.int32(lane)))

    def plan(self, batches: Batches, key: KeyOf, steps: range) -> tuple[Schedule, Turns]:
        """Schedules some steps of training, and returns the schedule and its micro-batches and keys on the devices."""
        schedule = Schedule.of(self._loader, batches, steps)
        if schedule.turns > self._room:
            self._room = schedule.turns if self._loader.streams else 2 ** (schedule.turns * 5 // 4 + 1).bit_length()
        keys = np.array(list(map(key, schedule.lane.tolist(), schedule.step.tolist(), schedule.place.tolist())))
        turns = schedule.by_lane_and_turn(Turns(schedule.usual, keys, schedule.ends_step), self.lanes, self._room)
        return schedule, self.placement.put_batch(turns, "run", None)

    def lower(self, turns: Turns) -> jax.stages.Lowered:
        """Returns the program that `train` runs, lowered so that the compiler can be asked about it."""
        rates, bound = self._by_lane({}, np.float32), np.int32(0)
        return self._programs.train.lower(self._states, self._constants, self._tables, turns, rates, bound, bound)

    def train(self, batches: Batches, rates: Mapping[int, float], key: KeyOf) -> dict[int, Logs]:
        """Trains each lane for an epoch at its learning rate in `rates`, and returns its logs averaged over batches.

        The epoch is one call to the devices, unless the loader streams or an unusual micro-batch interrupts it.
        """
        rate = self._by_lane(rates, np.float32)
        usual_logs: list[Logs] = []
        unusual_logs: dict[int, list[Logs]] = {lane: [] for lane in batches}

        def run(turns: Turns, start: int, stop: int) -> None:
            inputs = self._constants, self._tables, turns, rate, np.int32(start), np.int32(stop)
            self._states, logs = self._programs.train(self._states, *inputs)
            usual_logs.append(logs)

        for schedule, turns in prefetched(lambda steps: self.plan(batches, key, steps), self._spans(batches)):
            jax.block_until_ready(usual_logs[-2:-1])  # Streamed batches would pile up behind a slow device.
            done = 0
            for turn, lane, step, place, micro_batch in schedule.unusual:
                run(turns, done, turn)
                done = turn
                inputs = self.placement.put_batch(micro_batch), key(lane, step, place), np.int32(lane)
                self._states, logs = self._programs.accumulate_alone(
                    self._states, self._constants, self._tables, *inputs
                )
                unusual_logs[lane].append(logs)
            run(turns, done, schedule.turns)

        totals = _summed(jax.device_get(usual_logs))
        means = {}
        for lane, steps in batches.items():
            lane_totals = _summed([of_lane(totals, lane), *jax.device_get(unusual_logs[lane])])
            means[lane] = {name: (total / len(steps)).tolist() for name, total in lane_totals.items()}
        return means

    def predict(self, batches: Batches, best: bool) -> dict[int, PyTree]:
        """Returns each lane's outputs for its batches, in the order of their rows.

        With `best`, it uses the parameters of each run's best epoch instead of the latest ones.
        """
        batches = {lane: lane_batches for lane, lane_batches in batches.items() if lane_batches}
        model = self._states.best_params if best else self._states.params, self._constants, self._tables
        results: dict[int, list[tuple[np.ndarray, PyTree]]] = {lane: [] for lane in batches}
        for schedule in prefetched(lambda steps: Schedule.of(self._loader, batches, steps), self._spans(batches)):
            table = schedule.by_lane_and_turn(schedule.usual, self.lanes, schedule.turns)
            running = []
            for turn in range(schedule.turns):
                micro_batch = jax.tree.map(lambda x, turn=turn: x[:, turn], table)
                running.append(self._programs.predict(*model, self.placement.put_batch(micro_batch, "run")))
            outputs = jax.device_get(running)
            for lane, turn in zip(schedule.lane.tolist(), schedule.turn.tolist(), strict=True):
                results[lane].append((table.example[lane, turn], of_lane(outputs[turn], lane)))
            for unusual in schedule.unusual:
                unusual_outputs = self._programs.predict_alone(
                    *model, self.placement.put_batch(unusual.micro_batch), np.int32(unusual.lane)
                )
                results[unusual.lane].append((unusual.micro_batch.example, jax.device_get(unusual_outputs)))
        return {lane: collect(results[lane], np.concatenate(rows)) for lane, rows in batches.items()}

    def end_epoch(self, epochs: Mapping[int, int], improved: Mapping[int, bool]) -> None:
        """Ends the epoch, counted from 0, that each lane has just trained, and keeps the parameters that `improved`."""
        closed = self._by_lane(epochs, np.int32), self._by_lane(improved, bool)
        self._states = self._programs.end_epoch(self._states, self._constants, *closed)

    def _spans(self, batches: Batches) -> list[range]:
        """Returns the ranges of steps that are planned together, up to the last step of the longest lane."""
        return spans(self._loader, max(map(len, batches.values()))) if batches else []

    def _by_lane(self, values: Mapping[int, Any], dtype: Any) -> jax.Array:
        """Returns an array on the devices with each lane's value, and 0 for an idle lane."""
        filled = np.array([values.get(lane, 0) for lane in range(self.lanes)], dtype)
        return self.placement.put(filled, self.placement.by_lane)


def _summed(logs: list[Logs]) -> Logs:
    """Adds up a list of logs, name by name, in float64."""
    return jax.tree.map(lambda *values: np.sum(values, 0, np.float64), *logs)
