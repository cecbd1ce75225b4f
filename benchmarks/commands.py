"""Times whole commands by phase, and in turn with another checkout if one is given.

python -m benchmarks.commands --output=commands.json [--beside=CHECKOUT] [--jobs=prepare,predict]

The demos start from empty caches, and are timed once. The other jobs have warm caches, and give the median of five
rounds. The pretrained models must have been downloaded.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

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
_ROOT = Path(__file__).parent.parent

_OUTPUT = flags.DEFINE_string("output", None, "The JSON file to write.", required=True)
_BESIDE = flags.DEFINE_string("beside", None, "Another checkout, whose commands are timed in turn with these.")
_CHOSEN = flags.DEFINE_list("jobs", list(_JOBS), "What to time.")


def timed(job: str, checkout: Path, folder: Path) -> dict[str, float]:
    """Runs a job with a checkout's code, and returns its seconds in all and by phase."""
    words = [word.format(folder) for word in _JOBS[job]]
    cache = folder / ("pmlf_cache" if job == "pmlf_demo" else "cache")
    variables = os.environ | {"PYTHONPATH": str(checkout), "MTSP_PMLF_CACHE": str(cache)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    # With -P, the modules beside phases.py do not hide those of the same name.
    command = [sys.executable, "-P", str(_ROOT / "benchmarks/phases.py"), str(folder / "phases.json"), *words]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{job} failed in {checkout}:\n{done.stderr[-2000:]}")
    return {"all": seconds} | json.loads((folder / "phases.json").read_text())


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
            rounds = [
                {name: timed(job, checkout, Path(scratch, name)) for name, checkout in checkouts.items()}
                for _ in range(1 if is_demo else 1 + _ROUNDS)
            ]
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
