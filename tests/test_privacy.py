"""What is meant for sharing tells nothing of one person, and the caches keep no more than they must."""

import base64
import json
import re
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mtsp_jax
import pmlf_jax
from mtsp_jax.data import annotation
from psych_core.config import MINILM
from psych_core.data import owners
from psych_core.encoders.names import NameMask
from tests.support import PHQ8, TINY_BERT, flags, interviews, launch, manifest, mtsp_config, pmlf_config
from tests.test_own_estimator import NearestFace

SECRET = "quillfeather"
UNSAID = [
    start + end
    for start in ("ombra", "thistle", "marrow", "pender", "gallow")
    for end in ("wick", "combe", "gast", "worth")
]


def shared_files(*folders):
    """The content and the name of each file, and the figures inside a page."""
    for folder in map(Path, folders):
        is_a_run = (folder / "predictions.csv").exists()
        files = (
            [folder / "report.html", *folder.glob("tables/*"), *folder.glob("figures/*")]
            if is_a_run
            else folder.rglob("*")
        )
        for file in filter(Path.is_file, files):
            content = file.read_bytes()
            inlined = b"".join(map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", content)))
            yield str(file.relative_to(folder)), content + inlined + str(file.relative_to(folder)).encode()


def assert_secret_is_kept(*folders):
    files = list(shared_files(*folders))
    assert len(files) > 40
    assert [name for name, content in files if SECRET.encode() in content.lower()] == []


def test_no_report_or_export_of_interviews_has_the_marker(tmp_path):
    folder = tmp_path / SECRET
    encoder = shutil.copytree(TINY_BERT, folder / f"{SECRET}_encoder")
    table = interviews(50).drop(columns="split").assign(id=lambda rows: SECRET + rows.index.astype(str), address=SECRET)
    table.loc[0, ["text", "sex"]] = table.text[0] + f"\nParticipant: I am {SECRET}.", SECRET
    table["file"] = table.id + ".csv"
    for name, text in zip(table.file, table.pop("text"), strict=True):
        (folder / name).write_text(
            "speaker,text,x\n" + "".join('{},"{}"\n'.format(*line.split(": ")) for line in text.splitlines())
        )
    with pd.ExcelWriter(folder / f"{SECRET}.xlsx") as book:
        table[:40].to_excel(book, sheet_name=f"{SECRET} rows", index=False)
        table[["address"]].to_excel(book, sheet_name=f"{SECRET} notes", index=False)
    table[40:].to_csv(folder / "later.csv", index=False)
    changes = {"data.path": folder / f"{SECRET}.xlsx", "encoder.name": encoder, "variants": "evidence", "folds": 2}
    sweep = f"encoder.name={encoder},{TINY_BERT};data.other_names={SECRET}"
    experiment = mtsp_jax.train(mtsp_config(changes | {"sweep": sweep, "train.epochs": 1}), folder / "run")
    experiment.predictions.query("variant == 'mean'")[9 * 12 :].to_csv(folder / f"{SECRET}_other.csv", index=False)
    experiment.report([folder / f"{SECRET}_other.csv"])
    swept = f"evidence[data.other_names={SECRET}]"
    experiment.evaluate(folder / "later.csv", folder / "evaluation", swept)
    assert_secret_is_kept(experiment.path, folder / "evaluation", experiment.export(folder / "model", swept))
    subgroups = pd.read_csv(experiment.path / "tables/subgroups.csv").subgroup
    assert subgroups.tolist() == ["sex: 女 or other (20 people)", "sex: 男 (20 people)"]


def test_no_report_or_export_of_recordings_has_the_marker(tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "nearest", NearestFace)
    (folder := tmp_path / SECRET).mkdir()
    table = pd.read_csv(manifest(folder)).assign(id=lambda rows: SECRET + rows.id, born=SECRET)
    table.loc[:1, ["sex", "text"]] = SECRET
    for name in table.face:
        pd.read_csv(folder / name).assign(**{SECRET: 1}).to_csv(folder / f"{SECRET}_{name}", index=False)
    table.assign(face=f"{SECRET}_" + table.face).to_csv(folder / "manifest.csv", index=False)
    experiment = pmlf_jax.train(pmlf_config({"data.path": folder, "variants": "nearest"}), folder / "run")
    experiment.manifest["counts"][f"Warning: without a face, videos/{SECRET}.mp4"] = 1
    experiment.report()
    assert_secret_is_kept(experiment.path, experiment.export(folder / "model"))


def test_one_persons_word_moves_an_export_no_more_than_words_that_nobody_said(tmp_path, cheap_reports):
    table = interviews(44).drop(columns="split").assign(person=[*range(40), *["z"] * 4])
    table.loc[40:, "text"] += f"\nParticipant: My name is {SECRET}." * 2
    table.loc[40:, PHQ8.names] = 3
    changes = {"encoder.name": MINILM, "variants": "evidence", "folds": 2, "final": True, "train.epochs": 1}
    model = mtsp_jax.load(mtsp_jax.train(mtsp_config(changes), tmp_path / "run", data=table).export(tmp_path / "model"))
    ordinary = interviews(45).text[44]
    texts = [f"{ordinary}\nParticipant: My name is {name}." for name in (SECRET, *map(str.title, UNSAID))]
    assert np.ptp(model.predict(texts, "tfidf").total) == 0
    assert np.ptp(model.predict(texts).total) < 1e-5


def test_names_are_hidden_and_rare_ordinary_words_are_not():
    mask = NameMask.of(["We live in Leeds on zorvex."] * 5 + [f"I am {SECRET}."] * 9, [*"abcde", *"z" * 9], ["en"])
    said = f"Honestly, Dr Smith, I ({SECRET}, 4417) took 20 zorvex in Leeds. Anhedonia, an overdose. 我很难受"
    assert mask(said) == "Honestly, X X, I (X, X) took 20 zorvex in Leeds. Anhedonia, an overdose. 我很难受"


def cached(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "programs" not in file.parts)
    return {file: content for file in files if (content := file.read_bytes())}


@pytest.mark.parametrize("package", [mtsp_jax, pmlf_jax])
def test_predict_keeps_nothing(package, tmp_path, monkeypatch, cheap_reports):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "nearest", NearestFace)
    monkeypatch.chdir(tmp_path)
    if package is mtsp_jax:
        experiment = package.train(mtsp_config({"variants": "evidence", "train.epochs": 1}), "run", data=interviews(20))
        new, variant = [f"Patient: I am {SECRET}."], "evidence"
    else:
        experiment = package.train(pmlf_config({"data.path": manifest(tmp_path, 10), "variants": "nearest"}), "run")
        new, variant = pd.read_csv("manifest.csv")[:2].assign(id="new", text=f"I am {SECRET}."), "logistic"
    before = cached(tmp_path / "cache")
    assert experiment.predict(new, variant).notna().all(axis=None)
    assert cached(tmp_path / "cache") == before


def test_a_person_who_withdraws_leaves_the_caches(server, tmp_path):
    table, cache = interviews(12).drop(columns="split").assign(person=lambda rows: rows.index // 2), tmp_path / "cache"
    words = [f"I am {SECRET} on {day}." for day in ("holiday", "leave")]
    table.loc[:1, "text"] += [f"\nParticipant: {sentence}" for sentence in words]
    table.to_csv(tmp_path / "t.csv", index=False)
    config = mtsp_config({"data.path": tmp_path / "t.csv"})
    server.reply = lambda prompt, _: (
        json.dumps(dict.fromkeys(PHQ8.names, SECRET if SECRET in prompt else "no")),
        "stop",
    )
    mtsp_jax.prepare(config, embed=True)
    annotation.summarize(config, server.endpoint)
    (database,) = cache.glob("mtsp-pmlf-jax/embeddings/*.sqlite")
    keys = [bytes.fromhex(owners.text_key(sentence.replace(SECRET, "X"))) for sentence in words]
    assert all(key in database.read_bytes() for key in keys)

    (before,) = cache.glob("mtsp-pmlf-jax/corpora/**/*.array_record*")
    table[2:].to_csv(tmp_path / "t.csv", index=False)
    mtsp_jax.prepare(config)
    (after,) = cache.glob("mtsp-pmlf-jax/corpora/**/*.array_record*")
    assert after != before

    forget = "cache", "forget", "--config=configs/phq8.py", *flags({"data.path": tmp_path / "t.csv"}), "P0"
    assert "2 in answers" in launch(*forget).stdout
    traces = [SECRET.encode(), *keys, *(key.hex().encode() for key in keys)]
    assert [file for file, content in cached(cache).items() if any(trace in content for trace in traces)] == []
    assert len(list(cache.glob("mtsp-pmlf-jax/answers/*"))) == 10
    assert sqlite3.connect(database).execute("SELECT count(*) FROM checked_vectors").fetchone()[0] > 20
    assert "know no id or person P0" in launch(*forget).stderr


def test_a_person_who_withdraws_leaves_every_wave_and_a_copy_with_other_ids(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    first, second = (interviews(12).drop(columns="split").assign(id=list("abcdefghijkl")) for _ in range(2))
    second["text"] += " That was a year later."
    for name, table in {"first": first, "second": second, "copy": second.assign(id=list("mnopqrstuvwx"))}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        mtsp_jax.prepare(mtsp_config({"data.path": tmp_path / f"{name}.csv"}))
    assert len(list(tmp_path.rglob("*.array_record*"))) == 3
    assert owners.forget(owners.origin_of(tmp_path / "second.csv"), "c")["corpora"] == 3
    assert not list(tmp_path.rglob("*.array_record*"))
