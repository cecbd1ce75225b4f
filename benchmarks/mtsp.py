"""The workloads `mtsp_step` and `sweep`, which train MTSP at the sizes in its Appendix E."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Prepared, Settings, our_epochs
from mtsp_jax.config import Config
from mtsp_jax.estimators.paper_network import PaperNetwork
from psych_core.data.scales.scale import load_scale
from psych_core.data.splits import Fold, Run
from psych_core.training.batches import in_batches
from psych_core.training.predictor import Predictor
from psych_core.training.trainer import Trainer

TABLE_2 = ("total", "subscore", "spl", "prior", "full")
_SPLIT = np.split(np.arange(275), [163, 219])


def prepare_step(side: str, settings: Settings) -> Prepared:
    """Prepares one side's job of training MTSP for an epoch of 163 interviews."""
    config = Config(precision=settings.precision)
    data = inputs.embedded(163)
    network = PaperNetwork(data, load_scale("phq8"), config)
    run = Run("full", Fold(0, 0, _SPLIT[0]))
    start = network.method.init(run)
    rows = np.arange(8)
    steps = len(in_batches(run.fold.train, config.train.batch_size))
    if side == "ours":

        def check() -> np.ndarray:
            exact = PaperNetwork(data, load_scale("phq8"), Config(precision="float32"))
            return Predictor(exact.method, exact.loader, 8)(start.params, start.constants, rows).fraction

        trainer = Trainer(network.method, network.loader, config.train)
        return Prepared(our_epochs(trainer, run, config.train), check, steps)

    from benchmarks.mtsp_torch import TorchCorpus, TorchRun

    twin = TorchRun(TorchCorpus(data, start.constants.standardiser), start, run, config, side == "torch_best")
    epochs, outputs = itertools.count(), twin.predict(rows, exact=True)
    return Prepared(lambda: twin.train_epoch(next(epochs)), lambda: outputs, steps)


def prepare_sweep(side: str, settings: Settings) -> Prepared:
    """Prepares one side's job of training the variants of MTSP's Table 2, from embeddings to predictions.

    Each call of the job finishes one run. The dev set is scored after every epoch, and no run stops early.
    """
    seeds = settings.seeds or settings.size(quick=1, cpu=5, accelerator=5)
    epochs = settings.epochs or settings.size(quick=4, cpu=10, accelerator=80)
    config = Config(precision=settings.precision).replace({"train.epochs": epochs, "train.patience": 0})
    data = inputs.embedded(275)
    if side != "ours":
        from benchmarks.mtsp_torch import TorchCorpus, TorchRun

    def sweep() -> Iterator[Any]:
        network = PaperNetwork(data, load_scale("phq8"), config)
        runs = [Run(variant, Fold(seed, 0, *_SPLIT)) for seed in range(seeds) for variant in TABLE_2]
        if side == "ours":
            yield from Trainer(network.method, network.loader, config.train).fit(runs)
        else:
            corpus = TorchCorpus(data, network.method.init(runs[0]).constants.standardiser)
            for run in runs:
                yield TorchRun(corpus, network.method.init(run), run, config, side == "torch_best").fit()

    return Prepared(sweep().__next__, lambda: np.zeros(0), turns=seeds * len(TABLE_2))
