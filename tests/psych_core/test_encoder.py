import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from psych_core import InputError
from psych_core.config import BERT_CHINESE, MINILM, MULTILINGUAL_MINILM, EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.text import TextEncoder
from tests.support import TINY_BERT

TEXTS = ["I have not slept well.", "No.", "最近睡得不好，总是醒。", "It goes on and on, " * 30]


def hugging_face(name, texts, pooling):
    folder = Checkpoint(EncoderConfig(name)).folder
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(folder).eval()(**inputs).last_hidden_state
    mask = inputs["attention_mask"][..., None]
    return (states[:, 0] if pooling == "cls" else (states * mask).sum(1) / mask.sum(1)).numpy()


@pytest.mark.parametrize(("name", "pooling"), [(BERT_CHINESE, "cls"), (MINILM, "mean"), (MULTILINGUAL_MINILM, "mean")])
def test_real_checkpoints_match_pytorch(name, pooling):
    texts = TEXTS if name == MINILM else TEXTS[:3]
    ours = TextEncoder(EncoderConfig(name, pooling), "float32")(texts)
    np.testing.assert_allclose(ours, hugging_face(name, texts, pooling), atol=1e-4)


def test_bfloat16_is_close_and_cached_apart():
    exact, rounded = (TextEncoder(EncoderConfig(TINY_BERT), kind)(TEXTS[:2]) for kind in ("float32", "bfloat16"))
    assert 0 < np.abs(exact - rounded).max() < 0.1


def test_a_long_text_is_split_and_its_end_counts():
    encoder = TextEncoder(EncoderConfig(TINY_BERT, max_tokens=16))
    pieces = encoder.tokenize(["abc " * 20])[0]
    assert max(map(len, pieces)) <= 16
    assert sum(len(piece) - 2 for piece in pieces) == 60
    first, second = encoder(["abc " * 20 + "x", "abc " * 20 + "y"])
    assert not np.allclose(first, second)


def test_each_text_is_embedded_once_and_a_damaged_cache_is_mended(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    first = TextEncoder(EncoderConfig(TINY_BERT))(["a b", "c", "a b"])
    assert "2 new" in capsys.readouterr().err
    TextEncoder(EncoderConfig(TINY_BERT))(["c", "a b"])
    assert " 0 new" in capsys.readouterr().err
    assert (tmp_path / "mtsp-pmlf-jax/embeddings").stat().st_mode & 0o077 == 0
    next(tmp_path.glob("mtsp-pmlf-jax/embeddings/*.sqlite")).write_bytes(b"junk" * 999)
    np.testing.assert_array_equal(TextEncoder(EncoderConfig(TINY_BERT))(["a b", "c", "a b"]), first)


def test_pytorch_weights_load_and_other_models_are_refused(tmp_path):
    folder = shutil.copytree(TINY_BERT, tmp_path / "model")
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").rename(tmp_path / "moved")
    ours = TextEncoder(EncoderConfig(str(folder)))(TEXTS[:2])
    np.testing.assert_allclose(ours, hugging_face(TINY_BERT, TEXTS[:2], "mean"), atol=1e-4)
    (folder / "config.json").write_text(json.dumps({"model_type": "t5"}))
    with pytest.raises(InputError, match=r"t5 model. Choose one of the type bert"):
        TextEncoder(EncoderConfig(str(folder)))
