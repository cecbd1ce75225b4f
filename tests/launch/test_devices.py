import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from benchmarks import inputs
from benchmarks.pmlf import stage_2
from launch.command import configured
from mtsp_jax.estimators.evidence_network import EvidenceNetwork
from mtsp_jax.estimators.paper_network import PaperNetwork
from pmlf_jax.estimators.batches import Descriptions
from pmlf_jax.estimators.stage_1 import Pretraining
from pmlf_jax.model.backbones import BACKBONES
from psych_core.config import EncoderConfig
from psych_core.data.splits import Fold, Run
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.embedder import lay_out
from psych_core.encoders.models.bert import Bert
from psych_core.encoders.shapes import BertShape
from psych_core.nn.packing import pack
from psych_core.runtime.devices import planned_for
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


@contextlib.contextmanager
def two_processes(arguments, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = [*arguments, f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2"]
    commands = (command("train", *joined, f"--process_id={n}") for n in (0, 1))
    hosts = [subprocess.Popen(words, cwd=ROOT, env=on_cpus(1), **options) for words in commands]
    try:
        yield hosts
    finally:
        for host in hosts:
            host.kill()


@pytest.mark.parametrize("method", ["mtsp", "pmlf"])
def test_eight_devices_and_two_processes_give_one_devices_predictions(tmp_path, method):
    """Two seeds on eight devices use both axes of the mesh. One seed on two processes splits each batch."""
    if method == "mtsp":
        name, fields = "configs/phq8.py", SMALL_MTSP
    else:
        pd.read_csv(path := manifest(tmp_path)).drop(columns="text").to_csv(path, index=False)
        name, fields = "configs/custom_clips.py", SMALL_PMLF | {"data.path": path}
    package, config = configured(name, fields | {"seeds": "0,1"})
    package.train(config, tmp_path / "1")
    arguments = [f"--config={name}", *flags(fields)]
    done = launch("train", *arguments, "--config.seeds=0,1", f"--workdir={tmp_path}/8", env=on_cpus(8))
    assert done.returncode == 0, done.stderr
    with two_processes([*arguments, "--config.checkpoint_seconds=0", f"--workdir={tmp_path}/2"]) as hosts:
        assert [host.wait(400) for host in hosts] == [0, 0]
    one, eight, two = (pd.read_csv(tmp_path / f"{name}/predictions.csv") for name in (1, 8, 2))
    np.testing.assert_allclose(eight.prediction, one.prediction, atol=1e-3)
    np.testing.assert_allclose(two.prediction, one.prediction[one.seed == 0], atol=1e-3)


def test_sigterm_to_the_second_process_leaves_a_checkpoint_that_resumes(tmp_path):
    """No checkpoint is due by the clock. The progress bar shows that training has begun."""
    fields = SMALL_MTSP | {"train.epochs": 60, "train.patience": 0, "checkpoint_seconds": 1e9}
    arguments = ["--config=configs/phq8.py", *flags(fields), f"--workdir={tmp_path}/run"]
    with (tmp_path / "log").open("w") as log, two_processes(arguments, stderr=log) as hosts:
        while "Training" not in (tmp_path / "log").read_text() and hosts[0].poll() is None:
            time.sleep(0.01)
        time.sleep(0.5)
        hosts[1].send_signal(signal.SIGTERM)
        assert [host.wait(400) for host in hosts] == [128 + signal.SIGTERM] * 2
    assert len(list(tmp_path.glob("run/checkpoints/full/*/*/record.json"))) == 1
    package, config = configured("configs/phq8.py", fields)
    resumed, whole = (package.train(config, tmp_path / name).predictions for name in ("run", "whole"))
    np.testing.assert_allclose(resumed.prediction, whole.prediction, atol=1e-3)


SHARDED = """
import jax
from benchmarks.for_h100 import _training
from tests.launch.test_devices import network_and_run, planned_for, pmlf_config
with planned_for("gpu"):
    stage, run = network_and_run("resnet")
    print(_training(stage, pmlf_config().train, [run], jax.devices()).lowered.compile().as_text())
"""


def test_on_several_devices_no_frame_or_activation_is_gathered():
    done = subprocess.run([sys.executable, "-c", SHARDED], cwd=ROOT, env=on_cpus(4), capture_output=True, text=True)
    assert " all-reduce(" in done.stdout, done.stderr
    gathered = re.findall(r"\[([\d,]+)\]\S* all-gather\(", done.stdout)
    assert all(np.prod(list(map(int, shape.split(",")))) <= 4 * 3 * 26 * 8 for shape in gathered)  # The clip tokens.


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
@planned_for("gpu")
def test_every_train_step_lowers_for_tpu_and_cuda_without_a_conditional(name):
    network, run = network_and_run(name)
    start = network.method.init(run)
    steps = Steps(network.method, network.loader, mtsp_config().train, start.params)

    def step(state, constants, micro_batch, tables):
        state, _ = steps.accumulate(state, constants, tables, micro_batch, jnp.uint32(0))
        return steps.update(state, jnp.float32(1e-3), jnp.array(True))

    one = steps.start(start), start.constants, network.loader.plan([run.fold.train]).micro_batches()[0]
    lanes = jax.tree.map(lambda x: np.stack([x, x]), one)
    exported = jax.export.export(jax.jit(jax.vmap(step, (0, 0, 0, None))), platforms=["tpu", "cuda"])
    assert "dot_general" in exported(*lanes, network.loader.tables).mlir_module()
    program = str(jax.make_jaxpr(step)(*one, network.loader.tables))
    assert program.count(" cond[") == program.count("branches_platforms=((")  # Those are settled before compiling.


def test_the_encoder_lowers_for_tpu_and_cuda():
    checkpoint, packed = Checkpoint(EncoderConfig(TINY_BERT)), lay_out([[2, 5, 3]], pack([3], 16, 4), 1, 16)
    exported = jax.export.export(jax.jit(Bert(checkpoint.shape, "cls", "bfloat16").apply), platforms=["tpu", "cuda"])
    assert "bf16" in exported({"params": checkpoint.params()}, packed).mlir_module()


@planned_for("tpu")
def test_a_tpus_encoder_has_its_attention_kernel():
    model, packed = Bert(BertShape(50, 128, 1, 2, 128, 32), "mean", "bfloat16"), lay_out([[2]], pack([1], 16, 4), 1, 16)
    variables = jax.eval_shape(model.init, jax.random.key(0), packed)
    assert (
        "tpu_custom_call" in jax.export.export(jax.jit(model.apply), platforms=["tpu"])(variables, packed).mlir_module()
    )
