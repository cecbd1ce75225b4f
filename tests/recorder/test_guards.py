"""The paradigm file, and the server without a browser."""

import collections
import re
import shutil
from pathlib import Path

import pytest
import soundfile
from PIL import Image

from pmlf_jax.data.paradigm import MMH_TASKS
from pmlf_jax.recorder import paradigm as paradigms
from pmlf_jax.recorder import server, takes
from psych_core import InputError
from tests.media import tone, write_video
from tests.recorder.client import ONE_TASK, OWN, Client, read, video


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
        ("POST", "/operator/api/overview", OWN, 200),
        ("POST", "/secret/api/overview", OWN, 400),
        *(
            ("GET", f"/secret/{name}", OWN, 404)
            for name in ("stimuli/1", "stimuli/../p.toml", "..%2fwords.json", "p.toml", "operator.js")
        ),
    ],
)
def test_the_token_the_host_the_origin_and_the_files(method, path, headers, status, client):
    reply = client.http.open(path, method=method, headers=headers, json={"id": "p1"})
    assert reply.status_code == status
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_uploads_need_consent_and_are_bounded_and_whole(client, monkeypatch):
    assert client("begin", visit="none", step=0, clip=0)["word"] == "stale"
    assert not client.output.exists()
    begun = client("begin", client.consent("p1"), clip=0)
    assert client.piece(begun, 0, bytes(server.MOST_UPLOAD_BYTES + 1)).status_code == 413
    assert client.piece(begun, 9, b"x").json["word"] == "too_short"
    assert client.piece(begun | {"take": "another"}, 0, b"x").json["word"] == "stale"
    assert client.record(client("abandon", begun), 0, b"no video" * 99)["word"] == "too_short"
    monkeypatch.setattr(takes, "_BYTES_PER_SECOND", 10)
    assert client.piece(client("begin", client("state", begun), clip=0), 0, bytes(111)).json["word"] == "too_large"


def test_an_id_stays_text_and_inside_the_folder(client, tmp_path):
    names = ["../../up", "=1+1", "C:\\con", "张三", "李四"]
    for name in names:
        assert client.record(client.consent(name, "@x"))["next"] == 1
    table = client.manifest()
    assert table.id.tolist() == ["../../up", "'=1+1", *names[2:]]
    assert set(table.label) == {"'@x"}
    assert table.face.str.fullmatch(r"people/[\w-]+/[\d-]+_01_talk_1_\w+\.mp4").all()
    assert table.face[3].startswith("people/张三-")
    assert len(list(tmp_path.rglob("*_01_*"))) == len(names)
    assert [client("find", id=name)["word"] for name in ("", "NA", "a\nb", "x" * 65, "p1#2")] == ["bad_id"] * 5


def test_a_full_disk_stops_with_a_message_and_keeps_what_was_finished(client, monkeypatch):
    begun = client("begin", client.record(client.consent("p1")), clip=0)
    before = client.manifest()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 0))
        assert "disk is full" in client.piece(begun, 0, b"x").json["message"]
    assert (client.output / before.face[0]).stat().st_size > 1000
    assert client("state", begun)["next"] == 1


def test_every_built_in_language_has_every_word(tmp_path):
    for language in ("zh-CN", "de"):
        paradigm = read(tmp_path, f'language = "{language}"\n' + ONE_TASK % '{ text = "a" }')
        assert paradigm.untranslated == ()
        fields = [
            {name: set(re.findall("{.*?}", words[name])) for name in words}
            for words in (paradigm.words, paradigms.WORDS)
        ]
        assert fields[0] == fields[1]
    french = read(tmp_path, 'language = "fr"\n' + ONE_TASK % '{ text = "a" }' + '[words]\nNext = "Suite"')
    assert (french.words["next"], set(paradigms.WORDS) - set(french.untranslated)) == ("Suite", {"next"})


def test_recordings_are_private_also_in_a_folder_that_was_there(tmp_path):
    (tmp_path / "out/people/old").mkdir(parents=True)
    (tmp_path / "out/people/old/video.webm").write_bytes(video())
    client = Client(tmp_path)
    client("begin", client.record(client.record(client.consent("p1")), 0), clip=1)
    paths = list(client.output.rglob("*"))
    assert len(paths) > 8
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
