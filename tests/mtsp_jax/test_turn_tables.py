"""Tables with a row for each turn, and exports whose rows are not simply interviews."""

import pandas as pd
import pytest

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.prepared import load_corpus, load_inputs
from mtsp_jax.data.rating_tables import read_ratings
from pmlf_jax.data.sources import read_corpus as read_clips
from psych_core import InputError
from psych_core.data.statement import warnings
from tests.support import PHQ8, mtsp_config, pmlf_config

TOTALS = {"ann": 3, "bo": 12, "cy": 20}


def turns_of(totals=TOTALS):
    rows = []
    for name, total in totals.items():
        lines = [("Doctor", "How long?"), ("Patient", f"For {total} weeks."), ("Doctor", "I see.")]
        rows += [(name, speaker, 4.5 * number, text, total) for number, (speaker, text) in enumerate(lines)]
    return pd.DataFrame(rows, columns=["id", "speaker", "start_time", "text", "total"])


def read(path, **options):
    return load_corpus(InterviewDataConfig(path=str(path), **options), PHQ8)


def assert_is_the_corpus(corpus, ids=tuple(TOTALS)):
    assert (corpus.examples.ids, corpus.totals.tolist()) == (list(ids), list(TOTALS.values()))
    assert [[turn.text for turn in turns] for turns in corpus.turns] == [
        ["How long?", f"For {total} weeks.", "I see."] for total in TOTALS.values()
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.drop(columns="speaker"),
        lambda table: table.drop(columns="start_time").rename(columns={"id": "Participant ID", "text": "utterance"}),
        lambda table: table.drop(columns="speaker").rename(columns={"id": "subject"}),
        lambda table: table.rename(columns={"id": "conversation_id"}).assign(id=range(9)),
        lambda table: table.rename(columns={"id": "couple"}),
        lambda table: table.assign(total=table.total.where(table.start_time == 0)),
        lambda table: table.sort_values("start_time", kind="stable"),
    ],
)
def test_labels_in_the_turns_rows(change, tmp_path):
    change(turns_of()).to_csv(tmp_path / "t.csv", index=False)
    assert_is_the_corpus(read(tmp_path / "t.csv"))
    assert load_inputs(tmp_path / "t.csv", InterviewDataConfig(), PHQ8).examples.ids == list(TOTALS)


@pytest.mark.parametrize("path", ["", "turns.tsv", "labels.csv"])
def test_labels_in_a_second_table_are_joined_by_id(path, tmp_path):
    turns_of({"di": 1} | dict(reversed(TOTALS.items()))).drop(columns="total").to_csv(tmp_path / "turns.tsv", sep="\t")
    pd.DataFrame({"id": [*map(str.upper, TOTALS), "ed"], "total": [3, 12, 20, 7]}).to_csv(tmp_path / "labels.csv")
    corpus = read(tmp_path / path)
    assert_is_the_corpus(corpus, map(str.upper, TOTALS))
    assert sorted(warning.rpartition("its id ")[2] for warning in warnings(corpus.examples.account)) == [
        "has no row of scores: di",
        "has no transcript: ed",
    ]


def test_a_persons_sessions_stay_apart_and_stay_one_person(tmp_path):
    table = turns_of().assign(session=[1] * 3 + [2] * 3 + [1] * 3).replace({"id": {"bo": "ann"}})
    table.to_csv(tmp_path / "t.csv", index=False)
    corpus = read(tmp_path / "t.csv")
    assert_is_the_corpus(corpus, ["ann_1", "ann_2", "cy_1"])
    assert corpus.examples.people.tolist() == ["ann", "ann", "cy"]
    table.drop(columns=["session", "start_time"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="row 5: total is not the same"):
        read(tmp_path / "t.csv")


def test_tables_without_a_shared_column_are_not_joined(tmp_path):
    turns_of().drop(columns="total").rename(columns={"id": "subject"}).to_csv(tmp_path / "turns.csv", index=False)
    pd.DataFrame({"id": TOTALS.keys(), "total": TOTALS.values()}).to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match="has no column subject"):
        read(tmp_path)


def test_ratings_are_joined_by_an_id_that_both_have_and_never_by_row_number(tmp_path):
    table = pd.DataFrame({"record_id": [3, 1, 2], "text": ["Bad.", "Fine.", "So-so."], "total": 0})
    ratings = pd.DataFrame({name: [1, 2, 3] for name in ("record_id", *PHQ8.names)})
    table.to_csv(tmp_path / "t.csv", index=False)
    ratings.to_csv(tmp_path / "r.csv", index=False)
    assert read_ratings(tmp_path / "r.csv", read(tmp_path / "t.csv"), mtsp_config()).scores[:, 0].tolist() == [3, 1, 2]
    ratings.rename(columns={"record_id": "id"}).to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(InputError, match="never joined by row number"):
        read_ratings(tmp_path / "r.csv", read(tmp_path / "t.csv"), mtsp_config())


REDCAP = """record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,text,total
{0},enrolment_arm_1,,,f,,
{0},visit_2_arm_1,,,,,4
{0},visit_2_arm_1,interview,1,,Better now {0}.,
{0},visit_1_arm_1,interview,1,,Quite bad {0}.,
{0},visit_1_arm_1,phq,1,,,15
{0},visit_1_arm_1,medication,1,,,
"""


def test_a_redcap_records_rows_are_put_together(tmp_path):
    header, rows = REDCAP.split("\n", 1)
    (tmp_path / "t.csv").write_text(header + "\n" + "".join(map(rows.format, "abc")))
    corpus = read(tmp_path / "t.csv", visit_column="redcap_event_name")
    table = corpus.examples.table().assign(total=corpus.totals)[["person", "sex", "visit_order", "total"]]
    assert table[:2].to_numpy().tolist() == [["a", "f", "2", 4], ["a", "f", "1", 15]]
    assert len(table) == 6
    assert not any("left out" in warning for warning in warnings(corpus.examples.account))
    (tmp_path / "t.csv").write_text(REDCAP.format("a") + "a,visit_1_arm_1,interview,2,,Again.,\n")
    with pytest.raises(InputError, match="do not pair up"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "statuses", [["IP Address", "Survey Preview", "Spam", "Imported", "Survey Test"], [0, 17, 8, 4, 2]]
)
def test_qualtrics_previews_tests_and_spam_are_no_people(statuses, tmp_path):
    table = pd.DataFrame({"Status": statuses, "ResponseId": list("abcde"), "text": "Words.", "total": range(5)})
    table.to_csv(tmp_path / "t.csv", index=False)
    corpus = read(tmp_path / "t.csv", id_column="ResponseId")
    assert corpus.examples.ids == ["a", "d"]
    assert "3 rows left out" in warnings(corpus.examples.account)[0]


def test_quotation_marks_in_an_unquoted_tsv_are_words_and_in_a_quoted_one_are_not(tmp_path):
    (tmp_path / "a.tsv").write_text('start\tend\ttext\n0\t9\t"Go on\n9\t20\tand on," he said.\n20\t30\t"No," I said.\n')
    turns = load_inputs(tmp_path / "a.tsv", InterviewDataConfig(), PHQ8).turns[0]
    assert [turn.text for turn in turns] == ['"Go on', 'and on," he said.', '"No," I said.']
    pd.DataFrame({"id": "a", "text": ['One "line".\nAnother.'], "total": 1}).to_csv(tmp_path / "t.tsv", sep="\t")
    assert [turn.text for turn in read(tmp_path / "t.tsv").turns[0]] == ['One "line".', "Another."]


def test_texts_that_all_end_at_a_databases_limit_get_a_warning(tmp_path):
    texts = [(f"{word} " * 200)[:254] + "." for word in ("sad", "tired")]
    pd.DataFrame({"text": texts, "total": 1}).to_csv(tmp_path / "t.csv", index=False)
    assert "exactly 255 characters" in warnings(read(tmp_path / "t.csv").examples.account)[0]


def test_words_without_a_speaker_are_never_given_to_somebody_in_silence(tmp_path):
    said = [("Doctor", "How long?"), (None, "For weeks."), ("Patient", "Since May.")]
    rows = pd.DataFrame(said, columns=["speaker", "text"])
    rows.to_csv(tmp_path / "a.csv")
    (tmp_path / "a.json").write_text(f'{{"segments": {rows.to_json(orient="records")}}}')
    for name, role in (("a.csv", "interviewer"), ("a.json", "other")):
        corpus = load_inputs(tmp_path / name, InterviewDataConfig(), PHQ8)
        assert (corpus.turns[0][1].role, len(warnings(corpus.examples.account))) == (role, 1)


def test_a_path_in_a_cell_is_never_taken_for_words(tmp_path):
    (tmp_path / "p1.trs").write_text("Words.")
    for cell in ("p1.trs", "MD/p1.trs"):
        pd.DataFrame({"id": ["p1"], "text": cell, "total": 1, "label": "MD"}).to_csv(tmp_path / "t.csv")
        with pytest.raises(InputError, match=r"p1\.trs"):
            read(tmp_path / "t.csv")
        with pytest.raises(InputError, match=r"names a \.trs file"):
            read_clips(pmlf_config({"data.path": tmp_path / "t.csv"}))
