"""What only accelerators do, against the plain forms. Without one, their programs run on the CPU."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.experimental.pallas import tpu

from benchmarks import inputs
from benchmarks.pmlf import stage_2
from psych_core.encoders.embedder import Embedder, lay_out
from psych_core.encoders.models.bert import Bert
from psych_core.encoders.shapes import BertShape
from psych_core.nn import attention
from psych_core.nn.packing import pack
from psych_core.runtime.devices import fused_attention_kernel, planned_for
from psych_core.training.predictor import Predictor
from psych_core.training.steps import Steps
from tests.support import jittered, pmlf_config


@pytest.fixture(params=[fused_attention_kernel()] if fused_attention_kernel() else ["xla", "pallas"])
def kernel_calls(request, monkeypatch):
    """The device's own kernel. A CPU interprets the TPU's, and has XLA's form of the call that goes to cuDNN."""
    calls = []
    monkeypatch.setattr(attention, "fused_attention_kernel", lambda: calls.append(1) or request.param)
    is_interpreted = request.param == "pallas" and jax.default_backend() != "tpu"
    jax.clear_caches()
    with tpu.force_tpu_interpret_mode(True) if is_interpreted else contextlib.nullcontext():
        yield calls


def test_fused_attention_is_pytorchs_also_under_vmap(kernel_calls):
    random = np.random.default_rng(0)
    heads = jnp.asarray(random.normal(size=(3, 2, 2, 50, 2, 64)), jnp.bfloat16)
    segment = np.sort(random.integers(-1, 3, (2, 50)).astype(np.int32))[:, ::-1].copy()
    found = jax.jit(jax.vmap(attention.fused_attention, (0, 0, 0, None)))(*heads, segment)
    same = torch.tensor(segment[:, None, :, None] == segment[:, None, None, :])
    theirs = torch.tensor(np.asarray(heads, np.float32)).transpose(-2, -3)
    expected = torch.nn.functional.scaled_dot_product_attention(*theirs, attn_mask=same).transpose(-2, -3).numpy()
    np.testing.assert_allclose(np.asarray(found, np.float32)[:, segment >= 0], expected[:, segment >= 0], atol=0.03)


def test_the_encoder_with_fused_attention_is_near_float32s(kernel_calls):
    shape, texts = BertShape(50, 64, 2, 2, 128, 32), [list(range(1, length)) for length in (4, 9, 30, 17)]
    params = jittered(jax.jit(Bert(shape, "mean").init)(jax.random.key(0), lay_out([[1]], pack([1], 8, 2), 1, 8)))
    fused = Embedder(Bert(shape, "mean", jnp.bfloat16), params["params"])(texts)
    assert len(kernel_calls) > 2
    np.testing.assert_allclose(fused, Embedder(Bert(shape, "mean"), params["params"])(texts), atol=0.06)


def test_pmlf_with_fused_attention_is_near_float32s(kernel_calls):
    data, logits = inputs.recordings(2, seconds=(1, 2)), []
    for precision in ("bfloat16", "float32"):
        config = pmlf_config({"model.backbone": "transformer", "model.width": 16, "precision": precision})
        with planned_for("tpu" if jax.default_backend() == "tpu" else "gpu"):
            stage, run = stage_2(data, config)
            start = stage.method.init(run)
            predictor = Predictor(stage.method, stage.loader, 2)
            logits.append(predictor(start.params, start.constants, np.arange(2)).logits)
    assert len(kernel_calls) > 3
    np.testing.assert_allclose(*logits, atol=0.03)


def test_all_chunks_at_once_give_the_gradient_of_chunks_in_turn():
    data, gradients = inputs.recordings(2, seconds=(1, 2)), []
    config = pmlf_config({"model.blocks": 2, "model.dropout": 0.0, "precision": "float32"})
    for backend in ("cpu", "gpu"):
        with planned_for(backend):
            stage, run = stage_2(data, config)
            start = stage.method.init(run)
            steps = Steps(stage.method, stage.loader, config.train, start.params)
            (batch,) = stage.loader.plan([run.fold.train]).micro_batches()
            state, _ = jax.jit(steps.accumulate)(steps.start(start), start.constants, stage.loader.tables, batch, None)
        gradients.append(state.gradient)
    assert np.abs(gradients[0]).max() > 0.01
    np.testing.assert_allclose(*gradients, atol=1e-4)
