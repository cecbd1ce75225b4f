import json
import re
import shutil
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest

import mtsp_jax
from mtsp_jax.data.demo import demo_interviews
from psych_core import InputError
from psych_core.config import MINILM
from tests.browser import inspect_page
from tests.support import MARKER, PHQ8, held_out, interviews, launch, mtsp_config


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "interviews.csv"
    interviews().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def config(table):
    return mtsp_config({"data.path": table, "variants": "full,total,evidence", "uncertainty.level": 0.8})


@pytest.fixture(scope="module")
def experiment(config, tmp_path_factory):
    return mtsp_jax.train(config, tmp_path_factory.mktemp("run"))


def test_the_run_folder_keeps_the_contract(experiment):
    rows = pd.read_csv(experiment.path / "predictions.csv")
    assert list(rows) == ["variant", "seed", "fold", "split", "id", "target", "truth", "prediction"]
    blind = ["covariates", "structure", "interviewer", "participant_words"]
    assert list(rows.variant.unique()) == ["full", "total", "evidence", "mean", "median", "tfidf", *blind]
    assert list(experiment.examples) == ["id", "person", "length", "sex"]
    assert len(experiment.splits) == 40
    totals = rows.query("variant == 'full' and split == 'test' and target == 'total'")
    assert experiment.metrics["full"]["test"]["total_mae"]["mean"] == pytest.approx(
        (totals.truth - totals.prediction).abs().mean()
    )
    train = interviews().set_index("id").loc[experiment.splits.query("split in ('train', 'dev')").id, PHQ8.names]
    np.testing.assert_allclose(held_out(experiment, "mean")[PHQ8.names].iloc[0], train.mean(), atol=1e-5)
    np.testing.assert_allclose(held_out(experiment, "median")[PHQ8.names].iloc[0], train.median(), atol=1e-5)


def test_no_transcript_text_is_in_the_run_folder(experiment):
    files = list(Path(experiment.path).rglob("*"))
    assert len(files) > 30
    assert not [file for file in files if file.is_file() and MARKER.encode() in file.read_bytes()]


@pytest.mark.parametrize("variant", ["full", "evidence"])
def test_a_moved_folder_reproduces_its_predictions(experiment, table, tmp_path, variant):
    moved, expected = mtsp_jax.load(shutil.copytree(experiment.path, tmp_path / "moved")), held_out(experiment, variant)
    found = moved.predict(table, variant).set_index("id")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-4)
    np.testing.assert_allclose(found[PHQ8.names].sum(axis=1), found.total)
    assert (found.total_low <= found.total).all()
    (tmp_path / "new").mkdir()
    for row in (13, 18):
        (tmp_path / f"new/p{row}.txt").write_text(interviews().text[row])
    for path, ids in ((tmp_path / "new", ["p13", "p18"]), (tmp_path / "new/p18.txt", ["p18"])):
        np.testing.assert_allclose(moved.predict(path, variant).total, expected.total[ids], atol=1e-4)


def test_evidence_goes_only_to_the_named_output(experiment, table, tmp_path):
    done = launch(
        "predict", f"--workdir={experiment.path}", f"--input={table}", f"--output={tmp_path}/o.csv", "--evidence"
    )
    assert done.returncode == 0, done.stderr
    assert MARKER not in done.stdout + done.stderr
    assert "from the variant evidence" in done.stdout
    found = pd.read_csv(tmp_path / "o.csv")
    assert list(found)[:10] == ["id", *PHQ8.names, "total"]
    assert found.Sleep_evidence.str.match(r"\[\d+\] \w").all()
    assert "&lt;script&gt;: total" in (tmp_path / "o.html").read_text()
    with pytest.raises(InputError, match="cannot go in"):
        experiment.predict(table, evidence=True, page=experiment.path / "o.html")


def test_changing_test_labels_changes_no_prediction(experiment, config, tmp_path):
    changed = interviews()
    changed.loc[changed.split == "test", PHQ8.names] = 3
    changed.to_csv(tmp_path / "t.csv", index=False)
    config = config.replace({"data.path": tmp_path / "t.csv"})
    with pytest.raises(InputError, match="the corpus or its labels changed"):
        mtsp_jax.train(config, experiment.path)
    other = mtsp_jax.train(config, tmp_path / "run")
    assert not other.predictions.truth.equals(experiment.predictions.truth)
    np.testing.assert_array_equal(other.predictions.prediction, experiment.predictions.prediction)


def test_a_finished_folder_is_untouched_and_guarded(experiment, config, tmp_path):
    folder = shutil.copytree(experiment.path, tmp_path / "run")
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    mtsp_jax.train(config, folder)
    with pytest.raises(InputError, match=r"train.epochs was 3 and is now 4"):
        mtsp_jax.train(config.replace({"train.epochs": 4}), folder)
    assert before == {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    (folder / "metrics.json").unlink()
    with filelock.FileLock(folder / ".lock"), pytest.raises(InputError, match="another process"):
        mtsp_jax.train(config, folder)
    (folder / "manifest.json").write_text(json.dumps(experiment.manifest | {"format_version": 4}))
    with pytest.raises(InputError, match="format version 4"):
        mtsp_jax.load(folder)


def test_the_report_opens_and_pairs_other_predictions_by_id(experiment, tmp_path, capsys):
    theirs = experiment.predictions.query(
        "variant == 'full' and split == 'test' and target != 'total' and id != '<script>'"
    )
    theirs = pd.concat([theirs, theirs[theirs.id == "p13"].assign(id="stranger")]).sample(frac=1, random_state=0)
    theirs[["id", "target", "prediction"]].to_csv(tmp_path / "torch.csv", index=False, sep=";")
    folder = shutil.copytree(experiment.path, tmp_path / "run")
    page = inspect_page(mtsp_jax.load(folder).report([tmp_path / "torch.csv", experiment.path]))
    assert page.figures >= 7
    said = capsys.readouterr().err
    assert re.search(r"only in this run.*<script>", said)
    assert re.search(r"torch.csv is called other 1(.|\n)*only in other 1.*stranger", said)
    assert "1 ids are only in other 1" in page.text
    assert not re.search("<script>|stranger|torch.csv", page.text)
    paired = pd.read_csv(folder / "tables/comparison_1_differences.csv").set_index("variant").loc["full"]
    assert (paired.people, paired.difference) == (7, pytest.approx(0, abs=1e-5))
    assert r"\toprule" in (folder / "tables/table3.tex").read_text()


def test_a_sweep_names_its_variants_and_the_planted_turn_is_among_the_top_ones(tmp_path):
    changes = {"encoder.name": MINILM, "variants": "evidence", "train.epochs": 1}
    experiment = mtsp_jax.train(
        mtsp_config(changes | {"data.demo_size": 275, "sweep": "data.speakers=participant,interviewer"}),
        tmp_path / "run",
    )
    error = {name: splits["test"]["total_mae"]["mean"] for name, splits in experiment.metrics.items()}
    assert error["evidence[data.speakers=participant]"] < 0.5 * error["evidence[data.speakers=interviewer]"]
    new = demo_interviews(PHQ8, 305, "en")[275:]
    pd.DataFrame({"text": [one.text for one in new]}).to_csv(tmp_path / "new.csv", index=False)
    found = experiment.predict(tmp_path / "new.csv", evidence=True)
    cells = found[[f"{name}_evidence" for name in PHQ8.names]].to_numpy().ravel()
    planted = np.ravel([one.planted for one in new])
    # The demo's items share one severity, so the model also leans on the other items' answers. Chance is under 0.25.
    assert np.mean([turn in cell for turn, cell in zip(planted, cells, strict=True)]) >= 0.7
    assert found.synthetic.all()
