import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from mtsp_jax import Config
from psych_core import InputError
from psych_core.data.splits import SPLITS, Fold, make_folds
from psych_core.evaluation import bootstrap, conformal
from psych_core.evaluation.comparison import paired_difference
from psych_core.evaluation.results import Predictions, Results
from psych_core.scales.metrics import ItemScorer


def results_of(errors, people):
    ids, truth = np.array([f"{row:03}" for row in range(len(people))]), np.zeros((len(people), 1))
    rows = [
        Predictions(ids, ("total",), truth, own[:, None]).long().assign(variant=name) for name, own in errors.items()
    ]
    table = pd.concat(rows).assign(seed=0, fold=0, split="test")
    return Results(table, pd.DataFrame({"id": ids, "person": people}), ItemScorer())


def test_intervals_match_scipy_and_resample_people():
    errors = np.random.default_rng(0).exponential(size=40)
    expected = scipy.stats.bootstrap((errors,), np.mean, n_resamples=2000, batch=250, method="percentile", rng=0)
    for copies in (1, 3):
        results = results_of({"a": errors.repeat(copies)}, np.arange(40).repeat(copies))
        found = results.tally("a", "test").summary()["total_mae"]["interval"]
        np.testing.assert_allclose(found, expected.confidence_interval)


def test_intervals_cover_the_truth_about_95_times_in_100():
    samples = np.abs(np.random.default_rng(0).normal(size=(1000, 100)))
    low, high = bootstrap.interval(lambda weights: samples @ weights.T / 100, 100)
    assert 0.93 <= np.mean((low <= (2 / np.pi) ** 0.5) & (high >= (2 / np.pi) ** 0.5)) <= 0.97


def test_pairing_finds_a_small_steady_gain_and_not_noise():
    errors = np.random.default_rng(0).exponential(size=50)
    results = results_of({"a": errors, "steady": errors + 0.01, "noise": errors[::-1]}, np.arange(50))
    assert paired_difference(results, "a", "steady", "total_mae").verdict(False) == "better"
    assert paired_difference(results, "a", "noise", "total_mae").verdict(False) == "within noise"


def test_conformal_threshold_is_the_right_order_statistic():
    assert conformal.threshold(np.arange(1.0, 20), 0.9) == 18
    assert conformal.threshold(np.arange(1.0, 10), 0.9) == 9
    assert conformal.threshold(np.arange(1.0, 9), 0.9) == np.inf
    with pytest.raises(InputError, match="too few people"):
        conformal.check_calibration_size([Fold(0, 0, np.arange(9), calibration=np.arange(8))], 0.9)


@given(st.lists(st.integers(1, 3), min_size=12, max_size=30), st.sampled_from([0, 2, 5]), st.integers(0, 9))
def test_no_person_is_on_two_sides(rows_of_person, folds, seed):
    person = np.repeat([f"p{n}" for n in range(len(rows_of_person))], rows_of_person)
    examples = pd.DataFrame({"person": person, "stratum": "", "labelled": True, "split": ""})
    found = make_folds(examples, Config().replace({"folds": folds, "seeds": seed, "uncertainty.level": 0.5}))
    for fold in found:
        sides = [set(person[getattr(fold, split)]) for split in SPLITS]
        assert all(sides)
        assert sum(map(len, sides)) == len(rows_of_person)
    assert not folds or sorted(np.concatenate([fold.test for fold in found])) == list(range(len(person)))
