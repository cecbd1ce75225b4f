"""A command destroys nothing that it did not write, and what it writes is private."""

import json
import os
from pathlib import Path

import pytest

import mtsp_jax
from psych_core import InputError
from psych_core.files import outputs
from psych_core.files.outputs import Output
from tests.support import PHQ8, flags, interviews, launch, mtsp_config

pytestmark = pytest.mark.usefixtures("cheap_reports")


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder, usual = tmp_path_factory.mktemp("study"), os.umask(0o022)
    interviews(20).to_csv(folder / "t.csv", index=False)
    config = mtsp_config({"data.path": folder / "t.csv", "variants": "evidence", "train.epochs": 1})
    yield mtsp_jax.train(config, folder / "run")
    os.umask(usual)


def new_people():
    return interviews(30)[20:]


def test_only_a_commands_own_unchanged_file_is_replaced(tmp_path):
    path = tmp_path / "scores.csv"
    for content in (b"first", b"second"):
        Output(path, "predict").write(content)
    with pytest.raises(InputError, match="was not written by annotate"):
        Output(path, "annotate")
    with pytest.raises(InputError, match="is the input"):
        Output(path, "predict", [path])
    opened = Output(path, "predict")
    path.write_bytes(b"second, corrected")
    with pytest.raises(InputError, match="has been changed"):
        opened.write(b"third")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"second, corrected"]


def test_overwrite_never_replaces_a_file_of_the_corpus(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label")
    with pytest.raises(InputError, match="move it away"):
        Output(tmp_path / "labels.csv", "annotate", [tmp_path], overwrite=True)


def test_evaluate_spares_its_input_and_a_users_folder(experiment, tmp_path):
    new_people().to_csv(corpus := tmp_path / "examples.csv", index=False)
    before = corpus.read_bytes()
    with pytest.raises(InputError, match="holds the input"):
        experiment.evaluate(corpus, tmp_path)
    with pytest.raises(InputError, match=r"examples\.csv exists already"):
        experiment.evaluate(new_people(), tmp_path)
    assert corpus.read_bytes() == before
    for people in (10, 8):
        experiment.evaluate(new_people()[:people], tmp_path / "out")
    assert len((tmp_path / "out/examples.csv").read_text().splitlines()) == 9


def test_predict_spares_a_users_files(experiment, tmp_path):
    def predict(name):
        places = f"--workdir={experiment.path}", f"--input={experiment.config.data.path}", f"--output={tmp_path}/{name}"
        return launch("predict", *places, "--evidence")

    for name, output in (("keep.csv", "keep.csv"), ("notes.html", "notes.csv")):
        (tmp_path / name).write_text("Mine.")
        assert f"{name} exists already" in predict(output).stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"keep.csv": "Mine.", "notes.html": "Mine."}
    for _ in range(2):
        experiment.predict(new_people(), evidence=True, page=tmp_path / "own.html")


def test_annotate_replaces_a_corrected_file_only_with_overwrite(experiment, server, tmp_path):
    server.reply = lambda *_: (json.dumps(dict.fromkeys(PHQ8.names, 1)), "stop")
    options = "score", "--config=configs/phq8.py", *flags({"data.path": experiment.config.data.path}), "--model=mock"
    options += f"--endpoint={server.endpoint.url}", f"--output={tmp_path}/rated.csv"
    assert launch("annotate", *options).returncode == 0
    written = (tmp_path / "rated.csv").read_bytes()
    (tmp_path / "rated.csv").write_bytes(written + b"corrected")
    assert "pass --overwrite" in launch("annotate", *options).stderr
    assert (tmp_path / "rated.csv").read_bytes() == written + b"corrected"
    assert launch("annotate", *options, "--overwrite").returncode == 0
    assert (tmp_path / "rated.csv").read_bytes() == written


def test_an_export_that_was_killed_can_be_run_again(experiment, tmp_path, monkeypatch):
    write = outputs.write_whole

    def stops_at_the_manifest(path, content):
        if path.name == "manifest.json":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "write_whole", stops_at_the_manifest)
        experiment.export(tmp_path / "model")
    assert (tmp_path / "model/config.json").exists()
    assert mtsp_jax.load(experiment.export(tmp_path / "model")).variants == ["evidence"]


@pytest.mark.parametrize("name", ["tables/results.csv", "contents.csv", "checkpoints/mine"])
def test_train_spares_a_folder_with_files_of_a_runs_names(experiment, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("Mine.")
    with pytest.raises(InputError, match="is not a run folder"):
        mtsp_jax.train(experiment.config, tmp_path)


def test_only_the_owner_can_read_what_is_written(experiment, tmp_path):
    experiment.evaluate(new_people(), tmp_path / "new/evaluation")
    experiment.export(tmp_path / "new/model")
    experiment.predict(new_people(), evidence=True, page=tmp_path / "new/page.html")
    experiment.report()
    written = [path for folder in (Path(experiment.path), tmp_path / "new") for path in (folder, *folder.rglob("*"))]
    assert len(written) > 100
    assert [path for path in written if path.stat().st_mode & 0o077] == []
