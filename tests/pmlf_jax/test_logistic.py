import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pmlf_jax.estimators import logistic
from psych_core.estimators.probabilities import probabilities

ROWS = np.arange(60)


def three_classes(features):
    """Only the first two features say anything."""
    classes, x = ROWS % 5 % 3, np.random.default_rng(0).normal(size=(60, features))
    x[:, :2] += 2 * np.eye(3)[classes, :2]
    return x, classes, np.eye(3, dtype=bool)[classes]


@pytest.mark.parametrize(("features", "balanced"), [(5, False), (200, True)])
def test_a_fit_is_scikit_learns_even_with_more_features_than_rows(features, balanced):
    x, classes, labels = three_classes(features)
    model = logistic.Problem(x, labels, False, balanced).fit(ROWS[:40], logistic.Setting(np.ones(features), 0.1))
    baseline = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced" if balanced else None))
    expected = baseline.fit(x[:40], classes[:40]).predict_proba(x[40:])
    np.testing.assert_allclose(
        probabilities((x[40:] - model.mean) @ model.kernel + model.bias, False), expected, atol=2e-3
    )


def test_the_search_drops_a_modality_of_noise():
    x, _, labels = three_classes(80)
    modality = (np.arange(80) >= 2).astype(int)
    setting = logistic.Problem(x, labels, False, False).search(ROWS, ROWS, modality, np.ones(80, bool), [0])
    np.testing.assert_array_equal(setting.feature_weights, modality == 0)


def test_inner_folds_of_people_do_not_reward_recognising_a_person():
    random, people = np.random.default_rng(0), ROWS // 4
    x, labels = random.normal(size=(15, 30))[people], np.eye(3, dtype=bool)[people % 3]
    problem, rest = logistic.Problem(x, labels, False, False), (np.zeros(30, int), np.ones(30, bool), [0])
    assert problem.search(ROWS, people, *rest).inverse_penalty < 0.1 < problem.search(ROWS, ROWS, *rest).inverse_penalty
