"""Nothing that has changed is ever answered from a run folder or a cache."""

import json
import os
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import mtsp_jax
import pmlf_jax
from mtsp_jax.data.prepared import read_corpus as read_interviews
from pmlf_jax.data import sources
from psych_core import InputError
from psych_core.config.fields import dotted
from psych_core.runtime import cache
from tests.support import PHQ8, TINY_BERT, interviews, manifest, mtsp_config, pmlf_config
from tests.test_own_estimator import ByLength, NearestFace

pytestmark = pytest.mark.usefixtures("cheap_reports")

INCIDENTAL = {
    "lanes": 2, "checkpoint_seconds": 1, "precision": "float32", "data.memory_gb": 0, "data.pretrain_path": ".",
    "rater.key_variable": "KEY", "rater.concurrency": 1, "rater.timeout": 1, "rater.retries": 0, "rater.prompts": ".",
    "rater.max_tokens": 9, "face_model": "unused.task", "data.layout": "{id}",
    "data.sheet": "unused", "data.person_pattern": "(.+)_v1", "data.item_coding": "scale", "data.total_from": "items",
    "score_unlike_inputs": True, "diarize.embedder": "unused", "diarize.segmenter": "unused",
}  # fmt: skip
# Another value for each field that is not a number or a switch. A new field without one fails the test.
OTHER = {
    "data.encoding": "latin-1", "data.id_column": "code", "data.text_column": "words", "data.person_column": "code",
    "data.subgroup_columns": "age", "data.demo_language": "zh", "data.speakers": "participant",
    "data.interviewer_names": "x", "data.participant_names": "x", "data.unassessed": "0",
    "data.text_version": "original", "scale": "phq8",
    "data.demo_kind": "comorbid", "data.face_groups": "action_units", "encoder.name": TINY_BERT + "/",
    "encoder.pooling": "cls", "variants": "full", "seeds": "1", "folds": 2, "sweep": "train.epochs=1,2",
    "model.fusion": "add", "model.output": "clamp", "model.start": "pytorch", "model.backbone": "mamba",
    "graph.form": "dense", "loss.form": "printed", "loss.pace_form": "log", "loss.pace_units": "raw",
    "loss.pace_update": "batch", "loss.prior_units": "raw", "loss.prior_pairs": "Sleep:Tired:1",
    "evidence.encoder": "other", "evidence.following": 1, "classes": "ill,健康", "precision": "bfloat16",
    "data.min_confidence": 0.9, "data.max_turn_characters": 12, "data.other_names": "x",
    "data.interviewer_column": "code", "data.participant_column": "code", "data.total_column": "points",
    "data.transcriber": "other", "data.language": "de", "encoder.prefix": "query: ",
    "speech.name": "openai/whisper-tiny", "model.select_by": "log_loss",
    "speech.layers": "1", "tune": "train.epochs=1,2", "data.visit_column": "code",
    "model.description_encoder": "other", "data.keep_split": "always", "uncertainty.unit": "examples",
    "primary": "first", "data.covariate_columns": "code", "data.site_column": "place", "hold_out": "sites",
    "decision.rule": "most_probable", "data.feature_columns": "code", "diarize.speakers": 2,
    "diarize.interviewer": "first",
    "rater.model": "other", "rater.extra_body": '{"seed": 1}', "data.item_columns": ",".join(reversed(PHQ8.names)),
}  # fmt: skip


def another(field, value):
    if field in OTHER:
        return OTHER[field]
    return {bool: lambda: not value, int: lambda: 2 * value or 1, float: lambda: value / 2 or 0.1}[type(value)]()


class WithEncoder:
    """Puts the config's encoder into the folder's identity, without a network to train."""

    def __init__(self, config):
        self._encoder = config.encoder

    def encoders(self, corpus):
        return [self._encoder]

    def embed(self, corpus):
        pass


def mtsp_study(folder):
    table = interviews(20)[["id", "split", "sex", *PHQ8.names]].assign(sex="f", code=range(20), file="0.csv", words="")
    table["place"] = table.code % 2
    table["points"] = table[PHQ8.names].sum(axis=1)
    for row in table.index:
        said = ["How are you, my friend?", *["Tired, so tired. I miss the café."] * (1 + row % 3)]
        turns = {"speaker": ["Doctor", *["Patient"] * (len(said) - 1)], "text": said, "words": "other words"}
        pd.DataFrame(turns).assign(confidence=[0.5, *[1] * (len(said) - 1)]).to_csv(folder / f"{row}.csv", index=False)
    table.assign(file=[f"{row}.csv" for row in table.index]).to_csv(folder / "t.csv", index=False)
    (folder / "scale.json").write_text(json.dumps(PHQ8.to_json()))
    edits = {
        "scale.json": ('"max": 3.0', '"max": 9.0'),
        "t.csv": (",f,", ",m,"),
        "7.csv": ("Tired", "Happy"),
    }
    return mtsp_config({"data.path": folder / "t.csv", "scale": folder / "scale.json"}), ByLength, edits


def pmlf_study(folder):
    table = pd.read_csv(path := manifest(folder, 10))
    table.assign(code=table.id.str[1:], words=table.text.str[:6], place=table.index // 10).to_csv(path, index=False)
    edits = {"manifest.csv": ("Answer a", "Answer d"), "3_watch.csv": ("\n1.", "\n2.")}
    return pmlf_config({"data.path": path}), NearestFace, edits


def content(package, config):
    if package is mtsp_jax:
        corpus = read_interviews(config)
        return corpus.turns, corpus.examples.counts
    corpus = sources.read_corpus(config)
    return corpus.words, corpus.face_names, corpus.recordings.moments["face"].mean.tolist()


@pytest.mark.parametrize(("package", "study"), [(mtsp_jax, mtsp_study), (pmlf_jax, pmlf_study)])
def test_each_field_and_each_input_changed_in_turn(package, study, tmp_path, monkeypatch, capsys):
    config, estimator, edits = study(tmp_path)
    monkeypatch.setitem(package.ESTIMATORS, "own", type("Own", (WithEncoder, estimator), {}))
    encoder = shutil.copytree(TINY_BERT, tmp_path / "encoder")
    config = config.replace({"variants": "own", "encoder.name": encoder})
    workdir = package.train(config, tmp_path / "run").path

    for field, value in dotted(config).items():
        if field in INCIDENTAL:
            capsys.readouterr()
            package.train(config.replace({field: INCIDENTAL[field]}), workdir)
            assert "finished already" in capsys.readouterr().err, field
        by_content = "data.path", "rater.ratings", "rater.endpoint"  # test_rater.py changes the ratings.
        if field in ("method", *by_content) or field in INCIDENTAL.keys() - OTHER.keys():
            continue
        if package is pmlf_jax and field == "scale":  # Its manifest has no scores.
            continue
        needed = {"hold_out": {"data.site_column": "place"}, "decision.sensitivity": {"decision.rule": "sensitivity"}}
        changed = config.replace({field: another(field, value), **needed.get(field, {})})
        with pytest.raises(
            InputError,
            match=rf"another experiment: {field} was|{'|'.join(needed.get(field, ['^$']))} was|too few people",
        ):
            package.train(changed, workdir)
        if field.startswith("data."):
            with monkeypatch.context() as patch:
                patch.setenv("MTSP_PMLF_CACHE", str(tmp_path / field))
                from_the_files = content(package, changed)
            assert content(package, changed) == from_the_files, field

    for name, (old, new) in (edits | {"encoder/vocab.txt": ("\nz\n", "\nzz\n")}).items():
        path = tmp_path / name
        before, times = path.read_text(), path.stat()
        assert old in before
        path.write_text(before.replace(old, new))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        with pytest.raises(InputError, match=r"another experiment: the .* changed"):
            package.train(config, workdir)
        path.write_text(before)

    outputs = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*") if "models" not in path.parts}
    for name in ("predictions.csv", "splits.csv", "metrics.json", "report.html", "tables/results.csv"):
        path = tmp_path / "run" / name
        path.write_bytes(b"".join(outputs[path].splitlines(keepends=True)[:-1]))
        if name == "predictions.csv":
            with pytest.raises(InputError, match=r"predictions\.csv is missing, damaged or edited"):
                package.load(workdir).summary()
        package.train(config, workdir)
        assert {path: path.read_bytes() for path in outputs} == outputs, name


def test_an_edited_scale_gets_a_new_default_folder_and_a_later_arms_corpus_counts(tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "own", ByLength)
    monkeypatch.chdir(tmp_path)
    table = interviews(20).assign(words=lambda table: table.text)
    table.to_csv("t.csv", index=False)
    (tmp_path / "scale.json").write_text(json.dumps(PHQ8.to_json()))
    changes = {"data.path": "t.csv", "scale": "scale.json", "variants": "own", "sweep": "data.text_column=text,words"}
    first = mtsp_jax.train(config := mtsp_config(changes))
    assert mtsp_jax.train(config).path == first.path
    table.assign(words=table.text + "\nMore.").to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="the corpus or its labels changed"):
        mtsp_jax.train(config, first.path)
    table.to_csv("t.csv", index=False)
    (tmp_path / "scale.json").write_text(json.dumps(PHQ8.to_json() | {"cutoff": 5}))
    assert mtsp_jax.train(config).path != first.path


def test_a_large_file_counts_by_its_content_and_not_its_date(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_LARGE", 0)
    hashed, real = Counter(), cache._hashed
    monkeypatch.setattr(cache, "_hashed", lambda path: hashed.update([path]) or real(path))
    np.save(path := tmp_path / "a.npy", np.zeros(3))
    first, times = cache.file_digest(path), path.stat()
    assert (cache.file_digest(path), hashed[path]) == (first, 1)
    os.utime(path, (0, 0))
    assert cache.file_digest(path) == first
    while path.stat().st_ctime_ns <= times.st_ctime_ns + 20_000_000:  # Past the clock's tick.
        np.save(path, np.ones(3))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert cache.file_digest(path) != first


def test_an_error_elsewhere_leaves_the_prepared_corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    config = pmlf_config({"data.path": manifest(tmp_path, 10)})
    sources.read_corpus(config)
    before = {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/mtsp-pmlf-jax/corpora/*/**/*")}
    monkeypatch.setattr(sources, "frames_of", lambda record: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sources.read_corpus(config)
    assert len(before) > 3
    assert before == {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/mtsp-pmlf-jax/corpora/*/**/*")}


def test_a_folder_from_before_auto_pooling_goes_on_with_the_mean(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "own", type("Own", (WithEncoder, ByLength), {}))
    encoder = shutil.copytree(TINY_BERT, tmp_path / "encoder")
    (encoder / "modules.json").write_text('[{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "1"}]')
    (encoder / "1").mkdir()
    (encoder / "1/config.json").write_text('{"pooling_mode": "cls"}')
    config = mtsp_config({"variants": "own", "encoder.name": encoder})
    stored = mtsp_jax.train(config.replace({"encoder.pooling": "mean"}), tmp_path / "run").path / "config.json"
    with pytest.raises(InputError, match="pooling changed"):
        mtsp_jax.train(config, tmp_path / "run")
    fields = json.loads(stored.read_text())
    del fields["encoder"]["prefix"]
    stored.write_text(json.dumps(fields))
    mtsp_jax.train(config, tmp_path / "run")
    assert "finished already" in capsys.readouterr().err


def test_a_folder_from_before_the_linear_path_goes_on_with_its_blend(tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "own", NearestFace)
    config = pmlf_config({"variants": "own", "data.path": manifest(tmp_path, 10)})
    stored = pmlf_jax.train(config.replace({"model.linear_blend": True}), tmp_path / "run").path / "config.json"
    fields = json.loads(stored.read_text())
    del fields["model"]["linear_path"], fields["model"]["pool_sd"]
    stored.write_text(json.dumps(fields))
    for _ in range(2):
        (tmp_path / "run/metrics.json").unlink()
        assert pmlf_jax.train(
            config.replace(pmlf_jax.config.FOR_FEW_PEOPLE), tmp_path / "run"
        ).config.model.linear_blend
