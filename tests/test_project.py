"""The promises: the public surface, stored run folders, the layering, and every shipped preset."""

import importlib.metadata
import inspect
import re
import subprocess
import sys

import jaxtyping
import numpy as np
import pytest

import mtsp_jax
import pmlf_jax
import psych_core
from benchmarks.wheels import lacking
from launch.command import configured
from mtsp_jax.model.losses import total_loss
from psych_core.config import BERT_CHINESE, MINILM
from psych_core.config.fields import dotted
from psych_core.config.files import shipped_names
from psych_core.data.scales.labels import Labels
from psych_core.estimators.sweeps import arms
from psych_core.nn.layers import masked_mean
from psych_core.runtime.cache import cache_folder
from tests.support import FIXTURES, ROOT, launch


def public_surface():
    for package in (mtsp_jax, pmlf_jax, psych_core):
        for name in package.__all__:
            value = getattr(package, name)
            members = (
                {f"{name}.{n}": getattr(value, n) for n in dir(value) if n[0] != "_"} if name == "Experiment" else {}
            )
            for full, member in ({name: value} | members).items():
                arguments = inspect.signature(member).parameters if inspect.isroutine(member) else ()
                yield f"{package.__name__}.{full}" + f"({', '.join(arguments)})" * bool(arguments)
    for package in (mtsp_jax, pmlf_jax):
        yield from (f"{package.__name__} --config.{field}" for field in dotted(package.Config()))
    for script in [*sorted(ROOT.glob("launch/*.py")), *sorted(ROOT.glob("benchmarks/*.py"))]:
        flags = re.findall(r'DEFINE_\w+\(\s*"(\w+)"', script.read_text())
        yield from (f"{script.parent.name}.{script.stem} --{flag}" for flag in flags)


def test_the_public_surface_is_as_released():
    """A line may be added to the file, and arguments to a line's end. Taking one away needs a step in the changelog."""
    assert sorted(public_surface()) == sorted((FIXTURES / "public_surface.txt").read_text().splitlines())


def test_the_docs_show_every_flag():
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    flags = [line for line in public_surface() if line.startswith(("launch.", "benchmarks."))]
    assert [line for line in flags if not re.search(rf"{line.split()[1]}\b", manual)] == []


def test_the_config_reference_has_every_field():
    reference = (ROOT / "docs/config.md").read_text()
    fields = {
        field.replace("pretrain.", "train.") for package in (mtsp_jax, pmlf_jax) for field in dotted(package.Config())
    }
    assert [field for field in fields if f"`{field}`" not in reference] == []


def test_named_axes_are_checked_in_these_tests():
    with pytest.raises(jaxtyping.TypeCheckError, match="mask"):
        masked_mean(np.ones((2, 5, 3), np.float32), np.ones((2, 1), bool))
    labels = Labels(np.ones((2, 3)), np.ones((2, 3), bool), np.ones(2), total_weights=np.ones((1, 3)))
    with pytest.raises(jaxtyping.TypeCheckError, match="labels"):
        total_loss(np.ones((2, 3)), labels)


def test_models_trainer_and_benchmarks_import_without_tfds_or_pyav():
    code = "import sys; sys.modules.update(tensorflow_datasets=None, av=None)\n"
    code += "from benchmarks import encode, encode_speech, measure, mtsp, pmlf"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("name", shipped_names())
def test_every_config_and_preset_parses_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(psych_core.InputError, match="Choose from") as error:
        psych_core.load_config(f"configs/{name}:absent")
    for preset in str(error.value).split("Choose from ")[1].rstrip(".").split(", "):
        _, config = configured(f"configs/{name}:paper,{preset}", {"seeds": "(0, 1)"})
        assert {(arm.config.seeds, arm.config.encoder.pooling) for arm in arms(config)} == {((0, 1), "cls")}


def test_a_users_copy_of_a_config_comes_first(tmp_path, monkeypatch):
    assert launch("copy", "phq8.py", tmp_path / "configs/phq8.py").returncode == 0
    copy = tmp_path / "configs/phq8.py"
    copy.write_text(copy.read_text().replace('"phq8"', '"phq9"'))
    monkeypatch.chdir(tmp_path)
    assert psych_core.load_config("configs/phq8.py").scale == "phq9"


def test_a_named_encoder_also_serves_evidence():
    chosen = [
        configured("configs/pdch.py", changes)[1] for changes in ({}, {"encoder.name": "google-bert/bert-base-chinese"})
    ]
    assert ["MiniLM" in config.evidence_encoder.name for config in chosen] == [True, False]
    assert chosen[1].replace({"encoder.name": "later"}).evidence_encoder.name == "later"


@pytest.mark.parametrize("for_evidence", ["mine", MINILM])
@pytest.mark.parametrize("named", ["other", BERT_CHINESE])
def test_a_named_encoder_leaves_the_one_set_for_evidence(for_evidence, named):
    config = mtsp_jax.Config().replace({"evidence.encoder": for_evidence})
    assert config.replace({"encoder.name": named}).evidence_encoder.name == for_evidence
    assert arms(config.replace({"sweep": f"encoder.name={named}"}))[0].config.evidence_encoder.name == for_evidence


@pytest.mark.parametrize(
    "command",
    [
        *(f"launch.{script.stem}" for script in sorted(ROOT.glob("launch/*.py")) if "__main__" in script.read_text()),
        "launch.train --config=configs/mmh.py",
        *("benchmarks.run", "benchmarks.compile", "benchmarks.accelerator"),
    ],
)
def test_help_succeeds_without_jax(command):
    words = [sys.executable, "-X", "importtime", "-m", *command.split(), "--help"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0
    assert f"python -m {command.split()[0]}" in done.stdout
    assert re.search(r"\| +psych_core$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +jax$", done.stderr, re.MULTILINE)
    assert ("docs/config.md" in done.stdout) == ("  --config " in done.stdout)
    assert ("--config.model.backbone=" in done.stdout) == ("mmh" in command)


def test_caches_are_listed_and_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    for folder in (tmp_path / "corpora", cache_folder("corpora")):
        folder.mkdir(exist_ok=True)
        (folder / "copy").write_bytes(bytes(200_000))
    assert "corpora: 0.2 MB" in launch("cache", "clear").stdout
    assert list(tmp_path.rglob("copy")) == [tmp_path / "corpora/copy"]


def test_the_wheels_that_a_machine_lacks_are_worked_out():
    has = {"numpy": "1.0", "scipy": "99", "joblib": "99", "python-dateutil": "99", "narwhals": "99"}
    found = lacking(["scikit-learn", "av", "scipy>=1"], has, "3.12")
    assert found == {name: importlib.metadata.version(name) for name in ("numpy", "scikit-learn", "threadpoolctl")}
