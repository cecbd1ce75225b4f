"""The named measures, against Praat called directly and against sounds and texts that are known by construction."""

import sys

import numpy as np
import pandas as pd
import parselmouth
import pingouin
import pytest
import scipy.signal
import soundfile
from parselmouth.praat import call
from statsmodels.stats.multitest import multipletests

from mtsp_jax.data.measures import turn_measures
from mtsp_jax.data.pdch import with_times
from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT, Turn
from pmlf_jax.data.features.face_measures import face_measures
from pmlf_jax.data.features.frames import Frames
from psych_core.evaluation.effects import effects
from psych_core.measures import recordings
from psych_core.measures.recordings import Speech, measure, measure_recordings
from psych_core.measures.words import language_for_measures, word_measures


def vowel(seconds, pitch, rate=16_000, jitter=0.01):
    """Pulses of slightly uneven periods and sizes through one resonance, with a little noise."""
    random = np.random.default_rng(0)
    starts = np.cumsum(rate / pitch * (1 + jitter * random.normal(size=int(seconds * pitch)))).astype(int)
    pulses = np.zeros(starts[-1] + 1)
    pulses[starts] = 1 + 0.05 * random.normal(size=len(starts))
    sound = scipy.signal.lfilter(*scipy.signal.iirpeak(700, 3, rate), pulses)
    sound = np.resize(sound / np.abs(sound).max(), int(seconds * rate))
    return 0.5 * sound + 0.002 * random.normal(size=len(sound))


def saved(folder, samples, rate=16_000):
    soundfile.write(folder / "sound.wav", samples, rate)
    return folder / "sound.wav"


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_the_voice_is_measured_as_praat_measures_it(tmp_path, rate):
    file = saved(tmp_path, vowel(1, 140, rate), rate)
    ours, sound = measure(Speech(file)), parselmouth.Sound(str(file))
    pulses = call(sound, "To PointProcess (periodic, cc)", 75, 600)
    expected = {
        "f0_median_hz": call(call(sound, "To Pitch", 0, 75, 600), "Get quantile", 0, 0, 0.5, "Hertz"),
        "f0_sd_semitones": call(call(sound, "To Pitch", 0, 75, 600), "Get standard deviation", 0, 0, "semitones"),
        "jitter_local": call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        "shimmer_local": call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6),
        "hnr_db": call(call(sound, "To Harmonicity (cc)", 0.01, 75, 0.1, 1.0), "Get mean", 0, 0),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert ours["f0_median_hz"] == pytest.approx(140, rel=0.01)
    first_formant = call(sound.to_formant_burg(), "Get quantile", 1, 0, 0, "hertz", 0.5)
    assert ours["f1_median_hz"] == pytest.approx(first_formant, rel=0.01)


def test_pauses_count_between_the_first_and_last_speech_and_within_the_participants_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_WINDOW_SECONDS", 2)
    quiet = 0.002 * np.random.default_rng(1).normal(size=16_000)
    parts = [quiet, vowel(1, 120), quiet[:8_000], vowel(1, 120), quiet, vowel(1.5, 240), quiet]
    file = saved(tmp_path, np.concatenate(parts))
    whole, first_speaker = measure(Speech(file), with_praat=False), measure(Speech(file, ((0.8, 3.7),)))
    expected = {"talk_seconds": 5, "pause_count": 2, "pause_share": 0.3, "pause_mean_s": 0.75}
    assert {name: whole[name] for name in expected} == pytest.approx(expected, abs=0.04)
    assert first_speaker["pause_share"] == pytest.approx(0.2, abs=0.02)
    assert first_speaker["f0_median_hz"] == pytest.approx(120, rel=0.01)
    assert first_speaker["f0_sd_semitones"] < 1


def test_noise_has_no_measure_and_timing_needs_no_praat(tmp_path, monkeypatch):
    assert measure(Speech(saved(tmp_path, np.random.default_rng(0).normal(scale=0.1, size=32_000)))) == {}
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    time = np.arange(32_000) / 16_000
    speech = [Speech(saved(tmp_path, vowel(2, 150) * (1.1 - np.cos(2 * np.pi * 4 * time)) / 2))]
    table = measure_recordings(speech)
    assert "f0_median_hz" not in table
    assert table.syllables_per_s[0] == pytest.approx(4, abs=0.3)
    monkeypatch.setattr(recordings, "measure", None)
    pd.testing.assert_frame_equal(measure_recordings(speech), table)


def test_turns_give_the_response_time_only_if_their_ends_were_measured():
    texts = ["How are you", "Not well at all", "Why", "我不知道"]
    turns = [Turn(text, (INTERVIEWER, PARTICIPANT)[n % 2], place=f"line {2 * n + 2}") for n, text in enumerate(texts)]
    spans = ["00:00-00:02", "00:05-00:07", "00:08-00:09", "00:40-00:42"]
    timed = with_times(turns, "\n".join(f"{span}\n{text}" for span, text in zip(spans, texts, strict=True)), 100)
    assert turn_measures(timed) == {"response_latency_s": 6.5, "speech_rate": 2, "turn_words": 4, "talk_share": 2 / 3}
    abutting = [Turn(turn.text, turn.role, start=n, end=n + 1) for n, turn in enumerate(turns)]
    assert "response_latency_s" not in turn_measures(abutting)
    assert turn_measures(turns).keys() == {"turn_words", "talk_share"}


def test_words_are_measured_only_where_a_list_exists():
    text = " ".join(f"I lost my {thing}" for thing in range(20))
    words = text.lower().split()
    diversity = np.mean([len(set(words[start : start + 50])) / 50 for start in range(31)])
    expected = {"lexical_diversity": diversity, "first_person_share": 0.5, "filler_share": 0.2}
    assert word_measures(text, 20, "en") == pytest.approx(expected)
    assert word_measures(text, 0, "es").keys() == {"lexical_diversity"}
    assert word_measures("我和我们", 0, language_for_measures("我和我们"))["first_person_share"] == 0.25


def test_a_face_is_measured_around_its_failed_frames():
    frame = np.arange(600.0)
    columns = {"au45_r": 2.0 * (frame % 50 == 25), "au12_r": 2.0 * (frame < 150), "pose_rx": 0.01 * frame}
    columns |= {
        "pose_ry": 0 * frame,
        "pose_rz": 0 * frame,
        "gaze_angle_x": 0.1 * (-1) ** frame,
        "gaze_angle_y": 0 * frame,
    }
    values = np.vstack([np.array(list(columns.values())).T, np.full((50, 7), np.nan)])
    expected = {"blinks_per_minute": 12, "head_speed_deg_s": np.degrees(0.1), "gaze_sd_deg": np.degrees(0.1)}
    expected |= {"smile_share": 0.25, "expressiveness": 0.75**0.5}
    assert face_measures(Frames(values, tuple(columns)), 10) == pytest.approx(expected)


def test_effects_are_pingouins_and_a_covariate_explains_its_own_away():
    random, ids = np.random.default_rng(0), [f"p{number}" for number in range(200)]
    table = pd.DataFrame({"ill": np.arange(200) % 2.0}, ids)
    table["age"] = random.normal(2 * table.ill)
    table["real"], table["by_age"] = random.normal(1.5 * table.ill), random.normal(table.age)
    measures, person = table[["real", "by_age"]], pd.Series(ids, ids)
    found = effects(measures, table[["ill"]].assign(healthy=1 - table.ill), table[["age"]], person).set_index("measure")
    assert found.effect["real"].value == pytest.approx(pingouin.compute_effsize(table.real[1::2], table.real[::2]))
    assert found.effect["by_age"].low > 0 > found.adjusted["by_age"].low
    assert (found.q <= 0.05).to_dict() == {"real": True, "by_age": False}
    np.testing.assert_allclose(found.q, multipletests(found.p, method="fdr_bh")[1])
    found = effects(measures[["real"]], table.by_age.to_frame("total"), table[["age"]], person)
    assert found.adjusted[0].value == pytest.approx(pingouin.partial_corr(table, "real", "by_age", "age").r.item())


def test_random_labels_rarely_name_a_measure_however_often_a_person_was_recorded():
    named = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        person = pd.Series(np.repeat(np.arange(50), 3))
        measures = pd.DataFrame(np.exp(random.normal(size=(50, 15))[person] + 0.3 * random.normal(size=(150, 15))))
        labels = pd.DataFrame({"ill": 1.0 * (person < 10), "healthy": 1.0 * (person >= 10)})
        named += (effects(measures, labels, measures[[]], person).q <= 0.05).any()
    assert named <= 6
