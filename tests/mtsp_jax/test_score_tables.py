import json
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.prepared import load_corpus
from psych_core import Fitted, InputError
from psych_core.config import limits
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.scales.scale import load_scale
from psych_core.files.tables import parse_table

SCORES = np.random.default_rng(0).integers(0, 4, (12, 8))
WORDS = ["Not at all", "Several days", "More than half the days", "Nearly every day"]


def survey(prefix="phq8_", scores=SCORES, **columns):
    items = {f"{prefix}{number}": column for number, column in enumerate(scores.T, 1)}
    return pd.DataFrame({"id": [f"p{row}" for row in range(len(scores))], "text": "I sleep.", **columns, **items})


@pytest.fixture
def read(tmp_path):
    def read(table, scale="phq8", **options):
        path = table
        if isinstance(table, pd.DataFrame):
            table.to_csv(path := tmp_path / "t.csv", index=False)
        return load_corpus(InterviewDataConfig(path=str(path), **options), load_scale(scale))

    return read


@pytest.mark.parametrize("prefix", ["phq8_", "PHQ8_Q", "phq_", "Q", "item ", "PHQ-8 item 0"])
@pytest.mark.parametrize("form", ["{0}", "{1}", "{0} - {1}", "{1} ({0})", "{0},0"])
def test_items_by_any_heading_and_answers_in_any_form(read, prefix, form):
    answers = np.array([form.format(*answer).upper() for answer in enumerate(WORDS)])
    np.testing.assert_array_equal(read(survey(prefix, answers[SCORES])).scores, SCORES)


def test_a_scale_files_own_labels(read, tmp_path):
    scale = {"name": "s", "labels": ["no", "yes"], "items": [{"name": "a", "max": 1}]}
    scale["items"].append({"name": "b", "max": 5, "labels": {"never": 5, "always": 0}})
    (tmp_path / "s.json").write_text(json.dumps(scale))
    table = pd.DataFrame({"text": "x", "a": ["Yes", "no"], "b": ["always", "Never"]})
    assert read(table, str(tmp_path / "s.json")).scores.tolist() == [[1, 0], [0, 5]]


def test_a_stray_column_replaces_no_item(read):
    corpus = read(survey(sleep=0, Q1=1, site_total=7))
    np.testing.assert_array_equal(corpus.scores, SCORES)
    for told in (
        "id: id",
        "items: phq8_1, phq8_2",
        "not read as items: sleep, Q1",
        "not read as the total: site_total",
    ):
        assert told in corpus.summary()


def test_two_whole_sets_of_items_need_a_choice(read):
    table = survey("Q").join(survey("item", 3 - SCORES).iloc[:, 2:])
    with pytest.raises(InputError, match=r"could be Q1.*or else item1.*data\.item_columns"):
        read(table)
    np.testing.assert_array_equal(read(table, item_columns=tuple(table.columns[-8:])).scores, 3 - SCORES)


def test_a_longer_scales_total_is_not_taken(read):
    corpus = read(survey("hamd17_", np.ones((4, 17), int), total=17), "hamd13")
    assert corpus.totals.tolist() == [13] * 4


def test_a_total_alone_beside_items_that_are_not_recognised(read):
    corpus = read(survey("v", points=SCORES.sum(1)), total_column="points")
    np.testing.assert_array_equal(corpus.totals, SCORES.sum(1))
    assert "v1 to v8 look like items" in corpus.summary()


def test_redcap_visits_belong_to_their_record(read):
    table = survey(record_id=np.arange(12) // 3, redcap_event_name=["a", "b", "c"] * 4).drop(columns="id")
    corpus = read(pd.concat([table, pd.DataFrame({"record_id": [0], "redcap_event_name": "consent"})]))
    assert "12 interviews of 4 people" in corpus.summary()
    assert "person: record_id" in corpus.summary()


@pytest.mark.parametrize(
    "name",
    [
        "P{}_v{}",
        "sub-0{}_ses-0{}",
        "{}-T{}",
        "P{}w{}",
        "ann{}.{}",
        "P{} ({})",
        "P{}_2024-01-1{}",
        "v{1}_P{0}",
        "P{}_{}m",
    ],
)
def test_ids_that_look_like_visits_are_refused_until_it_is_settled(read, name):
    table = survey().assign(id=[name.format(row // 2, row % 2) for row in range(12)])
    with pytest.raises(InputError, match="look like visits of one person") as error:
        read(table)
    pattern, column = re.search(r"person_pattern='(.+?)'\..*person_column='(.+)'", str(error.value)).groups()
    assert pd.factorize(read(table, person_pattern=pattern).examples.people)[0].tolist() == [n // 2 for n in range(12)]
    assert len(set(read(table, person_column=column).examples.people)) == 12


def test_a_repeated_name_is_asked_about_and_a_sites_numbering_is_not(read):
    with pytest.raises(InputError, match="column Name repeats"):
        read(survey(Name=list("abcdef") * 2))
    assert len(set(read(survey().assign(id=[f"site{n % 2}_{n}" for n in range(12)])).examples.people)) == 12


@pytest.mark.parametrize("header_rows", [1, 2])
def test_qualtrics(read, header_rows):
    table = survey("Q").rename(columns={"id": "ResponseId"})
    extra = [["Response ID", *["How often?"] * 9], [json.dumps({"ImportId": name}) for name in table]]
    corpus = read(pd.concat([pd.DataFrame(extra[:header_rows], columns=table.columns), table]))
    np.testing.assert_array_equal(corpus.scores, SCORES)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_with_labelled_answers_coded_from_one(read, tmp_path, suffix):
    table, expected = survey(scores=SCORES + 1.0, sex=[1, 2] * 6), SCORES.astype(float)
    table.loc[0, "phq8_1"], expected[0, 0] = 99 if suffix == "sav" else np.nan, np.nan
    labels = {name: dict(enumerate(WORDS, 1)) for name in table.columns[3:]} | {"sex": {1: "female", 2: "male"}}
    if suffix == "sav":
        pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"phq8_1": [99]})
    else:
        pyreadstat.write_dta(table, tmp_path / "t.dta", variable_value_labels=labels)
    corpus = read(tmp_path / f"t.{suffix}")
    np.testing.assert_array_equal(corpus.scores, expected)
    assert corpus.examples.identities[1].subgroups == {"sex": "male"}


def test_numbers_coded_from_one_are_refused_even_with_the_highest_as_a_code(read):
    for codes in ((), ("4",)):
        with pytest.raises(InputError, match="coded from one above"):
            read(survey(scores=SCORES + 1), unassessed=codes)


def test_missing_codes_in_any_column(read):
    table = survey(total=SCORES.sum(1), age=30).astype(object)
    table.iloc[0, 2:], table.loc[1, ["phq8_2", "total"]] = 999, "-9.00"
    corpus = read(table, unassessed=("999", "-9"))
    np.testing.assert_array_equal(corpus.totals[:3], [np.nan, SCORES[1].sum() - SCORES[1, 1], SCORES[2].sum()])
    assert [one.subgroups["age"] for one in corpus.examples.identities[:2]] == ["", "30"]


def test_answers_without_the_lowest_score_need_their_coding_stated(read):
    table = survey(scores=SCORES.clip(0, 2) + 1)
    with pytest.raises(InputError, match=r"data\.item_coding=from_one"):
        read(table)
    np.testing.assert_array_equal(read(table, item_coding="from_one").scores, SCORES.clip(0, 2))
    np.testing.assert_array_equal(read(table, item_coding="scale").scores, SCORES.clip(0, 2) + 1)
    np.testing.assert_array_equal(read(table[:5]).scores, SCORES[:5].clip(0, 2) + 1)


def test_the_clinicians_total_stands_beside_blank_items(read):
    table = survey(total=SCORES.sum(1)).astype(object)
    table.iloc[0, 2:] = [22, 3, 3, *[""] * 6]
    corpus = read(table)
    assert corpus.totals[0] == 22
    predicted = corpus.predictions(Fitted({}, labelled=corpus.labelled(np.arange(12))), np.arange(1), np.ones((1, 8)))
    assert predicted.prediction[0, -1] == 8
    assert corpus.scale.scores(filled_fractions(corpus.fractions, np.arange(12)))[0].sum() == pytest.approx(22)
    assert read(table, total_from="items").totals[0] == 6
    with pytest.raises(InputError, match="total is 5, outside 6 to 24"):
        read(table.assign(total=[5, *SCORES.sum(1)[1:]]))


def test_a_second_sheet_or_a_cut_is_refused(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        survey().to_excel(book, sheet_name="north", index=False)
        survey()[:7].to_excel(book, sheet_name="south", index=False, startrow=2)
        pd.DataFrame({"variable": ["id", "text"], "meaning": "x"}).to_excel(book, sheet_name="codes", index=False)
    with pytest.raises(InputError, match=r"sheets north, south have the same columns.*data\.sheet"):
        read(tmp_path / "t.xlsx")
    assert len(read(tmp_path / "t.xlsx", sheet="South").totals) == 7
    (tmp_path / "cut.csv").write_text(survey().to_csv(index=False)[:-7])
    with pytest.raises(InputError, match="row 13: only this last row has fewer cells"):
        read(tmp_path / "cut.csv")
    with pytest.raises(InputError, match="Excel has cut it off"):
        read(survey().assign(text="so " * 10_922 + "o"))


def test_files_and_words_in_each_others_columns(read, tmp_path):
    (tmp_path / "a.txt").write_text("From the file.")
    for table in (survey().assign(text="a.txt"), survey(file="a.txt").assign(text="NA")):
        assert read(table).turns[0][0].text == "From the file."
    with pytest.raises(InputError, match="row 2: column file does not hold a file's name") as error:
        read(survey(file="I cannot go on " * 40).drop(columns="text"))
    assert "cannot go on" not in str(error.value)


def test_limits_hold_while_a_table_is_read():
    with pytest.raises(InputError, match="more than 3 rows"):
        parse_table(b"id\n" + b"1\n" * 4 + b'"never closed', "t.csv", ["id"], most_rows=3)
    with pytest.raises(InputError, match="columns"):
        parse_table(b"id" + b",a" * limits.COLUMNS, "t.csv", ["id"])
