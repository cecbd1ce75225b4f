"""The parts of `pdch.py:authors`, against values worked out from their equations."""

import json

import jax
import numpy as np
import pytest
import scipy.special

from launch.command import configured
from mtsp_jax.config import GraphConfig
from mtsp_jax.data.corpus import Embedded
from mtsp_jax.data.prepared import read_corpus
from mtsp_jax.estimators.paper_network import PaperNetwork
from mtsp_jax.model.dense_graph import DenseGraphLayer
from psych_core.data.scales.scale import load_scale
from psych_core.data.splits import Fold, Run
from psych_core.nn import initializers
from tests.support import SMALL_MTSP, jittered

HAMD13 = load_scale("hamd13")


def test_a_dense_layer_multiplies_its_logits_and_so_attends_to_non_edges():
    layer, weights = DenseGraphLayer(GraphConfig(width=4, heads=2)), np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    nodes = np.random.default_rng(0).standard_normal((1, 3, 4), np.float32)
    params = initializers.draw(initializers.declarations(lambda key: layer.init(key, nodes, weights, None)), [0])
    found, attention = jax.jit(layer.apply)({"params": params}, nodes, weights, None)

    messages = []
    for head, kernel in enumerate(np.split(params["project"]["kernel"], 2, 1)):
        h = nodes[0] @ kernel
        logits = (h @ params["receiver_kernel"][:, head])[:, None] + h @ params["sender_kernel"][:, head]
        message = scipy.special.softmax(np.maximum(logits, 0.2 * logits) * weights, 1) @ h
        messages.append(np.where(message > 0, message, np.expm1(message)))
    x = nodes[0] + np.hstack(messages) @ params["join"]["kernel"] + params["join"]["bias"]
    np.testing.assert_allclose(found[0], (x - x.mean(1)[:, None]) / np.sqrt(x.var(1) + 1e-5)[:, None], atol=1e-5)
    assert attention[0, 0, 2] > 0.1


def test_the_loss_sums_items_under_weights_that_follow_each_batch():
    _, config = configured("configs/pdch.py:authors", SMALL_MTSP | {"loss.first_pace": 0.9})
    random, rows = np.random.default_rng(0), np.arange(4)
    scores = random.integers(0, 3, (4, 13)) * 1.0
    data = Embedded(
        random.standard_normal((12, 6), np.float32), list(np.arange(12).reshape(4, 3)), scores, scores.sum(1)
    )
    network = PaperNetwork(data, HAMD13, config)
    params, state, constants, _ = network.method.init(Run("full", Fold(0, 0, rows)))
    params, (micro_batch,) = jittered(params), network.loader.plan([rows]).micro_batches()
    batch = network.loader.gather(network.loader.tables, micro_batch)
    fraction = np.asarray(jax.jit(network.method.predict)(params, constants, batch).fraction)[:, 0]
    loss, _ = jax.jit(network.method.loss)(
        params, state._replace(running_loss=np.full(13, 0.3)), constants, batch, None
    )

    assert (fraction == 0).any()
    errors, predicted = (
        np.square(fraction - scores / HAMD13.span),
        dict(zip(HAMD13.names, (fraction * HAMD13.span).T, strict=True)),
    )
    weights = 1 - (0.9 * 0.3 + 0.1 * errors.mean(0)) / 0.9
    pairs = [pair.split(":") for pair in config.loss.prior_pairs]
    prior = np.mean([float(weight) * np.square(predicted[a] - predicted[b]).mean() for a, b, weight in pairs])
    assert loss == pytest.approx((errors @ weights).mean() + 0.01 * prior, abs=1e-5)
    assert state.schedule.at(config.train.epochs - 1) == pytest.approx(2)


def test_the_authors_folder_is_read_as_cloned(tmp_path):
    for version in ("summary", "original"):
        rows = [{"sample_id": f"00{n}A", "transcript": f"{version} {n}", "scores": [1] * 13} for n in range(3)]
        for split, members in {"train": rows[:1], "val": rows[1:2], "test": rows[2:], "all": rows}.items():
            (tmp_path / f"pdch_{version}_{split}.json").write_text(json.dumps(members))
    for version in ("summary", "original"):
        corpus = read_corpus(configured("configs/pdch.py", {"data.path": tmp_path, "data.text_version": version})[1])
        found = {one.split: turns[0].text for one, turns in zip(corpus.examples.identities, corpus.turns, strict=True)}
        assert found == {"train": f"{version} 0", "dev": f"{version} 1", "test": f"{version} 2"}
        assert any("only data.text_version=" in line.reason for line in corpus.examples.account.lines)
