"""Times our training and encoding beside PyTorch twins, after checking that they compute the same thing.

python -m benchmarks.run [--quick] [--output=FILE.json] [--workloads=encode,sweep] [--scaling]
"""

import importlib.metadata
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks import scaling
from benchmarks.worker import Worker
from benchmarks.workload import SIDES, Settings
from psych_core.devices import compute_dtype

_QUICK = flags.DEFINE_bool("quick", False, "Less data, and no best PyTorch.")
_OUTPUT = flags.DEFINE_string("output", None, "A JSON file for the rows.")
_WORKLOADS = flags.DEFINE_list("workloads", ["encode", "mtsp_step", "pmlf_step", "sweep"], "What to time.")
_PRECISION = flags.DEFINE_enum("precision", "auto", ["auto", "float32", "bfloat16"], "Ours.")
_SCALING = flags.DEFINE_bool("scaling", False, "Measure throughput over devices, width and corpus size instead.")
_TOKENS = flags.DEFINE_string("tokens", "", "For encode: a JSON list of interviews, each a list of turns' token ids.")
_SEEDS = flags.DEFINE_integer("sweep_seeds", 0, "Seeds in the sweep, if not the usual number.")
_EPOCHS = flags.DEFINE_integer("sweep_epochs", 0, "Epochs in the sweep, if not the usual number.")
_TOLERANCE = 2e-3

Row = dict[str, Any]


def steady(workload: str, sides: tuple[str, ...], settings: Settings) -> Row:
    """After a warm-up that compiles, the sides take turns."""
    with tempfile.TemporaryDirectory() as cache:
        workers = {side: Worker(workload, side, settings, cache) for side in sides}
        difference = check(workload, workers)
        compile_s = [worker("time")[1] for worker in workers.values()][0]  # noqa: RUF015
        rounds = [[worker("time")[0] for worker in workers.values()] for _ in range(2 if settings.quick else 3)]
        memory = {side: worker("memory") for side, worker in workers.items()}
        for worker in workers.values():
            worker.close()
    return row(
        workload, dict(zip(sides, np.transpose(rounds).tolist(), strict=True)), compile_s, memory, difference, settings
    )


def check(workload: str, workers: dict[str, Worker]) -> float:
    """The largest difference between our outputs and a twin's, which must be small."""
    ours, *theirs = (worker("check") for worker in workers.values())
    difference = float(np.abs(np.array(theirs) - ours).max())
    if not difference < _TOLERANCE:
        raise SystemExit(f"{workload}: PyTorch's outputs differ from ours by {difference:.2g}.")
    return difference


def sweeps(sides: tuple[str, ...], settings: Settings, difference: float) -> Iterator[Row]:
    """Each timing is a new process's first call. Only a side that compiles is timed again with its cache filled."""
    times, compile_s, memory = {}, 0.0, {}
    with tempfile.TemporaryDirectory() as cache:
        for name in ("sweep", "sweep_warm"):
            for side in sides:
                if name == "sweep" or side == "ours" or (side == "torch_best" and jax.default_backend() != "cpu"):
                    worker = Worker("sweep", side, settings, cache)
                    (seconds, compiling), memory[side] = worker("time"), worker("memory")
                    times[side], compile_s = [seconds], compiling if side == "ours" else compile_s
                    worker.close()
            yield row(name, times, compile_s, memory, difference, settings)


def row(
    workload: str,
    times: dict[str, list[float]],
    compile_s: float,
    memory: dict[str, float],
    difference: float,
    settings: Settings,
) -> Row:
    """Times are medians, and a spread is the least and the most."""
    seconds = {f"{side}_s": float(np.median(times[side])) if side in times else None for side in SIDES}
    ratios = {f"over_{side}": np.median(times[side]) / np.median(times["ours"]) for side in times if side != "ours"}
    return {"workload": workload} | seconds | ratios | {
        "spread_s": {side: [min(values), max(values)] for side, values in times.items()},
        "compile_s": compile_s,
        "peak_memory_gb": dict(memory),
        "largest_difference": difference,
        "precision": np.dtype(compute_dtype(settings.precision)).name,
        "quick": settings.quick,
        "device": jax.devices()[0].device_kind,
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "flax", "torch", "transformers")},
    }  # fmt: skip


def measure(settings: Settings) -> Iterator[Row]:
    """Every workload asked for. The sweep trains `mtsp_step`'s models, so that check serves it too."""
    sides, differences = SIDES[: 2 if settings.quick else 3], dict[str, float]()
    for workload in _WORKLOADS.value:
        if workload == "sweep":
            difference = differences.get("mtsp_step") or steady("mtsp_step", sides, settings)["largest_difference"]
            yield from sweeps(sides, settings, difference)
        else:
            yield (found := steady(workload, sides, settings))
            differences[workload] = found["largest_difference"]


def main(_: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    settings, rows = Settings(_QUICK.value, _PRECISION.value, _TOKENS.value, _SEEDS.value, _EPOCHS.value), []
    plot = Path(_OUTPUT.value or "scaling").with_suffix(".svg")
    for found in scaling.measure(settings, plot) if _SCALING.value else measure(settings):
        rows.append(found)
        if _OUTPUT.value:
            Path(_OUTPUT.value).write_text(json.dumps(rows, indent=2))
    print(
        pd.DataFrame(rows)
        .drop(columns=["spread_s", "peak_memory_gb", "versions"], errors="ignore")
        .to_string(index=False)
    )


if __name__ == "__main__":
    app.run(main)
