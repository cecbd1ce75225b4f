import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from benchmarks.twins import mtsp as twins
from benchmarks.twins.layers import padded
from mtsp_jax.config import GraphConfig, LossConfig, ModelConfig
from mtsp_jax.data.corpus import Embedded
from mtsp_jax.estimators.paper_network import PaperNetwork
from mtsp_jax.model import losses, self_pacing
from mtsp_jax.model.edges import INTER, INTRA, task_edges
from mtsp_jax.model.graph import TaskGraph
from mtsp_jax.model.network import Mtsp, PackedTurns
from psych_core.data.scales.labels import as_labels
from psych_core.data.scales.scale import load_scale, scale_from_json
from psych_core.data.splits import Fold, Run
from psych_core.estimators.ordinal import steps_of, towards_medians
from psych_core.estimators.ridge import KernelRidge
from psych_core.estimators.scored import as_predictions
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.nn import initializers
from psych_core.training.predictor import Predictor
from tests.support import (
    PHQ8,
    assert_gradients_match,
    assert_same_distributions,
    in_twin_layout,
    jittered,
    metrics_of,
    mtsp_config,
)

PAIR = scale_from_json({"items": [{"name": "a", "min": 1, "max": 5}, {"name": "b", "max": 2}]})


def embedded(lengths):
    random = np.random.default_rng(0)
    scores = (random.integers(0, 3, (len(lengths), 1)) + random.integers(0, 2, (len(lengths), 8))) * 1.0
    turns = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    return Embedded(random.standard_normal((sum(lengths), 6), np.float32), turns, scores, scores.sum(1))


@pytest.mark.parametrize(("fusion", "variant"), [("gate", "full"), ("concat", "prior"), ("add", "total")])
def test_pytorch_twin_has_the_same_outputs_loss_and_gradients(fusion, variant):
    config = mtsp_config({"model.fusion": fusion, "graph.layers": 2, "loss.prior_weight": 0.5, "precision": "float32"})
    data, rows = embedded([3, 9, 5, 1, 7]), np.arange(5)
    network = PaperNetwork(data, PHQ8, config)
    method, (micro_batch,) = network.method, network.loader.plan([rows]).micro_batches()
    params, state, constants, _ = method.init(Run(variant, Fold(0, 0, rows)))
    params, state = jittered(params), state._replace(weights=np.linspace(0.2, 1, 8, dtype=np.float32))

    @jax.jit
    def ours(params, state, constants, tables, micro_batch):
        batch = network.loader.gather(tables, micro_batch)
        loss = jax.value_and_grad(lambda p: method.loss(p, state, constants, batch, None)[0])(params)
        return *loss, method.predict(params, constants, batch).fraction

    loss, gradients, fraction = ours(params, state, constants, network.loader.tables, micro_batch)
    make = functools.partial(twins.Mtsp, config=config, edges=task_edges(PHQ8), graph=variant != "total")
    twin, vectors = make(params).eval(), torch.tensor((data.vectors - data.vectors.mean(0)) / data.vectors.std(0))
    predicted = twin(twin.encode(*padded([vectors[turns] for turns in data.turns])))
    given = (torch.tensor(x).float() for x in (data.scores / 3, state.weights, constants.switches.pair_weights))
    expected = twins.loss(predicted, *given, by_item=variant != "total")
    expected.backward()
    example = micro_batch.example
    np.testing.assert_allclose(fraction[example > 0], predicted.detach()[example[example > 0] - 1], atol=1e-5)
    assert loss == pytest.approx(expected.item(), abs=1e-6)
    assert_gradients_match(twin, in_twin_layout(make, gradients))


def test_eq_1():
    weights = jnp.array([[0, 0.8 * 0.5, 0], [0, 0, 0], [0, 0, 0]])
    assert losses.prior_loss(jnp.array([[0.9, 0.4, 0.0]]), weights) == pytest.approx(0.8 * 0.5 * 0.25)
    scores = np.tile([[0.0], [1], [2]], 8)
    scores[:, 1], scores[:, 7] = [2, 1, 0], [0, 2, 1]
    found = losses.pair_weights(scores, PHQ8)
    assert (found[0, 1], found[0, 5], found[2, 3], found[6, 7], found[0, 2]) == pytest.approx((0, 1, 0.8, 0.25, 0))


def test_eq_2_and_the_pace():
    loss = jnp.array([0.1, 0.4, 0.9, 0.5])
    np.testing.assert_allclose(self_pacing.next_weights(loss, 0.5, "linear"), [0.8, 0.2, 0, 0], atol=1e-6)
    assert self_pacing.next_weights(loss, 0.5, "log")[0] == pytest.approx(1 - np.log(1.1) / np.log(1.5))
    np.testing.assert_array_equal(self_pacing.next_weights(loss, 0.05, "linear"), [1, 0, 0, 0])
    assert self_pacing.Pacing.start(8, LossConfig.first_pace, LossConfig.last_pace, 80).schedule.at(20) == 0.875


def test_eq_3_with_missing_labels():
    labels = as_labels(np.array([[3, 2], [5, np.nan], [np.nan, np.nan]]), np.array([5, 5, 4]), PAIR)
    predicted = jnp.full((3, 2), 0.25)
    found = losses.subscore_loss(predicted, labels, jnp.array([0.2, 0.6]))
    np.testing.assert_allclose(found, [(0.2 * 0.25**2 + 0.6 * 0.75**2) / 0.8, 0.75**2, 0], atol=1e-6)
    np.testing.assert_allclose(
        losses.total_loss(predicted, labels), np.square([2.5 - 5, 2 - 5, 2.5 - 4]) / 36, atol=1e-6
    )


def test_appendix_d_over_assessed_items():
    scores, predicted = np.array([[3, 2], [5, np.nan], [np.nan, np.nan]]), np.array([[2.5, 1], [3, 2], [2, 1]])
    block = as_predictions(np.arange(3), scores, np.array([5, 5, 4]), predicted, PAIR)
    found = metrics_of(ScaleOutcome(PAIR), block)
    expected = {
        "total_mae": 4.5 / 3,
        "total_rmse": (7.25 / 3) ** 0.5,
        "item_mae": 3.5 / 3,
        "item_accuracy": 1 / 3,
        "mae/b": 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("name", "intra", "inter"), [("phq8", 7, 13), ("hamd13", 15, 13)])
def test_the_graph_has_the_papers_edges(name, intra, inter):
    kinds = task_edges(load_scale(name)).kinds
    assert (kinds.count(INTRA), kinds.count(INTER)) == (2 * intra, 2 * inter)


def test_a_non_edge_gets_no_attention():
    edges, summary = task_edges(PHQ8), jnp.ones((1, 8, 3))
    graph = TaskGraph(GraphConfig(4, 8, layers=1, heads=2), edges)
    params = jax.jit(graph.init)(jax.random.key(0), summary, None)
    influence = jax.jit(jax.jacobian(lambda summary: graph.apply(params, summary, None)[0][0, :, 0]))(summary)
    expected = np.zeros((8, 8), bool)
    expected[edges.receivers, edges.senders] = True
    np.testing.assert_array_equal(np.abs(influence).sum((1, 3)) > 0, expected)


def test_padding_and_neighbours_change_nothing():
    network, rows = PaperNetwork(embedded([3, 9, 5, 1, 7, 150]), PHQ8, mtsp_config()), np.arange(6)
    params, _, constants, _ = network.method.init(Run("full", Fold(0, 0, rows)))
    together, alone = (
        Predictor(network.method, network.loader, size)(jittered(params), constants, rows).fraction for size in (6, 1)
    )
    np.testing.assert_allclose(together, alone, atol=1e-6)
    assert [micro_batch.layout.turns for micro_batch in network.loader.plan([rows]).micro_batches()] == [64, 256]


def test_the_module_works_without_the_trainer_and_starts_as_the_trainer_starts_it():
    model = Mtsp(ModelConfig(width=32, layers=1), GraphConfig(32, 32, layers=1), task_edges(PHQ8))
    turns = PackedTurns.padded(np.ones((2, 5, 40), np.float32), np.arange(5) < np.array([[5], [3]]))
    variables = jax.jit(model.init)(jax.random.key(0), turns)
    assert jax.jit(model.apply)(variables, turns).fraction.shape == (2, 1, 8)
    assert_same_distributions(variables["params"], initializers.draw(initializers.declarations(model.init, turns), [0]))


def test_ridge_matches_scikit_learn_with_each_person_left_out():
    random, people = np.random.default_rng(0), np.array([0, 0, 1, 2, 2, 2, 3, 4, 5, 5])
    x, y = random.normal(size=(10, 14)), random.normal(size=(10, 2))
    ridge = KernelRidge(x @ x.T, people)
    baseline, (weights, intercept) = Ridge(0.3 * x.var(0).sum()), ridge.fit(y, 0.3)
    np.testing.assert_allclose(x @ x.T @ weights + intercept, baseline.fit(x, y).predict(x), atol=1e-8)
    for is_left_out in (people == person for person in range(6)):
        np.testing.assert_allclose(
            ridge.left_out(y, 0.3)[is_left_out],
            baseline.fit(x[~is_left_out], y[~is_left_out]).predict(x[is_left_out]),
            atol=1e-6,
        )


def test_the_ordinal_head_keeps_the_total_and_nears_the_median():
    span, seen = np.array([4.0, 4.0]), np.array([[0, 1]] * 7 + [[1, 0]] * 3)
    expected = jnp.array([[0.3, 0.7], [0.1, 0.4]])
    found = towards_medians(expected, steps_of(seen, span), span)
    np.testing.assert_allclose(found @ span, expected @ span, atol=1e-4)
    np.testing.assert_allclose(found[0], [0, 1], atol=0.1)
