"""No figure by subgroup rests on a few people, whether it is shown or can be worked out."""

import itertools

import numpy as np
import pandas as pd
import pytest

from pmlf_jax.report import tables as clip_tables
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.scored import as_predictions
from psych_core.evaluation import disclosure
from psych_core.evaluation.class_outcome import ClassOutcome
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.evaluation.subgroups import subgroups
from psych_core.report import classes, scales, sections
from psych_core.report.page import Table
from tests.support import PHQ8

pytestmark = pytest.mark.usefixtures("cheap_reports")


def people(**counts):
    """Returns a row for each person. A site's counts are by true and predicted class, such as {"ab": 2}."""
    rows = [(site, *pair) for site, cells in counts.items() for pair, count in cells.items() for _ in range(count)]
    table = pd.DataFrame(rows, columns=["site", "truth", "chosen"])
    return table.assign(id=table.index.astype(str), person=table.index, length=1.0, fold=0)


def results_of(table, on_a_scale=False):
    """On a scale, the class b stands for a total of 16, and a for a total of 0."""
    ids, names = table.id.to_numpy(object), tuple(sorted({*table.truth, *table.chosen}))
    if on_a_scale:
        truth, chosen = (np.outer(table[side] == "b", np.full(8, 2.0)) for side in ("truth", "chosen"))
        predictions, outcome = as_predictions(ids, truth, truth.sum(1), chosen, PHQ8), ScaleOutcome(PHQ8)
    else:
        truth, chosen = (np.equal.outer(table[side].to_numpy(object), names) * 1.0 for side in ("truth", "chosen"))
        predictions, outcome = Predictions(ids, names, truth, chosen), ClassOutcome(names)
    folds = [predictions.rows((table.fold == fold).to_numpy()).long().assign(fold=fold) for fold in set(table.fold)]
    rows = pd.concat(folds).assign(variant="m", seed=0, split="test")
    return Results(rows, table.drop(columns=["truth", "chosen", "fold"]), outcome)


def screening(table, on_a_scale=False):
    results = results_of(table, on_a_scale)
    return (scales.screening(results, PHQ8) if on_a_scale else classes.screening(results)).elements[1]


def names_in(element):
    return sorted({label.split(" (")[0] for label in element.frame.iloc[:, 0]}) if isinstance(element, Table) else []


LARGE = {"aa": 12, "ab": 3, "ba": 2, "bb": 8}
SMALLER = {"aa": 8, "ab": 1, "ba": 1, "bb": 5}


@pytest.mark.parametrize("on_a_scale", [False, True])
def test_large_subgroups_are_shown_with_their_figures_and_no_excuse(on_a_scale):
    shown = screening(people(x=LARGE, y=SMALLER), on_a_scale)
    assert "privacy" not in shown.caption
    figures = [cell.value for cell in shown.frame.iloc[-1, 1:5]]
    assert figures == pytest.approx([5 / 6, 8 / 9, 5 / 6, 8 / 9])


@pytest.mark.parametrize("on_a_scale", [False, True])
@pytest.mark.parametrize(
    "few",
    [
        {"aa": 9, "ab": 5, "ba": 1},
        {"bb": 9, "ba": 5, "ab": 1},
        {"aa": 9, "ba": 5, "bb": 1},
        {"bb": 9, "ab": 5, "aa": 1},
    ],
    ids=["case", "control", "flagged", "not flagged"],
)
def test_a_row_on_one_person_is_hidden_with_the_row_that_would_give_it_away(few, on_a_scale):
    shown = screening(people(x=LARGE, y=SMALLER, z=few), on_a_scale)
    assert names_in(shown) == ["site: x"]
    assert "fewer than 5 people" in shown.caption
    assert "fewer than 5 people" in screening(people(x=LARGE, z=few), on_a_scale)


def test_five_visits_of_one_case_are_one_person():
    table = people(x=LARGE, y=SMALLER)
    table.loc[(table.site == "y") & (table.truth == "b"), "person"] = -1
    assert names_in(screening(table)) == []


def test_a_rare_class_is_hidden_with_another_and_so_is_the_macro_f1():
    common = {"aa": 12, "bb": 9, "cc": 6}
    table = people(x=common | {"dd": 6}, y=common | {"da": 1})
    assert {label[-1] for label in screening(table).frame.iloc[:, 0]} == {"a", "b"}
    (sentence,) = sections.by_subgroup(results_of(table), "m")
    assert "macro-F1 of m by subgroup is not shown" in sentence


def test_an_auc_of_the_one_case_who_shares_a_fold_with_controls_is_hidden():
    table = people(x=LARGE, y=SMALLER)
    table.loc[table.index[(table.site == "y") & (table.truth == "b")][1:], "fold"] = 1
    shown = screening(table, on_a_scale=True)
    assert [np.isnan(cell.value) for cell in shown.frame.AUC] == [False, True]
    assert "An AUC" in shown.caption


@pytest.mark.parametrize("on_a_scale", [False, True])
def test_two_columns_that_differ_in_one_person_are_not_both_shown(on_a_scale):
    table = people(x=LARGE, y=LARGE).assign(ward=lambda rows: rows.site)
    assert len(names_in(screening(table, on_a_scale))) == 4
    table.loc[0, "ward"] = "y"
    (main,) = sections.by_subgroup(results_of(table, on_a_scale), "m")
    assert names_in(screening(table, on_a_scale)) == names_in(main) == ["site: x", "site: y"]


def test_no_sum_or_difference_of_shown_subgroups_has_a_few_of_a_base():
    random, shown_in_all = np.random.default_rng(0), 0
    for _ in range(60):
        site = random.choice(list("xyz"), 90, p=[0.5, 0.35, 0.15])
        ward = np.where(random.random(90) < random.choice([0.05, 0.3, 1]), random.choice(list("xyz"), 90), site)
        examples = pd.DataFrame({"person": range(90), "site": site, "ward": ward}, np.arange(90).astype(str))
        cases = examples.index[random.random(90) < 0.35]
        shown = disclosure.showable(subgroups(examples, examples.index), [cases.to_numpy()], examples.person)
        shown_in_all += len(shown)
        known = np.array([np.ones(len(cases)), *(cases.isin(group.ids) for group in shown)])
        signs = np.array(list(itertools.product([-1, 0, 1], repeat=len(known))))
        assert not np.isin(np.count_nonzero(signs @ known, axis=1), [1, 2, 3, 4]).any()
    assert shown_in_all > 100


def test_a_classs_hidden_percentages_do_not_follow_from_the_other_classes():
    table = people(x={"aa": 12, "bb": 6, "cc": 7}, y={"aa": 8, "bb": 6, "cc": 1}).set_index("id")
    truth = pd.get_dummies(table.truth, dtype=float)
    shown = clip_tables.corpus(table[["person", "length", "site"]], truth).frame.set_index("class")
    assert shown["site: y"].dropna().to_dict() == {"a": "40%"}


@pytest.mark.parametrize(("with_one_diagnosis", "tables"), [(1, 0), (5, 1)])
def test_the_results_of_comorbid_people_do_not_give_away_the_one_other_person(with_one_diagnosis, tables):
    truth = np.array([[1.0, 1]] * 8 + [[1, 0]] * with_one_diagnosis)
    examples = pd.DataFrame({"id": np.arange(len(truth)).astype(str), "person": range(len(truth)), "length": 1.0})
    rows = Predictions(examples.id.to_numpy(object), ("a", "b"), truth, truth * 0.9).long()
    outcome = ClassOutcome(("a", "b"), True, True, (0.5, 0.5))
    results = Results(rows.assign(variant="m", seed=0, fold=0, split="test"), examples, outcome)
    assert len(clip_tables.comorbid(results)) == tables
