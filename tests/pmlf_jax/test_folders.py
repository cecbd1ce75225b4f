import numpy as np
import pandas as pd
import pytest
import soundfile

import pmlf_jax
from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.manifest import open_manifest
from pmlf_jax.data.sources import read_corpus
from psych_core import InputError
from psych_core.data.account import Account
from psych_core.data.folders.names import Known
from psych_core.data.statement import warnings
from psych_core.speech.transcriber import Transcriber
from tests.media import tone
from tests.support import pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")


def clips(folder, names, ids=("p1", "p10"), tasks=(), layout="", **known):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if ids:
        (folder / "Labels.CSV").write_text("Study\n\nID;Label\n" + "".join(f"{name};a\n" for name in ids))
    account = Account(folder)
    table = open_manifest(folder, ClipDataConfig(layout=layout), account, Known(tasks=tasks, **known))
    return sorted((row["id"], row["task"], row["video"] or row["audio"]) for row in table.rows), warnings(account)


@pytest.mark.parametrize("layout", ["{id}_{task}.mp4", "{id}/{task}.MOV", "{task}/{id}.wav", "{id}/{id}-{task} 2.mkv"])
def test_every_usual_layout_gives_the_same_clips_with_labels_or_without(layout, tmp_path):
    expected = [(id, task, layout.format(id=id, task=task)) for id in ("p1", "p10") for task in ("read", "talk")]
    names = [name for *_, name in expected]
    assert clips(tmp_path / "labelled", [*names, "._p1_read.mp4"])[0] == expected
    assert clips(tmp_path / "new", names, ids=(), tasks=("read", "talk"))[0] == expected


def test_a_cameras_names_are_no_tasks_and_what_does_not_match_is_named(tmp_path):
    found, notes = clips(tmp_path, ["007/IMG_1.mov", "007/IMG_2.mov", "8/monday.mp4", "9.mp4"], ids=("7", "8", "10"))
    assert [one[:2] for one in found] == [("7", "recording"), ("7", "recording"), ("8", "recording")]
    assert notes == [
        "Warning: 1 file left out, because no id in the table fits its name: 9.mp4",
        "Warning: 1 row left out, because its id has no recording: 10",
    ]


@pytest.mark.parametrize("groups", [("a", "b"), ("patients", "controls"), ("site 1", "wave2")])
@pytest.mark.parametrize("layout", ["{group}/{id}_{task}.wav", "{id}_{task}_{group}.wav", "{group}_{id}/{task}.wav"])
def test_a_word_that_only_tells_people_apart_is_never_a_task(layout, groups, tmp_path):
    people = [f"p{number}" for number in range(6)]
    expected = [
        (id, task, layout.format(id=id, task=task, group=groups[int(id[1]) % 2]))
        for id in people
        for task in ("read", "talk")
    ]
    assert clips(tmp_path, [name for *_, name in expected], people)[0] == expected


def test_numbered_folders_of_groups_are_not_taken_for_numbered_people(tmp_path):
    names = [f"{1 + number % 2}/{number}.wav" for number in range(1, 9)]
    found, _ = clips(tmp_path, names, ids=tuple(map(str, range(1, 9))))
    assert found == [(str(number), "recording", names[number - 1]) for number in range(1, 9)]


def test_a_new_folder_is_read_by_the_layout_of_training(tmp_path):
    new = ["batch/p50_1.wav", "batch/p50_2.wav", "batch/p51_1.wav"]
    found, _ = clips(tmp_path, new, ids=(), tasks=("recording",), layouts=["*/{id}_{clip}.*"])
    assert [one[0] for one in found] == ["p50", "p50", "p51"]
    with pytest.raises(InputError, match=r"layout='\{id\}/\*\.\*'.*layout='\*/\{id\}\.\*'"):
        clips(tmp_path, new, ids=(), tasks=("recording",))
    assert [one[0] for one in clips(tmp_path, new, (), ("recording",), "{id}/*.*")[0]] == ["batch"] * 3


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (["p1.mp4", "p1.mov"], {}, "seem to be the same clip"),
        (["x.mp4"], {}, "no recording beside it is named for an id"),
        (["p1.mp4"], {"ids": ()}, "no table of labels"),
        (["p1.mp4"], {"ids": ("p1", "P1")}, "is also at"),
        (["p1.mp4"], {"ids": (), "tasks": ("read", "talk")}, "one of the model's tasks"),
        (["p1/p1.wav", "p1/p10.wav", "p10/p10_2.wav"], {}, "can be read in two ways"),
        ([f"{a}/{b}.wav" for a in "12" for b in "12"], {"ids": ("1", "2")}, "can be read in two ways"),
        (["MD/p1.wav", "p10.wav"], {"classes": ("MD",)}, "its path gives the label MD"),
        (["MD/1.wav", "HC/1.wav"], {"ids": (), "classes": ("MD", "HC")}, "pattern without {id}"),
        ([f"MD/p{a}_{b}.wav" for a in "12" for b in ("x", "y")], {"ids": (), "classes": ("MD",)}, "several ways"),
        (["MD/p_1_read.wav"], {"ids": (), "layout": "{label}/{id}_{task}"}, "fits data.layout in two ways"),
        (["p1.wav"], {"layout": "{label}/{id}.wav"}, "no file fits"),
        (["p1.wav"], {"layout": "{id.wav"}, "must be a pattern"),
        (["p1.mp4", "a.csv", "b.xlsx"], {"ids": ()}, "several tables"),
    ],
)
def test_an_ambiguous_folder_names_the_cause(names, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        clips(tmp_path, names, **options)


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    for person in range(12):
        soundfile.write(folder / f"p{person}.wav", tone(200 + 900 * (person % 2), 0.5 + person / 20, person), 16_000)
    pd.DataFrame({"id": [f"p{n}" for n in range(12)], "label": ["low", "high"] * 6}).to_csv(folder / "labels.csv")
    return folder


def test_a_full_stop_makes_no_new_class_and_a_sign_does(voices):
    table = pd.DataFrame({"id": range(5), "label": ["MD", "md.", "MD", "A+", "A-"], "audio": voices / "p0.wav"})
    assert sorted(read_corpus(pmlf_config(), table).classes) == ["A+", "A-", "MD"]


def test_a_speech_encoder_serves_the_network_and_the_baseline_and_refuses_other_features(voices, tmp_path):
    config = pmlf_config({"data.path": voices, "speech.name": "openai/whisper-tiny", "speech.layers": "1"})
    experiment = pmlf_jax.train(config, tmp_path / "run")
    assert experiment.study.folder.model("full/seed0-fold0").model["params"]["audio"]["stem"]["kernel"].shape == (
        384,
        8,
    )
    soundfile.write(tmp_path / "new.flac", tone(1100, seed=99), 16_000)
    assert experiment.predict(tmp_path / "new.flac", "logistic").label.tolist() == ["high"]
    np.save(tmp_path / "ready.npy", np.ones((5, 384)))
    (tmp_path / "m.csv").write_text("id,audio\nx,ready.npy\n")
    with pytest.raises(InputError, match=r"speech\.name needs recordings"):
        experiment.predict(tmp_path / "m.csv")
    with pytest.raises(InputError, match=r"speech\.layers was"):
        pmlf_jax.train(config.replace({"speech.layers": "2"}), tmp_path / "run")


def test_a_model_of_mfccs_refuses_as_many_of_opensmiles_features(voices, tmp_path, monkeypatch):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "own", pmlf_jax.ESTIMATORS["majority"])
    experiment = pmlf_jax.train(pmlf_config({"data.path": voices, "variants": "own"}), tmp_path / "run")
    pd.DataFrame(np.ones((3, 13))).add_prefix("mfcc_").assign(frameTime=0).to_csv(tmp_path / "s.csv", index=False)
    (tmp_path / "m.csv").write_text("id,audio\nx,s.csv\n")
    with pytest.raises(InputError, match="the model learned from a recording"):
        experiment.predict(tmp_path / "m.csv")


def test_an_english_only_whisper_is_given_no_language_and_refuses_another(voices, monkeypatch):
    monkeypatch.setattr("psych_core.speech.transcriber._is_multilingual", lambda whisper: False)
    transcriber = Transcriber("openai/whisper-tiny", "en")
    processor, whisper = transcriber._whisper
    asked = {}
    monkeypatch.setattr(
        whisper, "generate", lambda **options: asked.update(options) or [processor.tokenizer.encode("Hi")]
    )
    assert (transcriber._heard(tone(300)), asked["language"]) == ("Hi", None)
    with pytest.raises(InputError, match="knows only English"):
        Transcriber("openai/whisper-tiny", "de")._heard(tone(300))


def test_preparing_transcribes_the_clips_without_words(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Transcriber, "_heard", lambda self, samples: f"{len(samples)} samples.")
    (tmp_path / "m.csv").write_text(f"id,label,audio,text\na,x,{voices}/p0.wav,\nb,y,{voices}/p1.wav,Given.\n")
    config = pmlf_config({"data.path": tmp_path / "m.csv"})
    assert read_corpus(config).words == ["", "Given."]
    assert read_corpus(config.replace({"data.transcriber": "openai/whisper-tiny"})).words == ["8000 samples.", "Given."]


def test_a_spreadsheets_error_is_no_class_and_markup_makes_no_new_one(voices):
    labels = ["MD", "<b>MD</b>&nbsp;", "MD\0", "#REF!", "HC"]
    table = pd.DataFrame({"id": range(5), "label": labels, "audio": voices / "p0.wav"})
    assert read_corpus(pmlf_config(), table).examples.strata == ["MD", "MD", "MD", "", "HC"]
