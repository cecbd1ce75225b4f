import numpy as np
import pytest
import torch
import transformers

from psych_core import InputError
from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.embedder import Embedder
from psych_core.encoders.text import TextEncoder
from tests.support import TINY_BERT

SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 258,
}
DECODER = SIZES | {"num_key_value_heads": 2}
CLIP = SIZES | {"bos_token_id": 0, "eos_token_id": 63, "projection_dim": 16}
VISION = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
MODELS = {
    "roberta": ("RobertaForMaskedLM", SIZES, "mean"),
    "xlm-roberta": ("XLMRobertaModel", SIZES, "cls"),
    "mpnet": ("MPNetModel", SIZES, "mean"),
    "clip": ("CLIPModel", {"text_config": CLIP, "vision_config": VISION, "projection_dim": 24}, "last"),
    "clip text": ("CLIPTextModel", CLIP | {"hidden_act": "gelu"}, "last"),
    "clip projected": ("CLIPTextModelWithProjection", CLIP, "last"),
    "llama": ("LlamaForCausalLM", DECODER | {"attention_bias": True, "mlp_bias": True}, "mean"),
    "llama 3": ("LlamaModel", DECODER | {"rope_parameters": LLAMA_3}, "last"),
    "mistral": ("MistralModel", DECODER, "last"),
    "qwen2": ("Qwen2Model", DECODER, "last"),
    "qwen3": ("Qwen3Model", DECODER | {"head_dim": 16}, "last"),
}


def random_model(name, settings):
    """Biases start at 0 and norms at 1, which would hide a missing one."""
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return model


def token_ids(*lengths):
    random = np.random.default_rng(0)
    return [[*random.integers(3, 63, length - 1).tolist(), 63] for length in lengths]


def embedder(config):
    checkpoint = Checkpoint(config)
    return Embedder(checkpoint.architecture.module(checkpoint.shape, checkpoint.recipe.pooling), checkpoint.params())


def hugging_face(model, ids, pooling):
    ids = torch.tensor([ids])
    if isinstance(model, transformers.CLIPModel):
        return model.text_projection(model.text_model(ids).pooler_output)[0]
    if isinstance(model, transformers.CLIPTextModelWithProjection):
        return model(ids).text_embeds[0]
    states = model.base_model(ids).last_hidden_state[0]
    return {"mean": states.mean(0), "cls": states[0], "last": states[-1]}[pooling]


@pytest.mark.parametrize("kind", MODELS)
def test_packed_texts_match_hugging_face_and_packing_changes_nothing(kind, tmp_path):
    name, settings, pooling = MODELS[kind]
    model = random_model(name, settings)
    model.save_pretrained(tmp_path)
    texts = token_ids(5, 70, 1, 33, 12, 128, *[256] * (kind in ("roberta", "mpnet")))
    embed = embedder(EncoderConfig(str(tmp_path), pooling))
    packed = embed(texts)
    np.testing.assert_allclose(packed, [hugging_face(model, ids, pooling).numpy() for ids in texts], atol=1e-4)
    np.testing.assert_allclose(packed, [embed([ids])[0] for ids in texts], atol=1e-5)


def test_shards_in_bfloat16_load_and_a_missing_one_is_named(tmp_path):
    model = random_model("Qwen3Model", MODELS["qwen3"][1])
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="16KB")
    (ids,) = token_ids(9)
    ours = embedder(EncoderConfig(str(tmp_path)))([ids])[0]
    np.testing.assert_allclose(ours, hugging_face(model.float(), ids, "last"), atol=1e-4)
    next(tmp_path.glob("model-00002-*")).unlink()
    with pytest.raises(InputError, match="shards"):
        Checkpoint(EncoderConfig(str(tmp_path)))


def test_clip_reads_text_up_to_its_own_limit(tmp_path):
    words = len(transformers.AutoTokenizer.from_pretrained(TINY_BERT))
    settings = CLIP | {"vocab_size": words, "max_position_embeddings": 20}
    random_model("CLIPTextModelWithProjection", settings).save_pretrained(tmp_path)
    transformers.BertTokenizer.from_pretrained(TINY_BERT).save_pretrained(tmp_path)
    encoder = TextEncoder(EncoderConfig(str(tmp_path)))
    vectors = encoder(["a b", "abc " * 20])
    assert vectors.shape == (2, 16)
    assert np.isfinite(vectors).all()
    assert encoder([]).shape == (0, 16)


def test_other_forms_are_refused(tmp_path):
    transformers.LlamaConfig(rope_parameters={"rope_type": "linear", "factor": 2.0}).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="form that is not supported"):
        Checkpoint(EncoderConfig(str(tmp_path)))
    with pytest.raises(InputError, match=r"speech\.name.*whisper, wav2vec2"):
        Checkpoint(SpeechConfig(TINY_BERT))
