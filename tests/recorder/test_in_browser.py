"""The recorder in Chromium, with its fake camera and microphone. `TEST_SCREENSHOTS` names a folder for each screen."""

import contextlib
import http.client
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import av
import pandas as pd
import pytest
import soundfile
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pmlf_jax
from pmlf_jax.recorder.paradigm import read_paradigm
from tests.browser import chromium
from tests.media import tone, write_video
from tests.support import ROOT, command, launch, pmlf_config

PARADIGM = """
consent = "May we record you? <b>Not bold</b>"

[[tasks]]
name = "watch"
instructions = "Please watch."
clips = [{ video = "film.mp4" }, { pictures = ["a.png", "b.png"], seconds = 2 }]

[[tasks]]
name = "talk"
instructions = "A question will appear. Answer aloud."
speech = true
clips = [{ text = "How was your week? <img src=x>", seconds = 3 }, { text = "Anything else?" }]
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright, "--use-fake-device-for-media-stream")


@pytest.fixture(autouse=True)
def no_page_keeps_the_camera(browser):
    yield
    for context in browser.contexts:
        context.close()


@contextlib.contextmanager
def recorder(folder, paradigm=PARADIGM):
    write_video(folder / "film.mp4", [Image.new("RGB", (320, 180), "teal")] * 15, tone(300, 1.4), codec="h264")
    for name, colour in (("a.png", "tan"), ("b.png", "olive")):
        Image.new("RGB", (320, 180), colour).save(folder / name)
    (folder / "p.toml").write_text(paradigm)
    words = command("record", f"--paradigm={folder}/p.toml", f"--output={folder}/out", "--port=0")
    with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[1]
            process.operators = process.stdout.readline().split()[-1]
            yield process, address
        finally:
            process.kill()


class Participant:
    def __init__(self, browser, address, allowed=True):
        self.page = browser.new_context(permissions=["camera", "microphone"] if allowed else []).new_page()
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)

    def sees(self, words, screen=""):
        expect(self.page.locator("body")).to_contain_text(words)
        if screen and (folder := os.environ.get("TEST_SCREENSHOTS")):
            self.page.wait_for_timeout(500)
            self.page.screenshot(path=Path(folder) / f"{screen}.png")

    def presses(self, *names):
        """By the keyboard."""
        for name in names:
            expect(button := self.page.get_by_role("button", name=name, exact=True)).to_be_enabled()
            button.press("Enter")

    def enters(self, name, label=""):
        self.sees("For the operator", "operator")
        for words, key in ((name, "Tab"), (label, "Enter")):
            self.page.keyboard.type(words)
            self.page.keyboard.press(key)

    def agrees(self):
        self.sees("<b>Not bold</b>", "consent")
        self.presses("I agree")

    def checks(self):
        self.sees("the bar should move", "check")
        self.presses("I can see myself, and the bar moves")

    def records(self, part, shown="Recording"):
        self.sees(f"Part {part} of 4 When you are ready", "ready")
        expect(self.page.get_by_role("button", name="Start")).to_be_focused()
        self.page.keyboard.press("Enter")
        self.sees(shown, f"recording_{part}")
        if part == 4:
            self.presses("I have finished")
        self.sees("That part is saved", "saved")


def rows(folder):
    return pd.read_csv(folder / "out/manifest.csv", dtype=str, keep_default_na=False)


def test_two_people_are_recorded_and_classified(browser, tmp_path, monkeypatch):
    with recorder(tmp_path) as (_, address):
        user = Participant(browser, address)
        user.enters("<i>one</i>", "high")
        user.agrees()
        user.page.wait_for_function("() => document.querySelector('meter')?.value > -50")
        user.checks()
        for part in (1, 2, 3, 4):
            user.records(part, "<img src=x>" if part == 3 else "Recording")
            user.presses("Next")
        user.sees("That was the last part", "done")
        user.presses("Next participant")
        user.enters("<I>ONE</I>")
        user.sees("<I>ONE</I> last came on", "returning")
        assert user.page.get_by_role("button").all_inner_texts() == ["Back", "Begin a new visit"]

        user.page.reload()
        user.enters("two")
        user.agrees()
        user.checks()
        user.records(1)
        user.presses("Record it again")
        user.records(1)
        user.presses("Next", "Skip this one")
        user.records(3)
        user.presses("Next", "Skip this one", "Finish")
        user.sees("That was the last part. Please")
    assert user.errors == []
    assert all(url.startswith(address) for url in user.requests)

    table = rows(tmp_path)
    assert (table.id + " " + table.task + table["clip"]).tolist() == [
        *(f"<i>one</i> {clip}" for clip in ("watch1", "watch2", "talk1", "talk2")), "two watch1", "two talk1",
    ]  # fmt: skip
    assert table.stimulus_sound.tolist() == ["yes", "no", "no", "no", "yes", "no"]
    assert len(table.stimulus_start[1].split(";")) == 2
    for row, asked in ((0, 1.5), (1, 2), (2, 3), (4, 1.5), (5, 3)):
        with av.open(tmp_path / "out" / table.face[row]) as video:
            assert video.duration / av.time_base == pytest.approx(asked, abs=0.3)

    training = []
    for person in range(12):
        soundfile.write(path := tmp_path / f"{person}.wav", tone(200 + 600 * (person % 2), seed=person), 16_000)
        training += [
            {"id": person, "label": ("low", "high")[person % 2], "task": task, "audio": path}
            for task in ("watch", "talk")
        ]
    monkeypatch.setitem(pmlf_jax.ESTIMATORS, "own", pmlf_jax.ESTIMATORS["majority"])  # Spares compiling a network.
    pmlf_jax.train(pmlf_config({"variants": "own"}), tmp_path / "run", data=pd.DataFrame(training))
    done = launch(
        "predict",
        "--variant=logistic",
        "--config.score_unlike_inputs=true",  # The fake microphone's beeps are nothing like the training tones.
        f"--workdir={tmp_path}/run",
        f"--input={tmp_path}/out/manifest.csv",
        f"--output={tmp_path}/o.csv",
    )
    assert done.returncode == 0, done.stderr
    found = pd.read_csv(tmp_path / "o.csv")
    assert found.id.tolist() == ["<i>one</i>", "two"]
    assert found.label.isin(["low", "high"]).all()


def test_a_reload_a_killed_server_and_an_unplugged_camera_lose_no_finished_clip(browser, tmp_path):
    with recorder(tmp_path) as (process, address):
        user = Participant(browser, address)
        user.enters("p1")
        user.agrees()
        user.checks()
        user.records(1)
        user.presses("Next", "Start")
        user.sees("Recording")
        user.page.on("dialog", lambda dialog: dialog.accept())
        user.page.reload()
        user.checks()
        user.records(2)
        user.presses("Next", "Skip this one")
        user.sees("Part 4 of 4")
        finished = {name: (tmp_path / "out" / name).read_bytes() for name in rows(tmp_path).face}
        with user.page.expect_response(lambda response: "piece" in response.url):
            user.presses("Start")
        assert next(tmp_path.glob("out/people/.takes/*")).stat().st_size > 0
        process.kill()
        user.sees("is not running", "no_server")

    with recorder(tmp_path) as (_, address):
        user = Participant(browser, address)
        user.enters("P1")
        user.sees("has parts still to record", "resume")
        user.presses("Go on with that visit")
        user.page.wait_for_selector(".mirror")
        user.page.evaluate("() => { window.camera = document.querySelector('.mirror').srcObject.getVideoTracks()[0] }")
        user.checks()
        user.presses("Start")
        user.sees("Anything else?")
        user.page.evaluate("() => { camera.stop(); camera.dispatchEvent(new Event('ended')) }")
        user.sees("unplugged", "unplugged")
        user.presses("Try again")
        user.checks()
        user.presses("Start")
        user.sees("Anything else?")
        user.page.wait_for_timeout(1500)
        user.page.keyboard.press("Escape")
        user.sees("What you have said is kept", "paused")
        user.page.wait_for_timeout(4000)
        assert len(rows(tmp_path)) == len(finished) == 2
        user.presses("Go on", "I have finished")
        user.sees("That part is saved")
        assert 1.9 < float(rows(tmp_path).seconds[2]) < 5
        assert len(rows(tmp_path)) == 3
        assert {name: (tmp_path / "out" / name).read_bytes() for name in finished} == finished

        user.presses("Stop and delete my recordings")
        user.sees("cannot be undone", "withdraw")
        user.presses("Yes, delete them")
        user.sees("have been deleted from this study's folder", "withdrawn")
    assert rows(tmp_path).empty
    assert [path.name for path in tmp_path.glob("out/people/**/*")] == [".takes"]


def test_declining_a_denied_camera_and_the_real_servers_guards(browser, tmp_path):
    with recorder(tmp_path) as (process, address):
        user = Participant(browser, address, allowed=False)
        user.enters("p1")
        user.presses("I do not agree")
        user.sees("Nothing has been recorded", "declined")
        assert not (tmp_path / "out/people").exists()
        user.presses("Next participant")
        user.enters("p2")
        user.agrees()
        user.sees("Click the icon beside the address, allow both", "denied")

        url = urlsplit(address)
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", f"{url.path}api/piece", headers={"Content-Length": str(2**30)})
        assert connection.getresponse().status == 413
        if Path("/proc/net/tcp").exists():
            listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines() if " 0A " in line]
            assert [address for address in listening if address.endswith(f":{url.port:04X}")] == [
                f"0100007F:{url.port:04X}"
            ]
        second = launch("record", f"--paradigm={tmp_path}/p.toml", f"--output={tmp_path}/out", "--port=0")
        assert "another recorder" in second.stderr
        process.terminate()
        assert process.wait(30) == 0


CHINESE = """
language = "zh"
consent = "可以录像吗？"

[[tasks]]
name = "访谈"
speech = true
clips = [{ text = "问题一" }, { text = "问题二" }, { text = "问题三" }]
"""
LANGUAGES = {"zh": CHINESE, "en": CHINESE.replace('"zh"', '"en"')}


@pytest.mark.parametrize("language", LANGUAGES)
def test_slips_lose_nothing_and_the_operator_mends_the_rest(language, browser, tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    with recorder(tmp_path, LANGUAGES[language]) as (process, address):
        words = read_paradigm(tmp_path / "p.toml").words
        user = Participant(browser, address)

        def button(word, page=user.page):
            return page.get_by_role("button", name=words[word], exact=True)

        def enter(name, *choices, page=user.page):
            page.get_by_label(words["id"]).fill(name)
            for word in ("open", *choices):
                button(word, page).click()

        enter("NA")
        user.sees(words["bad_id"])
        enter("张三三", "agree")
        user.page.wait_for_selector(".mirror")
        user.page.evaluate("() => { window.devices = document.querySelector('.mirror').srcObject.getTracks() }")
        button("checked").click()
        button("skip").dblclick()
        expect(button("unskip")).to_be_enabled()
        user.page.go_back()
        user.sees(words["progress"].format(clip=2, clips=3))

        stale = user.page.context.new_page()
        stale.goto(address)
        enter("张三三", "go_on_visit", "checked", page=stale)
        user.page.bring_to_front()
        user.page.evaluate("() => devices.forEach(track => { track.enabled = false })")
        button("start").dblclick()
        button("finished").click()
        user.sees(words["silent"])
        user.sees(words["dark"])
        user.page.evaluate("() => devices.forEach(track => { track.enabled = true })")
        button("repeat").click()
        expect(button("start")).to_be_focused()
        for _ in range(25):  # The key is held.
            user.page.keyboard.down("Enter")
            user.page.wait_for_timeout(80)
        user.page.keyboard.up("Enter")
        button("finished").click()
        expect(button("next")).to_be_focused()
        recorded = rows(tmp_path)
        assert float(recorded.seconds.item()) > 1.8
        assert re.fullmatch(r"people/张三三-\w+/[\d-]+_02_访谈_2_\w+.webm", recorded.face.item())
        button("start", stale).click()
        expect(stale.locator("body")).to_contain_text(words["stale"])
        stale.close()
        for word in ("next", "skip", "end", "new"):
            button(word).click()

        (tmp_path / "out/manifest.csv").write_bytes(recorded.assign(性别="女").to_csv(index=False).encode("cp936"))
        office = browser.new_page()
        office.goto(process.operators)
        expect(office.locator("body")).to_contain_text("2 skipped, no label")
        office.get_by_role("button", name="Open 张三三, visit 1").click()
        expect(office.locator("dialog")).to_contain_text("Set aside")
        for field, value, action in (("Label", "抑郁", "Save the label"), ("The right id", "张三", "Change the id")):
            office.get_by_label(field, exact=True).fill(value)
            office.get_by_role("button", name=action).click()
            expect(office.locator("dialog [role=status]")).to_contain_text(action.split()[-1])
        office.get_by_role("button", name="Record later").first.click()
        expect(office.locator("dialog")).to_contain_text("is next entered")
        enter("张三", "go_on_visit", "checked", "start", "finished", "next", "new")
        enter("张三", "new_visit", "agree", "checked", "start", "finished")
        user.sees(words["saved"])
        assert rows(tmp_path)[["id", "visit", "label", "clip", "性别"]].to_numpy().tolist() == [
            ["张三", "1", "抑郁", "1", ""], ["张三", "1", "抑郁", "2", "女"], ["张三#2", "2", "", "1", ""],
        ]  # fmt: skip
        assert process.operators not in user.page.content()
        assert all(url.startswith(address) for url in user.requests)
        assert [
            path for path in (tmp_path / "out").rglob("*.*") if path.stat().st_mode & 0o077 and path.name != ".lock"
        ] == []

        office.get_by_role("button", name="Withdraw this person").click()
        for typed, result in (("李四", "nothing is deleted"), ("张三", "Train again any model")):
            office.get_by_label("Type their id").fill(typed)
            office.get_by_role("button", name="Delete for good").click()
            expect(office.locator("body")).to_contain_text(result)
        assert rows(tmp_path).empty
        assert "张三" not in "".join(
            f"{path}{path.read_text()}" for path in (tmp_path / "out").rglob("*") if path.is_file()
        )
    assert user.errors == []
