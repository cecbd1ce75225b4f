"""A command imports only what it needs."""

import subprocess
import sys

import pandas as pd
import pytest

import mtsp_jax
from tests.support import ROOT, TINY_BERT, mtsp_config


def without(modules, name, *flags):
    """Runs a command, and returns those of the modules that it imported."""
    code = f"""import atexit, runpy, sys
atexit.register(lambda: print("imported:", *[name for name in {modules!r} if name in sys.modules]))
runpy.run_module("launch.{name}", run_name="__main__")"""
    done = subprocess.run([sys.executable, "-c", code, *flags], cwd=ROOT, capture_output=True, text=True)
    return done, done.stdout.split("imported:")[1].split()


@pytest.mark.parametrize("config", ["phq8", "custom_clips"])
def test_prepare_imports_no_jax(config):
    flags = f"--config=configs/{config}.py", f"--config.encoder.name={TINY_BERT}", "--config.data.demo_size=24"
    done, imported = without(["jax", "av", "matplotlib", "transformers"], "prepare", *flags)
    assert (done.returncode, imported) == (0, [])


def test_a_mistake_in_a_config_waits_for_no_library():
    done, imported = without(["jax", "sklearn"], "train", "--config=configs/phq8.py", "--config.train.epoch=1")
    assert "train.epochs" in done.stderr
    assert imported == []


def test_predict_imports_no_trainer_and_the_cached_tokenizer_gives_the_same_scores(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    experiment = mtsp_jax.train(mtsp_config({"variants": "full", "train.epochs": 1}), tmp_path / "run")
    (tmp_path / "new.txt").write_text("Participant: I SLEEP badly, and I am tired [SEP] all day.")
    flags = f"--workdir={tmp_path}/run", f"--input={tmp_path}/new.txt", "--config.score_unlike_inputs=true"
    unused = ["psych_core.training.trainer", "optax", "tensorflow_datasets", "matplotlib", "transformers"]
    done, imported = without(unused, "predict", *flags, f"--output={tmp_path}/scores.csv")
    assert (done.returncode, imported) == (0, [])
    next(tmp_path.glob("cache/*/tokenizers/*")).write_text("damaged")
    expected = experiment.predict(tmp_path / "new.txt", overrides={"score_unlike_inputs": True}).total[0]
    assert pd.read_csv(tmp_path / "scores.csv").total[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", sorted({file.stem for file in ROOT.glob("launch/*.py")} - {"__init__", "command"}))
def test_help_waits_for_no_large_library(name):
    done, imported = without(["jax", "pandas", "scipy", "av"], name, "--help")
    assert (done.returncode, imported) == (0, [])
