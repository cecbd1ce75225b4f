"""Measures how MTSP's throughput changes with the number of devices, the model's width and the corpus's size."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.worker import Worker
from benchmarks.workload import Prepared, Settings
from mtsp_jax.config import Config
from mtsp_jax.estimators.paper_network import PaperNetwork
from psych_core.data.scales.scale import load_scale
from psych_core.data.splits import Fold, Run
from psych_core.report import charts
from psych_core.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Point(Settings):
    """The settings of one measurement of throughput."""

    devices: int = 1
    width: int = 200
    interviews: int = 163


def prepare(side: str, point: Point) -> Prepared:
    """Prepares the job of training a run for each seed, together, on the first `point.devices` devices.

    The trainer keeps its compiled programs from one call of the job to the next.
    """
    config = Config(precision=point.precision).replace({"model.width": point.width, "train.epochs": point.epochs})
    network = PaperNetwork(inputs.embedded(point.interviews), load_scale("phq8"), config)
    runs = [Run("full", Fold(seed, 0, np.arange(point.interviews))) for seed in range(point.seeds)]
    trainer = Trainer(network.method, network.loader, config.train, devices=jax.devices()[: point.devices])
    return Prepared(lambda: list(trainer.fit(runs)), lambda: np.zeros(0))


def measure(settings: Settings, plot: Path) -> list[dict[str, Any]]:
    """Varies the devices, the width and the corpus's size one at a time, and returns and plots the throughput.

    A CPU counts as one device, because simulated devices would share its cores.
    """
    most = 1 if settings.on_cpu else settings.machine.devices
    seeds, epochs = settings.size(quick=1, cpu=2, accelerator=32), settings.size(quick=1, cpu=2, accelerator=20)
    base = Point(settings.quick, settings.precision, seeds=seeds, epochs=epochs, machine=settings.machine, devices=most)
    axes = {
        "devices": [2**power for power in range(most.bit_length())],
        "width": [100, 200, 400],
        "interviews": [80, 163, 650],
    }
    rows, seconds = [], {}
    for axis, values in axes.items():
        for point in (dataclasses.replace(base, **dict[str, Any]({axis: value})) for value in values):
            if point not in seconds:
                with tempfile.TemporaryDirectory() as cache:
                    worker = Worker("scaling", "ours", point, cache)
                    seconds[point] = [worker("time")[0] for _ in range(2)][-1]
                    worker.close()
            rates = {
                "runs_per_minute": 60 * seeds * epochs / Config.train.epochs / seconds[point],
                "examples_per_second": seeds * epochs * point.interviews / seconds[point],
            }
            rows.append({"axis": axis, "device": settings.machine.device} | dataclasses.asdict(point) | rates)
    with charts.style():
        figure, panels = charts.panels(2 * len(axes), columns=len(axes))
        pairs = [(rate, axis) for rate in ("runs_per_minute", "examples_per_second") for axis in axes]
        for panel, (rate, axis) in zip(panels, pairs, strict=True):
            points = pd.DataFrame([row for row in rows if row["axis"] == axis])
            panel.plot(points[axis], points[rate], "o-")
            panel.set(
                xlabel=axis, ylabel=rate.replace("_", " "), xticks=points[axis], ylim=(0, 1.1 * points[rate].max())
            )
        figure.savefig(plot)
    return rows
