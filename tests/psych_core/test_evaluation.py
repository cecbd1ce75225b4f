import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks import studies
from mtsp_jax import Config
from psych_core import InputError
from psych_core.data.scales.scale import scale_from_json
from psych_core.data.splits import SPLITS, Fold, make_folds
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.class_sets import class_sets, least_probabilities
from psych_core.evaluation.comparison import paired_difference
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.outcome import PredictionRule
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from tests.support import PHQ8


def rows_of(errors, name, ids=None, seed=0):
    ids = np.array([f"{row:03}" for row in (range(len(errors)) if ids is None else ids)])
    predictions = Predictions(ids, ("total",), np.zeros((len(ids), 1)), errors[:, None])
    return predictions.long().assign(variant=name, seed=seed, fold=0, split="test")


def results_of(rows, people):
    ids = [f"{row:03}" for row in range(len(people))]
    return Results(pd.concat(rows), pd.DataFrame({"id": ids, "person": people}), ScaleOutcome(PHQ8))


def test_intervals_match_scipy_and_resample_people():
    errors = np.random.default_rng(0).exponential(size=40)
    level = 1 - 2 * scipy.stats.norm.cdf(scipy.stats.t.ppf(0.025, 39) * (40 / 39) ** 0.5)  # Hesterberg's expansion.
    expected = scipy.stats.bootstrap(
        (errors,), np.mean, n_resamples=2000, confidence_level=level, method="percentile", rng=0
    )
    for copies in (1, 3):
        results = results_of([rows_of(errors.repeat(copies), "a")], np.arange(40).repeat(copies))
        np.testing.assert_allclose(results.summary("a")["total_mae"]["interval"], expected.confidence_interval)


@pytest.mark.parametrize("design", ["noise", "four_classes"])
def test_intervals_of_cross_validated_studies_hold_the_truth(design):
    """`benchmarks.coverage` runs 500 studies. Of 25, an interval that covers 95% misses five once in 140 tries."""
    assert min(studies.coverage(design, range(25), people=40).values()) > 0.8


def test_the_best_of_twenty_variants_on_noise_is_no_better_than_the_constant():
    gains = studies.gains_on_noise(range(8), people=40).mean()
    assert gains["called better"] == 0
    assert gains["headline"] < min(0, gains["best on all dev rows"])


def test_pairing_finds_a_small_steady_gain_and_not_noise():
    errors = np.random.default_rng(0).exponential(size=50)
    rows = rows_of(errors, "a"), rows_of(errors + 0.01, "steady"), rows_of(errors[::-1], "noise")
    assert paired_difference(results_of(rows, np.arange(50)), "a", "steady").verdict(False) == "better"
    assert paired_difference(results_of(rows, np.arange(50)), "a", "noise").verdict(False) == "within noise"


def test_the_same_predictions_under_other_splits_do_not_differ():
    random = np.random.default_rng(0)
    errors, rows = random.exponential(size=30), []
    for name in ("ours", "theirs"):
        for seed in range(3):
            tested = random.choice(30, 12, replace=False)
            rows.append(rows_of(errors[tested], name, tested, seed))
    difference = paired_difference(results_of(rows, np.arange(30)), "ours", "theirs")
    assert difference.people == len(set(pd.concat(rows[:3]).id) & set(pd.concat(rows[3:]).id))
    assert difference[1:] == pytest.approx((0, 0, 0), abs=1e-12)


def test_conformal_threshold_is_the_right_order_statistic_of_people():
    ids = np.arange(38)
    conformal, in_pairs = Conformal(0.9, pd.Series(ids)), Conformal(0.9, pd.Series(ids // 2))
    for count, expected in ((19, 18), (9, 9), (8, np.inf)):
        assert conformal.threshold(np.arange(1.0, count + 1), ids[:count]) == expected
        assert in_pairs.threshold(np.arange(1.0, count + 1).repeat(2), ids[: 2 * count]) == expected
    with pytest.raises(InputError, match="too few people"):
        in_pairs.check([Fold(0, 0, np.arange(9), calibration=np.arange(16))])


def test_intervals_and_sets_cover_for_the_mean_of_models_that_predict_gives():
    outcome = ScaleOutcome(scale_from_json({"items": [{"name": "a", "min": -50, "max": 50}]}))
    conformal, covered = Conformal(0.8, pd.Series(range(80))), []
    for study in range(100):
        random = np.random.default_rng(study)
        x = random.normal(size=(580, 4))
        y = x[:, :2].sum(1) + random.normal(size=580)
        scores, classes = np.c_[y, y], np.eye(2)[(y > 0) * 1]
        runs = []
        for _ in range(3):
            train, calibration = np.split(random.permutation(80), [45])
            score = LinearRegression().fit(x[train], scores[train]).predict(x)
            chance = LogisticRegression().fit(x[train], y[train] > 0).predict_proba(x)
            both = (scores, score), (classes, chance)
            runs.append(
                [Predictions(calibration, ("a", "b"), *(array[calibration] for array in pair)) for pair in both]
            )
            runs[-1] += [score[80:], chance[80:]]
        on_scores, on_classes, by_model, chances = zip(*runs, strict=True)
        table = outcome.columns(np.array(by_model), PredictionRule({}, 0.8, outcome.margins(on_scores, conformal)))
        thresholds = [least_probabilities([run], conformal).tolist() for run in on_classes]
        sets = class_sets(np.array(chances), PredictionRule({}, 0.8, margins_by_run=thresholds))
        covered.append(
            [pd.Series(y[80:]).between(table.total_low, table.total_high).mean(), sets[classes[80:] == 1].mean()]
        )
    assert all(0.8 <= share <= 0.88 for share in np.mean(covered, 0))


def test_each_folds_class_set_comes_from_its_own_threshold():
    by_model = np.array([[[0.3, 0.7]], [[0.3, 0.7]], [[0.3, 0.7]]])
    served = PredictionRule({}, 0.9, margins=[0.27, 0.47], margins_by_run=[[0.0, 0.8], [0.4, 0.3], [0.4, 0.3]])
    assert class_sets(by_model, served).tolist() == [[False, True]]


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
