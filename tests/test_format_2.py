"""Run folders, exports, a paradigm and a recording that the release 0de79e4 stored. They are never regenerated.

Its table has ids that look like visits, a copy, notes in brackets, and a total beside blank items. It has no split.
"""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import mtsp_jax
import pmlf_jax
from launch.command import configured
from pmlf_jax.data.sources import read_corpus
from pmlf_jax.recorder.paradigm import read_paradigm
from psych_core import InputError
from tests.recorder.client import Client
from tests.support import FIXTURES, ROOT, manifest, mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")

BERT = {"encoder.name": "tests/fixtures/tiny_bert"}
COMMON = BERT | {"uncertainty.level": 0.5}
CONFIGS = {
    mtsp_jax: mtsp_config(
        COMMON | {"variants": "full,evidence", "data.path": "format_2/interviews.csv", "train.epochs": 2}
    ),
    pmlf_jax: pmlf_config(COMMON | {"variants": "no_pretrain", "data.path": "clips/manifest.csv", "seeds": "0,1"}),
}


@pytest.fixture(autouse=True)
def as_it_was_written(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format_2", tmp_path / "format_2")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / "clips").mkdir()
    pd.read_csv(path := manifest(tmp_path / "clips", 20)).drop(columns="split").to_csv(path, index=False)
    monkeypatch.chdir(tmp_path)


def assert_predicts_the_same(folder, package, variants, **options):
    stored = pd.read_csv(f"format_2/{package.__name__}_predicted.csv").fillna({"label_set": ""})
    for variant in variants:
        found = folder.predict(CONFIGS[package].data.path, variant, **options)
        found = found.drop(columns=["warning", "note"], errors="ignore")  # That release had neither.
        expected = stored[stored.variant == variant].reset_index()[found.columns]
        assert set(stored) - set(found) == {"variant"}
        pd.testing.assert_frame_equal(found, expected, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("package", [mtsp_jax, pmlf_jax])
def test_a_run_folder_and_an_export_predict_the_same(package):
    experiment, model = (package.load(f"format_2/{package.__name__}{ending}") for ending in ("", "_export"))
    assert_predicts_the_same(experiment, package, experiment.metrics)
    assert_predicts_the_same(model, package, model.metrics, overrides=BERT)
    assert experiment.predict(CONFIGS[package].data.path).attrs["variant"] == experiment.config.variants[0]
    settled = BERT | {"data.person_column": "id"}
    assert model.evaluate(CONFIGS[package].data.path, "evaluation", overrides=settled).predictions.id.nunique() >= 20


@pytest.mark.parametrize("package", [mtsp_jax, pmlf_jax])
def test_an_unfinished_folder_resumes_to_what_that_release_got(package, tmp_path):
    """No workdir is named, so the folder is found."""
    workdir = shutil.move(
        f"format_2/{package.__name__}_unfinished", tmp_path / f"runs/{CONFIGS[package].method}-0123abcd"
    )
    finished, resumed = package.load(f"format_2/{package.__name__}"), package.train(CONFIGS[package])
    assert str(resumed.path) == str(workdir)
    pd.testing.assert_frame_equal(resumed.splits, finished.splits)
    pd.testing.assert_frame_equal(resumed.predictions, finished.predictions, atol=1e-3)


def test_a_finished_folder_is_untouched_until_it_is_reported(tmp_path, capsys):
    folder = tmp_path / "format_2/mtsp_jax"
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    experiment = mtsp_jax.train(CONFIGS[mtsp_jax], folder)
    assert "report is outdated" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()} == before
    assert "ids look like visits" in experiment.report().read_text()
    old, new = (
        json.loads(content) for content in (before[folder / "metrics.json"], (folder / "metrics.json").read_bytes())
    )
    errors = [figures["variants"]["full"]["test"]["total_mae"] for figures in (old, new)]
    assert (new["statistics_version"], new["described"]) == (2, "full")
    assert errors[1]["mean"] == pytest.approx(errors[0]["mean"])
    assert errors[1]["interval"] != errors[0]["interval"]


def test_rare_words_of_an_old_run_are_not_exported():
    experiment = mtsp_jax.load("format_2/mtsp_jax")
    assert list(mtsp_jax.load(experiment.export("model")).metrics) == ["full", "mean", "median"]
    with pytest.raises(InputError, match="Fit it again") as error:
        experiment.export("refused", "evidence")
    config, people, workdir = re.search(
        r"--config=(\S+) \S+term_people=(\S+) --workdir=(\S+)", str(error.value)
    ).groups()
    settled = {"evidence.term_people": people, "data.person_column": "id", "variants": "evidence"}
    refitted = mtsp_jax.train(configured(config, settled)[1], workdir)
    assert "tfidf" in mtsp_jax.load(refitted.export("refitted")).metrics


def test_a_paradigm_and_a_recording_go_on(tmp_path):
    folder = tmp_path / "format_2/recorder"
    with pytest.raises(InputError) as error:  # The copy of the template lacks only its stimuli.
        read_paradigm(folder / "paradigm.toml")
    assert [line.endswith("does not exist.") for line in str(error.value).splitlines()] == [True] * 10
    before = pd.read_csv(folder / "out/manifest.csv", dtype=str, keep_default_na=False)
    client = Client(folder, read_paradigm(folder / "p.toml"))
    pd.testing.assert_frame_equal(client.manifest().drop(columns=["person", "visit", "row_version"]), before)
    assert (client.manifest().person.tolist(), set(client.manifest().visit)) == (before.id.tolist(), {"1"})
    assert (client("find", id="p1")["visits"], client("find", id="p1")["open"]) == (1, None)
    state = client("state", visit=client("find", id="p2")["open"])
    assert client("close", client("skip", state, clip=1))["next"] is None
    assert client.operator("clips", visit=state["visit"])["clips"][0]["takes"][0]["faults"] is not None
    client.operator("id", visit=state["visit"], id="p3", all_visits=True, may_merge=False)
    client.save(before.assign(label="edited"))
    client.restart()
    assert client.manifest()[["id", "label"]].drop_duplicates().to_numpy().tolist() == [
        ["p1", "edited"],
        ["p3", "edited"],
    ]
    voices = pd.read_csv(folder / "out/manifest.csv").drop(columns="face")
    corpus = read_corpus(pmlf_config(), voices.assign(audio=f"{folder}/out/" + voices.audio))
    np.testing.assert_allclose(corpus.examples.lengths, [2.5, 1], atol=0.2)
