"""Small configs and invented corpora."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import mtsp_jax
import pmlf_jax
from mtsp_jax.data.demo import demo_interviews
from psych_core.data.scales.scale import load_scale
from psych_core.evaluation.estimates import Pooled, values_of

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
TINY_BERT = str(FIXTURES / "tiny_bert")  # Random weights, and a vocabulary of letters.
MARKER = "purple zebra umbrella"
PHQ8 = load_scale("phq8")

SMALL_MTSP = {
    "encoder.name": TINY_BERT, "model.width": 8, "model.layers": 1, "model.heads": 2, "graph.width": 8,
    "graph.embedding": 4, "graph.layers": 1, "graph.heads": 2, "train.epochs": 3, "train.batch_size": 8,
    "train.learning_rate": 0.003, "data.demo_size": 30,
}  # fmt: skip
SMALL_PMLF = {
    "encoder.name": TINY_BERT, "model.backbone": "resnet", "model.width": 8, "model.blocks": 1, "model.layers": 1,
    "model.heads": 2, "train.epochs": 2, "pretrain.epochs": 2, "train.batch_size": 8, "data.demo_size": 39,
}  # fmt: skip


def mtsp_config(changes=None):
    return mtsp_jax.Config().replace(SMALL_MTSP | (changes or {}))


def pmlf_config(changes=None):
    return pmlf_jax.Config().replace(SMALL_PMLF | (changes or {}))


def flags(fields):
    return [f"--config.{name}={value}" for name, value in fields.items()]


def command(name, *arguments):
    return [sys.executable, "-m", f"launch.{name}", *map(str, arguments)]


def launch(name, *arguments, **options):
    return subprocess.run(command(name, *arguments), capture_output=True, text=True, cwd=ROOT, timeout=600, **options)


def interviews(count=40):
    """A user's table, with ids that spreadsheets and pages are tempted to run."""
    rows = [
        {
            "id": f"p{row}",
            "text": f"{one.text}\nParticipant: {MARKER}.",
            **dict(zip(PHQ8.names, one.scores, strict=True)),
        }
        | {"sex": "女男"[row % 2], "split": ("train", "dev", "train", "test", "train")[row % 5], "address": MARKER}
        for row, one in enumerate(demo_interviews(PHQ8, count, "en"))
    ]
    rows[3]["id"], rows[8]["id"] = "=1+1", "<script>"
    return pd.DataFrame(rows)


def manifest(folder, people=30):
    """Two classes and two tasks, of which one has only a face."""
    random, rows = np.random.default_rng(0), []
    for person in range(people):
        for task in ("watch", "talk"):
            name, ill = f"{person}_{task}", person % 2
            face = random.random((random.integers(3, 9), 3)) + np.array([ill, 0, 0])
            pd.DataFrame(face, columns=["AU04_r", "AU06_r", "AU12_r"]).to_csv(folder / f"{name}.csv", index=False)
            row = {"id": f"p{person}", "label": ("健康", "ill")[ill], "task": task, "clip": 1, "face": f"{name}.csv"}
            if task == "talk":
                np.save(folder / f"{name}.npy", random.normal(ill, size=(random.integers(9, 30), 5)))
                row |= {"audio": f"{name}.npy", "text": f"{MARKER}. Answer {'abc'[person % 3]}."}
            rows.append(
                row | {"sex": "fm"[person % 3 == 0], "split": ("train", "dev", "train", "test", "train")[person % 5]}
            )
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def edaic_extras(number):
    """The files of an E-DAIC participant that no reader should take."""
    bag = f"'{number}',0.1" + ",0.3" * 100 + "\n"
    deep = "name,timeStamp,neuron_0,neuron_1\nx,0,1,2\n"
    features = {
        "BoAW_openSMILE_2.3.0_MFCC.csv": bag,
        "BoAW_openSMILE_2.3.0_eGeMAPS.csv": bag,
        "BoVW_openFace_2.1.0_Pose_Gaze_AUs.csv": bag,
        "OpenSMILE2.3.0_egemaps.csv": "name;frameTime;Loudness_sma3;mfcc1_sma3\n'u';0;1;2\n",
        "densenet201.csv": deep,
        "vgg16.csv": deep,
        "CNN_ResNet.mat": "MATLAB 5.0 MAT-file",
        "CNN_VGG.mat": "MATLAB 5.0 MAT-file",
    }
    return {f"{number}_AUDIO.wav": "RIFF"} | {f"features/{number}_{name}": text for name, text in features.items()}


def jittered(params, scale=0.1):
    """So that no bias is zero and no scale one."""
    random = np.random.default_rng(0)
    return jax.tree.map(lambda p: (p + scale * random.normal(size=p.shape)).astype(np.float32), params)


def held_out(experiment, variant, split="test"):
    rows = experiment.predictions.query("variant == @variant and split == @split")
    return rows.pivot(index="id", columns="target", values="prediction")


def assert_gradients_match(twin, gradients_as_twin, at_least=10):
    """`gradients_as_twin` maps a twin's parameter names to our gradients in its layout."""
    compared = 0
    for name, parameter in twin.named_parameters():
        if parameter.grad is not None:
            np.testing.assert_allclose(gradients_as_twin[name], parameter.grad, atol=3e-5, rtol=2e-3, err_msg=name)
            compared += bool(parameter.grad.any())
    assert compared >= at_least


def assert_same_distributions(first, second):
    """Two draws of each parameter have about one mean and SD."""
    for (path, one), other in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True):
        assert one.shape == other.shape
        room = 6 * max(one.std(), other.std()) / len(np.unique(one)) ** 0.5
        np.testing.assert_allclose([one.mean(), one.std()], [other.mean(), other.std()], atol=room, err_msg=str(path))


def in_twin_layout(make_twin, gradients):
    """A twin copies parameters by an affine map, so the copy of zeros is taken off."""
    ours, zeros = make_twin(jax.device_get(gradients)), make_twin(jax.tree.map(np.zeros_like, gradients))
    return {name: (a - b).detach() for (name, a), b in zip(ours.named_parameters(), zeros.parameters(), strict=True)}


def metrics_of(outcome, predictions, dev=None):
    pooled = Pooled.of(predictions, outcome.decisions(predictions, dev))
    return {name: values[0] for name, values in values_of(outcome.metrics, pooled, pooled.weight[None]).items()}
