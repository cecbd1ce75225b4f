import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import pmlf_jax
from psych_core import Fitted, InputError
from psych_core.study import fitting
from psych_core.study.serving import prediction_rule
from tests.browser import inspect_page
from tests.support import MARKER, held_out, manifest, pmlf_config


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = manifest(tmp_path_factory.mktemp("corpus"))
    table = pd.read_csv(path)
    table.assign(description=[f"A {'abcd'[row % 4]} face, {MARKER}." for row in table.index]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def experiment(path, tmp_path_factory):
    """Stage 2 does not move, so its models are what it started from."""
    changes = {
        "variants": "full,baseline,no_contrastive,no_task_*,modalities_a",
        "train.learning_rate": 0,
        "loss.guidance": 0.5,
    }
    config = pmlf_config(changes | {"data.path": path, "uncertainty.level": 0.6, "model.linear_blend": True})
    return pmlf_jax.train(config, tmp_path_factory.mktemp("run"))


def test_each_tasks_extractor_starts_from_stage_1(experiment):
    first = experiment.study.folder.model("stage1/seed0-fold0").model["face"]
    for variant, starts_there in (("full", True), ("baseline", False), ("no_task_talk", False)):
        faces = experiment.study.folder.model(f"{variant}/seed0-fold0").model["params"]["face"]
        same = jax.tree.map(lambda one, stacked: len(stacked) == 2 and (stacked == one).all(), first, faces)
        assert all(jax.tree.leaves(same)) == starts_there


def test_variants_switch_their_losses_and_baselines_run(experiment):
    assert list(experiment.metrics)[3:] == ["no_task_talk", "no_task_watch", "modalities_a", "majority", "logistic"]
    logs = {name: experiment.study.folder.model(f"{name}/seed0-fold0").history[0] for name in experiment.variants}
    assert [name for name in logs if logs[name]["face_audio"] > 0] == ["full", "no_task_watch"]
    assert logs["full"]["guidance"] > 0 == logs["baseline"]["guidance"]
    assert experiment.metrics["logistic"]["test"]["macro_f1"]["mean"] == 1
    assert experiment.metrics["majority"]["test"]["macro_f1"]["mean"] == pytest.approx(1 / 3)


def test_prediction_needs_no_description_or_label(experiment, path, tmp_path):
    moved, expected = pmlf_jax.load(shutil.copytree(experiment.path, tmp_path / "moved")), held_out(experiment, "full")
    new = pd.read_csv(path).drop(columns=["description", "label", "split"])
    new.to_csv(path.with_name("new.csv"), index=False)
    found = moved.predict(path.with_name("new.csv"), evidence=True).set_index("id")
    assert list(found)[:4] == ["ill", "健康", "label", "label_set"]
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-5)

    new.drop(columns="audio").to_csv(path.with_name("mute.csv"), index=False)
    refused = moved.predict(path.with_name("mute.csv"), evidence=True)
    assert refused[["ill", "健康", "effect_face"]].isna().all(axis=None)
    assert set(refused.label) == set(refused.label_set) == {""}
    assert set(refused.note) == {"The model was trained for audio+face+text, and the input has face+text."}
    new.drop(columns="face").to_csv(path.with_name("unseen.csv"), index=False)
    assert moved.predict(path.with_name("unseen.csv"), "modalities_a").label.all()
    folder = dataclasses.replace(moved.study.folder, config=moved.config.replace({"model.modality_dropout": 0.2}))
    moved = pmlf_jax.Experiment(dataclasses.replace(moved.study, folder=folder))
    mute = moved.predict(path.with_name("mute.csv")).set_index("id")
    fall = [found.loc[name, label] - mute.loc[name, label] for name, label in found.label.items()]
    np.testing.assert_allclose(found.effect_audio, fall, atol=1e-5)
    new.assign(task=new.task + "s").to_csv(path.with_name("other.csv"), index=False)
    with pytest.raises(InputError, match="knows no task talks"):
        moved.predict(path.with_name("other.csv"))


def test_no_test_label_reaches_the_network_the_blend_or_a_baseline(path, tmp_path):
    table = pd.read_csv(path)
    table.loc[table.split == "test", "label"] = table.label.map({"ill": "健康", "健康": "ill"})
    table.to_csv(path.with_name("flipped.csv"), index=False)
    config = pmlf_config({"model.linear_blend": True, "loss.class_weights": True, "uncertainty.level": 0.6})
    true, flipped = (
        pmlf_jax.train(config.replace({"data.path": path.with_name(name)}), tmp_path / name).predictions
        for name in ("manifest.csv", "flipped.csv")
    )
    assert set(true.variant) == {"full", "majority", "logistic"}
    assert (true.truth != flipped.truth).equals(true.split == "test")
    np.testing.assert_array_equal(true.prediction, flipped.prediction)


def test_a_baseline_is_applied_like_any_model(experiment, path):
    found, expected = experiment.predict(path, "logistic").set_index("id"), held_out(experiment, "logistic")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-5)


def test_the_report_opens_and_no_text_is_stored(experiment):
    page = inspect_page(experiment.path / "report.html")
    assert page.figures == 8
    share = experiment.study.folder.model("full/seed0-fold0").model["readout"]["linear_share"]
    assert f"full is a blend, and {share:.0%} of it is linear" in page.text
    assert page.text.index("macro-F1") < page.text.index("recall 健康") < page.text.index("accuracy")
    assert all(
        title in page.text for title in ("Table 4", "Shortcuts and confounds", "conformal class sets", "task watch")
    )
    assert not [
        file for file in Path(experiment.path).rglob("*") if file.is_file() and MARKER.encode() in file.read_bytes()
    ]


def test_several_labels_a_class_subset_and_no_stage_1(tmp_path, capsys):
    random, rows = np.random.default_rng(0), []
    for person, label in enumerate(["a", "b", "a; b", "c"] * 15):
        np.save(tmp_path / f"{person}.npy", random.normal([3 * ("a" in label), 3 * ("b" in label)], 0.3, (4, 2)))
        rows.append({"id": person, "label": label, "face": f"{person}.npy"})
    pd.DataFrame(rows).to_csv(tmp_path / "m.csv", index=False)
    changes = {"train.epochs": 15, "train.learning_rate": 0.02, "sweep": "model.multi_label=true,false,classes=a,c"}
    experiment = pmlf_jax.train(pmlf_config(changes | {"data.path": tmp_path / "m.csv", "folds": 0}), tmp_path / "run")
    assert "Stage 1 is skipped" in capsys.readouterr().err
    assert list(held_out(experiment, "full[classes=a,c]")) == ["a", "c"]
    assert experiment.metrics["full[model.multi_label=false]"]["test"]["accuracy"]["mean"] == 0.75
    assert experiment.metrics["full"]["test"]["accuracy"]["mean"] == 1
    assert experiment.predict(tmp_path / "m.csv").label[:4].tolist() == ["a", "b", "a;b", "c"]

    # Elsewhere, each baseline is scored at its own thresholds, as `predict` would apply it.
    model = pmlf_jax.load(experiment.export(tmp_path / "model", "full"))
    there = pd.DataFrame(rows[:20]).assign(face=lambda rows: f"{tmp_path}/" + rows.face)
    metrics = model.evaluate(there).metrics
    for name in ("full", "majority", "logistic"):
        chosen = model.predict(there, name).label.str.get_dummies(";").reindex(columns=list("abc"), fill_value=0)
        expected = f1_score(there.label.str.replace(" ", "").str.get_dummies(";"), chosen, average="macro")
        assert metrics[name]["test"]["macro_f1"]["mean"] == pytest.approx(expected)
    assert prediction_rule(model.study, "majority").thresholds != prediction_rule(model.study, "full").thresholds


def test_stage_1_follows_the_setting_that_each_variant_chose(path, tmp_path, monkeypatch):
    score = fitting.Fitter._score

    def prefers_its_own_width(self, job, runs):
        for run, _ in score(self, job, runs):
            yield run, Fitted({"loss": np.float64((job.config.model.width == 8) == (run.variant == "full"))})

    monkeypatch.setattr(fitting.Fitter, "_score", prefers_its_own_width)
    changes = {"variants": "full,no_contrastive", "tune": "model.width=8,4", "train.learning_rate": 0}
    epochs = {"train.epochs": 1, "pretrain.epochs": 1}
    experiment = pmlf_jax.train(pmlf_config(changes | epochs | {"data.path": path}), tmp_path / "run")
    for variant, trial in (("full", 2), ("no_contrastive", 1)):
        first = experiment.study.folder.model(f"stage1[trial {trial}]/seed0-fold0").model["face"]
        faces = experiment.study.folder.model(f"{variant}/seed0-fold0").model["params"]["face"]
        assert all(jax.tree.leaves(jax.tree.map(lambda one, stacked: (stacked == one).all(), first, faces)))
