"""Times whole commands by phase, and in turn with another checkout if one is given.

python -m benchmarks.commands --output=commands.json [--beside=CHECKOUT] [--jobs=prepare,predict]

The demos start from empty caches, and are timed once. The other jobs have warm caches, and give the median of five
rounds. The pretrained models must have been downloaded.
"""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

from benchmarks.phases import PHASES
from psych_core.runtime.usage import asks_for_help, usage

_MTSP = "--config=configs/phq8.py"
_SENTENCE = "Participant: I have not slept well for weeks, and I am tired all the time."
# Each job is a command, in which {} stands for a folder of the checkout's own. `predict` uses the run of `mtsp_demo`.
_JOBS = {
    "mtsp_demo": ("launch.train", _MTSP, "--workdir={}/mtsp"),
    "pmlf_demo": ("launch.train", "--config=configs/mmh.py", "--workdir={}/pmlf"),
    "prepare": ("launch.prepare", _MTSP, "--config.data.path={}/interviews.csv"),
    "predict": ("launch.predict", "--workdir={}/mtsp", "--input={}/sentence.txt", "--output={}/scores.csv"),
    "help": ("launch.train", "--help"),
}
_ROUNDS = 5
_SLICE_SECONDS = 3
_ROOT = Path(__file__).parent.parent

_OUTPUT = flags.DEFINE_string("output", None, "The JSON file to write.", required=True)
_BESIDE = flags.DEFINE_string("beside", None, "Another checkout, whose commands are timed in turn with these.")
_CHOSEN = flags.DEFINE_list("jobs", list(_JOBS), "What to time.")


class Timed:
    """A job that runs with a checkout's code, a slice of time at a time, and is paused in between."""

    def __init__(self, job: str, checkout: Path, folder: Path) -> None:
        self._job, self._checkout, self._folder = job, checkout, folder
        self._process: subprocess.Popen[bytes] | None = None
        self._slices: list[tuple[float, float]] = []  # This has the start and the end of each.

    def go_on(self) -> bool:
        """Runs the job for one slice, and tells whether it has more to do."""
        start = time.time()
        process = self._process = self._process or self._start()
        process.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SLICE_SECONDS)
        process.send_signal(signal.SIGSTOP)
        self._slices.append((start, time.time()))
        if process.returncode:
            sys.exit(f"{self._job} failed in {self._checkout}:\n{(self._folder / 'log.txt').read_text()[-20_000:]}")
        return process.returncode is None

    def seconds(self) -> dict[str, float]:
        """Returns the seconds for which the finished job ran, in all and by phase."""

        def run_until(moment: float) -> float:
            return sum(min(end, moment) - start for start, end in self._slices if start < moment)

        seconds, before = dict.fromkeys(PHASES, 0.0), 0.0
        for moment, phase in json.loads((self._folder / "phases.json").read_text()):
            so_far = run_until(moment)
            seconds[phase] += so_far - before
            before = so_far
        return {"all": run_until(time.time())} | seconds

    def _start(self) -> subprocess.Popen[bytes]:
        folder = self._folder
        cache = folder / ("pmlf_cache" if self._job == "pmlf_demo" else "cache")
        variables = os.environ | {"PYTHONPATH": str(self._checkout), "MTSP_PMLF_CACHE": str(cache)}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        # With -P, the modules beside phases.py do not hide those of the same name.
        sampler = [sys.executable, "-P", str(_ROOT / "benchmarks/phases.py"), str(folder / "phases.json")]
        words = [word.format(folder) for word in _JOBS[self._job]]
        with (folder / "log.txt").open("w") as log:
            process = subprocess.Popen([*sampler, *words], cwd=self._checkout, env=variables, stdout=log, stderr=log)
        atexit.register(process.kill)  # A paused job would otherwise outlive a failure of the other.
        return process


def in_turn(job: str, checkouts: dict[str, Path], scratch: Path) -> dict[str, dict[str, float]]:
    """Runs a job with each checkout, and returns their seconds by the checkouts' names.

    They take turns of a few seconds, so that a change in the machine's speed reaches them alike.
    """
    jobs = {name: Timed(job, checkout, scratch / name) for name, checkout in checkouts.items()}
    running = list(jobs.values())
    while running:
        running = [timed for timed in running if timed.go_on()]
    return {name: timed.seconds() for name, timed in jobs.items()}


def write_inputs(folder: Path) -> None:
    """Writes a table of 12 invented interviews, and a transcript of one sentence."""
    import pandas as pd  # These take long enough to slow `--help`.

    from mtsp_jax.data.demo import demo_interviews
    from psych_core.data.scales.scale import load_scale

    scale = load_scale("phq8")
    rows = [[f"p{n}", one.text, *one.scores] for n, one in enumerate(demo_interviews(scale, 12, "en"))]
    folder.mkdir()
    pd.DataFrame(rows, columns=["id", "text", *scale.names]).to_csv(folder / "interviews.csv", index=False)
    (folder / "sentence.txt").write_text(_SENTENCE)


def main(_: list[str]) -> None:
    checkouts = {"this": _ROOT} | ({"beside": Path(_BESIDE.value).resolve()} if _BESIDE.value else {})
    needed = {*_CHOSEN.value, *(["mtsp_demo"] if "predict" in _CHOSEN.value else [])}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in checkouts:
            write_inputs(Path(scratch, name))
        for job in filter(needed.__contains__, _JOBS):
            is_demo = job.endswith("_demo")
            rounds = [in_turn(job, checkouts, Path(scratch)) for _ in range(1 if is_demo else 1 + _ROUNDS)]
            for name in checkouts:
                times = sorted((one[name] for one in rounds[0 if is_demo else 1 :]), key=lambda one: one["all"])
                median = {phase: round(seconds, 2) for phase, seconds in times[len(times) // 2].items()}
                rows.append({"job": job, "checkout": name} | median)
                print(", ".join(f"{key} {value}" for key, value in rows[-1].items() if value), flush=True)
    Path(_OUTPUT.value).write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
