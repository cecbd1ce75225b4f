"""A model says only what it has learned, and its evidence is what moves it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

import mtsp_jax
from mtsp_jax.config import EvidenceConfig
from mtsp_jax.estimators.attention_ridge import AttentionRidge
from tests.support import PHQ8, held_out, interviews, mtsp_config

FERRY = "The ferry was cancelled."


@settings(max_examples=10)
@given(st.integers(0, 3), st.booleans(), st.booleans())
def test_a_turns_effect_is_what_deleting_it_does(following, lexical, whole_interview):
    random = np.random.default_rng(0)
    config = EvidenceConfig(following=following, lexical=lexical, whole_interview=whole_interview)
    texts = [" ".join(random.choice(list("abcdefg"), 4)) for _ in range(15)]
    vectors, queries = normalize(random.normal(size=(15, 6))), normalize(random.normal(size=(2, 6)))
    turns, targets = [random.integers(0, 15, size) for size in (7, 2, 4, 9, 5, 3)], random.random((6, 2))
    ridge = AttentionRidge(vectors, texts, turns, queries, config)
    model, _ = ridge.fit(np.arange(6), targets, np.arange(6), np.ones(2))
    shortened = [np.delete(interview, turn) for interview in turns for turn in range(len(interview))]
    without = AttentionRidge(vectors, texts, shortened, queries, config).predict(model)
    expected = ridge.predict(model).repeat(list(map(len, turns)), 0) - without
    assert np.abs(expected).max() > 1e-4
    np.testing.assert_allclose(ridge.turn_effects(model, targets.mean(0)), expected, atol=1e-5)


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    """No training row has Failure. Appetite depends on one remark that has nothing to do with eating."""
    folder, table = tmp_path_factory.mktemp("partial"), interviews(60)
    table["Appetite"] = 3.0 * (table.index % 3 == 0)
    table.loc[table.Appetite > 0, "text"] += f"\nInterviewer: And then?\nParticipant: {FERRY}"
    table.loc[table.split != "test", "Failure"] = np.nan
    table.to_csv(folder / "t.csv", index=False)
    changes = {"data.path": folder / "t.csv", "variants": "evidence,total", "uncertainty.level": 0.8}
    return mtsp_jax.train(mtsp_config(changes | {"data.speakers": "participant"}), folder / "run"), table


def test_the_evidence_is_what_the_labels_taught(partial):
    experiment, table = partial
    found = experiment.predict(experiment.config.data.path, evidence=True)
    quoted = found.Appetite_evidence[(table.split == "test") & (table.Appetite > 0)]
    assert len(quoted) == 4
    assert quoted.str.match(rf"\[\d+\] {FERRY}").all()


def test_an_item_that_no_training_row_had_gets_nothing(partial, tmp_path):
    experiment, _ = partial
    found = experiment.predict(experiment.config.data.path, evidence=True, page=tmp_path / "page.html")
    others = [name for name in PHQ8.names if name != "Failure"]
    assert found[["Failure", "Failure_low", "Failure_high"]].isna().all(axis=None)
    assert (set(found.Failure_evidence), found[others].isna().any(axis=None)) == ({""}, False)
    np.testing.assert_allclose(found.total, found[others].sum(axis=1))
    note = "evidence gives no score for Failure, which no training interview has. Its total leaves out Failure."
    assert set(found.note) == {note}
    assert "Failure" not in (tmp_path / "page.html").read_text().replace(note, "")
    assert experiment.predictions.query("target == 'Failure'").prediction.isna().all()
    assert note in (experiment.path / "report.html").read_text()
    assert "Sleep" in (experiment.path / "figures/figure4.svg").read_text()
    showing = {path.name for path in experiment.path.glob("figures/*") if "Failure" in path.read_text()}
    assert not showing


def test_the_variant_total_has_no_items(partial):
    experiment, _ = partial
    found, expected = experiment.predict(experiment.config.data.path, "total"), held_out(experiment, "total")
    assert found[[*PHQ8.names, "Sleep_low"]].isna().all(axis=None)
    assert expected[PHQ8.names].isna().all(axis=None)
    assert found.total_low.notna().all()
    assert "trained on the total alone" in found.note[0]
    assert np.isnan(experiment.metrics["total"]["test"]["item_mae"]["mean"])
    assert "total" not in pd.read_csv(experiment.path / "tables/table3.csv")


def test_totals_alone_give_totals_alone(tmp_path):
    table = interviews()
    table.assign(total=table[PHQ8.names].sum(axis=1)).drop(columns=PHQ8.names).to_csv(tmp_path / "t.csv", index=False)
    experiment = mtsp_jax.train(
        mtsp_config({"data.path": tmp_path / "t.csv", "variants": "evidence"}), tmp_path / "run"
    )
    found = experiment.predict(tmp_path / "t.csv", evidence=True, page=tmp_path / "page.html")
    assert found[PHQ8.names].isna().all(axis=None)
    assert (found.filter(like="_evidence") == "").all(axis=None)
    assert found.total.mean() == pytest.approx(table[PHQ8.names].sum(axis=1).mean(), abs=2)
    assert "<mark>" not in (tmp_path / "page.html").read_text()
    assert experiment.predictions.query("target != 'total'").prediction.isna().all()
    assert "have only totals" in " ".join(experiment.summary().split())
    assert not {"graph.svg", "self_pacing.svg", "figure4.svg", "figure5.svg"} & {
        path.name for path in experiment.path.glob("figures/*")
    }
