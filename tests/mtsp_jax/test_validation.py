"""Cross-validation from end to end, the baselines, and what the report makes of several variants."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import mtsp_jax
from psych_core import Fitted
from psych_core.estimators.ridge import PENALTIES
from tests.support import PHQ8, held_out, interviews, mtsp_config
from tests.test_own_estimator import ByLength

pytestmark = pytest.mark.usefixtures("cheap_reports")


@pytest.fixture(scope="module")
def table():
    """Two interviews a person. Each is about one letter, which tells how high all its scores are."""
    random = np.random.default_rng(0)
    level = random.integers(0, 4, 30).repeat(2)
    scores = np.clip(level[:, None] + random.choice([-1, 0, 1], (60, 8), p=[0.1, 0.8, 0.1]), 0, 3)
    texts = [
        "\n".join(" ".join(random.choice(["abcd"[severity]] * 5 + list("xyz"), 6)) for _ in range(4))
        for severity in level
    ]
    rows = pd.DataFrame({"id": [f"i{row}" for row in range(60)], "person": np.arange(60) // 2, "text": texts})
    return rows.join(pd.DataFrame(scores, columns=PHQ8.names)).set_index("id")


@pytest.fixture(scope="module")
def experiment(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    table.to_csv(folder / "t.csv")
    changes = {"folds": 3, "seeds": "0,1", "train.epochs": 25, "train.learning_rate": 0.01, "model.dropout": 0}
    return mtsp_jax.train(mtsp_config(changes | {"data.path": folder / "t.csv"}), folder / "run")


def test_each_seed_tests_everybody_once_with_a_model_that_never_saw_them(experiment, table):
    splits = experiment.splits.assign(person=lambda rows: table.person[rows.id].to_numpy())
    assert (splits.groupby(["seed", "fold", "person"]).split.nunique() == 1).all()
    totals = experiment.predictions.query("variant == 'full' and split == 'test' and target == 'total'")
    assert all(sorted(of_seed.id) == sorted(table.index) for _, of_seed in totals.groupby("seed"))
    assert totals.merge(splits.query("split == 'test'"), on=["seed", "fold", "id"]).shape[0] == 120
    assert totals.groupby("id").fold.nunique().max() == 2
    by_seed = (totals.prediction - table.loc[totals.id, PHQ8.names].sum(axis=1).to_numpy()).abs().groupby(totals.seed)
    assert experiment.metrics["full"]["test"]["total_mae"]["seeds"] == pytest.approx(by_seed.mean().tolist())


def test_full_learns_a_planted_signal(experiment):
    error = {name: splits["test"]["total_mae"]["mean"] for name, splits in experiment.metrics.items()}
    assert error["full"] < 0.5 * error["mean"]


def test_tfidf_is_scikit_learns_on_the_training_and_dev_rows(experiment, table):
    splits = experiment.splits.query("seed == 0 and fold == 0").set_index("id").split
    known, test = table.loc[splits.index[splits != "test"]], table.loc[splits.index[splits == "test"]]
    terms = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
    users = known.assign(term=known.text.map(terms)).explode("term").groupby("term").person.nunique()
    assert users.min() < 5 <= users.max()
    words = TfidfVectorizer(analyzer=terms, vocabulary=users.index[users >= 5], sublinear_tf=True)
    x, y = words.fit_transform(known.text).toarray(), known[PHQ8.names].to_numpy()
    ridges = [Ridge(penalty * x.var(0).sum()) for penalty in PENALTIES]
    left_out = [cross_val_predict(ridge, x, y, groups=known.person, cv=LeaveOneGroupOut()) for ridge in ridges]
    best = np.argmin([np.square(np.c_[guess - y, (guess - y).sum(1)]).mean() for guess in left_out])
    rows = experiment.predictions.query("variant == 'tfidf' and seed == 0 and fold == 0")
    ours = rows.pivot(index="id", columns="target", values="prediction")[PHQ8.names]
    expected = ridges[best].fit(x, y).predict(words.transform(test.text).toarray())
    np.testing.assert_allclose(ours.loc[test.index], expected.clip(0, 3), atol=1e-4)
    is_dev = splits[known.index] == "dev"
    np.testing.assert_allclose(ours.loc[known.index[is_dev]], left_out[best][is_dev].clip(0, 3), atol=1e-4)


def test_a_baseline_is_applied_like_any_model(experiment, table, capsys):
    found = experiment.predict(experiment.config.data.path, "mean")
    known = experiment.splits.query("split != 'test'")
    by_run = table.loc[known.id, PHQ8.names].sum(axis=1).groupby([known.seed.to_numpy(), known.fold.to_numpy()]).mean()
    np.testing.assert_allclose(found.total, by_run.mean(), atol=1e-5)
    assert "with the variant mean, from 6 model(s)" in capsys.readouterr().err


def knowing(split):
    """An estimator that is right on one split alone."""

    class Knowing(ByLength):
        def fit(self, corpus, runs, store):
            for run in runs:
                rows = run.fold.held_out
                error = 0.5 * ~np.isin(rows, getattr(run.fold, split))
                yield run, Fitted({"unused": np.ones(1)}, corpus.scores[rows] + error[:, None])

    return Knowing


def test_the_report_tells_of_the_best_on_dev_and_of_each_arms_own_baselines(tmp_path, monkeypatch):
    for split in ("dev", "test"):
        monkeypatch.setitem(mtsp_jax.ESTIMATORS, f"knows_{split}", knowing(split))
    interviews().to_csv(tmp_path / "t.csv", index=False)
    changes = {"variants": "knows_test,knows_dev", "sweep": "data.speakers=interviewer,participant;model.layers=2"}
    experiment = mtsp_jax.train(mtsp_config(changes | {"data.path": tmp_path / "t.csv"}), tmp_path / "run")
    page = html.unescape((tmp_path / "run/report.html").read_text())
    best = "knows_dev[data.speakers=interviewer]"
    for phrase in (
        "{} did best on the development examples",
        "{} has a total MAE of 4.000",
        "true totals for {}",
        "{} by subgroup",
    ):
        assert phrase.format(best) in page
    for kind in ("Table", "Figure"):
        numbers = re.findall(rf"<figcaption>{kind} (\d+)\. ", page)
        assert numbers == [str(number + 1) for number in range(len(numbers))] != []
    assert re.search(r"Table 1\. [^<]*\(Compare Table 2 of the method's paper\.\)", page)

    against = pd.read_csv(tmp_path / "run/tables/differences.csv").set_index("variant").against
    assert sorted(against.index) == sorted(experiment.variants)
    for variant, baseline in against.items():
        arm = variant[variant.index("[") :] if "speakers" in variant else ""
        errors = {
            name + arm: experiment.metrics[name + arm]["test"]["total_mae"]["mean"]
            for name in ("mean", "median", "tfidf")
        }
        assert baseline == min(errors, key=errors.get)
    assert not held_out(experiment, "tfidf").equals(held_out(experiment, "tfidf[data.speakers=interviewer]"))
