"""Every run tests whether its result can be believed, and nonsense gets no score."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, roc_auc_score

import mtsp_jax
import pmlf_jax
from benchmarks import planted
from psych_core import InputError
from tests.support import PHQ8, interviews, mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")
NAMES = ["covariates", "structure", "channel", "interviewer", "quality", "language", "duplicates"]


@pytest.fixture(scope="module", autouse=True)
def linear_variants():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(mtsp_jax.ESTIMATORS, "linear", mtsp_jax.from_sklearn(Ridge(100)))
        patch.setitem(pmlf_jax.ESTIMATORS, "linear", pmlf_jax.from_sklearn(LogisticRegression()))
        yield


def statuses(experiment):
    return {check["name"]: check["status"] for check in experiment.checks}


def table_of(experiment, name):
    return pd.read_csv(next((experiment.path / "tables").glob(f"*{name}.csv")))


def train_on_features(folder, table, changes=None):
    """Gives each row a clip whose first feature is its `signal`."""
    random = np.random.default_rng(0)
    for row in table.itertuples():
        np.save(folder / f"{row.id}.npy", random.normal([row.signal, 0, 0], 0.1, (5, 3)))
    table.assign(audio=table.id + ".npy").drop(columns="signal").to_csv(folder / "manifest.csv", index=False)
    config = pmlf_config({"data.path": folder / "manifest.csv", "variants": "linear", "folds": 3} | (changes or {}))
    return pmlf_jax.train(config, folder / "run")


def people(count, ill):
    random, is_ill = np.random.default_rng(1), np.arange(count) < ill
    return pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(count)],
            "label": np.where(is_ill, "ill", "healthy"),
            "signal": random.normal(1.5 * is_ill),
            "age": random.normal(50, 10, count).round(),
        }
    )


@pytest.fixture(scope="module")
def hummed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hum")
    corpus = planted.write_corpus(folder, 0, "hum", people=60)
    return pmlf_jax.train(pmlf_config({"data.path": corpus.path, "variants": "linear", "folds": 3}), folder / "run")


def test_a_hum_is_found_and_said_everywhere(hummed):
    checks = json.loads((hummed.path / "checks.json").read_text())
    assert [check["name"] for check in checks] == NAMES
    (warning,) = (check for check in checks if check["status"] == "warning")
    assert warning["name"] == "channel"
    rows = pd.read_csv(hummed.path / "predictions.csv").query(
        "variant == 'channel' and split == 'test' and target == 'ill'"
    )
    folds = [fold for _, fold in rows.groupby("fold")]
    auc = np.average(
        [roc_auc_score(f.truth, f.prediction) for f in folds],
        weights=[f.truth.var(ddof=0) * len(f) ** 2 for f in folds],
    )
    assert f"an AUC of {auc:.2f}" in warning["message"]
    assert warning["message"] in " ".join(hummed.summary().split())
    report = (hummed.path / "report.html").read_text()
    first_screen, _, rest = report.partition("<details")
    assert "Do not take this result at face value" in first_screen
    assert all(f"an AUC of {auc:.2f}" in part for part in (first_screen, rest))
    assert "channel" not in {*hummed.variants, *hummed.metrics}


def test_silence_and_noise_get_no_score(hummed, tmp_path):
    random = np.random.default_rng(5)
    sounds = {
        "ordinary": planted.recording(random, 160, False, 16_000),
        "silence": np.zeros(16_000),
        "noise": random.normal(scale=0.1, size=32_000),
        "clipped": (30 * planted.recording(random, 160, False, 16_000)).clip(-1, 1),
    }
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
    table = pd.DataFrame(
        {"id": list(sounds), "task": "talk", "audio": [str(tmp_path / f"{name}.wav") for name in sounds]}
    )
    scores = hummed.predict(table).set_index("id")
    assert scores.warning["ordinary"] == ""
    assert "no face, sound or words" in scores.warning["silence"]
    assert "no speech" in scores.warning["noise"]
    assert scores.warning["clipped"]
    assert scores.ill[["ordinary", "silence", "noise"]].notna().tolist() == [True, False, False]
    assert hummed.predict(table[1:2]).ill.isna().all()


def test_age_is_found_and_matching_takes_it_away(tmp_path):
    table = people(120, 60)
    table["age"] += 16 * (table.label == "ill")
    experiment = train_on_features(
        tmp_path, table.assign(signal=table.age / 10 + table.signal.sample(frac=1, random_state=0).values / 3)
    )
    assert statuses(experiment)["covariates"] == "warning"
    balance = table_of(experiment, "balance").iloc[0]
    ill, healthy = (table.age[table.label == name] for name in ("ill", "healthy"))
    assert balance["before matching"] == pytest.approx((ill.mean() - healthy.mean()) / table.age.std(), abs=1e-3)
    assert balance["after matching"] < 0.1
    assert (
        table_of(experiment, "matched")["macro-F1"][0] < 0.65 < experiment.metrics["linear"]["test"]["macro_f1"]["mean"]
    )
    assert "better" not in table_of(experiment, "added_value")["against the covariates"][1]


def test_thresholds_find_a_rare_class_and_ignore_the_test_labels(tmp_path):
    table = people(160, 28).assign(split=["train", "dev", "train", "test"] * 40)
    changed = table.assign(label=table.label.mask(table.split == "test", table.label[::-1].to_numpy()))
    runs = {}
    for name, rows, changes in (
        ("default", table, {}),
        ("changed", changed, {}),
        ("sensitive", table, {"decision.rule": "sensitivity", "decision.sensitivity": 0.9}),
    ):
        (tmp_path / name).mkdir()
        runs[name] = train_on_features(tmp_path / name, rows, {"folds": 0} | changes)
    thresholds = {name: pd.read_csv(run.path / "thresholds.csv") for name, run in runs.items()}
    assert list(thresholds["default"]) == ["variant", "seed", "fold", "target", "threshold"]
    pd.testing.assert_frame_equal(thresholds["default"], thresholds["changed"])
    pd.testing.assert_frame_equal(runs["default"].predictions, runs["sensitive"].predictions)
    of_ill = {
        name: rows.query("variant == 'linear' and target == 'ill'").threshold.item()
        for name, rows in thresholds.items()
    }
    assert of_ill["sensitive"] < of_ill["default"] < 0.5
    for name in ("default", "sensitive"):
        rows = runs[name].predictions.query("variant == 'linear' and split == 'test' and target == 'ill'")
        expected = f1_score(rows.truth, rows.prediction >= of_ill[name], average="macro")
        assert runs[name].metrics["linear"]["test"]["macro_f1"]["mean"] == pytest.approx(expected)
        new = runs[name].predict(tmp_path / name / "manifest.csv")
        assert ((new.label == "ill") == (new.ill >= of_ill[name])).all()


def test_each_site_is_held_out_in_turn(tmp_path):
    table = people(60, 30).assign(site=["St Mary", "Oak", "Elm"] * 20)
    experiment = train_on_features(tmp_path, table, {"hold_out": "sites", "folds": -1})
    tested = experiment.splits.query("split == 'test'").merge(table, on="id")
    assert tested.groupby("fold").site.agg(["nunique", "size"]).to_numpy().tolist() == [[1, 20]] * 3
    assert "St Mary" not in (experiment.path / "examples.csv").read_text()
    with pytest.raises(InputError, match=r"the class .* occurs at only one site"):
        train_on_features(tmp_path, table.assign(site=table.label), {"hold_out": "sites", "folds": -1})


def test_the_interviewers_words_are_found(tmp_path):
    corpus = planted.write_corpus(tmp_path, 0, "interviewer's words")
    experiment = mtsp_jax.train(mtsp_config({"data.path": corpus.path, "variants": "linear"}), tmp_path / "run")
    assert statuses(experiment)["interviewer"] == "warning"
    rows = pd.read_csv(experiment.path / "predictions.csv").query("split == 'test' and target == 'total'")
    errors = (rows.truth - rows.prediction).abs().groupby(rows.variant).mean()
    assert all(
        f"{errors[name]:.2f}" in experiment.checks[3]["message"] for name in ("interviewer", "participant_words")
    )


def test_near_copies_are_found_and_an_export_refuses_nonsense(tmp_path):
    table = interviews(40)
    story = " ".join(np.random.default_rng(0).permutation(" ".join(table.text[:2]).replace(":", "").split()))
    table.loc[[0, 1], "text"] = [f"Participant: {story}", f"Participant: {story} That is all."]
    config = mtsp_config({"variants": "evidence", "train.epochs": 1, "scale": "phq9"})
    experiment = mtsp_jax.train(config, tmp_path / "run", data=table.assign(Suicide=table[PHQ8.names[0]]))
    assert statuses(experiment)["duplicates"] == "warning"
    export = mtsp_jax.load(experiment.export(tmp_path / "export"))
    card = (export.path / "model-card.md").read_text()
    assert "nearly the same content" in card
    assert "does not rule out a risk of suicide" in card
    german = (
        "Ich schlafe seit Wochen sehr schlecht und habe an nichts mehr Freude. Morgens komme ich kaum aus dem Bett."
    )
    scores = export.predict([table.text[5], "", german], overrides={"evidence.encoder": config.encoder.name})
    assert scores.total.notna().tolist() == [True, False, False]
    assert scores.warning.str.contains("empty|language de").tolist() == [False, True, True]
    assert "does not rule out a risk of suicide" in scores.note[0]
