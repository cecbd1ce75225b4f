"""Run folders that the release e55de1a wrote. The fixtures are never regenerated."""

import shutil

import numpy as np
import pandas as pd
import pytest

import mtsp_jax
import pmlf_jax
from psych_core import InputError
from psych_core.runs.old_formats import models as format_1
from tests.support import FIXTURES, PHQ8, ROOT, TINY_BERT, held_out, interviews, manifest, mtsp_config, pmlf_config

RELATIVE_BERT = "tests/fixtures/tiny_bert"  # As the fixtures name it.


def corpus_of(package, folder):
    if package is pmlf_jax:
        return manifest(folder, 20)
    interviews(20).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.mark.parametrize("package", [mtsp_jax, pmlf_jax])
def test_run_folders_of_format_1_open_whole(package, tmp_path):
    experiment = package.load(shutil.copytree(FIXTURES / f"format_1/{package.__name__}", tmp_path / "run"))
    path = corpus_of(package, tmp_path)
    for variant in reversed(experiment.variants):  # It ends with `full`, which has no weights for words.
        found = experiment.predict(path, variant, overrides={"encoder.name": TINY_BERT})
        expected = held_out(experiment, variant)
        np.testing.assert_allclose(found.set_index("id").loc[expected.index, expected.columns], expected, atol=1e-3)
    assert "Result" in experiment.report().read_text()
    model = package.load(experiment.export(tmp_path / "model", variant))
    pd.testing.assert_frame_equal(model.predict(path, overrides={"encoder.name": TINY_BERT}), found)
    assert list(model.evaluate(path, tmp_path / "at", overrides={"encoder.name": TINY_BERT}).metrics) == [variant]


@pytest.mark.parametrize(
    ("package", "config"),
    [(mtsp_jax, mtsp_config({"variants": "total,full"})), (pmlf_jax, pmlf_config({"train.epochs": 3}))],
)
def test_an_unfinished_one_resumes_to_what_that_release_got(package, config, tmp_path, monkeypatch):
    """Each stopped after the first epoch of `full`, with one model finished. No workdir is named, so it is found."""
    stored = FIXTURES / f"format_1_unfinished/{package.__name__}"
    workdir = shutil.copytree(stored, tmp_path / f"runs/{config.method}-0123abcd")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    resumed = []
    checkpoint = format_1._checkpoint
    monkeypatch.setattr(format_1, "_checkpoint", lambda *given: resumed.append(1) or checkpoint(*given))
    config = config.replace({"data.path": corpus_of(package, tmp_path), "encoder.name": RELATIVE_BERT})
    experiment = package.train(config)
    assert (str(experiment.path), resumed) == (str(workdir), [1])
    expected = pd.read_csv(f"{stored}_expected.csv")
    np.testing.assert_allclose(
        experiment.predictions.query("variant == 'full'").prediction, expected.prediction, atol=1e-3
    )
    first = experiment.variants[0]
    found = experiment.predict(config.data.path, first).set_index("id")
    expected = held_out(experiment, first)
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-3)


def test_a_finished_one_is_untouched_unless_it_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    folder = shutil.copytree(FIXTURES / "format_1/mtsp_jax", tmp_path / "run")
    before = mtsp_jax.load(folder)
    before.report()
    changes = {"encoder.name": RELATIVE_BERT, "variants": "full,evidence", "train.epochs": 1}
    config = mtsp_config(changes | {"data.path": corpus_of(mtsp_jax, tmp_path)})
    assert mtsp_jax.train(config, folder).manifest["format_version"] == 1
    with pytest.raises(InputError, match="Choose from full, evidence"):
        before.predict(config.data.path, "tfidf")
    lines = (folder / "predictions.csv").read_bytes().splitlines(keepends=True)
    (folder / "predictions.csv").write_bytes(b"".join(lines[:-3]))
    after = mtsp_jax.train(config, folder)
    assert len(after.predictions) == len(lines) - 1
    np.testing.assert_allclose(held_out(after, "evidence"), held_out(before, "evidence"), atol=1e-5)


def test_one_trained_on_totals_keeps_its_totals_and_loses_its_items(tmp_path):
    experiment = mtsp_jax.load(shutil.copytree(FIXTURES / "format_1_totals", tmp_path / "run"))
    found = experiment.predict(corpus_of(mtsp_jax, tmp_path), overrides={"encoder.name": TINY_BERT}).set_index("id")
    stored = pd.read_csv(experiment.path / "predictions.csv").query("variant == 'full' and target == 'total'")
    np.testing.assert_allclose(found.total[stored.id.str.removeprefix("'")], stored.prediction, atol=1e-3)
    assert found[PHQ8.names].isna().all(axis=None)
    assert held_out(experiment, "full")[PHQ8.names].isna().all(axis=None)
    assert "have only totals" in experiment.report().read_text()
