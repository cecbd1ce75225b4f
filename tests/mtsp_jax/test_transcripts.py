from collections import Counter

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st

import mtsp_jax
from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.prepared import load_corpus, load_inputs
from mtsp_jax.data.transcripts.cleaning import clean
from mtsp_jax.data.transcripts.reader import TurnReader
from psych_core import InputError
from tests.mtsp_jax.layouts import LAYOUTS
from tests.support import PHQ8, interviews, mtsp_config

pytestmark = pytest.mark.usefixtures("cheap_reports")

DIALOGUE = [
    ("Interviewer", "When do you wake?"),
    ("Participant", "At four, most days."),
    ("Participant", "12."),
    ("Interviewer", "And then?"),
    ("Participant", "I do not sleep again."),
]


def cut(text, **options):
    return TurnReader(InterviewDataConfig(**options), Counter()).from_text(text)


def read(path, **options):
    return load_inputs(path, InterviewDataConfig(**options), PHQ8)


def said(turns):
    return [(turn.role, turn.text) for turn in turns]


def write_every_layout(folder, dialogue):
    for name, layout in LAYOUTS.items():
        (folder / name.replace(".", "_", 1)).with_suffix("." + name.partition(".")[2]).write_bytes(layout(dialogue))


def assert_every_layout_gives(dialogue, folder):
    write_every_layout(folder, dialogue)
    corpus = read(folder)
    assert len(corpus.turns) == len(LAYOUTS)
    for name, turns in zip(corpus.examples.ids, corpus.turns, strict=True):
        assert said(turns) == [(who.lower(), words) for who, words in dialogue], name
        if name != "plain_txt":
            assert [turn.start for turn in turns] == list(range(0, 7 * len(dialogue), 7)), name
            assert all(turn.end in (None, turn.start + 5) for turn in turns), name


def test_one_dialogue_in_every_layout_has_the_same_turns_and_score(tmp_path):
    (folder := tmp_path / "layouts").mkdir()
    assert_every_layout_gives(DIALOGUE, folder)
    (folder / "other.txt").write_text("Participant: All is well.")
    interviews().to_csv(tmp_path / "t.csv", index=False)
    experiment = mtsp_jax.train(mtsp_config({"data.path": tmp_path / "t.csv"}), tmp_path / "run")
    totals = experiment.predict(folder).set_index("id").total
    assert totals.drop("other").tolist() == pytest.approx([totals.plain_txt] * len(LAYOUTS), abs=1e-5)
    assert totals.other != pytest.approx(totals.plain_txt, abs=1e-4)


WORDS = st.lists(st.sampled_from(["I", "sleep", "not", "Anna", "12", "don't", "café", "睡不好", "doctor"]), min_size=1)
SENTENCES = st.builds(lambda words, mark: " ".join(words[:9]) + mark, WORDS, st.sampled_from(".?!"))


@given(st.lists(st.tuples(st.sampled_from(["Interviewer", "Participant"]), SENTENCES), min_size=2, max_size=12))
def test_any_dialogue_in_every_layout(tmp_path_factory, dialogue):
    assert_every_layout_gives(dialogue, tmp_path_factory.mktemp("layouts"))


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "talkbank.cha"])
def test_unknown_names_are_speakers_without_a_role(tmp_path, layout):
    names = {"Interviewer": "Dr. A. Vos", "Participant": "Kim de Wit"}
    (path := tmp_path / layout).write_bytes(LAYOUTS[layout]([(names[who], words) for who, words in DIALOGUE]))
    assert [(turn.speaker, turn.role, turn.text) for turn in read(path).turns[0]] == [
        (names[who], "", words) for who, words in DIALOGUE
    ]
    with pytest.raises(InputError, match=r"2 unknown speaker.*data\.interviewer_names"):
        read(path, speakers="participant")
    answers = read(path, speakers="participant", interviewer_names=("dr a vos",), participant_names=("Kim de Wit",))
    assert [turn.text for turn in answers.turns[0]] == [words for who, words in DIALOGUE if who == "Participant"]


def test_a_third_speaker_inherits_no_role(tmp_path):
    (path := tmp_path / "a.txt").write_text(
        "Doctor: Well?\nMother: He cries.\nPatient 3: No.\nMother: He does.\nOften."
    )
    assert [turn.role for turn in read(path).turns[0]] == ["interviewer", "", "participant", "", ""]
    of_participant = read(path, speakers="participant")
    assert said(of_participant.turns[0]) == [("participant", "No.")]
    assert "unknown speakers left out" in of_participant.summary()
    assert "unknown" not in read(path, speakers="participant", other_names=("mother",)).summary()


def test_a_table_names_each_interviews_interviewer(tmp_path):
    text = "Ann: One?\nBob: Two.\nAnn: Three?\nBob: Four."
    (tmp_path / "t.csv").write_text(f'id,text,total,Interviewer\n1,"{text}",3,Ann\n2,"{text}",4,bob\n')
    corpus = load_corpus(InterviewDataConfig(path=str(tmp_path / "t.csv"), speakers="participant"), PHQ8)
    assert [[turn.text for turn in turns] for turns in corpus.turns] == [["Two.", "Four."], ["One?", "Three?"]]
    assert [turn.speaker for turn in corpus.turns[0]] == ["Bob", "Bob"]


def test_word_is_read_with_its_changes_accepted(tmp_path):
    parts = [
        "<w:r><w:t>Patient: I </w:t></w:r>",
        "<w:del><w:r><w:delText>always </w:delText></w:r></w:del>",
        "<w:ins><w:r><w:t>never </w:t></w:r></w:ins>",
        "<w:moveFrom><w:r><w:t>out </w:t></w:r></w:moveFrom>",
        "<w:sdt><w:sdtContent><w:smartTag><w:r><w:t>go </w:t></w:r></w:smartTag></w:sdtContent></w:sdt>",
        "<w:moveTo><w:r><w:t>out.</w:t></w:r></w:moveTo>",
    ]
    document = docx.Document()
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w')}>{''.join(parts)}</w:p>"))
    document.save(tmp_path / "a.docx")
    assert said(read(tmp_path / "a.docx").turns[0]) == [("participant", "I never go out.")]


@pytest.mark.parametrize(
    ("transcript", "turns"),
    [
        ("One. Two.\nThree", ["One. Two.", "Three"]),
        ("Doctor: Well? PATIENT : No.", ["Well?", "No."]),
        ("医生：睡得好吗？患者:没有。", ["睡得好吗？", "没有。"]),
        ("I saw Dr. Lee. It helped.", ["I saw Dr. Lee.", "It helped."]),
        ("好一" * 25, ["好一" * 20, "好一" * 5]),
        (
            "Doctor: When?\nPatient: Late.\n4:30 at best.\nAround 5:00",
            ["When?", "Late.", "4:30 at best.", "Around 5:00"],
        ),
        ("Sleep: poor.\nMood: low.", ["Sleep: poor.", "Mood: low."]),
        ("Patient: Well. [nods, says she wants to die] [laughs]", ["Well.", "[nods, says she wants to die]"]),
        ("Patient: No [crying] <suicidal> <clears throat> [笑] [inaudible 00:12]", ["No [crying] <suicidal>"]),
        ("<p>Patient: I can&#39;t&nbsp;eat.</p><p>No._x000D_</p>", ["I can't eat.", "No."]),
        ("Patient: a" + "\t" * 200_000 + "b", ["a b"]),
        ("Doctor: Well?\n\x1b[38;5;34mPatient: No.\x1b[0m\x00", ["Well?", "No."]),
    ],
    ids=range(12),
)
def test_segmentation(transcript, turns):
    assert [turn.text for turn in cut(transcript, max_turn_characters=40)] == turns


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("um I'm sooooo tired <sigh> xxx", "I'm soo tired"),
        ("嗯，谢谢", "谢谢"),
        ("嗯", "嗯"),
        ("no", "no"),
        ("[syncing]", ""),
        ("mm it grew by 3 mm", "it grew by 3 mm"),
        ("Ich stehe um sechs auf.", "Ich stehe um sechs auf."),
    ],
)
def test_cleaning(text, cleaned):
    assert clean(text, Counter()) == cleaned


@given(
    st.lists(
        st.sampled_from(["sleep", "bad", "睡不好", ". ", "。", "\n", "\r\n", " ", "\nDoctor: ", "\n患者："]),
        max_size=60,
    )
)
def test_segmentation_keeps_every_word_in_order(parts):
    turns = cut("".join(parts), max_turn_characters=40)
    words = [part for part in parts if part not in ("\nDoctor: ", "\n患者：")]
    assert all(0 < len(turn.text) <= 40 for turn in turns)
    assert "".join(filter(str.isalpha, "".join(turn.text for turn in turns))) == "".join(
        filter(str.isalpha, "".join(words))
    )


@given(st.sampled_from([name for name in LAYOUTS if not name.endswith(".docx")]), st.data())
def test_a_damaged_transcript_is_read_or_refused_without_being_quoted(tmp_path_factory, layout, data):
    content = LAYOUTS[layout](DIALOGUE)
    start, length = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 30))
    path = tmp_path_factory.mktemp("damaged") / layout
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=4)) + content[start + length :])
    try:
        assert read(path).turns[0]
    except InputError as error:
        assert not any(words in str(error) for words in ("you wake", "most days", "sleep again"))


@pytest.mark.parametrize(("words", "message"), [("]", "starts with ]"), ("(" * 80_000, "10,000 characters")], ids="ab")
def test_chat_that_its_parser_cannot_bear_is_refused(words, message, capfd):
    with pytest.raises(InputError, match=message):
        cut(f"@Begin\n*PAR:\tYes .\n*INV:\t{words}\n@End")
    assert not capfd.readouterr().err
