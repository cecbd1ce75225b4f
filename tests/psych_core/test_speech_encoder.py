import numpy as np
import pytest
import soundfile
import torch
import transformers

from benchmarks.twins.whisper import at_own_length
from psych_core import InputError
from psych_core.config import SpeechConfig
from psych_core.encoders.speech import SpeechEncoder
from psych_core.media.sound import RATE, Speech
from tests.psych_core.test_architectures import random_model

WHISPER = {
    "d_model": 32,
    "encoder_layers": 2,
    "encoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_layers": 0,
    "max_source_positions": 100,  # Windows of 2 s.
}
WAV2VEC2 = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "conv_dim": (8,) * 7,
    "num_conv_pos_embedding_groups": 4,
}
PRE_NORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}


def noise(*lengths):
    random = np.random.default_rng(0)
    return [random.uniform(-0.3, 0.4, length).astype(np.float32) for length in lengths]


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("whisper"), random_model("WhisperForConditionalGeneration", WHISPER)
    model.save_pretrained(folder)
    return SpeechConfig(str(folder)), model.model.encoder


def mels(sound):
    extractor = transformers.WhisperFeatureExtractor()
    return extractor(sound, sampling_rate=RATE, padding="longest", return_tensors="pt").input_features


def assert_match(encoder, sounds, expected):
    for sound, packed, theirs in zip(sounds, encoder.steps(sounds), expected, strict=True):
        np.testing.assert_allclose(packed, theirs, atol=1e-4)
        np.testing.assert_allclose(packed, encoder.steps([sound])[0], atol=2e-5)


def test_whisper_matches_hugging_face_at_each_length_and_packing_changes_nothing(whisper):
    config, model = whisper
    sounds = noise(2 * RATE, 9_600, 9_760, 5_001, 640, 20_319)
    states = [at_own_length(model, mels(sound)) for sound in sounds]
    whole = model(mels(sounds[0]), output_hidden_states=True).hidden_states
    torch.testing.assert_close(states[0], list(whole))
    assert_match(SpeechEncoder(config, "float32"), sounds, [(by_layer[1] + by_layer[2])[0] / 2 for by_layer in states])


@pytest.mark.parametrize(("form", "layers"), [({}, (1, 2)), (PRE_NORM, (0, 2))], ids=["post-norm", "pre-norm"])
def test_wav2vec2_matches_hugging_face_and_packing_changes_nothing(form, layers, tmp_path):
    model, extractor = random_model("Wav2Vec2ForCTC", WAV2VEC2 | form), transformers.Wav2Vec2FeatureExtractor()
    model.save_pretrained(tmp_path)
    extractor.save_pretrained(tmp_path)
    sounds, expected = noise(RATE, 9_600, 9_680, 5_001, 640, 20_479), []
    for sound in sounds:
        values = extractor(sound, sampling_rate=RATE, return_tensors="pt").input_values
        output = model.wav2vec2(values, output_hidden_states=True)
        expected.append((output.hidden_states[layers[0]] + output.last_hidden_state)[0] / 2)
    assert_match(SpeechEncoder(SpeechConfig(str(tmp_path), layers), "float32"), sounds, expected)


def test_a_long_sound_goes_in_equal_windows_and_a_tiny_one_gives_a_step(whisper):
    encoder = SpeechEncoder(whisper[0], "float32")
    long, tiny, empty = noise(72_000, 3, 0)
    np.testing.assert_allclose(encoder.steps([long])[0], np.concatenate(encoder.steps(np.split(long, 3))), atol=2e-5)
    for steps in encoder.steps([tiny, empty]):
        assert len(steps)
        assert np.isfinite(steps).all()


def test_each_recording_is_encoded_once_into_frames_of_four_steps(whisper, tmp_path, capsys):
    sounds, files = noise(12_800, 7_000), [tmp_path / name for name in ("a.wav", "b.wav", "copy.wav")]
    for file, sound in zip(files, [*sounds, sounds[0]], strict=True):
        soundfile.write(file, sound, RATE, "PCM_32")
    encoder = SpeechEncoder(whisper[0], "float32")
    files = list(map(Speech, files))
    first = encoder(files)
    assert "2 new" in capsys.readouterr().err
    np.testing.assert_allclose(first[0], encoder.steps(sounds)[0].reshape(10, 4, 32).mean(1), rtol=1e-3, atol=1e-4)
    again = SpeechEncoder(whisper[0], "float32")(files[::-1])
    assert " 0 new" in capsys.readouterr().err
    np.testing.assert_array_equal(again[2], first[2])
    assert again[1].shape == (6, 32)
    assert SpeechEncoder(SpeechConfig(whisper[0].name, (1,)), "float32").key != encoder.key
    with pytest.raises(InputError, match="layers 0 to 2"):
        SpeechEncoder(SpeechConfig(whisper[0].name, (3,)))
