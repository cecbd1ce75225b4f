import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from psych_core import InputError
from psych_core.data.visits import visit_order
from psych_core.evaluation import statistics
from psych_core.evaluation.estimates import Sample
from psych_core.evaluation.results import Predictions

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(0, 6, 60).astype(float)
PREDICTED = (0.6 * TRUTH + RANDOM.normal(1.5, 1, 60)).round(1)
COUNTS = RANDOM.integers(0, 3, (1, 60))  # A resample: the libraries get each row that many times.
X, Y = TRUTH.repeat(COUNTS[0]), PREDICTED.repeat(COUNTS[0])
WEIGHTS = COUNTS.astype(float)


def icc_by_anova(table):
    """Shrout and Fleiss (1979), for any number of judges."""
    n, k = table.shape
    rows, columns = k * table.mean(1).var(ddof=1), n * table.mean(0).var(ddof=1)
    error = (table.size * table.var() - (n - 1) * rows - (k - 1) * columns) / ((n - 1) * (k - 1))
    return (rows - error) / (rows + (k - 1) * error + k * (columns - error) / n)


def test_agreement():
    published = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert icc_by_anova(published) == pytest.approx(0.29, abs=0.005)
    found, line = statistics.agreement(TRUTH, PREDICTED, WEIGHTS), scipy.stats.linregress(Y, X)
    expected = {
        "ICC(2,1)": icc_by_anova(np.c_[X, Y]),
        "concordance": 1 - np.mean((X - Y) ** 2) / np.mean((X[:, None] - Y[None]) ** 2),  # Lin's definition.
        "Pearson r": line.rvalue,
        "calibration slope": line.slope,
        "calibration intercept": line.intercept,
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_limits_of_agreement_on_bland_and_altmans_peak_flows():
    """The Lancet, 1986: a mean difference of -2.1 l/min with an SD of 38.8."""
    large = np.array([494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427.0])
    mini = np.array([512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451.0])
    found = statistics.agreement(mini, large, np.ones((1, 17)))
    names = "bias", "lower limit of agreement", "upper limit of agreement"
    np.testing.assert_allclose([found[name][0] for name in names], -2.1 + 1.96 * 38.8 * np.array([0, -1, 1]), atol=0.1)


def test_kappa_screening_and_calibration_are_scikit_learns():
    kappa = metrics.cohen_kappa_score(X, Y.round(), labels=range(-2, 10), weights="quadratic")
    assert statistics.weighted_kappa(TRUTH, PREDICTED.round(), WEIGHTS)[0] == pytest.approx(kappa)
    assert statistics.auc(TRUTH > 2, PREDICTED, WEIGHTS)[0] == pytest.approx(metrics.roc_auc_score(X > 2, Y))
    (npv, ppv), (specificity, sensitivity), *_ = metrics.precision_recall_fscore_support(X > 2, Y > 3)
    found = statistics.screening(TRUTH > 2, PREDICTED > 3, WEIGHTS)
    np.testing.assert_allclose(np.ravel([*found.values()]), [sensitivity, specificity, ppv, npv])
    model = LogisticRegression(C=1e9, tol=1e-10).fit(Y[:, None] - 3, X > 2)
    found = statistics.logistic_calibration(TRUTH > 2, scipy.special.expit(PREDICTED - 3), WEIGHTS)
    np.testing.assert_allclose(np.ravel([*found.values()]), [model.coef_[0, 0], model.intercept_[0]], atol=1e-4)


def test_net_benefit_on_vickers_and_elkins_example():
    """Medical Decision Making, 2006: 65 true and 225 false positives among 902 men give 0.0443 at 10%."""
    ill, flagged = np.repeat([[True, False, True, False], [True, True, False, False]], [65, 225, 22, 590], 1)
    assert statistics.net_benefit(ill, flagged, 0.1) == pytest.approx(0.0443, abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 2, 20])
def test_a_constant_or_tiny_input_is_not_defined(rows):
    def statistic(own, weights):
        truth, predicted = own.truth[:, 0], own.prediction[:, 0]
        return statistics.agreement(truth, predicted, weights) | {
            "kappa": statistics.weighted_kappa(truth, predicted, weights),
            "AUC": statistics.auc(truth > 1, predicted, weights),
            "sensitivity": statistics.screening(truth > 1, predicted > 1, weights)["sensitivity"],
            "Cox": statistics.logistic_calibration(truth > 1, predicted, weights)["calibration slope"],
        }

    ids, same = np.arange(rows).astype(str), np.full((rows, 1), 0.3)
    found = Sample([Predictions(ids, ("t",), same, same)], pd.Series(ids, ids)).estimates(statistic)
    defined = {name for name, estimate in found.items() if str(estimate) != "not defined"}
    assert defined == ({"bias", "lower limit of agreement", "upper limit of agreement"} if rows > 2 else set())


def test_a_share_of_all_or_none_gets_the_exact_interval():
    def statistic(own, weights):
        return statistics.screening(own.truth[:, 0] > 0, own.prediction[:, 0] > 0, weights)

    ids, ill = np.arange(20).astype(str), (np.arange(20.0) < 6)[:, None] * 1.0
    found = Sample([Predictions(ids, ("t",), ill, 1 + 0 * ill)], pd.Series(ids, ids)).estimates(statistic)
    assert found["sensitivity"][1:] == pytest.approx(tuple(scipy.stats.binomtest(6, 6).proportion_ci()))
    assert found["specificity"][1:] == pytest.approx(tuple(scipy.stats.binomtest(0, 14).proportion_ci()))


def test_separation_has_no_calibration_slope():
    found = statistics.logistic_calibration(PREDICTED > 3, scipy.special.expit(PREDICTED - 3.05), np.ones((1, 60)))
    assert np.isnan(found["calibration slope"][0])


@pytest.mark.parametrize(
    "cells",
    [
        ("10", "2", "1"), ("Week 12", "week 4", "Baseline"), ("V3", "v2", "V1"), ("C", "b", "A"),
        ("follow-up", "Post", "PRE"), ("2024-03-01", "2024-2-5", "2023-12-31 00:00:00"),
        ("01.03.2024", "13.02.2024", "31.12.2023"), ("3/1/24", "2/13/24", "12/31/23"),
        ("1 March 2024", "5-Feb-24", "Dec 31, 2023"), ("2024年3月1日", "2024/2/5", "2023.12.31"),
    ],
)  # fmt: skip
def test_visits_as_people_write_them(cells):
    assert visit_order([*cells, ""], "pppq", "abcd") == ["3", "2", "1", ""]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("01/02/2024", "02/01/2024"), "whether day or month"),
        (("week 6", "month 3"), "several units"),
        (("1", "1.0"), "b: .* that visit twice"),
        (("2024-01-01", "later"), "b: .* every one as a date"),
    ],
)
def test_visits_in_doubt_name_the_cause(cells, cause):
    with pytest.raises(InputError, match=cause):
        visit_order(cells, "pp", "ab")
