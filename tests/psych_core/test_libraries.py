"""What the toolkit relies on in checkpoints, in JAX's coordinator and in skops."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import skops.io
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

from psych_core import InputError
from psych_core.config import EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.estimators.from_sklearn import FromSklearn
from psych_core.runtime import hosts
from tests.support import TINY_BERT


def test_a_model_that_declares_quantisation_is_refused(tmp_path):
    folder = shutil.copytree(TINY_BERT, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "any"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"encoder\.name: .* is quantised"):
        Checkpoint(EncoderConfig(str(folder)))


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn, torch.bfloat16])
def test_weights_of_eight_bits_are_refused_even_if_they_are_not_declared(tmp_path, file, dtype):
    folder = shutil.copytree(TINY_BERT, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    weights = safetensors.torch.load_file(f"{TINY_BERT}/model.safetensors") | {"position_ids": torch.arange(4)}
    name = next(name for name in weights if name.endswith("query.weight"))
    save = torch.save if file.endswith(".bin") else safetensors.torch.save_file
    save(weights | {name: weights[name].to(dtype)}, folder / file)
    checkpoint = Checkpoint(EncoderConfig(str(folder)))
    if dtype == torch.bfloat16:
        assert checkpoint.params()
    else:
        with pytest.raises(InputError, match=f"{file} is quantised"):
            checkpoint.params()


@pytest.mark.parametrize(
    ("host", "resolved", "bound"),
    [
        ("node1", "127.0.1.1", "[::]"),
        ("node1", "192.0.2.7", "node1"),
        ("localhost", "127.0.0.1", "localhost"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("[::1]", "::1", "[::1]"),
    ],
)
def test_the_coordinator_listens_widely_only_if_its_name_is_unreachable(monkeypatch, host, resolved, bound):
    """Both the resolver and JAX are replaced, so no socket is opened."""
    given = {}
    monkeypatch.setattr(hosts.socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (resolved, 0))])
    monkeypatch.setattr(hosts.jax.config, "update", lambda *_: None)
    monkeypatch.setattr(hosts.jax.distributed, "initialize", lambda *_, **options: given.update(options))
    hosts.join(f"{host}:1234", 2, 0)
    assert given["coordinator_bind_address"] == f"{bound}:1234"


def test_a_pipeline_with_splines_is_read_back_and_a_foreign_function_is_not():
    x = np.random.default_rng(0).random((30, 2))
    wrapper = FromSklearn(make_pipeline(SplineTransformer(), Ridge()), None)
    fitted = make_pipeline(SplineTransformer(), Ridge()).fit(x, x[:, 0] ** 2)
    np.testing.assert_allclose(wrapper._loaded(skops.io.dumps(fitted)).predict(x), fitted.predict(x))
    with pytest.raises(InputError, match=r"json\.dumps"):
        wrapper._loaded(skops.io.dumps(FunctionTransformer(json.dumps)))
