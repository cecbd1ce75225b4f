import io
import json
import tarfile
import zipfile

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mtsp_jax
from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.prepared import load_corpus, load_inputs
from mtsp_jax.data.transcripts.turns import Turn
from psych_core import InputError
from psych_core.config import limits
from psych_core.data.scales.scale import load_scale, scale_from_json
from tests.support import PHQ8, edaic_extras, interviews

pytestmark = pytest.mark.usefixtures("cheap_reports")

ITEMS = ["NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure", "Concentrating", "Moving"]


def read(path, scale="phq8", **options):
    return load_corpus(InterviewDataConfig(path=str(path), **options), load_scale(scale))


def texts(corpus):
    return [[turn.text for turn in turns] for turns in corpus.turns]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


@given(st.dictionaries(st.sampled_from(["items", "clusters", "edges", "bands", "cutoff"]), st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from(["a", "b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "max", "items"]), inner),
    max_leaves=8,
)))  # fmt: skip
def test_a_scale_file_is_read_or_refused_clearly(content):
    try:
        scale = scale_from_json({"items": [{"name": "a", "max": 3}, {"name": "b", "max": 1}]} | content)
    except InputError:
        return
    assert scale_from_json(json.loads(json.dumps(scale.to_json()))) == scale


def test_edaic_in_archives_and_folders_with_swapped_rows(tmp_path):
    transcript = "Start_Time,End_Time,Text,Confidence\n9,10,later,0.95\n1,2,,0.9\n3,4,earlier,0.5\n"
    write(tmp_path / "data/300_P.tar/300_P/300_Transcript.csv", transcript)
    with tarfile.open(tmp_path / "data/301_P.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "data/300_P.tar/300_P/300_Transcript.csv", "301_P/301_Transcript.csv")
    for name, content in edaic_extras(300).items():
        write(tmp_path / "data/300_P.tar/300_P" / name, content)
    write(
        tmp_path / "labels/train_split.csv",
        "Participant_ID,Gender,PHQ_Binary,PHQ_Score\n300,m,1,8\n301,f,0,16\n302,m,0,1\n",
    )
    header = ",".join(["Participant_ID", *(f"PHQ_8{name}" for name in ITEMS), "PHQ_8Total"])
    write(tmp_path / "labels/Detailed_PHQ8_Labels.csv", f"{header}\n300{',1' * 8},8\n301{',0' * 8},0\n")
    corpus = read(tmp_path)
    assert texts(corpus) == [["later", "earlier"]] * 2
    np.testing.assert_array_equal(np.c_[corpus.scores[:, 0], corpus.totals], [[1, 8], [np.nan, 16]])
    assert corpus.examples.all_counts == {
        "rows left out, each because its id has no transcript": 1,
        "rows whose items contradict their total: items dropped, total kept": 1,
        "turns without words dropped": 2,
    }
    assert texts(read(tmp_path, min_confidence=0.9)) == [["later"]] * 2

    header = ",".join(
        ["Participant", *(f"PHQ8_{n}_{name}" for n, name in enumerate(PHQ8.names, 1)), "Depression_severity,split"]
    )
    write(tmp_path / "labels/detailed_lables.csv", f"{header}\n301{',2' * 8},16,train\n")
    assert read(tmp_path).scores[1].tolist() == [2] * 8


def test_daic_woz_keeps_the_participant_and_counts_a_cut_archive(tmp_path):
    transcript = "start_time\tstop_time\tspeaker\tvalue\n1\t2\tEllie\ttag3 (how are you)\n2\t3\tparticipant\tpeople <peop> help\n3\t4\tParticipant\tscrubbed_entry\n"  # noqa: E501
    for person in (300, 301, 302):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(f"._{person}_TRANSCRIPT.csv", b"\0\5")
            archive.writestr(f"{person}_TRANSCRIPT.csv", transcript)
        (tmp_path / f"{person}_P.zip").write_bytes(content.getvalue()[: 99 if person == 302 else None])
    header = ",".join(["Participant_ID,PHQ8_Binary,PHQ8_Score,Gender", *(f"PHQ8_{name}" for name in ITEMS)])
    write(tmp_path / "train_split_Depression_AVEC2017.csv", f"{header}\n300,0,9,1,{',1' * 7}\n302,0,8,1{',1' * 8}\n")
    write(tmp_path / "test_split_Depression_AVEC2017.csv", "participant_ID,Gender\n301,0\n")
    write(tmp_path / "full_test_split.csv", "Participant_ID,PHQ_Binary,PHQ_Score,Gender\n301,1,12,0\n")
    corpus = read(tmp_path)
    assert (texts(corpus), corpus.totals.tolist()) == ([["people help"]] * 2, [7, 12])
    assert corpus.examples.all_counts["files left out, each because its archive is damaged"] == 1
    assert texts(read(tmp_path, speakers="interviewer"))[0] == ["how are you"]


def test_pdch(tmp_path):
    for name in ("007A", "007B", "008A"):
        folder = tmp_path / "wav_data" / name
        write(
            folder / "0_correction_timestamp_emotion.txt",
            "00:00-00:02\n医生：你好\n00:02-00:04 sad\n患者：睡不着\n还头疼,00:04-00:05\n",
        )
        write(folder / "1_correction_timestamp_emotion.txt", "00:00-00:02\n医生：再见\n")
        write(folder / "0.txt", "旧稿")
    scores = pd.DataFrame(0, ["7A", "007B"], range(1, 18)).rename_axis("序号")
    scores[10], scores[11], scores[14], scores["总分"] = 4, 2, [9, 3], "=SUM(B2:R2)"
    scores.to_excel(tmp_path / "HAMD_annotation.xlsx")
    corpus = read(tmp_path, "hamd13")
    assert texts(corpus)[0] == ["你好", "睡不着", "还头疼", "再见"]
    assert [(one.id, one.person) for one in corpus.examples.identities] == [("007A", "7"), ("007B", "7")]
    np.testing.assert_array_equal(np.c_[corpus.scores[:, [6, 9]], corpus.totals], [[4, np.nan, 4]] * 2)
    assert corpus.examples.all_counts["files left out, each because its id has no row of scores"] == 2


def test_summaries_in_both_spellings(tmp_path):
    write(
        tmp_path / "eval_summary_train.json",
        json.dumps([{"sample_id": 1, "transcript": "甲\n乙", "scores": [1] * 13, "total_score": 13}]),
    )
    write(tmp_path / "eval_summary_val.json", json.dumps([{"id": 2, "text": "丙", "subscales": [0] * 13}]))
    corpus = read(tmp_path, "hamd13")
    assert (texts(corpus), corpus.totals.tolist()) == ([["甲", "乙"], ["丙"]], [13, 0])
    assert [one.split for one in corpus.examples.identities] == ["train", "dev"]


def test_own_table_with_files_codes_and_totals(tmp_path):
    document = docx.Document()
    document.add_paragraph("Patient: from word")
    document.save(tmp_path / "a.docx")
    write(tmp_path / "sub/b.csv", "Speaker;Text\nDoctor;from a table\n")
    write(
        tmp_path / "t.csv",
        f"file;{';'.join(f'Q{n}' for n in range(1, 9))};Total\na.docx;9{';1,0' * 7};\nsub\\b.csv{';' * 9}20\n",
    )
    corpus = read(tmp_path / "t.csv", unassessed=("9",))
    assert corpus.turns == [[Turn("from word", "participant")], [Turn("from a table", "interviewer")]]
    assert (corpus.examples.ids, corpus.totals.tolist()) == (["1", "2"], [7, 20])
    write(tmp_path / "sub/b.csv", "text\nchanged\n")
    assert texts(read(tmp_path / "t.csv", unassessed=("9",)))[1] == ["changed"]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("Sleep", 7, "row 4: Sleep is 7, outside 0 to 3"),
        ("id", "P1", "row 4: the id P1 is also at .*row 3"),
        ("text", "", "row 4: the transcript is empty"),
        ("text", "<laughter>", "row 4: the transcript is empty"),
        ("text", "a\n" * (limits.TURNS + 1), "row 4: the transcript has more than 5,000 turns"),
        ("split", "", "row 4: split is empty"),
        ("total", 24, "row 4: total is 24, but the items sum to"),
        ("Sleep", None, "no column for Sleep"),
    ],
    ids=range(8),
)
def test_bad_input_names_file_row_and_cause(tmp_path, column, value, message):
    table = interviews(10)
    table.loc[2, column] = value
    (table.drop(columns=column) if value is None else table).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        mtsp_jax.train(
            {"data": {"path": tmp_path / "t.csv"}, "encoder": {"name": "/no/encoder/is/reached"}}, tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_a_damaged_prepared_copy_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    first = read("", demo_size=5)
    for file in tmp_path.glob("mtsp-pmlf-jax/corpora/**/*.array_record*"):
        file.write_bytes(file.read_bytes()[:200])
    assert read("", demo_size=5).turns == first.turns


def test_a_table_of_turns_is_one_input(tmp_path):
    write(tmp_path / "anna.csv", "speaker,text\nDoctor,Well?\nPatient,Fine.\n")
    corpus = load_inputs(tmp_path / "anna.csv", InterviewDataConfig(), PHQ8)
    assert (corpus.examples.ids, texts(corpus)) == (["anna"], [["Well?", "Fine."]])
