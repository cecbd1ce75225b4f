"""From one microphone to scores: parting speakers, telling their roles, and people's corrections."""

import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from transformers import audio_utils

import mtsp_jax
import pmlf_jax
from mtsp_jax.data.annotation import transcribe
from mtsp_jax.data.prepared import with_or_without_labels
from pmlf_jax.data.sources import read_unlabelled
from psych_core import InputError
from psych_core.data import owners
from psych_core.data.statement import warnings
from psych_core.runtime.cache import cache_folder
from psych_core.speech import conversation, onnx_models
from psych_core.speech.conversation import Parter
from psych_core.speech.roles import interviewer_among
from psych_core.speech.segments import Segment, alone, read_rttm
from psych_core.speech.transcriber import Transcriber
from psych_core.study.correctable import write_each, write_speakers
from tests import voices
from tests.support import launch, mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")
TWO = ("doctor", "patient")


@pytest.fixture
def fields(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr(Transcriber, "_heard", voices.heard)
    monkeypatch.setattr(Transcriber, "_spoken_language", lambda self, samples: "en")
    (tmp_path / "study").mkdir()
    models = voices.tiny_models(tmp_path)
    return models | {"data.path": tmp_path / "study", "diarize.speakers": 2, "data.transcriber": "openai/whisper-tiny"}


def record(fields, name, speakers=TWO, **options):
    samples, truth = voices.dialogue(speakers, **options)
    soundfile.write(fields["data.path"] / f"{name}.wav", samples, voices.RATE)
    return fields["data.path"] / f"{name}.wav", truth


def test_the_filter_banks_are_kaldis():
    samples = np.random.default_rng(0).normal(scale=0.1, size=4_000)
    filters = audio_utils.mel_filter_bank(257, 80, 20, 8_000, 16_000, None, "kaldi", True)
    options = {"fft_length": 512, "power": 2, "center": False, "preemphasis": 0.97, "remove_dc_offset": True}
    window = audio_utils.window_function(400, "povey", periodic=False)
    expected = audio_utils.spectrogram(samples * 2**15, window, 400, 160, mel_filters=filters, log_mel="log", **options)
    np.testing.assert_allclose(onnx_models.filter_banks(samples), expected.T, atol=1e-3)


@pytest.mark.parametrize("speakers", [TWO, (*TWO, "relative"), ("patient",)])
def test_each_turn_goes_to_its_speaker_and_the_result_is_kept(fields, speakers, monkeypatch):
    file, truth = record(fields, "p1", speakers, turns=12)
    parter = Parter(mtsp_config(fields | {"diarize.speakers": max(len(speakers), 2)}).diarize)
    turns = [segment for segment in parter(file, None).turns if len(speakers) > 1]
    assert [turn.speaker for turn in turns] == [f"speaker_{speakers.index(name) + 1}" for *_, name in truth][
        : len(turns)
    ]
    np.testing.assert_allclose(
        [turn[:2] for turn in turns], [turn[:2] for turn in truth if len(speakers) > 1], atol=0.1
    )
    monkeypatch.setattr(conversation, "part", None)
    assert (conversation.ONE_VOICE in parter(file, None).faults) == (len(speakers) == 1)


def test_two_voices_become_a_report_and_a_new_recording_a_score(fields, tmp_path):
    totals = np.arange(16) + 2
    for total in totals:
        record(fields, f"p{total}", seed=total, turns=6, latency=0.4 + 0.1 * total)
    pd.DataFrame({"id": [f"p{total}" for total in totals], "total": totals}).to_csv(fields["data.path"] / "labels.csv")
    experiment = mtsp_jax.train(mtsp_config(fields | {"variants": "stacked", "folds": 2}), tmp_path / "run")
    measures = pd.read_csv(experiment.path / "measures.csv")
    np.testing.assert_allclose(measures.response_latency_s, 0.4 + 0.1 * totals, atol=0.12)
    np.testing.assert_allclose(measures.f0_median_hz, 220, rtol=0.03)
    assert "response time is higher with a higher total" in (experiment.path / "report.html").read_text()
    new = {"data.path": tmp_path / "new"}
    new["data.path"].mkdir()
    for name, latency in {"quick": 0.6, "slow": 2.1}.items():
        record(new, name, seed=99, turns=6, latency=latency)
    soundfile.write(new["data.path"] / "silent.wav", np.zeros(32_000), voices.RATE)
    scores = experiment.predict(new["data.path"]).set_index("id")
    assert scores.total["slow"] > scores.total["quick"] + 3
    assert np.isnan(scores.total["silent"])
    assert "holds no speech" in scores.warning["silent"]
    assert owners.forget(owners.origin_of(fields["data.path"]), "p2")["speakers"] == 1
    assert len(list(cache_folder("speakers").iterdir())) == 15


@pytest.mark.parametrize(("config", "read"), [(mtsp_config, with_or_without_labels), (pmlf_config, read_unlabelled)])
def test_two_voices_are_never_one_by_default_even_without_the_extra(fields, config, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    record(fields, "p1")
    with pytest.raises(InputError, match=r'pip install "\.\[diarize\]"'):
        read(config(fields))
    assert read(config(fields | {"diarize.speakers": 0})).examples.ids == ["p1"]
    with pytest.raises(InputError, match=r"two voices, such as .*p1.wav.*diarize.speakers=2.*diarize.speakers=0"):
        read(config(fields | {"diarize.speakers": -1}))
    record(fields, "p1", ["patient"])
    assert read(config(fields | {"diarize.speakers": -1})).examples.ids == ["p1"]


def test_a_clips_voice_and_words_are_the_participants_alone(fields):
    _, truth = record(fields, "p1", TWO[::-1])
    corpus = read_unlabelled(config := pmlf_config(fields))
    assert corpus.examples.lengths[0] == pytest.approx(sum(end - start for start, end, _ in truth[::2]), abs=0.4)
    assert (corpus.words[0].count("I sleep"), corpus.words[0].count("?")) == (4, 0)
    assert len(corpus.sounds[0].whole()) / voices.RATE == pytest.approx(corpus.examples.lengths[0], abs=0.02)
    assert pmlf_jax.measure(config).f0_median_hz[0] == pytest.approx(220, rel=0.03)
    told_otherwise = config.replace({"diarize.interviewer": "first"})
    assert pmlf_jax.measure(told_otherwise).f0_median_hz[0] == pytest.approx(110, rel=0.03)


def test_unsure_roles_are_named_and_not_guessed(fields):
    record(fields, "p1", ("patient", "relative"))
    corpus = with_or_without_labels(mtsp_config(fields))
    assert {turn.role for turn in corpus.turns[0]} == {""}
    assert any("roles cannot be told" in line and "p1.wav" in line for line in warnings(corpus.examples.account))
    with pytest.raises(InputError, match=r"p1.wav has speakers whose roles cannot be told.*diarize.interviewer=first"):
        read_unlabelled(pmlf_config(fields))


def test_a_corrected_file_is_used_and_never_overwritten(fields, capsys):
    file, truth = record(fields, "p1")
    folder, config = fields["data.path"], mtsp_config(fields)
    done = launch(
        "annotate",
        "speakers",
        "--config=configs/phq8.py",
        f"--output={folder}",
        *(f"--config.{a}={b}" for a, b in fields.items()),
    )
    assert done.returncode == 0, done.stderr
    assert len(read_rttm(folder / "p1.rttm", file)) == len(truth)
    assert with_or_without_labels(config).turns[0][0].role == "interviewer"
    corrected = (folder / "p1.rttm").read_text().replace("speaker_1", "Participant")
    (folder / "p1.rttm").write_text(corrected)
    write_speakers({"p1": [file]}, config.diarize, folder, overwrite=False)
    assert (folder / "p1.rttm").read_text() == corrected
    assert "Kept p1.rttm" in capsys.readouterr().err
    without_models = config.replace({"diarize.speakers": -1, "diarize.embedder": "absent"})
    turns = with_or_without_labels(without_models).turns[0]
    assert [turn.role for turn in turns] == ["participant", "interviewer"] * 4

    _, texts = transcribe(config, "openai/whisper-tiny", "")
    write_each(["p1"], texts.values.__getitem__, folder, ".vtt", overwrite=False)
    (folder / "p1.vtt").write_text((folder / "p1.vtt").read_text().replace("badly", "well"))
    (folder / "t.csv").write_text("id,file\np1,p1.wav\n")
    corpus = with_or_without_labels(config.replace({"data.path": folder / "t.csv"}))
    assert [(turn.text.replace("well", "badly"), turn.role, turn.start) for turn in corpus.turns[0]] == [
        (turn.text, turn.role, turn.start) for turn in turns
    ]
    assert "well" in corpus.turns[0][1].text
    assert corpus.sounds == [(file,)]


@pytest.mark.parametrize(
    "text",
    [
        "SPEAKER a 1 1.5 2 <NA> <NA> Ann <NA> <NA>\r\n\r\nSPEAKER b 1 0 1 <NA> <NA> Bob <NA> <NA>",
        "\ufeff;; made elsewhere\nSPKR-INFO a 1 <NA> <NA> <NA> unknown ann\nspeaker  a 1 1.50 2.0 <NA> <NA> ann <NA>",
        "SPEAKER;a;1;1,5;2;<NA>;<NA>;ann;<NA>;<NA>\n;;;;;;;;;",
        "SPEAKER\tother name\t1\t1.5\t2\t<NA>\t<NA>\tANN\t0.9\t<NA>",
    ],
)
def test_an_rttm_file_reads_alike_however_it_was_saved(text, tmp_path):
    (tmp_path / "a.rttm").write_text(text)
    assert read_rttm(tmp_path / "a.rttm", tmp_path / "a.wav") == [Segment(1.5, 3.5, "ann")]
    (tmp_path / "a.rttm").write_text(f"{text}\nSPEAKER a 1 4.0 0.")
    with pytest.raises(InputError, match=r"a.rttm, line \d: write it like"):
        read_rttm(tmp_path / "a.rttm", tmp_path / "a.wav")


def test_the_participant_alone_has_pauses_and_no_overlap():
    segments = [
        Segment(0, 2, "a"),
        Segment(1.5, 4, "b"),
        Segment(7, 9, "b"),
        Segment(8, 8.5, "a"),
        Segment(10, 11, "a"),
    ]
    assert alone(segments, "b") == ((2, 8), (8.5, 9))


def test_the_role_rule_is_unsure_before_it_is_wrong():
    asking = ["How have you been sleeping?", "Tell me about your week.", "and do you eat well", "Why?"]
    prompting = ["Go on.", "I see.", "Mm.", "Tell me more.", "That sounds hard.", "Let me write that down."]
    telling = ["I wake at four.", "No.", "My job is gone, you know.", "Not really.", "I cry a lot, thank you."]
    asking_back = ["Will I get better?", "Can you help me?", "Do you think my pills are wrong?", "What do you mean?"]
    random, answers = np.random.default_rng(0), []
    for _ in range(600):
        asks, asks_back, turns = random.uniform(0.3, 1), random.uniform(0, 0.6), []
        for _ in range(random.integers(1, 25)):
            turns.append(("doctor", random.choice(asking if random.random() < asks else prompting)))
            turns.append(("patient", random.choice(asking_back if random.random() < asks_back else telling)))
        answers.append(interviewer_among(turns[:: random.choice([1, -1])]))
    assert answers.count("doctor") > 250
    assert "patient" not in answers
