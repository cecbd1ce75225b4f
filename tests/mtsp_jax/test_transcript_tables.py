"""Tables, JSON and Word files give all of their speech and nothing else, or are refused."""

import json
from collections import Counter

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.transcripts.reader import TurnReader
from psych_core import InputError
from psych_core.files.tables import from_records
from tests.mtsp_jax.layouts import read_file

SPOKEN = ["Do you go out?", "Hardly ever, no.", "Since when is that?", "Since the winter."]
NAMES = ["Doctor", "Patient"] * 2
EXPECTED = list(zip(["interviewer", "participant"] * 2, SPOKEN, strict=True))
WORDS = [(n % 2, 5 * n + k / 4, word) for n, words in enumerate(SPOKEN) for k, word in enumerate(words.split())]


def said(turns):
    return [(turn.role, turn.text) for turn in turns]


def read_rows(*forms):
    """Reads a table with a row for each of `forms` and each turn."""
    turns = [{"who": who, "words": words, "n": n} for n, (who, words) in enumerate(zip(NAMES, SPOKEN, strict=True))]
    records = [{key: cell.format(**turn) for key, cell in form.items()} for turn in turns for form in forms]
    counts = Counter()
    return said(TurnReader(InterviewDataConfig(), counts).from_rows(from_records("t", records))), +counts


def read_json(tmp_path, content, names=("0", "1")):
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    return read_file(path, interviewer_names=names[:1], participant_names=names[1:])


@pytest.mark.parametrize(
    "form",
    [
        {"id": "7", "participant": "p7", "group": "patient", "total": "3", "speaker": "{who}", "text": "{words}"},
        {"speaker": "person {n}", "role": "{who}", "text": "{words}"},
        {"speaker_id": "p7", "party": "{who}", "text": "{words}"},
        {"speaker": "{who}", "utterance": "{n}", "content": "{words}"},
        {"speaker": "{who}", "text": "{who}: {words}"},
        {"tier": "{who}", "annotation": "{words}"},
    ],
)
def test_the_columns_of_words_and_speakers_are_found(form):
    assert read_rows(form) == (EXPECTED, {})


@pytest.mark.parametrize(
    ("speech", "code"),
    [
        ({"speaker": "{who}", "tier": "{who}"}, {"speaker": "{who}", "tier": "mood@{who}"}),
        ({"speaker": "{who}", "tier": "utterance"}, {"speaker": "{who}", "tier": "gesture"}),
        ({"tier": "tx@{who}"}, {"tier": "ref@{who}"}),
        ({"tier": "{who}"}, {"tier": "{who}-gesture"}),
    ],
)
def test_dependent_tiers_are_left_out_with_a_warning(speech, code):
    turns, counts = read_rows(speech | {"value": "{words}"}, code | {"value": "B"})
    assert turns == EXPECTED
    assert counts == {"Warning: rows left out because the column tier gives them a dependent tier": 4}


@pytest.mark.parametrize(
    ("forms", "cause"),
    [
        ([{"tier": "{who}", "text": "{words}"}, {"tier": "gesture", "text": "nod"}], "row 2: .* which tiers"),
        ([{"utterance": "{words}", "content": "Translated: {words}"}], "row 1: .*data.text_column"),
        ([{"text": "{words}"}, {"utterance": "And {words}"}], "row 2: .*data.text_column"),
        (
            [{"speaker": "{who}", "role": "Doctor", "text": "{words}"}, {"role": "Patient", "text": "No."}],
            "row 3: .*roles",
        ),
        ([{"text": "00:00:0{n} {who}: {words}"}], "row 1: .*timestamps"),
    ],
)
def test_an_ambiguous_table_is_refused(forms, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(*forms)


def test_another_column_of_sentences_is_reported():
    turns, counts = read_rows({"speaker": "{who}", "text": "{words}", "question": "I ask you {words}"})
    assert turns == EXPECTED
    assert counts == {"Warning: other columns with sentences in a table of turns left out": 1}


def test_rows_sorted_by_speaker_without_times_are_reported(tmp_path):
    (path := tmp_path / "a.csv").write_text("speaker,text\n" + "Doctor,And then?\n" * 3 + "Patient,I slept.\n" * 3)
    assert any("sorted by speaker" in count for count in read_file(path)[1])


def test_one_word_answers_are_not_joined(tmp_path):
    answers = ["yes", "no", "never", "no", "sometimes", "yes"]
    (path := tmp_path / "a.csv").write_text(
        "start_time,text\n" + "".join(f"{4 * n},{a}\n" for n, a in enumerate(answers))
    )
    assert [turn.text for turn in read_file(path)[0]] == answers


def segments(speaker, text="text"):
    return [{"start": 5 * n, speaker: n % 2, text: words} for n, words in enumerate(SPOKEN)]


def words_of_channel(channel):
    return [{"start_time": str(at), "alternatives": [{"content": word}]} for who, at, word in WORDS if who == channel]


WHOLE = " ".join(SPOKEN)
UNTAGGED = [{"word": word, "startTime": f"{at}s"} for _, at, word in WORDS]
TAGGED = [word | {"speakerTag": who + 1} for word, (who, _, _) in zip(UNTAGGED, WORDS, strict=True)]
CHANNELS = [{"channel_label": channel, "items": words_of_channel(channel)} for channel in (0, 1)]


@pytest.mark.parametrize(
    "content",
    [
        segments("speaker"),
        {"segments": segments("speaker_id")},
        {"text": WHOLE, "chunks": [{"text": words} for words in SPOKEN], "speakers": segments("speaker")},
        {
            "results": {
                "transcripts": [{"transcript": WHOLE}],
                "audio_segments": segments("speaker_label", "transcript"),
            }
        },
        {"results": {"transcripts": [{"transcript": WHOLE}], "channel_labels": {"channels": CHANNELS}}},
        {"channels": [{"segments": segments("x")[0::2]}, {"segments": segments("x")[1::2]}]},
        {
            "segments": [
                {"text": WHOLE, "words": [{"word": word, "start": at, "speaker": who} for who, at, word in WORDS]}
            ]
        },
    ],
)
def test_json_gives_every_speaker_and_channel(tmp_path, content):
    assert said(read_json(tmp_path, content)[0]) == EXPECTED


def test_words_that_json_repeats_with_speakers_are_read_once(tmp_path):
    results = [{"alternatives": [{"transcript": WHOLE, "words": UNTAGGED}]}, {"alternatives": [{"words": TAGGED}]}]
    assert said(read_json(tmp_path, {"results": results}, names=("1", "2"))[0]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"segments": segments("x")[0::2], "utterances": segments("x")[1::2]}, "different speech"),
        ({"text": WHOLE, "segments": segments("speaker")[:2]}, "different speech"),
        (
            {"visits": [{"segments": segments("speaker")[:2]}, {"segments": segments("speaker")[2:]}]},
            "different speech",
        ),
        ({"segments": segments("x"), "diarization": [{"speaker": 0}, {"speaker": 1}]}, "speakers apart"),
        ({"data": [{"id": 1, "text": SPOKEN[0]}, {"id": 2, "text": SPOKEN[1]}]}, "expected a list"),
    ],
)
def test_json_that_would_be_read_in_part_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        read_json(tmp_path, content)


def read_document(tmp_path, document):
    document.save(tmp_path / "a.docx")
    return read_file(tmp_path / "a.docx")


@pytest.mark.parametrize(
    "rows",
    [
        [(who, words, f"0:0{n}") for n, (who, words) in enumerate(zip(NAMES, SPOKEN, strict=True))],
        [("Speaker", "Text", "Code"), *((who, words, "B") for who, words in zip(NAMES, SPOKEN, strict=True))],
        [NAMES[:2], SPOKEN[:2], SPOKEN[2:]],
    ],
)
def test_word_tables_in_other_arrangements(tmp_path, rows):
    document = docx.Document()
    for row, texts in zip(document.add_table(len(rows), len(rows[0])).rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    turns, counts = read_document(tmp_path, document)
    assert said(turns) == EXPECTED
    assert counts["Warning: cells in other columns of a Word table left out"] == 4 * ("Code" in rows[0])


def test_speakers_that_word_writes_as_bullets_are_read(tmp_path):
    document = docx.Document()
    numbering = document.part.numbering_part.element
    for number, name in enumerate(NAMES[:2], 90):
        level = f'<w:lvl w:ilvl="0"><w:lvlText w:val="{name}:"/></w:lvl>'
        numbering.append(parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="{number}">{level}</w:abstractNum>'))
        numbering.append(
            parse_xml(f'<w:num {nsdecls("w")} w:numId="{number}"><w:abstractNumId w:val="{number}"/></w:num>')
        )
    for n, words in enumerate(SPOKEN):
        settings = f'<w:pPr {nsdecls("w")}><w:numPr><w:numId w:val="{90 + n % 2}"/></w:numPr></w:pPr>'
        document.add_paragraph(words)._p.insert(0, parse_xml(settings))
    assert said(read_document(tmp_path, document)[0]) == EXPECTED


def test_words_outside_a_word_files_text_are_counted_or_refused(tmp_path):
    document = docx.Document()
    document.add_paragraph("Patient: Tired.")
    document.sections[0].header.paragraphs[0].text = "I have more to say."
    _, counts = read_document(tmp_path, document)
    assert counts["words in the comments, notes, headers and diagrams of Word files left out"] == 5
    assert any(count.startswith("Warning") for count in counts)
    document.element.body.insert(0, parse_xml(f"<w:altChunk {nsdecls('w')}/>"))
    with pytest.raises(InputError, match=r"a\.docx has text in an embedded"):
        read_document(tmp_path, document)
