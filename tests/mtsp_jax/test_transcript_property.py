"""One dialogue, written in random ways, gives the same turns and roles or a refusal that names the cause."""

import csv
import io
import json
import random
import re

import docx

from psych_core import InputError
from tests.mtsp_jax.layouts import LAYOUTS, clock, read_file

DIALOGUE = [
    (0, "When do you wake?"),
    (1, "4:30 at the latest, most days."),
    (1, "Doctor, I cannot go on."),
    (0, "How many hours is that?"),
    (1, "3."),
    (0, "And then?"),
    (1, "Nothing - I lie there until 6:00."),
    (0, "Every night?"),
    (1, "Yes."),
]
ROLES = ("interviewer", "participant")
NAMES = [("Interviewer", "Participant"), ("Dr. A. Vos", "Kim de Wit"), ("SPEAKER_00", "SPEAKER_01"), ("I", "B")]
STAMPS = [
    *("[{start}]", "({start})", "{start}", "{short}", "[{short}]", "({short})", "#{start}-4#", "{{{start}}}"),
    *("[{start}.250 --> {end}.000]", "{start},000 --> {end},000", "[{at}.00s -> {at}.90s]", "**[{start}]**"),
    *("{start}:12", "<{start}>", "{start} - {end}"),
]
ODD_STAMPS = ["{at}s", "{at}000 ms", "t={start}", "2025-05-02 {start}", "0m{at}s", "{start} AM"]
TAGS = ["{who}:", "{who} :", "[{who}]", "[{who}]:", "**{who}:**", "{who} -", "{who}\t", "({who})", "{who} |", "{who}>"]
FORMS = [
    *("{tag} {words}", "{stamp} {tag} {words}", "{stamp}\t{tag} {words}", "{stamp} - {tag} {words}"),
    *("{who}: {stamp} {words}", "{who} {stamp}: {words}", "{who} {stamp} {words}", "{tag} {words} {stamp}"),
    *("{who}\n{words}", "{who}:\n{words}", "**{who}**\n{words}", "{who}  {stamp}\n{words}", "{stamp} {who}\n{words}"),
    *("{who}\n{stamp} - {words}", "{who}\n{stamp}\n{words}", "{stamp}\n{who}\n{words}", "{stamp}\n{tag} {words}"),
    *("{n} {who}: {words}", "{n}.\t{stamp} {who}: {words}", "{n}\n{stamp}\n{who}: {words}", "{who}: {stamp}\n{words}"),
]
TITLES = ["", "", "Transcription for visit 2\n", "Weekly visit\nDate: 2 May 2025\nDuration: 12 minutes\n\n"]


def typed(rng, dialogue):
    form, tag, stamp = rng.choice(FORMS), rng.choice(TAGS), rng.choice(STAMPS + ODD_STAMPS)
    turns = []
    for n, (who, words) in enumerate(dialogue):
        times = {"at": 7 * n, "start": clock(7 * n), "end": clock(7 * n + 5), "short": f"{7 * n // 60}:{7 * n % 60:02}"}
        turns.append(form.format(n=n + 1, who=who, words=words, tag=tag.format(who=who), stamp=stamp.format(**times)))
    text = rng.choice(TITLES) + rng.choice(["\n", "\n\n"]).join(turns) + "\n"
    if rng.random() < 0.97:
        return "a.txt", text.replace("\n", rng.choice(["\n", "\r\n"])).encode()
    document = docx.Document()
    for line in text.splitlines():
        document.add_paragraph(line)
    document.save(content := io.BytesIO())
    return "a.docx", content.getvalue()


def tabulated(rng, dialogue):
    speaker, start = rng.choice(["speaker", "Role", "spk", "speaker_id"]), rng.choice(["start_time", "begin"])
    text, by_word = rng.choice(["text", "content", "transcript"]), rng.random() < 0.3
    rows = []
    for n, (who, words) in enumerate(dialogue):
        for k, piece in enumerate(words.split() if by_word else [words]):
            rows.append({start: 7 * n + k / 4, speaker: who, text: piece})
    if rng.random() < 0.4:
        rows.sort(key=lambda row: row[speaker])
    if rng.random() < 0.5:
        forms = [rows, {"segments": rows}, {"results": {"audio_segments": rows}}]
        return "a.json", json.dumps(rng.choice(forms)).encode()
    columns = rng.sample(list(rows[0]), 3)
    writer = csv.DictWriter(content := io.StringIO(), columns, delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    return rng.choice(["a.csv", "a.txt"]), content.getvalue().encode()


def exported(rng, dialogue):
    name = rng.choice([name for name in LAYOUTS if not name.endswith((".cha", ".docx"))])
    return name, LAYOUTS[name](dialogue)


def outcome(seed, folder):
    """Returns whether a seed's file is read, and asserts that it is read rightly or refused with a cause."""
    rng = random.Random(seed)
    names, are_named = rng.choice(NAMES), rng.random() < 0.7
    write = rng.choices([typed, tabulated, exported], [8, 2, 1])[0]
    name, content = write(rng, [(names[who], words) for who, words in DIALOGUE])
    (path := folder / name).write_bytes(content)
    options = {"interviewer_names": names[:1], "participant_names": names[1:]} if are_named else {}
    try:
        turns, _ = read_file(path, **options)
    except InputError as error:
        assert re.search(rf"{name}\W+(line|row) \d+: .* recur", str(error)), content
        assert not re.search("you wake|most days|lie there|Vos|Kim", str(error))
        return False
    assert [(turn.speaker, turn.text) for turn in turns] == [(names[who], words) for who, words in DIALOGUE], content
    if are_named:
        assert [turn.role for turn in turns] == [ROLES[who] for who, _ in DIALOGUE], content
    return True


def test_a_dialogue_in_a_random_format_is_read_rightly_or_refused(tmp_path):
    are_read = [outcome(seed, tmp_path) for seed in range(600)]
    assert 0.75 < sum(are_read) / len(are_read) < 1
