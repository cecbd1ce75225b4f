"""Every file, row and second of a corpus is accounted for, however its folder is laid out."""

import shutil
import stat

import numpy as np
import pandas as pd
import pytest
import soundfile

import mtsp_jax
import pmlf_jax
from mtsp_jax.data.prepared import read_corpus as read_interviews
from pmlf_jax.data.sources import read_corpus as read_clips
from psych_core import InputError
from psych_core.data.account import Account
from psych_core.data.statement import files_table, warnings
from psych_core.files.tables import read_table
from tests.sounds import babble, write_sound
from tests.support import mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")

PEOPLE, TASKS, CLASSES = range(1, 7), ("read", "talk"), ("MD", "HC")
SPELLINGS = ["p{}", "P{:03}", "sub-{:02}", "{}", "{:03}", "P_{}"]
LAYOUTS = [
    "{id}_{task}", "{id}/{task}", "{task}/{id}", "{id}/{id}-{task}", "{label}/{id}_{task}", "{label}/{id}/{task}",
    "{id}_{label}_{task}", "{task}_{id}", "{site}/{id}/{task}", "{task}/{label}/{id}", "{label}_{id} {task}",
]  # fmt: skip
STRAYS = [".DS_Store", "._{name}", "README.txt", ".git/{name}", "__MACOSX/{name}", "~$notes.docx", "Thumbs.db"]
CAUSES = "two ways|several ways|same clip|both transcripts"


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def scatter(folder, random, name):
    """Adds hidden and stray files, and returns the one that could be somebody's."""
    for stray in random.choice(STRAYS, 3, replace=False):
        put(folder, stray.format(name=name), b"junk")
    put(folder, "pilot.pdf", b"%PDF-")
    return "pilot.pdf"


def id_spellings(random):
    """How the files and how the table spell an id. Both have the same letters."""
    in_files = random.choice(SPELLINGS)
    in_table = in_files.lower().replace(":03", "").replace(":02", "") if random.random() < 0.5 else in_files
    return in_files.format, in_table.format


def assert_balances(corpus, folder, rows):
    table = files_table(corpus.examples.account)
    on_disk = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    assert sorted(table.file[table.row == ""]) == on_disk
    assert (table.row != "").sum() == rows
    assert ((table.status == "used") == (table.reason == "")).all()
    return table


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """A sound of its own length for each person and task."""
    folder = tmp_path_factory.mktemp("takes")
    for person in PEOPLE:
        for number, task in enumerate(TASKS):
            soundfile.write(
                folder / f"{person}{task}.wav", babble(0.305 + 0.02 * person + 0.2 * number, person), 16_000
            )
    return folder


def test_recordings_in_any_layout_give_the_same_corpus_or_a_refusal_with_the_cause(takes, tmp_path):
    expected = sorted(
        (person, CLASSES[person % 2], task, 31 + 2 * person + 20 * number)
        for person in PEOPLE
        for number, task in enumerate(TASKS)
    )
    refused = 0
    for seed in range(33):
        random, folder = np.random.default_rng(seed), tmp_path / str(seed)
        layout = random.choice(["", "data/", "2024 export/raw/"]) + LAYOUTS[seed % len(LAYOUTS)]
        in_files, in_table = id_spellings(random)
        for person in PEOPLE:
            for task in TASKS:
                fields = {"label": CLASSES[person % 2], "site": ("north", "south")[person > 3]}
                name = layout.format(id=in_files(person), task=task, **fields) + ".wav"
                put(folder, name, (takes / f"{person}{task}.wav").read_bytes())
        if random.random() < 0.3:
            shutil.copy(folder / name, folder / name.replace(".wav", random.choice([" (1).wav", ".flac"])))
        stray = scatter(folder, random, name.rpartition("/")[2])
        has_table = "{label}" not in layout or random.random() < 0.5
        if has_table:
            labels = pd.DataFrame({"id": map(in_table, PEOPLE), "label": [CLASSES[n % 2] for n in PEOPLE]})
            labels.to_csv(folder / "labels.csv", index=False)
        fields = {"data.path": folder, "data.layout": "" if has_table else layout}
        try:
            corpus = read_clips(pmlf_config(fields))
        except InputError as error:
            assert pd.Series([str(error)]).str.contains(CAUSES)[0], (seed, layout, error)
            refused += 1
            continue
        clips = corpus.turns_table()
        label_of = dict(zip(corpus.examples.ids, corpus.examples.strata, strict=True))
        people = clips.id.str.extract(r"(\d+)$")[0].astype(int)
        found = zip(people, clips.id.map(label_of), clips.task.str.split().str[-1], clips.audio_frames, strict=True)
        assert sorted(found) == expected, (seed, layout)
        assert len(corpus.tasks) == 2
        table = assert_balances(corpus, folder, len(PEOPLE) * has_table)
        assert table.sound_seconds_decoded.sum() == pytest.approx(
            sum(clip[-1] - 0.5 for clip in expected) / 100, abs=0.01
        )
        assert [stray in warning for warning in warnings(corpus.examples.account)] == [True]
    assert refused <= 8


def test_transcripts_in_any_layout_give_the_same_corpus_or_a_refusal_with_the_cause(tmp_path):
    layouts = ["{id}", "{id}/interview", "texts/{id}_transcript", "{site}/{id}", "interview_{id}", "{id}/{id}"]
    refused = 0
    for seed in range(24):
        random, folder = np.random.default_rng(seed), tmp_path / str(seed)
        in_files, in_table = id_spellings(random)
        for person in PEOPLE:
            name = layouts[seed % len(layouts)].format(id=in_files(person), site=("north", "south")[person > 3])
            put(folder, f"{name}.txt", f"Doctor: How long?\nPatient: For {person} weeks.".encode())
        if random.random() < 0.4:  # The same session is there as a recording, or in a second file.
            put(folder, name + random.choice([".wav", " copy.txt"]), b"Patient: Another.")
        scatter(folder, random, f"{in_files(1)}.txt")
        pd.DataFrame({"id": map(in_table, PEOPLE), "total": PEOPLE}).to_csv(folder / "scores.csv", index=False)
        try:
            corpus = read_interviews(mtsp_config({"data.path": folder}))
        except InputError as error:
            assert "both transcripts" in str(error), (seed, error)
            refused += 1
            continue
        assert [turns[1].text for turns in corpus.turns] == [f"For {total:g} weeks." for total in corpus.totals]
        assert corpus.totals.tolist() == list(PEOPLE)
        assert_balances(corpus, folder, len(PEOPLE))
    assert refused <= 8


def test_the_check_fails_for_a_forgotten_file_or_row_and_for_an_example_from_nowhere(tmp_path):
    put(tmp_path, "t.csv", b"id\na\nb\n")
    put(tmp_path, "a.txt", b"")
    account, table = Account(tmp_path), read_table(tmp_path / "t.csv", ["id"])
    account.add_table(table, "labels")
    account.use(table.rows[0].place, "labels", "a")
    with pytest.raises(RuntimeError, match=r"nothing is known of a\.txt, t\.csv 3"):
        account.check(["a"])
    account.use(tmp_path / "a.txt", "transcript", "a")
    account.use(table.rows[1].place, "labels", "b")
    with pytest.raises(RuntimeError, match="missing examples b"):
        account.check(["a"])
    with pytest.raises(RuntimeError, match="behind the examples c"):
        account.check(["a", "b", "c"])
    account.check(["a", "b"])


@pytest.fixture
def study(takes, tmp_path):
    for person in range(1, 13):
        name = f"study/{CLASSES[person % 2]}/p{person}.wav"
        put(tmp_path, name, b"")
        soundfile.write(tmp_path / name, babble(2, person), 16_000)
    return tmp_path / "study"


def test_prepare_shows_a_cut_off_a_silent_and_a_stray_recording_also_from_the_cache(study, tmp_path):
    put(study, "HC/p1.wav", (study / "HC/p1.wav").read_bytes()[:30_000])
    soundfile.write(study / "MD/p2.wav", np.zeros(8000), 16_000)
    shutil.copy(study / "HC/p3.wav", study / "practice.wav")
    config = pmlf_config({"data.path": study, "classes": "MD,HC"})
    for _ in range(2):
        summary = pmlf_jax.prepare(config, output=tmp_path / "check")
        files = pd.read_csv(tmp_path / "check/files.csv").set_index("file")
        assert files.reason.dropna().to_dict() == {
            "HC/p1.wav": "a recording of its example is cut off or badly damaged",
            "MD/p2.wav": "it is silent",
            "practice.wav": "its path names none of the classes",
        }
        assert files.loc["HC/p1.wav", "sound_seconds_declared":"sound_seconds_decoded"].round(1).tolist() == [2, 0.9]
        assert all(name in summary for name in ("HC/p1.wav", "MD/p2.wav", "practice.wav", "tasks: recording"))
        assert len(pd.read_csv(tmp_path / "check/turns.csv")) == 10
    assert [stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "check").iterdir()] == [0o600] * 2


def test_class_folders_train_and_a_new_folder_is_read_by_the_same_rules_also_from_an_export(
    study, tmp_path, monkeypatch
):
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "plain", pmlf_jax.ESTIMATORS["logistic"])
    fields = {"data.path": study, "data.layout": "{label}/{person}.wav", "variants": "plain", "folds": 2}
    pmlf_jax.train(pmlf_config(fields), tmp_path / "by layout")
    experiment = pmlf_jax.train(pmlf_config(fields | {"data.layout": "", "classes": "MD,HC"}), tmp_path / "run")
    exported = pmlf_jax.load(experiment.export(tmp_path / "model"))
    assert exported.manifest["layouts"] == ["{label}/{id}.*"]
    for person in (50, 51, 52):
        put(
            tmp_path, f"new/audio/p{person}.wav", (study / "HC/p1.wav").read_bytes()[: 30_000 if person == 52 else None]
        )
    table = exported.predict(tmp_path / "new")
    assert (table.id.tolist(), table.MD.notna().tolist()) == (["p50", "p51", "p52"], [True, True, False])
    assert "cut off" in table.note[2]


def test_a_meetings_video_and_sound_file_are_one_clip(tmp_path):
    for person in (1, 2):
        for name in ("zoom_0.mp4", "audio_only.m4a"):
            write_sound(tmp_path / f"p{person}" / name, [babble(1, person)])
    put(tmp_path, "labels.csv", b"id,label\np1,MD\np2,HC\n")
    corpus = pmlf_jax.data.sources.load_corpus(str(tmp_path), pmlf_config().data, face_model=None)
    assert (corpus.turns_table().id.tolist(), corpus.tasks) == (["p1", "p2"], ("recording",))


def test_tasks_that_repeat_the_label_are_refused(takes):
    table = pd.DataFrame({"id": range(4), "label": CLASSES * 2, "task": ["x", "y"] * 2, "audio": takes / "1read.wav"})
    with pytest.raises(InputError, match="would be given the label"):
        read_clips(pmlf_config(), table)


def test_the_warnings_come_with_a_refusal(study, capsys):
    put(study, "labels.csv", b"id,label\np1,HC\np2,MD\nq3,HC\n")
    with pytest.raises(InputError, match="too small to split"):
        pmlf_jax.prepare(pmlf_config({"data.path": study}))
    assert "its id has no recording: q3" in capsys.readouterr().err


def test_a_manifest_finds_decomposed_names_and_warns_of_the_recordings_that_it_lacks(takes, tmp_path):
    for name in ("Jose\u0301.wav", "forgotten.wav"):
        put(tmp_path, f"audio/{name}", (takes / "1read.wav").read_bytes())
    put(tmp_path, "m.csv", "id,label,audio\n1,MD,audio/Jos\u00e9.wav\n".encode())
    corpus = read_clips(pmlf_config({"data.path": tmp_path / "m.csv"}))
    assert warnings(corpus.examples.account) == [
        "Warning: 1 file left out, because no row of the table names it: audio/forgotten.wav"
    ]


def test_a_clips_text_file_with_speakers_or_times_is_refused(takes, tmp_path):
    put(tmp_path, "m.csv", b"id,label,text\n1,MD,a.txt\n")
    for text in ("I: Well?\nP: Bad.\nI: Why?\nP: Work.", "[00:01] Well.\n[00:05] It is bad."):
        put(tmp_path, "a.txt", text.encode())
        with pytest.raises(InputError, match=r"a\.txt, line 1: the text has"):
            read_clips(pmlf_config({"data.path": tmp_path / "m.csv"}))


def test_turns_csv_shows_every_turn_and_keeps_text_from_being_a_formula(tmp_path):
    texts = [f"Doctor: How long?\nPatient: ={person} weeks" for person in PEOPLE]
    pd.DataFrame({"id": PEOPLE, "text": texts, "total": PEOPLE}).to_csv(tmp_path / "t.csv", index=False)
    mtsp_jax.prepare(
        mtsp_config({"data.path": tmp_path / "t.csv", "data.speakers": "participant"}), output=tmp_path / "o"
    )
    turns = pd.read_csv(tmp_path / "o/turns.csv")[["id", "role", "used", "text"]]
    assert turns[:2].to_numpy().tolist() == [
        [1, "interviewer", False, "How long?"],
        [1, "participant", True, "'=1 weeks"],
    ]


@pytest.mark.parametrize("copy", ["read/read", "read - Copy", "backup/read"])
def test_a_copied_folder_is_no_further_task(takes, tmp_path, copy):
    for person in PEOPLE:
        for folder in ("read", copy)[: 1 + (person < 4)]:
            put(tmp_path, f"{folder}/p{person}.wav", (takes / f"{person}{TASKS[0]}.wav").read_bytes())
    labels = pd.DataFrame({"id": [f"p{n}" for n in PEOPLE], "label": [CLASSES[n % 2] for n in PEOPLE]})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    corpus = read_clips(pmlf_config({"data.path": tmp_path}))
    assert (len(corpus.tasks), len(corpus.turns_table())) == (1, len(PEOPLE))
