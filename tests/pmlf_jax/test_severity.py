import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import pmlf_jax
from pmlf_jax.data.sources import read_corpus
from pmlf_jax.estimators.targets import targets_of
from psych_core import InputError
from tests.browser import inspect_page
from tests.support import PHQ8, TINY_BERT, held_out, pmlf_config

ENCODER = {"encoder.name": TINY_BERT}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two clips each, with the scores in the first one's row. Every fourth person has only a total."""
    folder, random, rows = tmp_path_factory.mktemp("clips"), np.random.default_rng(0), []
    for person in range(60):
        severity = random.random()
        items = (3 * severity + random.normal(0, 0.3, 8)).clip(0, 3).round()
        scores = {"total": items.sum()} | (dict(zip(PHQ8.names, items, strict=True)) if person % 4 else {})
        for clip in (1, 2):
            np.save(path := folder / f"{person}_{clip}.npy", random.normal([2 * severity, 0], 0.2, (6, 2)))
            rows.append({"id": f"p{person}", "clip": clip, "face": str(path)} | (scores if clip == 1 else {}))
    return pd.DataFrame(rows)


@pytest.mark.parametrize("linear_path", [False, True])
def test_planted_severity_is_learned_and_survives_export(linear_path, table, tmp_path):
    changes = {
        "scale": "phq8",
        "folds": 0,
        "train.epochs": 25,
        "train.learning_rate": 0.01,
        "model.linear_path": linear_path,
    }
    experiment = pmlf_jax.train(pmlf_config(changes | {"uncertainty.level": 0.8}), tmp_path / "run", data=table[:100])
    errors = {name: by_split["test"]["total_mae"]["mean"] for name, by_split in experiment.metrics.items()}
    assert list(errors) == ["full", "mean", "median", "ridge"]
    assert max(errors["full"], errors["ridge"]) < errors["mean"] / 2

    model, expected = pmlf_jax.load(experiment.export(tmp_path / "model")), held_out(experiment, "full")
    assert "offsets" not in model.study.folder.model("full/seed0-fold0").model["constants"]
    found = model.predict(table[["id", "clip", "face"]], evidence=True).set_index("id")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-4)
    assert (found.total_low < found.total_high).all()
    truth, predicted = table.total[100::2].to_numpy(), found.total[50:].to_numpy()
    concordance = 1 - np.mean((truth - predicted) ** 2) / np.mean((truth[:, None] - predicted) ** 2)
    metrics = model.evaluate(table[100:], tmp_path / "evaluation").metrics["full"]["test"]
    assert metrics["total_concordance"]["mean"] == pytest.approx(concordance)
    if linear_path:
        assert "has a linear path" in inspect_page(tmp_path / "run/report.html").text


def test_the_loss_counts_assessed_items_and_the_total(table):
    corpus = read_corpus(config := pmlf_config({"scale": "phq8"}), table)
    targets = targets_of(corpus, config)
    padded = np.vstack([targets.table[:2], np.zeros_like(targets.table[:1])])
    of_totals = (4 * (12 - table.total[[0, 2]].to_numpy()) / 24) ** 2  # Logits of 2 are half of each range.
    of_items = np.mean((4 * (1.5 - table.loc[2, PHQ8.names].to_numpy(float)) / 3) ** 2)
    assert targets.loss(np.full((3, 8), 2.0), padded, np.ones(8)) == pytest.approx((of_totals.sum() + of_items) / 2)


def test_totals_alone_give_no_items_and_rows_must_agree(table, tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "own", pmlf_jax.from_sklearn(Ridge()))
    config = pmlf_config({"scale": "phq8", "variants": "own"})
    found = pmlf_jax.train(config, tmp_path, data=table.drop(columns=PHQ8.names)).predict(table[:2])
    assert found[PHQ8.names].isna().all(axis=None)
    assert found.total[0] == pytest.approx(table.total[0], abs=4)
    with pytest.raises(InputError, match="row 2: the id p0 has other scores"):
        read_corpus(config, table.assign(total=table.total.fillna(1)))


def test_shuffling_keeps_each_clips_frames_and_loses_their_order(table):
    corpus = read_corpus(config := pmlf_config({"scale": "phq8"}), table)
    plain, shuffled = (corpus.features(config.replace({"model.shuffle_frames": on})).read(3)["face"] for on in (0, 1))
    assert (plain != shuffled).any()
    assert sorted(plain.tolist()) == sorted(shuffled.tolist())
