import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics
import torch

from benchmarks.inputs import as_recordings
from benchmarks.pmlf import stage_2, torch_clips
from benchmarks.twins import pmlf as twins
from pmlf_jax.estimators import layout
from pmlf_jax.estimators.batches import Descriptions
from pmlf_jax.estimators.stage_1 import Pretraining
from pmlf_jax.model.backbones import Extractor
from pmlf_jax.model.clips import PackedClips
from pmlf_jax.model.losses import contrastive_loss
from pmlf_jax.model.network import Clips, Pmlf, drop_modalities
from pmlf_jax.model.selective_scan import selective_scan
from psych_core.data.splits import Fold, Run
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.class_outcome import ClassOutcome
from psych_core.nn import initializers
from psych_core.runtime import devices
from psych_core.runtime.devices import compiler_options
from psych_core.training.predictor import Predictor
from psych_core.training.trainer import Trainer
from tests.support import (
    assert_gradients_match,
    assert_same_distributions,
    in_twin_layout,
    jittered,
    metrics_of,
    pmlf_config,
)

ROWS = np.arange(3)


def recordings(change=lambda clip: clip):
    random, clips, tasks = np.random.default_rng(0), [], [0, 1, 1] * 3
    for task in tasks:
        sizes = {"face": (12, 4)} | ({"audio": (70, 3), "text": (4, 5)} if task else {})
        clips.append(
            {
                name: random.standard_normal((random.integers(1, most), width), np.float32)
                for name, (most, width) in sizes.items()
            }
        )
    return as_recordings(list(map(change, clips)), ROWS.repeat(3), np.array(tasks))


@pytest.mark.parametrize(
    ("backbone", "sizes"),
    [("resnet_transformer", {"model.blocks": 2, "model.layers": 2}), ("resnet", {"model.width": 40}), ("mamba", {})],
)
def test_pytorch_twin_has_the_same_outputs_loss_and_gradients(backbone, sizes):
    """The twin pads where we pack, so this also shows that neither changes anything."""
    config, data = pmlf_config({"model.backbone": backbone, "precision": "float32"} | sizes), recordings()
    stage, run = stage_2(data, config)
    params, _, constants, _ = stage.method.init(run)
    params = jittered(params)

    def ours(params, constants, batch):
        loss = jax.value_and_grad(lambda p: stage.method.loss(p, (), constants, batch, None)[0])(params)
        return *loss, stage.method.predict(params, constants, batch).logits[:, 0]

    batch = stage.loader.gather(stage.loader.tables, stage.loader.plan([ROWS]).micro_batches()[0])
    loss, gradients, logits = jax.jit(ours, compiler_options=compiler_options())(params, constants, batch)
    make = functools.partial(twins.Pmlf, config=config)
    twin = make(params).eval()
    expected, expected_logits = twin(*torch_clips(data, constants.standardisers)(ROWS))
    expected.backward()
    np.testing.assert_allclose(logits, expected_logits.detach(), atol=1e-4)
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    assert_gradients_match(twin, in_twin_layout(make, gradients))


@pytest.mark.parametrize("backbone", ["resnet", "transformer"])
def test_stage_1_matches_pytorch_and_sees_only_training_clips(backbone):
    config, data = pmlf_config({"model.backbone": backbone, "precision": "float32"}), recordings()
    vectors = np.random.default_rng(1).standard_normal((10, 6), np.float32)
    stage = Pretraining(data, Descriptions(vectors, np.arange(1, 10)), data.example, config)
    run = stage.run(Run("stage1", Fold(0, 0, np.array([0, 2]), np.array([1]))), np.ones(2, bool))
    assert run.fold.train.tolist() == [0, 1, 2, 6, 7, 8]
    frames = [data.read(clip)["face"] for clip in run.fold.train]
    params, _, constants, _ = stage.method.init(run)
    params = jittered(params)
    batch = stage.loader.gather(stage.loader.tables, stage.loader.plan([run.fold.train]).micro_batches()[0])
    with_gradients = jax.value_and_grad(lambda p, b: stage.method.loss(p, (), constants, b, None)[0])
    loss, gradients = jax.jit(with_gradients)(params, batch)

    twin, seen, texts = twins.Extractor(params["face"], config).eval(), np.vstack(frames), vectors[run.fold.train + 1]
    faces = twin([torch.tensor((clip - seen.mean(0)) / seen.std(0)) for clip in frames])
    expected = twins.info_nce(
        faces, torch.tensor((texts - texts.mean(0)) / texts.std(0) @ params["description_kernel"]), 0.2
    )
    expected.backward()
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    assert_gradients_match(
        twin, in_twin_layout(functools.partial(twins.Extractor, config=config), gradients["face"]), 8
    )


def test_the_selective_scan_is_the_recurrence_and_has_its_gradients():
    random = np.random.default_rng(0)
    (x, delta), (b, c), a = random.random((2, 2, 37, 3)), random.normal(size=(2, 2, 37, 4)), -random.random((4, 3))
    restart, state, outputs = random.random((2, 37)) < 0.1, torch.zeros(2, 4, 3), []
    found, backward = jax.vjp(functools.partial(selective_scan, restart=restart), x, delta, a, b, c)
    x, delta, a, b, c = inputs = [torch.tensor(array, requires_grad=True) for array in (x, delta, a, b, c)]
    for t in range(37):
        state = torch.exp(delta[:, t, None] * a) * state * torch.tensor(~restart[:, t, None, None])
        state = state + b[:, t, :, None] * (delta * x)[:, t, None]
        outputs.append(torch.einsum("rn,rnd->rd", c[:, t], state))
    expected = torch.stack(outputs, 1)
    np.testing.assert_allclose(found, expected.detach(), atol=1e-4)
    for ours, theirs in zip(backward(2 * found), torch.autograd.grad(expected.square().sum(), inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=1e-4)


def logits_of(data, config, constants=None):
    stage, run = stage_2(data, config)
    start = stage.method.init(run)
    outputs = Predictor(stage.method, stage.loader, 3)(jittered(start.params), constants or start.constants, ROWS)
    return outputs.logits, start.constants


def test_failed_frames_streaming_and_a_masked_modality_change_nothing():
    config = pmlf_config({"model.backbone": "resnet_transformer"})
    plain, constants = logits_of(recordings(), config)
    failed = recordings(
        lambda clip: {name: np.pad(x, ((0, 9), (0, 0)), constant_values=np.nan) for name, x in clip.items()}
    )
    np.testing.assert_allclose(logits_of(failed, config.replace({"data.memory_gb": 0}))[0], plain, atol=1e-5)
    loud = recordings(lambda clip: {name: x * (9 if name == "audio" else 1) for name, x in clip.items()})
    changed = logits_of(loud, config, constants)[0]
    mute = constants.switches._replace(keeps=constants.switches.keeps & np.array([[True], [False], [True]]))
    masked = logits_of(loud, config, constants._replace(switches=mute))[0]
    assert not np.allclose(changed[:, 0], plain[:, 0], atol=1e-3)
    np.testing.assert_allclose(masked[:, 0], plain[:, 2], atol=1e-5)  # View 2 is the one without audio.


def test_the_module_works_without_the_trainer_and_starts_as_the_trainer_starts_it():
    model = Pmlf(Extractor("resnet", pmlf_config().size), tasks=2, classes=3)
    task, frames = np.array([[0, 1], [1, 1]]), np.random.default_rng(0).standard_normal((2, 2, 6, 20), np.float32)

    def clips(frames):
        return Clips({"face": PackedClips.padded(frames, task), "audio": PackedClips.padded(frames, 0 * task, 2)}, task)

    variables = jax.jit(model.init)(jax.random.key(0), clips(frames))
    padded = np.pad(frames, ((0, 0), (0, 0), (0, 4), (0, 0)), constant_values=np.nan)
    plain, with_padding = (jax.jit(model.apply)(variables, clips(x)).fused.logits for x in (frames, padded))
    assert plain.shape == (2, 3)
    np.testing.assert_allclose(plain, with_padding, atol=1e-5)
    drawn = initializers.draw(initializers.declarations(model.init, clips(frames)), [0])
    assert_same_distributions(variables["params"], drawn)


def test_a_long_clip_is_laid_out_in_pieces_that_hold_every_frame_once():
    frames, clips = np.array([2 * layout.LONGEST_PIECE * 8 + 5, 0, 30]), np.arange(3)
    clip_layout = layout.Layout(frames, 0 * clips, 8, layout.Members(clips[1:], 0 * clips[1:], clips[1:]))
    pieces = clip_layout(layout.Members(clips, 0 * clips, clips), 1 + np.cumsum(frames) - frames, 1)
    packed = clip_layout.filled(pieces, np.arange(frames.sum() + 1.0)[:, None])
    assert sorted(packed.frames[packed.frames > 0]) == list(range(1, frames.sum() + 1))
    assert sorted(packed.token[packed.token > 0]) == [1, 1, 1, 3]


def test_a_batch_larger_than_the_usual_shape_trains_as_if_it_fitted(monkeypatch):
    config, found = pmlf_config({"train.batch_size": 3, "model.dropout": 0.0}), []
    for spare in (1.0, 0.1):
        monkeypatch.setattr(layout, "_ON_CPU", layout._Chunking(1024, spare))
        stage, run = stage_2(recordings(), config)
        ((_, trained),) = Trainer(stage.method, stage.loader, config.train).fit([run])
        found.append([logs["loss"] for logs in trained.history])
        assert len(stage.loader.plan([ROWS]).unusual) == (spare < 1)
    np.testing.assert_allclose(*found, rtol=1e-4)


def test_frames_stay_on_the_device_if_its_memory_has_room(monkeypatch):
    assert not stage_2(recordings(), pmlf_config())[0].loader.streams
    monkeypatch.setattr(devices, "device_memory", lambda: 4000)
    assert stage_2(recordings(), pmlf_config())[0].loader.streams


def test_eq_1_in_both_forms_and_without_pairs():
    first, second, every = jnp.eye(2), jnp.array([[1.0, 0], [3, 4]]), jnp.ones(2, bool)
    assert contrastive_loss(first, second, every, 0.2, "printed") == pytest.approx(((3 - 5) + (0 - 4)) / 2)
    assert contrastive_loss(first, second, every, 0.2) == pytest.approx(
        np.log1p(np.exp([-2, -4, -5, -1])).mean(), abs=1e-6
    )
    assert contrastive_loss(first, second, every, 0.2, identity=jnp.ones(2, int)) == 0
    loss, gradient = jax.value_and_grad(contrastive_loss)(0 * first, second, ~every, 0.2)
    assert loss == 0
    assert not gradient.any()


def test_modality_dropout_always_leaves_one():
    kept = drop_modalities(jnp.ones((4000, 3, 1), bool), 0.3, np.uint32(1))
    assert kept.any((1, 2)).all()
    assert kept.mean() == pytest.approx(0.7 + 0.3**3, abs=0.02)


def metrics(truth, predicted, multi_label=False, dev=None):
    outcome = ClassOutcome("abcd", multi_label, comorbid=multi_label)
    return metrics_of(outcome, Predictions(np.arange(len(truth)), tuple("abcd"), truth, predicted), dev)


def test_the_confusion_matrix_gives_table_3s_last_row():
    counts = np.array([[140, 0, 0, 0], [0, 2, 10, 2], [0, 1, 21, 0], [0, 0, 2, 8]])
    found = metrics(*np.eye(4)[np.indices((4, 4)).reshape(2, -1).repeat(counts.ravel(), 1)])
    names = [
        "accuracy",
        *(f"{average}_{name}" for average in ("macro", "weighted") for name in ("precision", "recall", "f1")),
    ]
    assert [100 * found[name] for name in names] == pytest.approx(
        [91.94, 77.58, 72.44, 69.97, 92.12, 91.94, 90.37], abs=0.006
    )
    assert (found["recall/b"], found["confusion/b/c"]) == (2 / 14, 10)


def test_multi_label_metrics_match_scikit_learn_with_thresholds_from_dev():
    truth, chosen = (np.random.default_rng(seed).random((50, 4)) < [0.4, 0.4, 0.4, 1] for seed in (0, 1))
    dev = Predictions(np.arange(50), tuple("abcd"), truth * 1.0, 0.1 + 0.2 * truth)
    found = metrics(truth * 1.0, 0.1 + 0.2 * chosen, True, dev)
    assert found["macro_f1"] == pytest.approx(sklearn.metrics.f1_score(truth, chosen, average="macro"))
    assert found["accuracy"] == pytest.approx(sklearn.metrics.accuracy_score(truth, chosen))
