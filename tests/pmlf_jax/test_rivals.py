import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import pmlf_jax
from pmlf_jax.estimators.aligned_clips import resampled
from pmlf_jax.model.depmamba import STATE, DepMamba
from pmlf_jax.model.mult import Mult
from psych_core.nn import initializers
from tests.support import held_out, jittered, manifest, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")

WIDTH, ROWS, STEPS = 8, 2, 5
DEPMAMBA, MULT = DepMamba(WIDTH, 3), Mult(WIDTH, 3, layers=1, heads=2)


def started(module, count):
    streams = [
        np.random.default_rng(modality).normal(size=(ROWS, STEPS, 3 + modality)).astype("f")
        for modality in range(count)
    ]
    mask = np.ones((count, ROWS, STEPS), bool)
    return jittered(initializers.draw(initializers.declarations(module.init, streams, mask), [0])), streams, mask


def logits(module, params, streams, mask):
    found = jax.jit(module.apply)({"params": params}, streams, mask)
    return found[0] if module is DEPMAMBA else found


def entry(stacked, index):
    return jax.tree.map(lambda x: x[index], stacked)


def linear(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def normed(p, x, epsilon=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon) * p["scale"] + p["bias"]


def convolved(x, taps, before, product):
    padded = np.pad(x, ((0, 0), (before, len(taps) - 1 - before), (0, 0)))
    return sum(product(padded[:, tap : tap + STEPS], weights) for tap, weights in enumerate(taps))


def scanned(p, x, log_rates):
    x = convolved(x, p["conv_kernel"], 3, np.multiply) + p["conv_bias"]
    x = x * expit(x)
    low_rank, b, c = np.split(linear(p["select"], x), [-2 * STATE, -STATE], -1)
    delta = np.logaddexp(linear(p["delta"], low_rank), 0)
    h, y = 0, p["skip_scale"] * x
    for t in range(STEPS):
        h = np.exp(-delta[:, t, None] * np.exp(log_rates)) * h + b[:, t, :, None] * (delta * x)[:, t, None]
        y[:, t] += (c[:, t, :, None] * h).sum(1)
    return y


def block(level, index, x):
    p, rates = level.get("block") or entry(level["blocks"], index), level["log_rates"]
    near = convolved(x, np.split(p["conv"]["kernel"], 3), 1, np.matmul)
    near = (near - near.mean((0, 1))) / np.sqrt(near.var((0, 1)) + 1e-5)
    x = x + np.maximum(near * p["conv_scale"] + p["conv_bias"], 0)
    inner, gate = np.split(linear(p["expand"], x), 2, -1)
    both = scanned(p["forward"], inner, rates[0]) + scanned(p["backward"], inner[:, ::-1], rates[1])[:, ::-1]
    return x + normed(p["norm"], linear(p["contract"], both / 2 * gate * expit(gate)), 1e-6)


def transformer(p, x, source=None):
    width = x.shape[-1]
    angle = np.outer(1 + np.arange(STEPS), 10_000 ** -np.linspace(0, 1, width // 2))
    code = np.hstack([np.sin(angle), np.cos(angle)])
    x = x * width**0.5 + code
    for layer in (p[f"layer_{index}"] for index in range(len(p) - 1)):
        context = x if source is None else source * width**0.5 + code
        q, k, v = (
            linear(layer[name], normed(layer["attention_norm"], given)).reshape(ROWS, STEPS, 2, -1)
            for name, given in (("query", x), ("key", context), ("value", context))
        )
        scores = np.einsum("rqhd,rkhd->rhqk", q, k) / (width / 2) ** 0.5
        weights = softmax(np.where(np.tri(STEPS), scores, -np.inf), -1)
        x = x + linear(layer["output"], np.einsum("rhqk,rkhd->rqhd", weights, v).reshape(x.shape))
        x = x + linear(layer["contract"], np.maximum(linear(layer["expand"], normed(layer["output_norm"], x)), 0))
    return normed(p["norm"], x)


def test_depmamba_follows_its_equations():
    p, streams, mask = started(DEPMAMBA, 3)
    each = [block(p["streams"], modality, linear(p[f"project_{modality}"], streams[modality])) for modality in range(3)]
    expected = linear(p["output"], block(p["joint"], 0, np.concatenate(each, -1)).mean(1))
    np.testing.assert_allclose(logits(DEPMAMBA, p, streams, mask), expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_mult_follows_its_equations(count):
    p, streams, mask = started(MULT, count)
    x = [linear(p[f"project_{modality}"], streams[modality]) for modality in range(count)]
    last = []
    for modality in range(count):
        others = x[:modality] + x[modality + 1 :]
        crossed = [
            transformer(entry(p["crossmodal"], 2 * modality + i), x[modality], other) for i, other in enumerate(others)
        ]
        last.append(transformer(entry(p["memory"], modality), np.concatenate(crossed or x, -1))[:, -1])
    joined = np.hstack(last)
    expected = linear(p["output"], joined + linear(p["contract"], np.maximum(linear(p["expand"], joined), 0)))
    np.testing.assert_allclose(logits(MULT, p, streams, mask), expected, atol=1e-4)


@pytest.mark.parametrize("module", [DEPMAMBA, MULT], ids=["depmamba", "mult"])
def test_padding_and_masked_steps_change_nothing(module):
    params, streams, mask = started(module, 2)
    mask[0, 0] = mask[1, 1, [0, 2]] = False
    more = (0, 1), (0, 3)
    padded_mask = np.pad(mask, ((0, 0), *more))
    padded = [
        np.where(padded_mask[i, ..., None], np.pad(stream, (*more, (0, 0))), 9) for i, stream in enumerate(streams)
    ]
    found = logits(module, params, padded, padded_mask)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[:ROWS], logits(module, params, streams, mask), atol=1e-5)


def test_frames_are_averaged_or_repeated_without_the_failed_ones():
    frames = np.array([[1], [3], [np.nan], [np.nan], [np.nan], [7]])
    np.testing.assert_array_equal(resampled(frames, 3)[:, 0], [2, np.nan, 7])
    np.testing.assert_array_equal(resampled(frames[:2], 4)[:, 0], [1, 1, 3, 3])


def test_stored_rivals_have_learned_and_give_their_held_out_predictions(tmp_path):
    """The people who are predicted come without the training clips that BatchNorm's statistics are from."""
    path = manifest(tmp_path)
    table = pd.read_csv(path).drop(columns="text")  # Which spares compiling an encoder.
    table.to_csv(path, index=False)
    changes = {"variants": "depmamba,mult", "data.path": path, "train.epochs": 8, "train.learning_rate": 0.01}
    experiment = pmlf_jax.train(pmlf_config(changes | {"sweep": "model.backbone=resnet,mamba"}), tmp_path / "run")
    assert experiment.variants == ["depmamba", "mult"]

    table.query("split == 'test'").drop(columns=["label", "split"]).to_csv(path, index=False)
    for name in ("depmamba", "mult"):
        expected = held_out(experiment, name)
        assert list(expected.ill > 0.5) == [int(person[1:]) % 2 == 1 for person in expected.index]
        found = pmlf_jax.load(tmp_path / "run").predict(path, name).set_index("id")
        np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-4)
