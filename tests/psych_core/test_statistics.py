"""Every statistic of the reports against a library or a value worked out by hand, on small random studies."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pingouin
import pytest
import scipy.special
import scipy.stats
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from psych_core.estimators.predictions import Predictions
from psych_core.estimators.scored import as_predictions
from psych_core.evaluation import class_validity as class_validity
from psych_core.evaluation import scale_validity as validity
from psych_core.evaluation import statistics
from psych_core.evaluation.class_outcome import ClassOutcome
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Estimate
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.report import classes, curves, scales
from psych_core.report import scale_tables as scale_tables
from psych_core.report.page import Table
from tests.support import PHQ8

pytestmark = pytest.mark.usefixtures("cheap_reports")
CLASSES = ("a", "b", "c", "d")
few = settings(max_examples=8)


def results_of(runs, examples, outcome):
    """`runs` has the predictions by seed, fold and split."""
    rows = [rows.long().assign(variant="m", seed=run[0], fold=run[1], split=run[2]) for run, rows in runs.items()]
    return Results(pd.concat(rows), examples, outcome)


def examples_of(person, visit=None):
    table = pd.DataFrame({"id": np.arange(len(person)).astype(str), "person": person, "length": 1.0})
    return table if visit is None else table.assign(visit_order=np.array(visit).astype(str))


def shown(elements, name):
    """The values of a table of the report, by row and column."""
    frame = next(element.frame for element in elements if isinstance(element, Table) and element.name == name)
    return frame.set_index(frame.columns[0]).map(lambda cell: cell.value if isinstance(cell, Estimate) else cell)


def assert_same(found, by_seed):
    expected = pd.DataFrame(by_seed, dtype=float).mean()
    assert sorted(found.keys()) == sorted(expected.index)
    np.testing.assert_allclose([found[name] for name in expected.index], expected, atol=2e-5, err_msg=str(expected))


class Study(NamedTuple):
    results: Results
    seeds: list  # For each seed: the predictions of all rows, and each row's fold.


def random_study(number, predict, outcome):
    """24 people with one to three visits, in three folds and two seeds."""
    random = np.random.default_rng(number)
    visits = random.integers(1, 4, 24)
    examples = examples_of(np.arange(24).repeat(visits), np.concatenate([1 + np.arange(count) for count in visits]))
    runs, seeds = {}, []
    for seed, predictions in enumerate(predict(random, examples.id.to_numpy(object))):
        fold = random.permutation(24)[examples.person] % 3
        seeds.append((predictions, fold))
        for index in range(3):
            runs[seed, index, "test"] = predictions.rows(fold == index)
            runs[seed, index, "calibration"] = predictions.rows(fold == (index + 1) % 3)
    return Study(results_of(runs, examples, outcome), seeds)


def scale_study(number):
    """Scores have ties, and a tenth of the items are blank."""

    def predict(random, ids):
        scores = random.binomial(3, random.uniform(0.1, 0.8, (len(ids), 1)), (len(ids), 8)).astype(float)
        seen = np.where(random.random(scores.shape) < 0.1, np.nan, scores)
        for _ in range(2):
            predicted = (4 * (0.5 * scores + random.normal(0.6, 0.6, scores.shape))).round().clip(0, 12) / 4
            yield as_predictions(ids, seen, np.nansum(seen, 1), predicted, PHQ8)

    return random_study(number, predict, ScaleOutcome(PHQ8))


def class_study(number):
    """Nobody has the class d, although it is sometimes predicted."""

    def predict(random, ids):
        truth = np.eye(4)[random.integers(0, 3, len(ids))]
        for _ in range(2):
            logits = (truth + random.normal(size=truth.shape)).round(1)
            yield Predictions(ids, CLASSES, truth, scipy.special.softmax(logits, 1))

    return random_study(number, predict, ClassOutcome(CLASSES))


def whole_totals(predictions, fold):
    """A PHQ-8 with at most two blanks counts as eight times the mean of its answers."""
    kept = np.isnan(predictions.truth[:, :8]).sum(1) <= 2
    return 8 * np.nanmean(predictions.truth[kept, :8], 1), predictions.prediction[kept, :8].sum(1), fold[kept]


def icc(truth, predicted):
    wide = pd.DataFrame({"truth": truth, "model": predicted}).rename_axis("row").reset_index()
    return pingouin.intraclass_corr(wide.melt("row"), "row", "variable", "value").ICC[1]


def concordance(truth, predicted):
    return 1 - np.mean((truth - predicted) ** 2) / np.mean((truth[:, None] - predicted) ** 2)  # Lin's definition.


def two_by_two(ill, flagged):
    found = metrics.precision_recall_fscore_support(ill, flagged, labels=[False, True], zero_division=np.nan)
    return dict(zip(("NPV", "PPV", "specificity", "sensitivity"), np.ravel(found[:2]), strict=True))


def auc_within(ill, score, fold):
    mixed = [rows for rows in (fold == index for index in range(3)) if 0 < ill[rows].sum() < rows.sum()]
    areas = [metrics.roc_auc_score(ill[rows], score[rows]) for rows in mixed]
    return np.average(areas, weights=[ill[rows].sum() * (~ill[rows]).sum() for rows in mixed]) if mixed else np.nan


@few
@given(st.integers(0, 10**6))
def test_a_scales_metrics(number):
    study, by_seed = scale_study(number), []
    for predictions, fold in study.seeds:
        known = np.isfinite(predictions.truth[:, :8])
        items = predictions.truth[:, :8][known], predictions.prediction[:, :8][known]
        totals = np.nansum(predictions.truth[:, :8], 1), (predictions.prediction[:, :8] * known).sum(1)
        expected = {"total_concordance": concordance(*whole_totals(predictions, fold)[:2])}
        for name, pair in (("total", totals), ("item", items)):
            expected[f"{name}_mae"] = metrics.mean_absolute_error(*pair)
            expected[f"{name}_rmse"] = metrics.root_mean_squared_error(*pair)
        expected["item_accuracy"] = metrics.accuracy_score(items[0], np.floor(items[1] + 0.5))
        errors = np.nanmean(np.abs(predictions.truth - predictions.prediction), 0)
        by_seed.append(expected | {f"mae/{name}": errors[k] for k, name in enumerate(PHQ8.names)})
    summary = study.results.summary("m")
    assert_same({name: entry["mean"] for name, entry in summary.items()}, by_seed)
    assert summary["total_mae"]["sd"] == pytest.approx(np.std([seed["total_mae"] for seed in by_seed], ddof=1))


@few
@given(st.integers(0, 10**6))
def test_a_scales_agreement_kappas_and_screening(number):
    study, agreement, kappas, screening = scale_study(number), [], [], []
    for predictions, every_fold in study.seeds:
        truth, predicted, fold = whole_totals(predictions, every_fold)
        folds = pd.get_dummies(fold, dtype=float).add_prefix("fold").assign(truth=truth, predicted=predicted)
        bias, deviation = np.mean(predicted - truth), np.std(predicted - truth, ddof=1)
        agreement.append({
            "ICC(2,1)": icc(truth, predicted), "concordance": concordance(truth, predicted), "bias": bias,
            "lower limit of agreement": bias - 1.96 * deviation, "upper limit of agreement": bias + 1.96 * deviation,
            "Pearson r": pingouin.partial_corr(folds, "truth", "predicted", ["fold1", "fold2"]).r.iloc[0],
            "calibration slope": sm.OLS(truth, folds.drop(columns="truth")).fit().params["predicted"],
            "calibration intercept": sm.GLM(truth, np.ones(len(truth)), offset=predicted).fit().params[0],
        })  # fmt: skip
        pairs = {"severity bands": [np.digitize(np.floor(side + 0.5), [5, 10, 15, 20]) for side in (truth, predicted)]}
        for k, name in enumerate(PHQ8.names):
            known = np.isfinite(predictions.truth[:, k])
            pairs[name] = [predictions.truth[known, k], np.floor(predictions.prediction[known, k] + 0.5)]
        kappas.append(
            {
                name: metrics.cohen_kappa_score(*pair, labels=range(5), weights="quadratic")
                for name, pair in pairs.items()
            }
        )
        ill = truth >= 9.5
        screening.append(two_by_two(ill, predicted >= 9.5) | {"AUC": auc_within(ill, predicted, fold)})
        assert np.trapezoid(*curves.mean_roc(ill, predicted, fold)[::-1]) == pytest.approx(
            screening[-1]["AUC"], abs=0.01
        )
    elements = list(scales.agreement(study.results, PHQ8).elements)
    assert_same(shown(elements, "agreement").value, agreement)
    assert_same(shown(elements, "kappa")["weighted kappa"], kappas)
    assert_same(shown(scales.screening(study.results, PHQ8).elements, "screening").loc["m"], screening)


@few
@given(st.integers(0, 10**6))
def test_a_scales_change_response_and_coverage(number):
    study, changes, coverages = scale_study(number), [], []
    examples = study.results.examples
    for predictions, fold in study.seeds:
        pairs = []
        for _, rows in examples.reset_index().groupby("person"):
            for later in rows.index[1:]:
                both = [rows.index[0], later]
                common = np.isfinite(predictions.truth[both, :8]).all(0)
                sums = [side[both, :8][:, common].sum(1) for side in (predictions.truth, predictions.prediction)]
                pairs.append((*sums[0], *sums[1], later == rows.index[-1]))
        true_before, true_after, before, after, is_last = np.array(pairs).T
        truth, predicted = true_after - true_before, after - before
        responds, is_predicted = (
            ((b <= a / 2) & (a > 0))[is_last == 1] for a, b in ((true_before, true_after), (before, after))
        )
        changes.append({
            "true change": truth.mean(), "predicted change": predicted.mean(),
            "MAE of the change": np.abs(truth - predicted).mean(), "MAE of predicting no change": np.abs(truth).mean(),
            "ICC(2,1) of the change": icc(truth, predicted),
            "Pearson r of the change": scipy.stats.pearsonr(truth, predicted).statistic,
            "share that respond": responds.mean(), "share predicted to respond": is_predicted.mean(),
        } | {f"{name} for response": share for name, share in two_by_two(responds, is_predicted).items()})  # fmt: skip

        errors, half = np.abs(predictions.truth - predictions.prediction), np.empty(predictions.truth.shape)
        for index, k in np.ndindex(3, 9):
            known = np.sort(pd.Series(errors[fold == (index + 1) % 3, k]).dropna())
            half[fold == index, k] = known[int(np.ceil(0.5 * (len(known) + 1))) - 1]
        holds = np.where(np.isnan(errors), np.nan, errors <= half)
        widths = np.minimum(predictions.prediction + half, [3] * 8 + [24]) - np.maximum(
            predictions.prediction - half, 0
        )
        coverages.append({
            "item coverage": np.nanmean(holds[:, :8]), "item width": widths[:, :8].mean(),
            "total coverage": holds[:, 8].mean(), "total width": widths[:, 8].mean(),
        })  # fmt: skip
    assert_same(shown(scales.change(study.results, PHQ8).elements, "change").value, changes)
    by_example = Conformal(0.5, examples.index.to_series())
    assert_same(validity.interval_coverage(study.results, "m", PHQ8, by_example), coverages)


@few
@given(st.integers(0, 10**6))
def test_the_metrics_of_classes(number):
    study, by_seed = class_study(number), []
    for predictions, _ in study.seeds:
        truth, chosen = predictions.truth.argmax(1), predictions.prediction.argmax(1)
        expected = {"accuracy": metrics.accuracy_score(truth, chosen)}
        for average in ("macro", "weighted"):
            found = metrics.precision_recall_fscore_support(
                truth, chosen, labels=[0, 1, 2], average=average, zero_division=0
            )
            expected |= dict(zip((f"{average}_{name}" for name in ("precision", "recall", "f1")), found, strict=False))
        recalls = metrics.recall_score(truth, chosen, labels=range(4), average=None, zero_division=np.nan)
        expected |= {f"recall/{name}": recalls[k] for k, name in enumerate(CLASSES)}
        confusion = np.ndenumerate(metrics.confusion_matrix(truth, chosen, labels=range(4)))
        by_seed.append(expected | {f"confusion/{CLASSES[i]}/{CLASSES[j]}": count for (i, j), count in confusion})
    assert_same({name: entry["mean"] for name, entry in study.results.summary("m").items()}, by_seed)


@few
@given(st.integers(0, 10**6))
def test_a_classs_screening_calibration_change_and_sets(number):
    study, screening, calibration, changes, coverages = class_study(number), [], [], [], []
    examples = study.results.examples.reset_index()
    for predictions, fold in study.seeds:
        ill, chance, chosen = (
            predictions.truth[:, 0] == 1,
            predictions.prediction[:, 0],
            predictions.prediction.argmax(1),
        )
        screening.append(two_by_two(ill, chosen == 0) | {"AUC": auc_within(ill, chance, fold)})
        log_odds = pd.Series(scipy.special.logit(chance))
        centred = log_odds - log_odds.groupby(fold).transform("mean")
        calibration.append({
            "calibration slope": sm.Logit(ill, sm.add_constant(centred.to_numpy())).fit(disp=0).params[1],
            "calibration intercept": sm.Logit(ill, np.ones(len(ill)), offset=log_odds.to_numpy()).fit(disp=0).params[0],
            "Brier score": metrics.brier_score_loss(ill, chance),
        })  # fmt: skip
        values = pd.DataFrame({"truth": ill * 1.0, "chance": chance})
        moved = (values - values.groupby(examples.person).transform("first"))[examples.visit_order != "1"]
        means = moved.groupby("truth").chance.mean().reindex([-1, 0, 1])
        changes.append(
            dict(zip(("label lost", "label the same", "label gained"), means, strict=True))
            | {"Pearson r": moved.truth.corr(moved.chance)}
        )

        least = np.zeros(predictions.truth.shape)
        for index, k in np.ndindex(3, 4):
            known = -np.sort(-predictions.prediction[(fold == (index + 1) % 3) & (predictions.truth[:, k] == 1), k])
            least[fold == index, k] = np.append(known, 0)[int(np.ceil(0.5 * (len(known) + 1))) - 1]
        sets, truth = predictions.prediction >= least, predictions.truth.argmax(1)
        holds = pd.Series(sets[predictions.truth == 1])
        gaps = pd.Series((chosen == truth) - predictions.prediction.max(1))
        error = gaps.groupby((predictions.prediction.max(1) * 10).astype(int)).sum().abs().sum() / len(gaps)
        by_class = {f"coverage {name}": holds[truth == k].mean() for k, name in enumerate(CLASSES)}
        coverages.append(
            by_class | {"coverage": holds.mean(), "set size": sets.sum(1).mean(), "calibration error": error}
        )
    elements = list(classes.screening(study.results).elements)
    assert_same(shown(elements, "screening").loc["a"], screening)
    assert_same(shown(elements, "calibration").loc["a"], calibration)
    assert_same(shown(classes.change(study.results).elements, "change").loc["a"], changes)
    by_example = Conformal(0.5, study.results.examples.index.to_series())
    assert_same(class_validity.set_coverage(study.results, "m", by_example)[0], coverages)


def test_a_resample_counts_each_row_as_often_as_it_was_drawn():
    random = np.random.default_rng(0)
    truth, fold, counts = random.integers(0, 6, 60) * 1.0, random.integers(0, 3, 60), random.integers(0, 3, 60)
    predicted = (0.6 * truth + random.normal(1.5, 1, 60)).round(1)

    def every(truth, predicted, fold, weights):
        logistic = statistics.logistic_calibration(truth > 2, scipy.special.expit(predicted - 3), fold, weights)
        found = statistics.agreement(truth, predicted, weights) | statistics.association(
            truth, predicted, fold, weights
        )
        return [*found.values(), *logistic.values(), statistics.auc(truth > 2, predicted, fold, weights)]

    repeated = (values.repeat(counts) for values in (truth, predicted, fold))
    np.testing.assert_allclose(
        every(truth, predicted, fold, counts[None] * 1.0), every(*repeated, np.ones((1, counts.sum())))
    )


def test_limits_of_agreement_on_bland_and_altmans_peak_flows():
    """The Lancet, 1986: a mean difference of -2.1 l/min with an SD of 38.8."""
    large = np.array([494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427.0])
    mini = np.array([512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451.0])
    found = statistics.agreement(mini, large, np.ones((1, 17)))
    names = "bias", "lower limit of agreement", "upper limit of agreement"
    np.testing.assert_allclose([found[name][0] for name in names], -2.1 + 1.96 * 38.8 * np.array([0, -1, 1]), atol=0.1)


def test_net_benefit_on_vickers_and_elkins_example():
    """Medical Decision Making, 2006: 65 true and 225 false positives among 902 men give 0.0443 at 10%."""
    ill, flagged = np.repeat([[True, False, True, False], [True, True, False, False]], [65, 225, 22, 590], 1)
    assert statistics.net_benefit(ill, flagged, 0.1) == pytest.approx(0.0443, abs=1e-4)


def scale_results(scores, predicted, person=None, visit=None, fold=0):
    examples = examples_of(np.arange(len(scores)) if person is None else person, visit)
    predictions = as_predictions(examples.id.to_numpy(object), scores, np.nansum(scores, 1), predicted, PHQ8)
    folds = np.broadcast_to(fold, len(scores))
    runs = {(0, index, "test"): predictions.rows(folds == index) for index in set(folds.tolist())}
    return results_of(runs, examples, ScaleOutcome(PHQ8))


def class_results(truth, chosen, names=("a", "b")):
    examples, one_hot = examples_of(np.arange(len(truth))), np.eye(len(names))
    predictions = Predictions(examples.id.to_numpy(object), names, one_hot[truth], one_hot[chosen])
    return results_of({(0, 0, "test"): predictions}, examples, ClassOutcome(names))


def test_a_constant_has_an_auc_of_a_half_and_no_slope_whatever_the_folds_and_blanks():
    random = np.random.default_rng(0)
    scores, fold = random.binomial(3, random.random((40, 1)), (40, 8)) * 1.0, np.arange(40) % 5
    means = np.array([scores[fold != index].mean(0) for index in fold]).round(6)
    scores[::3, 6:], scores[1, 2:] = np.nan, np.nan
    results = scale_results(scores, means, fold=fold)
    assert shown(scales.screening(results, PHQ8).elements, "screening").AUC["m"] == 0.5
    elements = list(scales.agreement(results, PHQ8).elements)
    assert shown(elements, "agreement").value[["Pearson r", "calibration slope"]].isna().all()
    assert "done for 14 examples. 1 examples have fewer items" in elements[0]


def test_the_calibration_intercept_holds_the_slope_at_1():
    found = statistics.agreement(np.array([4.0, 10, 16]), np.array([7.0, 10, 13]), np.ones((1, 3)))
    assert found["calibration intercept"][0] == pytest.approx(0)


def test_response_counts_people_and_the_items_that_both_visits_have():
    person, visit = [0] * 7 + [1, 1, 2, 2, 3, 3, 4, 4], [*range(1, 8), 1, 2, 1, 2, 1, 2, 2, 3]
    scores = np.full((15, 8), 2.0)
    scores[1:7], scores[[8, 10, 12], 3:] = 0, np.nan
    results = scale_results(scores, np.nan_to_num(scores, nan=2), person, visit)
    paired = validity.paired_totals(results.sample("m"), results.examples, PHQ8)
    found = {name: estimate.value for name, estimate in validity.change(paired).items()}
    assert [found["share that respond"], found["share predicted to respond"]] == [0.25, 0.25]
    assert found["true change"] == pytest.approx(-16 * 6 / 9)
    left_out, too_few = scales.change(results, PHQ8).elements
    assert left_out.startswith("1 people with a later visit are left out")
    assert too_few.startswith("Fewer than 5 people")


def test_a_class_that_nobody_has_is_not_averaged():
    summary = class_results([0] * 100, [0] * 98 + [1] * 2).summary("m")
    assert summary["macro_f1"]["mean"] == pytest.approx(0.990, abs=5e-4)
    assert summary["macro_recall"]["mean"] == pytest.approx(0.98)


def test_items_left_blank_at_a_later_visit_are_no_recovery():
    scores = np.full((12, 8), 3.0)
    scores[1::2, 2:] = np.nan
    results = scale_results(scores, np.full((12, 8), 3.0), np.arange(12) // 2, [1, 2] * 6)
    found = shown(scales.change(results, PHQ8).elements, "change").value
    assert found[["true change", "predicted change", "share that respond"]].tolist() == [0, 0, 0]


@given(st.integers(1, 40), st.integers(0, 40))
def test_a_share_gets_the_exact_interval(right, wrong):
    summary = class_results([0] * (right + wrong), [0] * right + [1] * wrong).summary("m")
    expected = tuple(scipy.stats.binomtest(right, right + wrong).proportion_ci())
    assert summary["accuracy"]["interval"] == summary["recall/a"]["interval"] == pytest.approx(expected)


def test_a_perfect_headline_has_the_exact_interval_and_a_figure_that_is_no_share_has_none():
    assert class_results([0, 1] * 6, [0, 1] * 6).summary("m")["macro_f1"]["interval"] == pytest.approx(
        [0.735, 1], abs=1e-3
    )
    scores = np.arange(20)[:, None] % 4 * np.ones(8)
    results = scale_results(scores, scores)
    table = next(one for one in scales.agreement(results, PHQ8).elements if isinstance(one, Table))
    for estimate in table.frame.set_index("statistic").value[["Pearson r", "bias", "calibration slope"]]:
        assert round(estimate.value, 6) in (0, 1)
        assert np.isnan(estimate[1:]).all()


def test_one_persons_equal_examples_count_as_about_one():
    right = np.arange(20) < 15
    once = class_results([0] * 20, 1 - right).summary("m")["accuracy"]["interval"]
    repeated = class_results([0] * 100, 1 - right.repeat(5))
    repeated.examples["person"] = np.arange(20).repeat(5)
    assert repeated.summary("m")["accuracy"]["interval"] == pytest.approx(once, abs=0.02)


def test_the_calibration_error_is_by_seed():
    examples, runs = examples_of(np.arange(20)), {}
    for seed, right in enumerate((12, 18)):  # Each seed is 75% sure, and 0.15 off in another direction.
        chances = np.where(np.arange(20)[:, None] < right, [0.75, 0.25], [0.25, 0.75])
        predictions = Predictions(examples.id.to_numpy(object), ("a", "b"), np.eye(2)[[0] * 20], chances)
        runs |= {(seed, 0, split): predictions for split in ("test", "calibration")}
    results, conformal = results_of(runs, examples, ClassOutcome("ab")), Conformal(0.5, examples.set_index("id").person)
    figures, _ = class_validity.set_coverage(results, "m", conformal)
    assert figures["calibration error"] == pytest.approx(0.15)


@pytest.mark.parametrize("rows", [1, 2, 20])
def test_a_constant_or_tiny_input_is_not_defined(rows):
    same = np.ones((rows, 8))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        found = shown(scales.agreement(scale_results(same, same), PHQ8).elements, "agreement").value
    defined = {"bias", "lower limit of agreement", "upper limit of agreement", "calibration intercept"}
    assert set(found.dropna().index) == (defined if rows > 2 else set())


def test_separation_has_no_calibration_slope():
    score = np.linspace(-2, 2, 60)
    found = statistics.logistic_calibration(score > 0, scipy.special.expit(score), np.zeros(60, int), np.ones((1, 60)))
    assert np.isnan(found["calibration slope"][0])
