"""A user's estimator needs only an entry in its method's `ESTIMATORS`."""

import numpy as np
import pytest

import mtsp_jax
import pmlf_jax
from psych_core import Fitted, InputError
from tests.support import PHQ8, held_out, interviews, manifest, mtsp_config, pmlf_config


class ByLength:
    """Fits a line from an interview's number of turns to each item."""

    def __init__(self, config):
        pass

    def fit(self, corpus, runs, store):
        turns = np.array([len(interview) for interview in corpus.turns])
        for run in runs:
            rows = run.fold.train
            yield run, Fitted({"line": np.polyfit(turns[rows], corpus.scores[rows], 1)})

    def predict(self, fitted, corpus, rows):
        slope, intercept = fitted.model["line"]
        turns = [len(corpus.turns[row]) for row in rows]
        return corpus.predictions(fitted, rows, np.outer(turns, slope) + intercept)


def test_a_new_estimator_trains_predicts_and_is_in_the_report(tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "by_length", ByLength)
    interviews().to_csv(tmp_path / "t.csv", index=False)
    mtsp_jax.train(mtsp_config({"data.path": tmp_path / "t.csv", "variants": "by_length"}), tmp_path / "run")
    experiment = mtsp_jax.load(tmp_path / "run")
    found, expected = experiment.predict(tmp_path / "t.csv").set_index("id"), held_out(experiment, "by_length")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-5)
    train = interviews().set_index("id").query("split == 'train'")
    assert found.total[train.index].mean() == pytest.approx(train[PHQ8.names].sum(axis=1).mean())
    assert "by_length has a total MAE" in (tmp_path / "run/report.html").read_text()

    monkeypatch.delitem(mtsp_jax.ESTIMATORS, "by_length")
    assert "by_length" in mtsp_jax.load(tmp_path / "run").report().read_text()
    with pytest.raises(InputError, match="unknown value 'by_length'"):
        experiment.predict(tmp_path / "t.csv")


class NearestFace:
    """Classes by the distance of an example's mean face from each class's."""

    def __init__(self, config):
        pass

    def faces(self, corpus):
        means, example = corpus.recordings.moments["face"].mean, corpus.recordings.example
        return np.array([means[example == row].mean(0) for row in range(corpus.recordings.examples)])

    def fit(self, corpus, runs, store):
        for run in runs:
            labels = corpus.labels[run.fold.train]
            yield run, Fitted({"centres": labels.T @ self.faces(corpus)[run.fold.train] / labels.sum(0)[:, None]})

    def predict(self, fitted, corpus, rows):
        closeness = np.exp(-np.square(self.faces(corpus)[rows, None] - fitted.model["centres"]).sum(-1))
        return corpus.predictions(fitted, rows, closeness / closeness.sum(1, keepdims=True))


def test_likewise_for_recordings(tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "nearest", NearestFace)
    experiment = pmlf_jax.train(pmlf_config({"data.path": manifest(tmp_path), "variants": "nearest"}), tmp_path / "run")
    assert experiment.predict(tmp_path / "manifest.csv").label.tolist() == ["健康", "ill"] * 15
    assert "nearest has a macro-F1 of 1.000" in (tmp_path / "run/report.html").read_text()
