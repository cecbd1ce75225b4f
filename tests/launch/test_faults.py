import os
import re
import signal
import subprocess
import time

import pytest

from launch.command import configured
from tests.support import MARKER, ROOT, SMALL_MTSP, SMALL_PMLF, command, flags, interviews, launch, manifest


def interrupt(arguments, workdir, pattern, how):
    """Sends a signal as soon as the run folder has a file like `pattern`."""
    process = subprocess.Popen(
        command("train", *arguments, f"--workdir={workdir}"), cwd=ROOT, stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and not any(workdir.glob(pattern)):
        time.sleep(0.01)
    process.send_signal(how)
    log = process.communicate()[1]
    assert process.returncode in (-how, 128 + how), log
    assert "Traceback" not in log
    return log


@pytest.mark.parametrize("method", ["mtsp", "pmlf"])
def test_kills_and_a_full_disk_end_with_the_uninterrupted_predictions(tmp_path, capfd, method):
    if method == "mtsp":
        interviews().to_csv(path := tmp_path / "t.csv", index=False)
        name, fields = "configs/phq8.py", SMALL_MTSP | {"data.path": path, "train.epochs": 5}
        stops = [("checkpoints/full/*/000002", signal.SIGTERM)]
    else:
        fields = SMALL_PMLF | {"data.path": manifest(tmp_path), "train.epochs": 5, "pretrain.epochs": 5}
        name = "configs/custom_clips.py"
        stops = [("checkpoints/stage1/*/000002", signal.SIGKILL), ("checkpoints/full/*/000002", signal.SIGKILL)]
    package, config = configured(name, fields)
    package.train(config, tmp_path / "whole")
    arguments, workdir = [f"--config={name}", *flags(fields | {"checkpoint_seconds": 0})], tmp_path / "broken"
    logs = [interrupt(arguments, workdir, pattern, how) for pattern, how in stops]
    if method == "mtsp":
        assert "Stopped" in logs[0]
        no_room = ["bash", "-c", 'ulimit -f 6 && exec "$@"', "-", *command("train", *arguments, f"--workdir={workdir}")]
        full = subprocess.run(no_room, cwd=ROOT, capture_output=True, text=True)
        assert full.returncode == 1
        assert "could not be written" in full.stderr
        assert "Traceback" not in full.stderr
    resumed = launch("train", *arguments, f"--workdir={workdir}")
    assert resumed.returncode == 0, resumed.stderr
    assert (workdir / "predictions.csv").read_bytes() == (tmp_path / "whole/predictions.csv").read_bytes()
    assert MARKER not in "".join([*logs, *capfd.readouterr(), resumed.stdout, resumed.stderr])


def test_no_library_speaks_on_the_terminal(tmp_path):
    """With empty caches the corpus is prepared and the tokenizer loaded. One turn is past the encoder's limit."""
    table = interviews(20)
    table.assign(text=table.text + "\n" + "a " * 240).to_csv(tmp_path / "t.csv", index=False)
    fields = flags(SMALL_MTSP | {"data.path": tmp_path / "t.csv", "encoder.max_tokens": 64})
    environment = os.environ | {"MTSP_PMLF_CACHE": str(tmp_path / "cache")}
    done = launch("train", "--config=configs/phq8.py", *fields, f"--workdir={tmp_path}/run", env=environment)
    assert done.returncode == 0, done.stderr
    ours = r"Read |(  ){1,2}\w|Run folder|Embedding|Training|stacked: |\d+ texts are longer|\s*$"
    assert [line for line in done.stderr.splitlines() if not re.match(ours, line)] == []


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data.path=/absent", "data.path: /absent does not exist"),
        ("--config.train.epoch=1", "Did you mean train.epochs"),
    ],
)
def test_a_mistake_is_one_short_line(flag, message):
    done = launch("train", "--config=configs/phq8.py", flag)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert message in done.stderr
