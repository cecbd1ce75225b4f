import os
import socket
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from benchmarks import inputs
from benchmarks.pmlf import stage_2
from mtsp_jax.estimators.evidence import EvidenceNetwork
from mtsp_jax.estimators.paper import PaperNetwork
from pmlf_jax.estimators.batches import Descriptions
from pmlf_jax.estimators.stage_1 import Pretraining
from pmlf_jax.model.backbones import BACKBONES
from psych_core.data.splits import Fold, Run
from psych_core.encoders.bert import Bert
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.embedder import lay_out
from psych_core.packing import pack
from psych_core.training.steps import Steps
from tests.support import (
    PHQ8,
    ROOT,
    SMALL_MTSP,
    SMALL_PMLF,
    TINY_BERT,
    command,
    flags,
    launch,
    manifest,
    mtsp_config,
    pmlf_config,
)


def on_cpus(count):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


@pytest.mark.parametrize("method", ["mtsp", "pmlf"])
def test_eight_devices_and_two_processes_give_one_devices_predictions(tmp_path, method):
    """Two seeds on eight devices use both axes of the mesh. One seed on two processes splits each batch."""
    if method == "mtsp":
        arguments = ["--config=configs/phq8.py", *flags(SMALL_MTSP)]
    else:
        pd.read_csv(path := manifest(tmp_path)).drop(columns="text").to_csv(path, index=False)
        arguments = [
            "--config=configs/custom_clips.py",
            *flags(SMALL_PMLF | {"data.path": path, "model.linear_blend": False}),
        ]
    for count in (1, 8):
        done = launch("train", *arguments, "--config.seeds=0,1", f"--workdir={tmp_path}/{count}", env=on_cpus(count))
        assert done.returncode == 0, done.stderr
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2", "--config.checkpoint_seconds=0"]
    hosts = [
        subprocess.Popen(
            command("train", *arguments, *joined, f"--process_id={n}", f"--workdir={tmp_path}/2"),
            cwd=ROOT,
            env=on_cpus(1),
        )
        for n in (0, 1)
    ]
    try:
        assert [host.wait(400) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    one, eight, two = (pd.read_csv(tmp_path / f"{name}/predictions.csv") for name in (1, 8, 2))
    np.testing.assert_allclose(eight.prediction, one.prediction, atol=1e-3)
    np.testing.assert_allclose(two.prediction, one.prediction[one.seed == 0], atol=1e-3)


def network_and_run(name):
    fold, changes = Fold(0, 0, np.arange(4)), {"precision": "bfloat16"}
    if name in ("full", "evidence"):
        data, config = inputs.embedded(4), mtsp_config(changes)
        extra = ["a b"] * len(data.vectors), data.vectors[:8] / 99, np.array(list("abcd"))
        network = PaperNetwork(data, PHQ8, config) if name == "full" else EvidenceNetwork(data, *extra, PHQ8, config)
        return network, Run(name, fold)
    data = inputs.recordings(1, seconds=(1, 2))
    if name == "stage_1":
        stage = Pretraining(
            data, Descriptions(np.eye(27, dtype=np.float32), np.arange(1, 27)), data.example, pmlf_config(changes)
        )
        return stage, stage.run(Run(name, fold), np.ones(5, bool))
    return stage_2(data, pmlf_config(changes | {"model.backbone": name}))


@pytest.mark.parametrize("name", ["full", "evidence", "stage_1", *BACKBONES])
def test_every_train_step_lowers_for_tpu_and_cuda(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # Takes the accelerators' shapes and scan.
    network, run = network_and_run(name)
    start = network.method.init(run)
    steps = Steps(network.method, network.loader, mtsp_config().train, start.params)

    def step(state, constants, micro_batch, tables):
        state, _ = steps.accumulate(state, constants, tables, micro_batch, jnp.uint32(0))
        return steps.update(state, jnp.float32(1e-3), jnp.array(True))

    one = steps.start(start), start.constants, network.loader.plan(run.fold.train)[0]
    lanes = jax.tree.map(lambda x: np.stack([x, x]), one)
    exported = jax.export.export(jax.jit(jax.vmap(step, (0, 0, 0, None))), platforms=["tpu", "cuda"])
    assert "dot_general" in exported(*lanes, network.loader.tables).mlir_module()


def test_the_encoder_lowers_for_tpu_and_cuda():
    checkpoint, packed = Checkpoint(TINY_BERT), lay_out([[2, 5, 3]], pack([3], 16, 4), 1, 16)
    exported = jax.export.export(jax.jit(Bert(checkpoint.shape, "cls", "bfloat16").apply), platforms=["tpu", "cuda"])
    assert "bf16" in exported({"params": checkpoint.params()}, packed).mlir_module()
