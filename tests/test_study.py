"""Tuning, the final model, export and evaluation, for both methods."""

import json
import shutil
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mtsp_jax
import pmlf_jax
from mtsp_jax.data.prepared import read_corpus
from psych_core import Fitted, InputError
from psych_core.encoders.text import TextEncoder
from tests.browser import inspect_page
from tests.support import (
    FIXTURES,
    MARKER,
    PHQ8,
    TINY_BERT,
    held_out,
    interviews,
    launch,
    manifest,
    mtsp_config,
    pmlf_config,
)

ENCODER = {"encoder.name": TINY_BERT}


class Shifted:
    """The training mean, moved by `model.dropout` times 3. It notes the held-out rows that each setting meets."""

    met = None

    def __init__(self, config):
        self._shift = 3 * config.model.dropout

    def fit(self, corpus, runs, store):
        for run in runs:
            self.met.setdefault(self._shift, set()).update(run.fold.test)
            yield run, Fitted({"mean": corpus.scores[run.fold.train].mean(0)})

    def predict(self, fitted, corpus, rows):
        return corpus.predictions(fitted, rows, np.tile(fitted.model["mean"] + self._shift, (len(rows), 1)))


def test_tune_chooses_on_dev_rows_and_only_the_choice_meets_the_test_rows(tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "shifted", Shifted)
    config = mtsp_config(
        {"variants": "shifted", "tune": "model.dropout=0,0.3,0.6;model.layers=1,2", "data.item_coding": "scale"}
    )
    table = interviews()
    for test_score in (0, 3):
        monkeypatch.setattr(Shifted, "met", {})
        table[PHQ8.names] = np.tile(table.split.map({"train": 1, "dev": 2, "test": test_score}), (8, 1)).T
        experiment = mtsp_jax.train(config, tmp_path / f"run{test_score}", data=table)
        assert experiment.manifest["tuned"] == {"shifted/seed0-fold0": {"model.dropout": "0.3", "model.layers": "1"}}
        assert [round(shift, 1) for shift, rows in Shifted.met.items() if rows] == [0.9]
    assert experiment.predict(["Anything."]).total[0] == pytest.approx(8 * 1.9)
    assert pd.read_csv(tmp_path / "run3/tables/tuning.csv")["model.dropout"].tolist() == [0.3]
    with pytest.raises(InputError, match=r"tune: data\.speakers cannot"):
        mtsp_jax.train(config.replace({"tune": "data.speakers=both,participant"}), tmp_path / "refused")


@pytest.fixture(scope="module")
def sites():
    table = interviews(90).drop(columns="split").assign(id=[f"patient{row:03}x" for row in range(90)])
    table = table.assign(person=[f"someone{row // 2}" for row in range(90)], week=["week 8", "baseline"] * 45)
    return table[:60], table[60:]


@pytest.fixture(scope="module")
def scale_run(sites, tmp_path_factory):
    changes = {"folds": 2, "final": True, "tune": "train.learning_rate=0,0.01", "data.visit_column": "week"}
    return mtsp_jax.train(mtsp_config(changes), tmp_path_factory.mktemp("run"), data=sites[0])


def test_the_final_model_learns_from_everybody_and_its_intervals_from_held_out_errors(scale_run, sites):
    totals = sites[0][PHQ8.names].sum(axis=1)
    assert scale_run.predict(["Hello."], "mean").total[0] == pytest.approx(totals.mean(), abs=1e-4)
    assert set(scale_run.predictions.fold) == set(scale_run.splits.fold) == {0, 1}
    assert list(scale_run.manifest["tuned"]) == ["full/seed0-fold0", "full/seed0-fold1", "full/final"]
    rows = scale_run.predictions.query("variant == 'full' and split == 'test' and target == 'total'")
    margin = np.sort((rows.prediction - rows.truth).abs())[int(np.ceil(2 * 31 * 0.9)) - 1]  # 30 people, 2 rows each.
    found = scale_run.predict(sites[1])
    np.testing.assert_allclose(found.total_high, np.minimum(found.total + margin, 24), atol=1e-5)
    assert "<table" in scale_run._repr_html_()


def test_change_is_each_later_visit_less_the_first(scale_run, sites):
    totals = held_out(scale_run, "full").total[sites[0].id].to_numpy(), sites[0][PHQ8.names].sum(axis=1).to_numpy()
    (later, first), (true_later, true_first) = ((by_visit[::2], by_visit[1::2]) for by_visit in totals)
    found = pd.read_csv(scale_run.path / "tables/change.csv", index_col=0).value
    assert float(found["MAE of the change"]) == pytest.approx(
        np.abs(later - first - true_later + true_first).mean(), abs=1e-4
    )
    assert float(found["share that respond"]) == pytest.approx(
        np.mean((true_later <= true_first / 2) & (true_first > 0)), abs=1e-4
    )


def assert_has_none_of(folder, words):
    content = b"".join(
        file.read_bytes() + str(file.relative_to(folder)).encode() for file in Path(folder).rglob("*") if file.is_file()
    )
    assert [word for word in words if word.encode() in content] == []


def test_an_exported_scale_model_is_evaluated_elsewhere(scale_run, sites, tmp_path, monkeypatch):
    assert launch("export", f"--workdir={scale_run.path}", f"--output={tmp_path}/out").returncode == 0
    model = mtsp_jax.load(shutil.move(tmp_path / "out", tmp_path / "elsewhere"))
    assert_has_none_of(model.path, ["patient0", "someone", MARKER, "女", str(FIXTURES), str(scale_run.path.parent)])
    for name in ("full", "tfidf"):
        fitted = model.study.folder.model(f"{name}/final")
        assert (fitted.held_out, fitted.diagnostics) == (None, None)
    assert "2-fold cross-validation" in (model.path / "model-card.md").read_text()
    with pytest.raises(InputError, match="encoder in a local folder"):
        model.predict(["Hello."])
    expected = scale_run.predict(sites[1])
    pd.testing.assert_frame_equal(model.predict(sites[1], overrides=ENCODER), expected)

    sites[1].to_csv(tmp_path / "site.csv", index=False)
    done = launch(
        "evaluate",
        f"--workdir={model.path}",
        f"--input={tmp_path}/site.csv",
        f"--output={tmp_path}/e",
        f"--config.encoder.name={TINY_BERT}",
    )
    assert done.returncode == 0, done.stderr
    metrics, truth = (
        json.loads((tmp_path / "e/metrics.json").read_text())["variants"],
        sites[1][PHQ8.names].sum(axis=1).to_numpy(),
    )
    assert list(metrics) == ["full", "mean", "median", "tfidf"]
    assert metrics["full"]["test"]["total_mae"]["mean"] == pytest.approx(np.abs(expected.total - truth).mean())
    covered = pd.read_csv(tmp_path / "e/tables/uncertainty.csv", index_col=0).value["total coverage"]
    assert covered == pytest.approx(np.mean((expected.total_low <= truth) & (truth <= expected.total_high)), abs=1e-5)
    text = inspect_page(tmp_path / "e/report.html").text
    assert all(title in text for title in ("How the corpora differ", "Recalibration", "ICC(2,1)", "Who was left out"))
    assert "nan" not in text.lower().split()


def test_evaluating_leaves_out_the_training_people_and_spares_a_run_folder(scale_run, sites, tmp_path):
    home, away = sites
    copies = home[:2].assign(id=list("ab"), person="new")
    later_visits = away[:2].assign(person=["someone5", "someone6"])
    found = scale_run.evaluate(pd.concat([copies, later_visits, away[2:]]), tmp_path / "mixed")
    assert set(found.predictions.id) == set(away.id[2:])
    assert "4 of 32 labelled examples are left out" in found.summary()
    assert "developed on 60 examples of 30 people, to 28 labelled" in (tmp_path / "mixed/report.html").read_text()
    same_names = away.assign(id=home.id[:30].to_numpy(), person=home.person[:30].to_numpy())
    with pytest.raises(InputError, match=r"nothing is left to evaluate.*--other_people"):
        scale_run.evaluate(same_names)
    assert scale_run.evaluate(same_names, other_people=True).predictions.id.nunique() == 30
    model = mtsp_jax.load(scale_run.export(tmp_path / "model"))
    with pytest.raises(InputError, match="this is the corpus that"):
        model.evaluate(home[::-1].assign(id=range(60)), overrides=ENCODER)
    with pytest.raises(InputError, match="holds a run"):
        scale_run.evaluate(sites[1], scale_run.path)
    with pytest.raises(InputError, match="exists already"):
        scale_run.export(scale_run.path)


def test_recalibration_removes_a_sites_shift_and_one_person_is_no_crash(scale_run, sites, tmp_path):
    scale_run.evaluate(sites[1].assign(**dict.fromkeys(PHQ8.names, 3)), tmp_path / "high", "mean")
    gain = pd.read_csv(tmp_path / "high/tables/recalibration.csv", index_col=0)["total MAE"]
    assert gain["none"] > 5 > 1e-4 > gain["a shift"]
    assert scale_run.evaluate(sites[1][:1], tmp_path / "one").predictions.id.nunique() == 1
    assert {file.stem for file in tmp_path.glob("one/tables/*")} == {"left_out"}


def test_an_exported_classifier_is_evaluated_elsewhere(tmp_path, monkeypatch, capsys):
    table = pd.read_csv(manifest(tmp_path, 40)).drop(columns="split")
    table = table.assign(id="patient" + table.id, person=table.index // 4, visit=table.index // 2 % 2)
    monkeypatch.chdir(tmp_path)
    config = pmlf_config({"final": True, "folds": 2, "model.linear_blend": True, "data.visit_column": "visit"})
    experiment = pmlf_jax.train(config, tmp_path / "run", data=table[:52])
    assert float(pd.read_csv(tmp_path / "run/tables/change.csv", index_col=0)["label gained"]["ill"]) > 0
    model = pmlf_jax.load(experiment.export(tmp_path / "model"))
    assert_has_none_of(model.path, ["patientp", MARKER, str(tmp_path), str(FIXTURES)])

    there = table[52:].assign(label=table.label[52:].replace({"ill": "ILL"}))
    there.loc[52:53, "label"], there.loc[54:55, "label"] = "unheard of", "健康"
    found = model.predict(there, overrides=ENCODER)
    pd.testing.assert_frame_equal(found, experiment.predict(there))
    capsys.readouterr()
    evaluation = model.evaluate(there, tmp_path / "e", overrides=ENCODER)
    said = capsys.readouterr().err
    assert "clips with face" in said
    assert "Stage 1" not in said
    expected = f1_score(there.label[2::2].str.lower(), found.label[1:], average="macro")
    assert evaluation.metrics["full"]["test"]["macro_f1"]["mean"] == pytest.approx(expected)
    assert expected < 1
    assert pd.read_csv(tmp_path / "e/tables/left_out.csv")["count"].tolist() == [14, 0, 1, 13]
    with pytest.raises(InputError, match="2 of 2 labelled examples are left out"):
        experiment.evaluate(table[:4].assign(id="new" + table.id, person="new" + table.id))


class Small(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(self.outputs)(nn.Dropout(0.1, deterministic=not train)(x))


def test_a_users_regressor_and_module_join_a_sweep_whose_dev_results_come_first(tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "ridge", mtsp_jax.from_sklearn(Ridge(3.0)))
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "small", mtsp_jax.from_flax(Small(8)))
    config, table = mtsp_config({"variants": "ridge,small", "sweep": "train.epochs=4"}), interviews()
    experiment = mtsp_jax.train(config, tmp_path / "run", data=table)
    assert experiment.summary().index("dev split") < experiment.summary().index("test split")

    embedded = read_corpus(config, table).embedded(TextEncoder(config.encoder))
    x, is_test = np.array([embedded.vectors[turn_rows].mean(0) for turn_rows in embedded.turns]), table.split == "test"
    expected = (
        make_pipeline(StandardScaler(), Ridge(3.0)).fit(x[~is_test], table[PHQ8.names][~is_test]).predict(x[is_test])
    )
    found = experiment.predict(table[is_test], "ridge[train.epochs=4]")[PHQ8.names]
    np.testing.assert_allclose(found, expected.clip(0, 3), atol=1e-3)
    history = experiment.study.folder.model("small[train.epochs=4]/seed0-fold0").history
    assert history[-1]["loss"] < history[0]["loss"]
    with pytest.raises(InputError, match="may hold its training rows"):
        experiment.export(tmp_path / "model")


def test_a_users_classifier_and_module_learn_the_classes(tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "linear", pmlf_jax.from_sklearn(LogisticRegression()))
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "small", pmlf_jax.from_flax(Small(2)))
    changes = {
        "variants": "linear,small",
        "train.epochs": 20,
        "train.learning_rate": 0.05,
        "data.path": manifest(tmp_path),
    }
    experiment = pmlf_jax.train(pmlf_config(changes), tmp_path / "run")
    for variant in ("linear", "small"):
        assert experiment.metrics[variant]["test"]["macro_f1"]["mean"] == 1
        found, expected = (
            experiment.predict(tmp_path / "manifest.csv", variant).set_index("id"),
            held_out(experiment, variant),
        )
        np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-5)
