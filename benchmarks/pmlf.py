"""The workload `pmlf_step`: stage 2 with `resnet_transformer`, at the sizes that `mmh.py` has on real data."""

import functools
import itertools
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Prepared, Settings, our_epochs
from pmlf_jax.config import Config
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.stage_2 import Classification
from pmlf_jax.estimators.targets import ClassTargets
from psych_core.data.splits import Fold, Rows, Run
from psych_core.nn.standardiser import Standardiser
from psych_core.training.batches import shuffled_batches
from psych_core.training.predictor import Predictor
from psych_core.training.trainer import Trainer


def stage_2(recordings: Recordings, config: Config) -> tuple[Classification, Run]:
    """Returns stage 2 and a run of `full` that trains on every example. The examples get four classes in rotation."""
    rows = np.arange(recordings.examples)
    tasks = tuple(map(str, range(recordings.tasks)))
    stage = Classification(
        recordings, tasks, functools.partial(ClassTargets, np.eye(4, dtype=bool)[rows % 4], False), config
    )
    return stage, Run("full", Fold(0, 0, rows))


def torch_clips(recordings: Recordings, standardisers: dict[str, Standardiser], device: str = "cpu") -> Any:
    """Copies standardised frames to a device, and returns a function from rows to the PyTorch model's batch."""
    import torch

    def standardised(name: str, frames: np.ndarray) -> Any:
        return torch.tensor((frames - standardisers[name].mean) / standardisers[name].deviation, device=device)

    clips = [
        {name: standardised(name, x) for name, x in recordings.read(clip).items()}
        for clip in range(len(recordings.task))
    ]

    def batch(rows: Rows) -> Any:
        by_modality: dict[str, list[Any]] = {name: [] for name in recordings.moments}
        for example, row in enumerate(rows):
            for place, clip in enumerate(np.flatnonzero(recordings.example == row)):
                for name, frames in clips[clip].items():
                    by_modality[name].append((example, place, int(recordings.task[clip]), frames))
        return by_modality, torch.tensor(rows % 4, device=device)

    return batch


def sizes(settings: Settings) -> tuple[Config, Recordings]:
    """Returns the workload's config and its random recordings.

    A batch has 12 people, or 2 on a CPU, where PyTorch needs about 2 GB for each.
    """
    size, steps = 2 if settings.on_cpu else 12, settings.size(quick=1, cpu=2, accelerator=8)
    changes = {"model.width": 256, "train.batch_size": size, "data.memory_gb": 8}
    return Config(precision=settings.precision).replace(changes), inputs.recordings(size * steps)


def prepare(side: str, settings: Settings) -> Prepared:
    """Prepares one side's job of training PMLF's stage 2 for an epoch."""
    config, recordings = sizes(settings)
    size, rows = config.train.batch_size, np.arange(2)
    steps = recordings.examples // size
    stage, run = stage_2(recordings, config)
    start = stage.method.init(run)
    if side == "ours":

        def check() -> np.ndarray:
            exact, _ = stage_2(recordings, config.replace({"precision": "float32"}))
            return Predictor(exact.method, exact.loader, 2)(start.params, start.constants, rows).logits[:, 0]

        return Prepared(our_epochs(Trainer(stage.method, stage.loader, config.train), run, config.train), check, steps)

    import torch

    from benchmarks import torch_settings
    from benchmarks.twins.pmlf import Pmlf

    best, device, epochs = side == "torch_best", torch_settings.DEVICE, itertools.count()
    model = Pmlf(start.params, config).to(device)
    batch = torch_clips(recordings, start.constants.standardisers, device)
    with torch.no_grad():
        outputs = model.eval()(*batch(rows))[1].cpu().numpy()
    for extractor in (*model.face, model.audio):
        extractor.group = 4 if best and device == "cpu" else 0
        extractor.encode = (
            torch.compile(extractor.encode, dynamic=True) if best and device == "cuda" else extractor.encode
        )
    optimiser = torch_settings.optimiser(model.train().parameters(), config.train, best)

    def job() -> None:
        for members in shuffled_batches(run.fold, next(epochs), size):
            with torch_settings.autocast(best):
                loss, _ = model(*batch(members))
            torch_settings.step(model, optimiser, loss)
        torch_settings.wait()

    return Prepared(job, lambda: outputs, steps)
