"""A text is read only if its layout is recognised, and honest speech is never taken for a layout."""

from collections import Counter

import pytest

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.transcripts.reader import TurnReader
from psych_core import InputError
from tests.mtsp_jax.layouts import LAYOUTS, each, read_file

DIALOGUE = [
    ("Anna", "Do you go out?"),
    ("Ben", "Hardly ever."),
    ("Anna", "Since when?"),
    ("Ben", "Since the winter."),
] * 2
SPOKEN = [words for _, words in DIALOGUE]


def read(tmp_path, content, **options):
    (path := tmp_path / "a.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_file(path, **options)


def from_cell(text):
    return TurnReader(InterviewDataConfig(), Counter()).from_text(text)


@pytest.mark.parametrize(
    ("layout", "times"),
    [
        (each("\n{who}\n[{start}] - {words}\n", "Transcription for visit\n"), (7, None)),
        (each("#{start}-5# {who}: {words}\n\n"), (7.5, None)),
        (each("{who}: {words} #{end}-5#\n\n"), (None, 12.5)),
        (
            each("{who}: [{start}] {words}\n", "visit\nTranscribed with noScribe vers. 0.6\nAudio file: a.wav\n"),
            (7, None),
        ),
        (each("{start}\t{end}\t{who}: {words}\n"), (7, 12)),
        (each("{start}.000,{end}.000\n{who}: {words}\n\n"), (7, 12)),
        (each("{n}\n{start},000 --> {end},000\n{who}: {words}\n\n", "Visit 2\n\n"), (7, 12)),
        (each("{n} {who}: {words}\n"), (None, None)),
        (each('{n} "{who}" (70)\n{start}.000 --> {end}.000\n{words}\n\n', "WEBVTT\n\n"), (7, 12)),
        (each("{start}\t{who}\t{words}\n", "start\tspeaker\ttext\n"), (7, None)),
        (each("{start}\t{who}:\t{words}\n"), (7, None)),
    ],
)
def test_a_usual_layout_gives_its_speakers_and_times(tmp_path, layout, times):
    turns, _ = read(tmp_path, layout(DIALOGUE))
    assert [(turn.speaker, turn.text) for turn in turns] == DIALOGUE
    assert (turns[1].start, turns[1].end) == times


def test_a_speaker_may_stand_above_several_timed_lines(tmp_path):
    turns, _ = read(tmp_path, "Anna\n[00:00:01] - Hello\n[00:00:02] - Sit down.\nBen\n[00:00:04] - Thanks\n")
    assert [(turn.speaker, turn.text) for turn in turns] == [
        ("Anna", "Hello"),
        ("Anna", "Sit down."),
        ("Ben", "Thanks"),
    ]


def test_overlapping_speech_goes_to_its_speaker(tmp_path):
    turns, _ = read(tmp_path, "S00: So you //S01: Never.// stay in?\nS01: Yes.\n")
    assert [turn.speaker for turn in turns] == ["S00", "S01", "S00", "S01"]


def test_a_title_with_fields_is_dropped_and_counted(tmp_path):
    turns, counts = read(tmp_path, "Visit 2\nDate: 2 May\nDoctor: Anna Vos\n\nDoctor: Well?\nPatient: Tired.\n")
    assert [turn.text for turn in turns] == ["Well?", "Tired."]
    assert counts == {"title lines above the first speaker dropped": 3}


@pytest.mark.parametrize(
    ("layout", "line", "cause"),
    [
        (each("{start} From {who} to Everyone:\n\t{words}\n"), 1, "chat log"),
        (each("{start}\t From  {who} : {words}\n", "\n"), 2, "chat log"),
        (each("2025-05-02 {start} Von {who} an Alle:\n\t{words}\n"), 1, "chat log"),
        (each("02/05/2025, 10:0{n} - {who}: {words}\n"), 1, "chat log"),
        (LAYOUTS["whisperx.json"], 1, "JSON"),
        (each("<u who='{who}'>{words}</u>\n", "<?xml version='1.0'?>\n"), 1, "XML"),
        (each('text = "{words}"\n', 'File type = "ooTextFile"\n'), 1, "TextGrid"),
        (each("{who}: {words}\n%com: a remark\n"), 2, "tiers"),
        (each("{who}\t{who}\t{n}.25\t{n}.75\t{words}\n"), 1, "table"),
        (each("{words} /{start}/ {who}\n", "Hello.\n"), 2, "timestamps"),
        (each("{words} (SPEAKER_0{n})\n"), 1, "codes"),
        (each("{n}s {who}: {words}\n"), 1, "times"),
        (each("{who} 10:0{n} AM\n{words}\n"), 1, "times"),
        (each("00{n} {words}\n"), 1, "line numbers"),
        (each("{n}\n{who}: {words}\n", "Hello.\n"), 2, "line numbers"),
        (each("<turn by='{who}'>{words}</turn>\n"), 1, "markup"),
        (each("{who} - {words}\n"), 1, "labels.*data.interviewer_names"),
        (each("{who}\n{words}\n"), 1, "names.*data.interviewer_names"),
    ],
)
def test_an_unknown_layout_is_refused_with_its_line(tmp_path, layout, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt: line {line}: .*{cause}") as refusal:
        read(tmp_path, layout(DIALOGUE))
    assert not any(words in str(refusal.value) for words in (*SPOKEN, "Anna"))


@pytest.mark.parametrize("form", ["{who} - {words}\n", "{who}\n{words}\n", "{who}\t{words}\n"])
def test_naming_the_speakers_mends_a_refusal(tmp_path, form):
    turns, _ = read(tmp_path, each(form)(DIALOGUE), interviewer_names=("Anna",), participant_names=("Ben",))
    assert [(turn.role, turn.text) for turn in turns] == list(
        zip(["interviewer", "participant"] * 4, SPOKEN, strict=True)
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["I wake at 4:30", "I get up at 6:00", "I eat around 7:30", "I work until 17:00"],
        ["First: I cannot sleep.", "Second: I do not eat.", "Third: I cry."],
        ["1. Not at all", "2. Several days", "3. Not at all", "4. Several days"],
        ["1 never", "2 often", "3 never", "4 often"],
        ["1.1 Poor", "1.2 Fair", "2.1 Poor", "2.2 Good"],
        ["Sleep - poor", "Mood - low", "Appetite - fair", "Energy - low"],
        ["Bedtime: 22:00", "Asleep: 23:00", "Awake: 23:30", "Up: 23:45"],
        ["Patient reports poor sleep.", "Therapist suggests a diary.", "Patient agrees.", "Therapist explains it."],
        ["Doctor, I am tired.", "Doctor, I cannot eat.", "Doctor, help me.", "Doctor, please."],
        ["Yes - most days", "No - never", "Yes - at night", "No - not now"],
        ["2001 we married", "2005 he left", "2010 I moved", "2020 I fell ill"],
        ["My best run was 1:45:30", "Now it takes 2:10:05"],
        ["Do you sleep?", "Never", "Do you eat?", "Often", "Do you cry?", "Often", "Do you drink?", "Never"],
        ["It varies.", "4:30-5:00 is the worst."],
    ],
)
def test_honest_writing_is_read_as_it_stands(tmp_path, lines):
    assert [turn.text for turn in read(tmp_path, "\n".join(lines))[0]] == lines
    assert [turn.text for turn in from_cell("\n".join(lines))] == lines


@pytest.mark.parametrize(
    "answers", [["00:30", "4:30", "6:00", "7:15"], ["1", "2", "3", "4"], ["2.5 mg", "5.0 mg", "7.5 mg"]]
)
def test_answers_may_all_be_times_or_numbers(tmp_path, answers):
    turns, _ = read(tmp_path, "".join(f"Doctor: And then?\nPatient: {answer}\n" for answer in answers))
    assert [turn.text for turn in turns[1::2]] == answers


def test_a_cell_is_refused_only_for_certain_signs():
    diary = ["Morning - tired", "Evening - sad", "Morning - numb", "Evening - calm"]
    assert [turn.text for turn in from_cell("\n".join(diary))] == diary
    with pytest.raises(InputError, match="chat log"):
        from_cell("10:00:11 From Anna to Everyone:\n\tCan you hear me?")


@pytest.mark.parametrize("name", ["zoom.vtt", "teams.vtt", "subtitles.srt", "talkbank.cha"])
def test_a_file_cut_off_inside_its_last_turn_is_refused(tmp_path, name):
    content = LAYOUTS[name](DIALOGUE)
    last_turn = len(LAYOUTS[name](DIALOGUE[:-1]))
    for length in range(last_turn + 1, content.rindex(b"winter") + 6):
        with pytest.raises(InputError, match=r"cut off|damaged"):
            read(tmp_path, content[:length])


def test_subtitles_lose_no_words_silently_and_repeat_none(tmp_path):
    cues = [f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n" for n, text in enumerate(["one", "one\ntwo", "two\nthree"])]
    turns, counts = read(tmp_path, "\n".join(["WEBVTT\n", "Words before any cue.\n", *cues]))
    assert [turn.text for turn in turns] == ["one", "two", "three"]
    assert counts["paragraphs outside any subtitle cue dropped"] == 1


def test_colour_codes_and_decomposed_accents_do_not_change_subtitles(tmp_path):
    turns, _ = read(tmp_path, "WEBVTT\n\n00:01.000 --> 00:02.000\n\x1b[32mPatient: In a cafe\u0301.\x1b[0m\n")
    assert [(turn.role, turn.text) for turn in turns] == [("participant", "In a caf\u00e9.")]
