"""Checks that the sides of each workload compute the same thing, and times them."""

import importlib.metadata
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.worker import Worker, started
from benchmarks.workload import SIDES, Settings
from psych_core.runtime.devices import compute_dtype, planned_for

_TOLERANCE = 2e-3

Row = dict[str, Any]


def steady(workload: str, sides: tuple[str, ...], settings: Settings) -> Row:
    """Times a workload on each side after a warm-up, with the sides taking turns, and returns its row of results.

    In a quick run, the check of the outputs is warm-up enough for PyTorch's encoders.
    """
    with tempfile.TemporaryDirectory() as cache, started(workload, sides, settings, cache) as workers:
        difference = check(workload, workers)
        cold = workers[:1] if settings.quick and workload.startswith("encode") else workers
        (_, compile_s), *_ = [worker("time") for worker in cold]
        rounds = [[worker("time")[0] for worker in workers] for _ in range(2 if settings.quick else 3)]
        memory = {side: worker("memory") for side, worker in zip(sides, workers, strict=True)}
    return row(
        workload, dict(zip(sides, np.transpose(rounds).tolist(), strict=True)), compile_s, memory, difference, settings
    )


def check(workload: str, workers: list[Worker]) -> float:
    """Returns the largest difference between our outputs and PyTorch's, and exits if it is beyond the tolerance."""
    ours, *theirs = (worker("check") for worker in workers)
    difference = float(np.abs(np.array(theirs) - ours).max())
    if not difference < _TOLERANCE:
        raise SystemExit(f"{workload}: PyTorch's outputs differ from ours by {difference:.2g}.")
    return difference


def sweeps(sides: tuple[str, ...], settings: Settings, difference: float) -> Iterator[Row]:
    """Times a whole sweep on each side, and yields the rows `sweep` and `sweep_warm`.

    Each timing is made in a new process. Only a side that compiles is timed a second time, with its cache filled.

    On a CPU the processes take turns, a run at a time, so that a change in the machine's speed reaches them all.
    On an accelerator each needs the memory for itself, and they go one after another.
    """
    on_cpu = settings.on_cpu
    timings = [(side, False) for side in sides]
    timings += [(side, True) for side in sides if side == "ours" or (side == "torch_best" and not on_cpu)]
    spent, memory = dict[tuple[str, bool], list[float]](), dict[tuple[str, bool], float]()
    with tempfile.TemporaryDirectory() as cache:
        for group in [timings] if on_cpu else [[timing] for timing in timings]:
            with started("sweep", [side for side, _ in group], settings, cache) as workers:
                turns = [[worker("time") for worker in workers] for _ in range(workers[0].turns)]
                spent |= dict(zip(group, np.sum(turns, 0).tolist(), strict=True))
                memory |= {timing: worker("memory") for timing, worker in zip(group, workers, strict=True)}
    for name, warm in (("sweep", False), ("sweep_warm", True)):
        used = {side: (side, warm and (side, True) in spent) for side in sides}
        times = {side: spent[timing][:1] for side, timing in used.items()}
        peaks = {side: memory[timing] for side, timing in used.items()}
        yield row(name, times, spent["ours", warm][1], peaks, difference, settings)


def row(
    workload: str,
    times: dict[str, list[float]],
    compile_s: float,
    memory: dict[str, float],
    difference: float,
    settings: Settings,
) -> Row:
    """Returns a workload's row of results: each side's median time, our speed-ups, and the conditions of the run.

    `spread_s` holds each side's shortest and longest time.
    """
    seconds = {f"{side}_s": float(np.median(times[side])) if side in times else None for side in SIDES}
    ratios = {f"over_{side}": np.median(times[side]) / np.median(times["ours"]) for side in times if side != "ours"}
    with planned_for(settings.machine.backend):
        precision = np.dtype(compute_dtype(settings.precision)).name
    return {"workload": workload} | seconds | ratios | {
        "spread_s": {side: [min(values), max(values)] for side, values in times.items()},
        "compile_s": compile_s,
        "peak_memory_gb": dict(memory),
        "largest_difference": difference,
        "precision": precision,
        "quick": settings.quick,
        "device": settings.machine.device,
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "flax", "torch", "transformers")},
    }  # fmt: skip


def measure(settings: Settings, workloads: list[str], best_in_sweep: bool) -> Iterator[Row]:
    """Yields a row of results for each workload.

    The sweep trains the same models as `mtsp_step`, so that workload's check of the outputs serves both.
    """
    sides, differences = SIDES[: 2 if settings.quick else 3], dict[str, float]()
    for workload in workloads:
        if workload == "sweep":
            difference = differences.get("mtsp_step") or steady("mtsp_step", sides, settings)["largest_difference"]
            yield from sweeps(sides if best_in_sweep else sides[:2], settings, difference)
        else:
            result = steady(workload, sides, settings)
            yield result
            differences[workload] = result["largest_difference"]
