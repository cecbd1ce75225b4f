"""Tones stand for speakers, and a stand-in for Whisper says which tone it hears."""

import numpy as np
import pytest
import soundfile

from mtsp_jax.config import Config, InterviewDataConfig
from mtsp_jax.data.annotation import transcribe
from mtsp_jax.data.prepared import load_corpus, load_inputs
from psych_core import InputError
from psych_core.data.statement import warnings
from psych_core.speech.transcriber import Transcriber
from tests.media import tone
from tests.sounds import write_sound
from tests.support import PHQ8

WHISPER = "openai/whisper-tiny"
TURNS = [(0, 300, 0.5), (1, 700, 1.7), (0, 400, 2.9), (1, 800, 5.0)]  # The speaker, the tone and its start.
WORDS = [f"I hear {hertz}" for _, hertz, _ in TURNS]


@pytest.fixture(autouse=True)
def hearing(tmp_path, monkeypatch):
    def heard(self, samples):
        return f"I hear {np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples) / 100:.0f}00"

    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr(Transcriber, "_heard", heard)


def microphones():
    """Each hears the other speaker too, and the second is turned down."""
    voices = np.zeros((2, 7 * 16_000))
    for speaker, hertz, start in TURNS:
        voices[speaker, int(start * 16_000) :][:16_000] = tone(hertz, 1)
    return (np.array([[1, 0.2], [0.06, 0.3]]) @ voices + np.random.default_rng(0).normal(0, 3e-4, voices.shape)).T


def read(folder, **options):
    (folder / "scores.csv").write_text("id,total\np1,3\n")
    return load_corpus(InterviewDataConfig(path=str(folder), transcriber=WHISPER, **options), PHQ8).turns[0]


def assert_is_the_dialogue(turns):
    assert [turn.text for turn in turns] == WORDS
    assert [turn.role for turn in turns] == ["interviewer", "participant"] * 2
    times = [(start, start + 1) for *_, start in TURNS]
    np.testing.assert_allclose([(turn.start, turn.end) for turn in turns], times, atol=0.15)


def test_a_channel_for_each_speaker(tmp_path):
    soundfile.write(tmp_path / "p1.wav", microphones(), 16_000)
    assert_is_the_dialogue(read(tmp_path, interviewer_names=("Speaker 1",), participant_names=("Speaker 2",)))


def test_a_file_for_each_speaker_in_training_predicting_and_annotating(tmp_path):
    for name, track in zip(("Doctor", "patient"), microphones().T, strict=True):
        soundfile.write(tmp_path / f"p1_{name}.flac", track, 16_000)
    assert_is_the_dialogue(load_inputs(tmp_path, InterviewDataConfig(transcriber=WHISPER), PHQ8).turns[0])
    table, _ = transcribe(Config().replace({"data.path": tmp_path}), WHISPER, "")
    assert_is_the_dialogue(read(tmp_path))
    table.to_csv(tmp_path / "written.csv")
    assert_is_the_dialogue(load_inputs(tmp_path / "written.csv", InterviewDataConfig(), PHQ8).turns[0])


def test_ordinary_stereo_is_mixed_and_numbered_files_are_parts(tmp_path):
    for part, hertz in ((2, 300), (10, 500)):
        sound = np.pad(tone(hertz), 8000)
        soundfile.write(tmp_path / f"p1_{part}.wav", np.c_[sound, 0.3 * sound], 16_000)
    assert [(turn.text, turn.speaker) for turn in read(tmp_path)] == [("I hear 300", ""), ("I hear 500", "")]


def test_files_of_other_lengths_are_not_taken_for_speakers_and_a_transcript_comes_first(tmp_path):
    for name, seconds in (("monday", 1), ("friday", 9)):
        soundfile.write(tmp_path / f"p1_{name}.wav", tone(300, seconds), 16_000)
    with pytest.raises(InputError, match="differ in length"):
        read(tmp_path)
    (tmp_path / "P1.txt").write_text("Patient: Typed up.")
    assert [turn.text for turn in read(tmp_path)] == ["Typed up."]


def test_a_track_for_each_speaker(tmp_path):
    write_sound(tmp_path / "p1.mkv", list(microphones().T))
    turns = read(tmp_path, interviewer_names=("Speaker 1",), participant_names=("Speaker 2",))
    assert [(turn.text, turn.role) for turn in turns] == list(
        zip(WORDS, ["interviewer", "participant"] * 2, strict=True)
    )


def test_a_meetings_folder_is_heard_once_and_its_chat_is_no_transcript(tmp_path):
    for name in ("audio31.m4a", "video31.mp4"):
        write_sound(tmp_path / "p1" / name, [np.pad(tone(300), 8000)])
    assert load_inputs(tmp_path, InterviewDataConfig(transcriber=WHISPER), PHQ8).examples.ids == ["p1/audio31"]
    assert [turn.text for turn in read(tmp_path)] == ["I hear 300"]
    (tmp_path / "p1/chat.txt").write_text("Can you hear me?")
    with pytest.raises(InputError, match=r"layout='\{id\}/chat\.txt'.*layout='\{id\}/\*\.m4a'"):
        read(tmp_path)
    assert [turn.text for turn in read(tmp_path, layout="{id}/*.m4a")] == ["I hear 300"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["p1_part1.wav", "p1_part3.wav"], "lacks part 2"),
        (["p1_part2.txt"], "lacks part 1"),
        (["p1/ses-1/a.wav", "p1/ses-2/a.wav"], "several visits"),
        (["p1_1.txt", "p1_1.wav", "p1_2.wav"], "need not be the recording's transcript"),
        (["p1_front.wav", "p1_back.wav"], "do not take turns"),
    ],
)
def test_a_part_never_stands_for_the_whole(names, cause, tmp_path):
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, np.pad(tone(300 + 200 * number), 8000), 16_000, format="WAV")
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_an_interview_whose_recording_is_cut_off_is_left_out_and_named(tmp_path):
    for name in ("p1", "p2"):
        soundfile.write(tmp_path / f"{name}.wav", tone(300, 2), 16_000)
    (tmp_path / "p2.wav").write_bytes((tmp_path / "p2.wav").read_bytes()[:20_000])
    corpus = load_inputs(tmp_path, InterviewDataConfig(transcriber=WHISPER), PHQ8)
    assert corpus.usable.tolist() == [True, False]
    assert all("cut off" in line and "p2.wav" in line for line in warnings(corpus.examples.account)[:1] or [""])
    table, answers = transcribe(Config().replace({"data.path": tmp_path}), WHISPER, "")
    assert (table.id.tolist(), answers.failures) == (["p1"], {"p2": "cut off"})
