import dataclasses
from collections import Counter

import jax
import numpy as np
import pytest
import torch
from etils import epath
from jax._src import compiler
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mtsp_jax.data.corpus import Embedded
from mtsp_jax.estimators.paper_network import PaperNetwork
from psych_core import Fitted
from psych_core.config import TrainConfig
from psych_core.data.splits import Fold, Run
from psych_core.estimators.store import ModelStore
from psych_core.nn.dropout import Dropout
from psych_core.runtime import devices, preemption
from psych_core.training.batches import shuffled_batches
from psych_core.training.method import BatchPlan, Method, MicroBatch, Start
from psych_core.training.steps import Steps
from psych_core.training.trainer import Trainer
from tests.support import PHQ8, mtsp_config

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(31, 3)).astype(np.float32), RANDOM.normal(size=31).astype(np.float32)
CONFIG = TrainConfig(epochs=6, batch_size=8, learning_rate=0.1, weight_decay=0.01, clip_norm=0.5, patience=0)


class LineLoader:
    """Micro-batches of three rows. Row 5 is an unusual one, by itself."""

    tables = (X, Y)
    streams = False

    def plan(self, batches):
        usual, unusual = [], []
        for batch, rows in enumerate(batches):
            share, others = np.float32(1 / len(rows)), rows[rows != 5] + 1
            usual += [(part, share, batch) for part in np.pad(others, (0, 3 - len(others) % 3)).reshape(-1, 3)]
            unusual += [(batch, MicroBatch(np.array([6]), share, ()))] if 5 in rows else []
        example, share, batch = map(np.array, zip(*usual, strict=True))
        return BatchPlan(MicroBatch(example, share, ()), batch, unusual)

    def gather(self, tables, part):
        return tables[0][part.example], tables[1][part.example], (part.example > 0) * part.share


LINE = Method(
    init=lambda run: Start({"w": np.ones(3, np.float32)}, (), np.float32(run.variant.removeprefix("gain"))),
    loss=lambda p, state, gain, b, key: (gain * ((b[0] @ p["w"] - b[1]) ** 2 * b[2]).sum(), (state, {})),
    predict=lambda p, gain, b: {"y": b[0] @ p["w"]},
    score=lambda outputs, run: float(np.abs(outputs["y"] - Y[run.fold.dev + 1]).mean()),
)


def line_run(seed=0, gain=1.0, dev=0):
    return Run(f"gain{gain}", Fold(seed, 0, np.arange(20), np.arange(20, 20 + dev)))


def fit(runs, config=CONFIG, lanes=0, store=None, method=LINE):
    return {run.name: trained for run, trained in Trainer(method, LineLoader(), config, lanes).fit(runs, store)}


def test_steps_match_pytorch_adamw_with_clipping_and_cosine():
    run, w = line_run(), torch.ones(3, requires_grad=True)
    optimiser = torch.optim.AdamW([w], 0.1, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 6, 0.05)
    for epoch in range(6):
        for rows in shuffled_batches(run.fold, epoch, 8):
            optimiser.zero_grad()
            (torch.tensor(X[rows + 1]) @ w - torch.tensor(Y[rows + 1])).square().mean().backward()
            torch.nn.utils.clip_grad_norm_([w], 0.5)
            optimiser.step()
        schedule.step()
    np.testing.assert_allclose(fit([run])[run.name].params["w"], w.detach(), atol=1e-4)


def test_early_stopping_keeps_the_best_epoch():
    run = line_run(dev=10)
    trained = fit([run], dataclasses.replace(CONFIG, epochs=60, patience=3))[run.name]
    assert len(trained.history) == trained.best_epoch + 4 < 60
    assert LINE.score(trained.outputs, run) == pytest.approx(min(logs["dev"] for logs in trained.history))


def test_a_nan_run_fails_and_spoils_neither_its_neighbour_nor_its_successor(tmp_path):
    runs, store = [line_run(gain=np.nan), line_run(), line_run(1), line_run(2)], ModelStore(epath.Path(tmp_path))
    together = fit(runs, lanes=2, store=store)
    assert together[runs[0].name].failed
    store.save_model(runs[0].name, Fitted(together[runs[0].name].params, history=together[runs[0].name].history))
    assert store.model(runs[0].name).failed
    for run in runs[1:]:
        np.testing.assert_allclose(together[run.name].params["w"], fit([run])[run.name].params["w"], atol=1e-5)


@pytest.mark.parametrize("damaged", [False, True])
def test_resuming_gives_the_same_bits(tmp_path, damaged):
    run, store, scores = line_run(dev=10), ModelStore(epath.Path(tmp_path), checkpoint_seconds=0), []

    def dies_in_epoch_5(outputs, run):
        scores.append(LINE.score(outputs, run))
        if len(scores) == 5:
            raise OSError
        return scores[-1]

    dying = LINE._replace(score=dies_in_epoch_5)
    with pytest.raises(OSError):
        fit([run], store=store, method=dying)
    for file in tmp_path.glob("checkpoints/*/*/000004/arrays/**/d/*") if damaged else ():
        file.write_bytes(file.read_bytes()[::-1])
    resumed, whole = fit([run], store=store, method=dying, lanes=1)[run.name], fit([run])[run.name]
    assert len(scores) == 5 + (3 if damaged else 2)
    assert resumed.history == whole.history
    np.testing.assert_array_equal(resumed.params["w"], whole.params["w"])
    store.save_model(run.name, Fitted(resumed.params, history=resumed.history))
    events = EventAccumulator(str(next(tmp_path.glob("tensorboard/*/*")))).Reload().Scalars("loss")
    assert [event.step for event in events] == list(range(1, len(whole.history) + 1))
    np.testing.assert_allclose([event.value for event in events], [logs["loss"] for logs in whole.history], rtol=1e-6)


def test_a_cohort_too_large_for_memory_runs_in_parts(monkeypatch):
    trainer, runs = Trainer(LINE, LineLoader(), CONFIG), [line_run(seed) for seed in range(40)]
    monkeypatch.setattr(devices, "device_memory", lambda: 2000)
    assert 1 < trainer.compile(runs)[1].lanes < 40
    assert len(list(trainer.fit(runs))) == 40


def test_dropout_has_its_rate_and_ignores_padding():
    small, large = (Dropout(0.3).apply({}, np.ones(shape), np.uint32(5)) for shape in [(200, 300), (256, 320)])
    np.testing.assert_array_equal(small, large[:200, :300])
    assert (small == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert abs(np.corrcoef(small[1:].ravel(), small[:-1].ravel())[0, 1]) < 0.02


@pytest.fixture(scope="module")
def network():
    lengths, scores = RANDOM.integers(3, 30, 30), RANDOM.integers(0, 4, (30, 8)) * 1.0
    turns = np.split(np.arange(lengths.sum()), np.cumsum(lengths)[:-1])
    data = Embedded(RANDOM.standard_normal((lengths.sum(), 6), np.float32), turns, scores, scores.sum(1))
    return PaperNetwork(data, PHQ8, mtsp_config())


def test_a_run_is_the_same_alone_and_in_a_cohort_and_compiles_once(network):
    folds = [Fold(0, 0, np.arange(20), np.arange(20, 25)), Fold(1, 2, np.arange(12, 25), np.arange(9))]
    runs = [Run(variant, fold) for fold in folds for variant in ("total", "spl", "full")]
    traces = []

    def counted(*arguments):
        traces.append(jax.tree.map(np.shape, arguments[3]))
        return network.method.loss(*arguments)

    method = network.method._replace(loss=counted)
    cohort = {run.name: t for run, t in Trainer(method, network.loader, mtsp_config().train, lanes=4).fit(runs)}
    assert len(traces) == 1
    for run, alone in Trainer(method, network.loader, mtsp_config().train).fit(runs[::-1]):
        np.testing.assert_allclose(alone.outputs.fraction, cohort[run.name].outputs.fraction, atol=2e-4)
    assert len(traces) == 2
    assert not np.allclose(cohort[runs[0].name].outputs.fraction, cohort[runs[2].name].outputs.fraction, atol=1e-3)


def test_a_long_interview_sets_the_size_of_no_other_runs_batch():
    lengths, scores = np.array([300, *[5] * 15]), RANDOM.integers(0, 4, (16, 8)) * 1.0
    turns = np.split(np.arange(lengths.sum()), np.cumsum(lengths)[:-1])
    data = Embedded(RANDOM.standard_normal((lengths.sum(), 6), np.float32), turns, scores, scores.sum(1))
    network, shapes = PaperNetwork(data, PHQ8, mtsp_config()), []
    runs = [
        Run("full", Fold(0, 0, np.arange(12), np.arange(12, 16))),
        Run("full", Fold(1, 0, np.arange(4, 16), np.arange(4))),
    ]

    def watched(*arguments):
        embedding = arguments[3].turns.embedding
        shapes.append((embedding.shape[:2], type(embedding).__name__ == "BatchTracer"))
        return network.method.loss(*arguments)

    trainer = Trainer(network.method._replace(loss=watched), network.loader, mtsp_config().train, lanes=2)
    together = [trained for _, trained in trainer.fit(runs)]
    assert sorted(shapes) == [((1, 64), True), ((1, 512), False)]
    for (_, alone), joined in zip(
        Trainer(network.method, network.loader, mtsp_config().train).fit(runs), together, strict=True
    ):
        np.testing.assert_allclose(alone.outputs.fraction, joined.outputs.fraction, atol=2e-4)


def test_an_epoch_is_one_call_to_the_devices(network, monkeypatch):
    trainer, run = Trainer(network.method, network.loader, mtsp_config().train), Run("full", Fold(0, 0, np.arange(30)))
    programs, calls = trainer.compile([run])[1]._programs, []
    train = programs.train
    monkeypatch.setattr(programs, "train", lambda *arguments: calls.append(1) or train(*arguments))
    ((_, trained),) = trainer.fit([run])
    assert len(calls) == len(trained.history) == 3


def test_a_request_to_stop_is_answered_with_a_checkpoint(tmp_path):
    run, store = line_run(dev=10), ModelStore(epath.Path(tmp_path), checkpoint_seconds=1e9)
    asking = LINE._replace(score=lambda *given: preemption.ask_to_stop() and LINE.score(*given))
    assert not preemption.ask_to_stop()
    with pytest.raises(preemption.Preempted):
        fit([run], store=store, method=asking)
    assert [path.name for path in tmp_path.glob("checkpoints/*/*/*")] == ["000001"]
    assert fit([run], store=store)[run.name].history == fit([run])[run.name].history


@pytest.mark.parametrize(("dtype", "is_pinned"), [(np.float32, True), ("bfloat16", False)])
def test_float32_is_not_left_to_the_devices_shortcuts(dtype, is_pinned):
    loader, start = LineLoader(), LINE.init(line_run())
    steps = Steps(LINE._replace(dtype=dtype), loader, CONFIG, start.params)
    inputs = steps.start(start), start.constants, loader.tables, loader.plan([np.arange(3)]).micro_batches()[0], None
    products = [
        line for line in jax.jit(steps.accumulate).lower(*inputs).as_text().splitlines() if "dot_general" in line
    ]
    assert ["HIGHEST" in line for line in products] == [is_pinned] * 2


def test_more_runs_and_steps_need_no_more_compilations_or_transfers_to_the_host(network, monkeypatch):
    counts, device_get, compile_or_load = Counter(), jax.device_get, compiler.compile_or_get_cached
    monkeypatch.setattr(jax, "device_get", lambda tree: counts.update(["transfers"]) or device_get(tree))
    monkeypatch.setattr(
        compiler, "compile_or_get_cached", lambda *a, **k: counts.update(["programs"]) or compile_or_load(*a, **k)
    )

    def counted(variants, seeds, rows):
        runs = [
            Run(name, Fold(seed, 0, np.arange(rows), np.arange(28, 30))) for name in variants for seed in range(seeds)
        ]
        counts.clear()
        list(Trainer(network.method, network.loader, mtsp_config({"train.batch_size": 4}).train).fit(runs))
        return counts["programs"], counts["transfers"] / len(runs)

    counted(["full"], 1, 4)  # This compiles the small operations that every later call shares.
    programs, transfers = counted(["full"], 1, 4)
    assert 0 < programs <= 5
    assert counted(["full"], 1, 28) == (programs, transfers)
    many_programs, many_transfers = counted(["full", "total"], 2, 28)
    assert many_programs == programs
    assert many_transfers <= transfers <= 3 * 3 + 5  # Each of three epochs fetches its logs and its dev outputs.
