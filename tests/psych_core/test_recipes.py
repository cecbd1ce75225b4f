import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from psych_core import InputError
from psych_core.config import MINILM, EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.recipe import Recipe
from psych_core.encoders.text import TextEncoder
from tests.support import TINY_BERT

TEXTS = ["I slept.", "No."]
RELEASED_REVISION = "582885546e9c3cf623a410b60cd229ddc02969e8b26a68421d9a9e865fe85527"


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def sentence_model(tmp_path, pooling, *after):
    folder = shutil.copytree(TINY_BERT, tmp_path / "model")
    modules = [
        {"name": str(index), "path": f"{index}_{kind}" if index else "", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(["Transformer", "Pooling", *after])
    ]
    write(folder / "modules.json", modules)
    write(folder / "1_Pooling/config.json", pooling)
    write(folder / "sentence_bert_config.json", {"max_seq_length": 24})
    return folder


def states(prefix=""):
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    model = transformers.AutoModel.from_pretrained(TINY_BERT).eval().requires_grad_(False)
    return [model(**tokenizer(prefix + text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]


def assert_embeds(expected, name, **settings):
    ours = TextEncoder(EncoderConfig(str(name), **settings), "float32")(TEXTS)
    np.testing.assert_allclose(ours, torch.stack(list(expected)), atol=1e-4)


def test_auto_follows_the_folder_and_a_named_pooling_ignores_it(tmp_path):
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    folder, hidden = sentence_model(tmp_path, pooling, "Dense", "Normalize"), states()
    torch.manual_seed(0)
    linear = torch.nn.Linear(hidden[0].shape[1], 5).requires_grad_(False)
    write(folder / "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    safetensors.torch.save_file(linear.state_dict(prefix="linear."), folder / "2_Dense/model.safetensors")
    first = torch.stack([tokens_of_text[0] for tokens_of_text in hidden])
    assert_embeds(torch.nn.functional.normalize(linear(first).tanh()), folder)
    assert_embeds(first, folder, pooling="cls")
    assert_embeds([tokens_of_text.mean(0) for tokens_of_text in hidden], folder, pooling="mean")

    auto, mean = (TextEncoder(EncoderConfig(str(folder), kind)) for kind in ("auto", "mean"))
    assert max(map(len, auto.tokenize(["a " * 44])[0])) == 24
    assert len(mean.tokenize(["a " * 44])[0]) == 1
    assert auto([]).shape == (0, 5)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_folder_has_a_default_prompt_and_others_by_name(tmp_path, include_prompt):
    folder = sentence_model(tmp_path, {"pooling_mode": "mean", "include_prompt": include_prompt})
    prompts = {"prompts": {"query": "q r ", "document": "d "}, "default_prompt_name": "document"}
    write(folder / "config_sentence_transformers.json", prompts)
    for name, prompt, tokens in (("", "d ", 2), ("query", "q r ", 3)):
        skipped = 0 if include_prompt else tokens
        assert_embeds([tokens_of_text[skipped:].mean(0) for tokens_of_text in states(prompt)], folder, prefix=name)


def test_a_prefix_opens_every_piece():
    assert_embeds([tokens_of_text.mean(0) for tokens_of_text in states("q r ")], TINY_BERT, prefix="q r ")
    first, *others = TextEncoder(EncoderConfig(TINY_BERT, max_tokens=8, prefix="q r ")).tokenize(["a " * 12])[0]
    assert others == [first, first]
    with pytest.raises(InputError, match="no room"):
        TextEncoder(EncoderConfig(TINY_BERT, max_tokens=8, prefix="q " * 6))(TEXTS)


def test_an_unknown_pooling_is_refused_with_a_way_out(tmp_path):
    folder = sentence_model(tmp_path, {"pooling_mode_max_tokens": True})
    with pytest.raises(InputError, match=r"max_tokens.*encoder\.pooling"):
        TextEncoder(EncoderConfig(str(folder)))


def test_stored_runs_keep_their_encoder(tmp_path):
    folder = str(sentence_model(tmp_path, {"pooling_mode": "cls"}))
    assert Checkpoint(EncoderConfig(TINY_BERT)).revision == RELEASED_REVISION
    assert Checkpoint(EncoderConfig(folder, "mean")).revision == RELEASED_REVISION
    assert Checkpoint(EncoderConfig(folder)).revision != RELEASED_REVISION
    assert Checkpoint(EncoderConfig(MINILM)).recipe == Recipe("mean")
