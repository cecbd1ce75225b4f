import numpy as np
import pytest

from mtsp_jax.estimators.calibration import Sample, calibrate, error_by_people
from tests.support import PHQ8


def invented(random, rate, count):
    """`rate` makes ratings from the scores."""
    scores = (random.normal(1.4, 0.7, (count, 1)) + random.normal(0, 0.7, (count, 8))).round().clip(0, 3)
    return Sample(rate(random, scores).clip(0, 3), scores, scores.sum(1), np.arange(count))


def unbiased(random, scores):
    return scores + random.normal(0, 0.5, scores.shape)


def mostly_exact(random, scores):
    return scores + random.choice([-1, 0, 1], scores.shape, p=[0.15, 0.7, 0.15])


def low(random, scores):
    return unbiased(random, scores) - 0.6


def noise(random, scores):
    return random.uniform(0, 3, scores.shape)


def errors(rate, labelled, totals_only=False):
    """Of the total and of the items, for the calibrated ratings, the ratings and the mean, over 30 corpora."""
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        train, test = invented(random, rate, labelled), invented(random, rate, 300)
        seen = train._replace(scores=train.scores * np.nan) if totals_only else train
        calibrated = calibrate(seen, PHQ8)[0](test.ratings, PHQ8)
        found.append([test.errors(one) for one in (calibrated, test.ratings, 0 * calibrated + train.scores.mean(0))])
    return np.mean(found, 0)


@pytest.mark.parametrize("rate", [unbiased, mostly_exact])
def test_calibrating_unbiased_ratings_costs_under_a_hundredth(rate):
    calibrated, as_they_are, _ = errors(rate, 80)
    assert (calibrated < 1.01 * as_they_are).all()


@pytest.mark.parametrize("labelled", [40, 80])
def test_ratings_that_are_noise_end_near_the_mean(labelled):
    calibrated, _, mean = errors(noise, labelled)
    assert (calibrated < 1.05 * mean).all()


@pytest.mark.parametrize("totals_only", [False, True])
def test_five_people_take_off_most_of_a_habit_of_rating_low(totals_only):
    calibrated, as_they_are, _ = errors(low, 5, totals_only)
    assert calibrated[0] < 0.5 * as_they_are[0]


def test_a_constant_bias_is_found_and_a_person_is_scored_without_their_own_labels():
    sample = invented(np.random.default_rng(0), lambda _, scores: scores, 40)
    shifted = sample._replace(ratings=sample.ratings - 0.5, people=sample.people // 2)
    calibration, _ = calibrate(shifted, PHQ8)
    np.testing.assert_allclose([calibration.slope, *calibration.offsets], [1, *[0.5] * 8], atol=1e-6)
    shifted.scores[:2] += 0.19
    _, left_out = calibrate(shifted._replace(totals=shifted.scores.sum(1)), PHQ8)
    np.testing.assert_allclose(left_out[:2], sample.ratings[:2], atol=1e-4)
    np.testing.assert_allclose(left_out[2:], (sample.ratings[2:] + 0.01).clip(0, 3), atol=1e-4)


def test_a_better_model_is_blended_in_and_a_useless_one_is_not():
    random = np.random.default_rng(0)
    sample = invented(random, lambda random, scores: scores + random.normal(0, 1, scores.shape), 80)
    assert calibrate(sample, PHQ8, sample.scores + random.normal(0, 0.1, (80, 8)))[0].share > 0.7
    assert calibrate(sample, PHQ8, noise(random, sample.scores))[0].share < 0.05


def test_the_error_falls_with_the_labelled_people():
    sample = invented(np.random.default_rng(0), low, 30)
    people, error = error_by_people(sample, PHQ8, np.random.default_rng(0)).T
    assert people.tolist() == [0, 5, 10, 20]
    assert error[0] == pytest.approx(np.abs(sample.ratings.sum(1) - sample.totals).mean())
    assert error[0] > 2 * error[-1]
