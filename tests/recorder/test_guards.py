"""The paradigm file, and the server without a browser."""

import collections
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from PIL import Image

from pmlf_jax.data.paradigm import MMH_TASKS
from pmlf_jax.recorder import paradigm as paradigms
from pmlf_jax.recorder import server, takes
from pmlf_jax.recorder.people import People
from psych_core import InputError
from tests.media import tone, write_video

OWN = {"Host": "127.0.0.1:5000", "Origin": "http://127.0.0.1:5000"}
ONE_TASK = 'consent = "Yes?"\n[[tasks]]\nname = "../=talk"\nspeech = true\nclips = [%s]\n'


def read(folder, text):
    (folder / "p.toml").write_text(text)
    return paradigms.read_paradigm(folder / "p.toml")


def test_the_shipped_paradigm_is_the_papers_once_it_has_stimuli(tmp_path):
    with pytest.raises(InputError, match=r"task MS-I, clip 1: .*first_film_1\.mp4 does not exist") as error:
        read(tmp_path, paradigms.template())
    assert len(str(error.value).splitlines()) == 10
    film = write_video(tmp_path / "stimuli/film.mp4", [Image.new("RGB", (32, 32))] * 10, codec="h264")
    for name in re.findall(r'"(stimuli/.*?)"', paradigms.template()):
        save = {".mp4": lambda to: shutil.copy(film, to), ".wav": lambda to: soundfile.write(to, tone(300), 16_000)}
        save.get(Path(name).suffix, Image.new("RGB", (8, 8)).save)(tmp_path / name)
    found = read(tmp_path, paradigms.template().replace('# next = "Next"', 'next = "继续"'))
    counts = collections.Counter((clip.task, clip.speech) for clip in found.clips)
    assert counts == {(task.name, task.speech): task.clips for task in MMH_TASKS}
    assert [(clip.seconds, clip.has_sound) for clip in found.clips[3:8:2]] == [(1, False), (0.8, True), (0, False)]
    assert (found.words["next"], found.words["start"]) == ("继续", "Start")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE_TASK % '{ text = "a", secnds = 3 }', "clip 1: secnds is not a field here. Did you mean seconds"),
        (ONE_TASK % '{ text = "a", seconds = "3" }', "seconds must be a number"),
        (ONE_TASK % '{ text = "a", seconds = -1 }', "seconds must be 0, or"),
        (ONE_TASK % '{ sound = "p.toml" }', "a browser needs sound as"),
        (ONE_TASK % "{}", "neither instructions nor a stimulus"),
        (ONE_TASK % '{ text = "a" }' + '[words]\nnxt = "x"', "Did you mean next"),
        (ONE_TASK % "", "clips is missing or empty"),
        (ONE_TASK % "{ text = a }", "not valid TOML.*line 5"),
        ("format_version = 2\n" + ONE_TASK % "{}", "newer than 1"),
    ],
)
def test_a_mistake_in_a_paradigm_is_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


class Client:
    def __init__(self, folder):
        Image.new("RGB", (8, 8)).save(folder / "shown.png")
        paradigm = read(folder, ONE_TASK % '{ pictures = ["shown.png"], seconds = 1 }, { text = "Talk." }')
        self.output = folder / "out"
        self.http = server.make_app(paradigm, People(self.output, paradigm), 5000, "secret").test_client()
        self.video = write_video(folder / "v.mp4", [Image.new("RGB", (32, 32))] * 15, tone(300, 1.5)).read_bytes()

    def __call__(self, action, name="p1", **fields):
        return self.http.post(f"/secret/api/{action}", json={"id": name, **fields}, headers=OWN)

    def piece(self, name, take, offset, content):
        query = {"id": name, "take": take, "offset": offset}
        return self.http.post("/secret/api/piece", query_string=query, data=content, headers=OWN)

    def record(self, name, clip, video=None):
        take, video = self("begin", name, clip=clip).json["take"], video or self.video
        for offset in (0, 0, 500):  # One is sent twice.
            self.piece(name, take, offset, video[offset : 500 if offset == 0 else None])
        return self("finish", name, take=take, size=len(video), starts=[0.01], end=0)

    def manifest(self):
        return pd.read_csv(self.output / "manifest.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/secret/", OWN, 200),
        ("GET", "/secret/stimuli/0", {"Host": "localhost:5000"}, 200),
        ("GET", "/", OWN, 403),
        ("GET", "/wrong/stimuli/0", OWN, 403),
        ("POST", "/wrong/api/find", OWN, 403),
        ("GET", "/secret/", {"Host": "other.test:5000"}, 403),
        ("POST", "/secret/api/find", OWN | {"Origin": "http://127.0.0.1:5001"}, 403),
        ("POST", "/secret/api/find", {"Host": OWN["Host"]}, 403),
        ("POST", "/secret/api/find", OWN, 200),
        *(
            ("GET", f"/secret/{name}", OWN, 404)
            for name in ("stimuli/1", "stimuli/../p.toml", "..%2fwords.json", "p.toml")
        ),
    ],
)
def test_the_token_the_host_the_origin_and_the_files(method, path, headers, status, client):
    reply = client.http.open(path, method=method, headers=headers, json={"id": "p1"})
    assert reply.status_code == status
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_uploads_need_consent_and_are_bounded_and_whole(client, monkeypatch):
    assert "no consent" in client("begin", clip=0).json["message"]
    assert not client.output.exists()
    client("consent", label="")
    take = client("begin", clip=0).json["take"]
    assert client.piece("p1", take, 0, bytes(server.MOST_UPLOAD_BYTES + 1)).status_code == 413
    assert "piece of the recording is missing" in client.piece("p1", take, 9, b"x").json["message"]
    assert "replaced" in client.piece("p1", "another", 0, b"x").json["message"]
    assert "incomplete" in client.record("p1", 0, b"no video" * 99).json["message"]
    monkeypatch.setattr(takes, "_BYTES_PER_SECOND", 10)
    take = client("begin", clip=0).json["take"]
    assert "larger than its clip" in client.piece("p1", take, 0, bytes(111)).json["message"]


def test_an_id_stays_text_and_inside_the_folder(client, tmp_path):
    names = ["../../up", "=1+1", "C:\\con", "张三", "李四"]
    for name in names:
        client("consent", name, label="@x")
        assert client.record(name, 0).status_code == 200
    table = client.manifest()
    assert table.id.tolist() == ["../../up", "'=1+1", *names[2:]]
    assert set(table.label) == {"'@x"}
    assert table.face.str.fullmatch(r"people/[\w-]+/01_talk_1\.mp4").all()
    assert table.face.is_unique
    assert len(list(tmp_path.rglob("01_*"))) == len(names)
    assert [client("find", name).status_code for name in ("", "NA", "a\nb", "x" * 65)] == [400] * 4


def test_a_person_is_never_overwritten_and_edits_to_the_manifest_stay(client):
    client("consent", "007", label="")
    client.record("007", 0)
    assert "begun already" in client("consent", "7", label="").json["message"]
    assert client("skip", "007", clip=0).status_code == 400
    edited = pd.concat([client.manifest().assign(id="7", label="MD", Site="B"), pd.DataFrame({"id": ["old"]})])
    edited.to_csv(client.output / "manifest.csv", sep=";", index=False)
    client.record("007", 1)
    assert client("begin", "007", clip=0).status_code == 400
    client("close", "007")
    assert client.manifest()[["id", "label", "Site"]].values.tolist() == [
        ["7", "MD", "B"],
        ["old", "", ""],
        ["007", "MD", ""],
    ]
    assert "recorded already" in client("find", "7").json["message"]
    assert client("begin", "007", clip=1).status_code == client("consent", "OLD", label="").status_code == 400


def test_a_full_disk_stops_with_a_message_and_keeps_what_was_finished(client, monkeypatch):
    client("consent", label="")
    client.record("p1", 0)
    before, take = client.manifest(), client("begin", clip=0).json["take"]
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 0))
        assert "disk is full" in client.piece("p1", take, 0, b"x").json["message"]
    assert (client.output / before.face[0]).stat().st_size > 1000
    assert client("find").json == {"begun": True, "next": 1}
