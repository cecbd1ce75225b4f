"""A study over time: visits, the operator's changes, the researcher's spreadsheet, withdrawals, slips and kills."""

import contextlib
import os

import numpy as np
import pandas as pd
import pytest

import pmlf_jax
from pmlf_jax.data.sources import read_corpus
from pmlf_jax.recorder import journal, takes
from psych_core import InputError
from psych_core.runtime.cache import cache_folder, file_digest
from tests.recorder.client import TWO_CLIPS, Client, video
from tests.support import pmlf_config

MARKER = "zebra77"


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    return Client(tmp_path)


def cells(client, *columns):
    return client.manifest()[list(columns)].drop_duplicates().to_numpy().tolist()


def test_a_repeated_or_stale_action_does_nothing(client):
    first = client.consent("p1")
    assert client("consent", id="P1", label="", visits=0)["word"] == "stale"
    skipped = client("skip", first, clip=0)
    assert [client("skip", first, clip=clip)["word"] for clip in (0, 1)] == ["stale"] * 2
    recorded = client.record(skipped, clip=0)
    before = client.manifest()
    assert client.record(skipped, clip=0)["word"] == "stale"
    begun = client("begin", recorded, clip=1)
    assert client("begin", client("state", first), clip=1)["word"] == "busy"
    assert client.record(client("abandon", begun), content=video(seconds=0.3))["word"] == "too_short"
    pd.testing.assert_frame_equal(client.manifest(), before)


def test_a_take_is_set_aside_only_for_one_that_is_no_worse_and_can_come_back(client):
    dark = client.record(client.consent("p1"), content=video(colour="black", gain=0))
    assert dark["faults"] == ["silent", "dark"]
    good = client.record(dark, 0)
    file = client.manifest().face[0]
    silent = client.record(good, 0, video(gain=0))
    assert (good["faults"], silent["kept_earlier"], client.manifest().face[0]) == ([], True, file)
    of_clip = client.operator("clips", visit=good["visit"])["clips"][0]["takes"]
    assert [take["faults"] for take in of_clip] == [[], ["silent", "dark"], ["silent"]]
    client.operator("use", visit=good["visit"], clip=0, take=of_clip[2]["key"])
    assert of_clip[2]["key"] in client.manifest().face[0]
    assert len(list(client.output.rglob("*.mp4"))) == 3


def test_a_skipped_clip_is_recorded_later_and_a_return_is_a_new_visit(client):
    first = client("close", client.record(client("skip", client.consent("p1", "MD"), clip=0)))
    assert (client("find", id="P1")["open"], client.record(first, 1)["word"]) == (None, "stale")
    client.visit("P1", "HC")
    client.operator("want", visit=first["visit"], clip=0, is_wanted=True)
    assert client("find", id="p1")["open"] == first["visit"]
    client.record(client("state", first))
    assert cells(client, "id", "person", "visit", "label", "clip") == [
        [name, "p1", visit, label, clip]
        for name, visit, label in (("p1", "1", "MD"), ("p1#2", "2", "HC"))
        for clip in "12"
    ]


def test_a_stale_spreadsheet_loses_nothing_and_brings_nothing_back(client):
    visits = {name: client.visit(name, "HC")["visit"] for name in ("007", "typo", MARKER, "d")}
    sheet = client.manifest()
    client.visit("late", "MD")
    client.operator("label", visit=visits["d"], label="ANX")
    client.operator("id", visit=visits["typo"], id="b", all_visits=True, may_merge=False)
    client.operator("withdraw", visit=visits[MARKER], id=MARKER)
    sheet.loc[0, "label"] = "SC"
    elsewhere = pd.DataFrame({"id": ["old", MARKER], "face": "old.mp4"})
    client.save(pd.concat([sheet.assign(id=sheet.id.replace("007", "7"), Sex="f"), elsewhere]), sep=";")
    notices = client.operator("overview")["notices"]
    expected = [["007", "SC", "f"], ["d", "ANX", "f"], ["late", "MD", ""], ["b", "HC", "f"], ["old", "", ""]]
    assert cells(client, "id", "label", "Sex") == expected
    assert ["earlier label for d" in notice for notice in notices] == [True]
    client.save(sheet)
    client.restart()
    assert sorted(cells(client, "id", "Sex")) == sorted([name, sex] for name, _, sex in expected)
    before = client.manifest()
    (client.output / "manifest.csv").unlink()
    client.restart()
    pd.testing.assert_frame_equal(client.manifest(), before)


def test_an_older_spreadsheet_neither_loses_nor_reverts_a_row_from_elsewhere(client):
    def saved(table):
        client.save(table)
        notices = client.operator("overview")["notices"]
        return cells(client, "id", "face", "label", "age")[2:], bool(notices)

    def with_row(table, **cells):
        return pd.concat([table, pd.DataFrame([{"id": "x", "face": "x.mp4", "label": "1", "age": "50"} | cells])])

    client.visit("p1", "3")
    oldest = client.manifest()
    assert saved(with_row(oldest, face="typo.mp4")) == ([["x", "typo.mp4", "1", "50"]], False)
    assert saved(with_row(oldest)) == ([["x", "x.mp4", "1", "50"]], False)
    assert saved(oldest) == ([["x", "x.mp4", "1", "50"]], True)
    older = client.manifest()
    assert saved(older.replace({"label": {"1": "0"}})) == ([["x", "x.mp4", "0", "50"]], False)
    client.restart()
    assert saved(older.replace({"age": {"50": "51"}})) == ([["x", "x.mp4", "0", "51"]], True)
    assert saved(client.manifest().replace({"label": {"0": "1"}})) == ([["x", "x.mp4", "1", "51"]], False)
    assert saved(client.manifest()[:2]) == ([], False)


def test_saving_an_open_or_older_spreadsheet_again_undoes_nothing(client):
    def saved(table, **options):
        client.save(table, **options)
        notices = client.operator("overview")["notices"]
        return client.manifest()[["label", "age"]].to_numpy().tolist(), bool(notices)

    client.visit("p1", "3")
    older = client.manifest().assign(age="")
    sheet = older.assign(label=["5", "3"], age="60")
    assert [saved(sheet) for _ in range(3)] == [([["5", "60"]] * 2, False)] * 3
    assert saved(older) == ([["5", "60"]] * 2, True)
    assert saved(sheet.assign(age="61"), sep="\t", encoding="utf-16")[0] == [["5", "61"]] * 2
    assert saved(client.manifest().assign(label=["5", "3"], age="")) == ([["3", ""]] * 2, False)


@pytest.mark.parametrize(("page", "typed"), [("cp1252", "Müller"), ("cp936", "北京")])
def test_a_manifest_in_a_windows_code_page_is_read(page, typed, client):
    visits = [client.visit(name, "抑郁")["visit"] for name in ("张三", "Zoë")]
    (client.output / "manifest.csv").write_bytes(
        client.manifest().assign(site=typed).to_csv(index=False).encode(page, "replace")
    )
    client.restart()
    assert cells(client, "id", "label", "site") == [[name, "抑郁", typed] for name in client.manifest().id.unique()]
    assert set(client.manifest().id) == {"张三", "Zoë"}
    assert "was read as " + page in client.operator("overview")["notices"][0]
    client.operator("withdraw", visit=visits[0], id="张三")
    assert cells(client, "id") == [["Zoë"]]


def test_an_unreadable_manifest_stops_neither_recording_nor_a_withdrawal(client):
    gone = client.visit(MARKER)
    file = client.output / "manifest.csv"
    file.write_bytes(file.read_bytes().replace(b"id,", b"code,", 1))
    client.restart()
    client.visit("p2")
    assert "is not up to date" in client.operator("withdraw", visit=gone["visit"], id=MARKER)["message"]
    assert MARKER not in file.read_text()
    file.unlink()
    assert (client.operator("overview")["notices"], cells(client, "id")) == ([], [["p2"]])


def test_a_participant_deletes_only_their_present_visit(client):
    client.visit("p1")
    client("withdraw", client.record(client.consent("p1")))
    assert (cells(client, "id"), len(list(client.output.rglob("*.mp4")))) == ([["p1"]], 2)
    assert "Ask whether they withdraw" in client.operator("overview")["notices"][0]


def test_ids_that_look_like_one_persons_visits_are_not_trained_on_as_two_people(client):
    visits = [client.visit(name, "MD")["visit"] for name in ("p1", "p1_v2")]
    with pytest.raises(InputError, match="look like visits of one person"):
        read_corpus(pmlf_config({"data.path": client.output}))
    change = {"visit": visits[1], "id": "p1", "all_visits": True}
    assert client.operator("id", **change, may_merge=False)["is_taken"] == "p1"
    client.operator("id", **change, may_merge=True)
    assert cells(client, "id", "person") == [["p1", "p1"], ["p1#2", "p1"]]


@pytest.mark.skipif("TEST_FACE_MODEL" not in os.environ, reason="Videos need the face model.")
@pytest.mark.usefixtures("cheap_reports")
def test_twelve_people_with_two_visits_train_and_a_withdrawn_one_leaves_no_trace(client, tmp_path):
    names = [*(f"p{number}" for number in range(10)), "typo", f"x{MARKER}"]
    keys = {}
    for visit in range(2):
        for number, name in enumerate(names):
            is_ill = (number + visit * (number < 6)) % 2
            keys[name] = client.visit(name, ("HC", "MD")[is_ill], 200 + 400 * is_ill + 7 * number + 90 * visit)["visit"]
    client.save(client.manifest().assign(text=lambda rows: "I am " + rows.person))
    client.restart()
    config = pmlf_config(
        {"data.path": client.output, "variants": "stacked", "face_model": os.environ["TEST_FACE_MODEL"]}
    )
    pmlf_jax.prepare(config, embed=True)
    theirs = {file_digest(client.output / file) for file in client.manifest().query("person == @names[-1]").face}

    def traces():
        files = [path for folder in (client.output, cache_folder("corpora").parent) for path in folder.rglob("*")]
        with_marker = [
            path for path in files if MARKER in path.name or (path.is_file() and MARKER.encode() in path.read_bytes())
        ]
        return with_marker + [path for path in files if path.name[:64] in theirs]

    assert {path.parent.name for path in traces()} > {"faces", "measures", "out"}
    client.operator("id", visit=keys["typo"], id="p10", all_visits=True, may_merge=False)
    client.operator("id", visit=keys[names[-1]], id=MARKER, all_visits=True, may_merge=False)
    assert (
        "Train again any model that was made since"
        in client.operator("withdraw", visit=keys[names[-1]], id=MARKER)["message"]
    )
    assert traces() == []
    experiment = pmlf_jax.train(config, tmp_path / "run")
    splits = experiment.splits.merge(experiment.examples)
    assert (splits.person.nunique(), splits.id.nunique()) == (11, 22)
    assert splits.groupby(["fold", "person"]).split.nunique().max() == 1
    assert "Change" in (experiment.path / "report.html").read_text()
    assert set(experiment.examples.visit_order) == {"1", "2"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_random_actions_repeats_stale_windows_and_kills_lose_no_finished_clip(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(takes, "_SECONDS_BETWEEN_PIECES", 0)
    monkeypatch.setattr("pmlf_jax.recorder.visits.faults_of", lambda *_: ["dark"] * random.integers(2))
    random, client = np.random.default_rng(seed), Client(tmp_path, TWO_CLIPS.replace("}]", '}, { text = "More." }]'))
    take_step, windows, finished, sheets, actions = journal._take, [], {}, [], set()

    def may_be_killed(*arguments):
        if random.random() < 0.03:
            raise Killed
        take_step(*arguments)

    def act(kind, window):
        name, clip = str(random.choice(["a", "b", "c", "丁"])), int(random.integers(3))
        if kind == "consent":
            return client.consent(name, "MD")
        if kind in ("record", "again", "interrupted"):
            begun = client("begin", window, clip=window["last" if kind == "again" else "next"] or 0)
            if "take" not in begun:
                return begun
            client.piece(begun, 0, video())
            reply = client("finish", begun, size=len(video()), starts=[], end=0) if kind != "interrupted" else begun
            finished.update({begun["take"]: window["visit"]} if "kept_earlier" in reply else {})
            return reply
        if kind in ("skip", "close", "state"):
            return client(kind, window, clip=window["next"] or 0)
        if kind == "withdraw":
            visits = client.operator("overview")["visits"]
            person = next((row["id"] for row in visits if row["visit"] == window["visit"]), "")
            theirs = {row["visit"] for row in visits if row["id"] == person}
            for take in [take for take, visit in finished.items() if visit in theirs]:
                del finished[take]
            return client.operator("withdraw", visit=window["visit"], id=person)
        if kind == "sheet":
            sheets.extend([client.manifest()] if (client.output / "manifest.csv").exists() else [])
            return client.save(sheets[random.integers(len(sheets))]) if sheets else None
        fields = {"id": name, "all_visits": random.random() < 0.5, "may_merge": True, "label": name, "is_wanted": True}
        return client.operator(kind, visit=window["visit"], clip=clip, **fields)

    kinds = {"consent": 3, "record": 10, "again": 3, "interrupted": 2, "skip": 2, "close": 2, "state": 4}
    kinds |= {"id": 2, "label": 1, "want": 2, "withdraw": 0.5, "sheet": 2}
    for _ in range(130):
        kind = (
            random.choice(list(kinds), p=np.divide(list(kinds.values()), sum(kinds.values()))) if windows else "consent"
        )
        window = windows[-min(random.geometric(0.6), len(windows))] if windows else None
        with monkeypatch.context() as patch:
            patch.setattr(journal, "_take", may_be_killed)
            try:
                for _ in range(1 + (random.random() < 0.2)):
                    reply = act(kind, window) or {}
                    windows += [reply] if "step" in reply else []
                    actions.add((kind, reply.get("word")))
            except Killed:
                actions.add("killed")
                patch.undo()
                client.restart()
        overview = client.operator("overview")["visits"]
        videos = [path.relative_to(client.output).as_posix() for path in client.output.glob("people/[!.]*/**/*.mp4")]
        assert finished.keys() <= {name[-20:-4] for name in videos}
        with contextlib.suppress(FileNotFoundError):
            table = client.manifest()
            assert sorted(table.face) == sorted(name for name in videos if ".set_aside" not in name)
            assert len(table) == sum(row["recorded"] for row in overview)
            assert not table.duplicated(["id", "clip"]).any()
        recorded = {row["visit"] for row in overview if row["recorded"]}
        assert set(finished.values()) <= recorded
    assert {"killed", ("record", None), ("record", "stale")} <= actions
