"""Drives the recorder's server without a browser."""

import functools
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image

from pmlf_jax.recorder import server
from pmlf_jax.recorder.paradigm import read_paradigm
from tests.media import tone, write_video

OWN = {"Host": "127.0.0.1:5000", "Origin": "http://127.0.0.1:5000"}
ONE_TASK = 'consent = "Yes?"\n[[tasks]]\nname = "../=talk"\nspeech = true\nclips = [%s]\n'
TWO_CLIPS = ONE_TASK % '{ pictures = ["shown.png"], seconds = 1 }, { text = "Talk." }'


def read(folder, text):
    (folder / "p.toml").write_text(text)
    return read_paradigm(folder / "p.toml")


@functools.cache
def video(hertz=300, colour="tan", gain=1, seconds=1.5):
    with tempfile.TemporaryDirectory() as folder:
        pictures = [Image.new("RGB", (32, 32), colour)] * int(10 * seconds)
        return write_video(Path(folder) / "v.mp4", pictures, gain * tone(hertz, seconds)).read_bytes()


class Client:
    def __init__(self, folder, paradigm=TWO_CLIPS):
        Image.new("RGB", (8, 8)).save(folder / "shown.png")
        self.paradigm = read(folder, paradigm) if isinstance(paradigm, str) else paradigm
        self.output = folder / "out"
        self.restart()

    def restart(self):
        self.desk = server.Desk(self.output, self.paradigm)
        self.http = server.make_app(self.desk, 5000, "secret", "operator").test_client()

    def __call__(self, action, state=None, **fields):
        """Takes a participant's action from a window that knows `state`."""
        return self.http.post(f"/secret/api/{action}", json=(state or {}) | fields, headers=OWN).json

    def operator(self, action, **fields):
        return self.http.post(f"/operator/api/{action}", json=fields, headers=OWN).json

    def piece(self, state, offset, content):
        query = {"visit": state["visit"], "take": state["take"], "offset": offset}
        return self.http.post("/secret/api/piece", query_string=query, data=content, headers=OWN)

    def consent(self, name, label=""):
        return self("consent", id=name, label=label, visits=self("find", id=name)["visits"])

    def record(self, state, clip=None, content=None):
        begun, content = self("begin", state, clip=state["next"] if clip is None else clip), content or video()
        if "take" not in begun:
            return begun
        for offset in (0, 0, 500):  # One is sent twice.
            self.piece(begun, offset, content[offset : 500 if offset == 0 else None])
        return self("finish", begun, size=len(content), starts=[0.01], end=0)

    def visit(self, name, label="", hertz=300):
        state = self.consent(name, label)
        while state["next"] is not None:
            state = self.record(state, content=video(hertz))
        return self("close", state)

    def manifest(self):
        return pd.read_csv(self.output / "manifest.csv", dtype=str, keep_default_na=False)

    def save(self, table, **options):
        table.to_csv(self.output / "manifest.csv", index=False, **options)
