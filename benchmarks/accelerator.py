"""Runs both demos, the parity tests and the quick benchmark on the accelerator at hand, into one JSON file.

python -m benchmarks.accelerator [--output=gpu.json] [--minutes=9.5] [--encoder=NAME] [--allow_cpu]
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from absl import app, flags

from psych_core.files.outputs import Output
from psych_core.runtime.cache import ENVIRONMENT_VARIABLE
from psych_core.runtime.usage import asks_for_help, usage

_ROOT = Path(__file__).parent.parent
_OUTPUT = flags.DEFINE_string("output", "gpu.json", "The JSON file to write the results to.")
_MINUTES = flags.DEFINE_float("minutes", 9.5, "What is still running then is stopped, and recorded as unfinished.")
_ENCODER = flags.DEFINE_string(
    "encoder", f"{_ROOT}/tests/fixtures/tiny_bert", "The demos' text encoder. The default needs no network."
)
_ALLOW_CPU = flags.DEFINE_bool("allow_cpu", False, "Go on without an accelerator.")
_PARITY = ["tests/test_accelerator.py", "tests/mtsp_jax/test_model.py", "tests/pmlf_jax/test_model.py"]
_LOG_CHARACTERS = 3000

Outcome = dict[str, Any]


def run(arguments: list[str], deadline: float, result: Path | None = None, **variables: str) -> Outcome:
    """Runs a Python module until it ends or `deadline` passes, and returns its status, time and the end of its log.

    `result` is a JSON file that the module writes, whose contents are returned too. `variables` are added to its
    environment.
    """
    start, environment = time.monotonic(), os.environ | variables
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(command, cwd=_ROOT, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            status = "passed" if process.wait(deadline - start) == 0 else "failed"
        except subprocess.TimeoutExpired:
            status = "unfinished"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # This also ends a benchmark's workers.
        log.seek(0)
        outcome = {"status": status, "seconds": round(time.monotonic() - start), "log": log.read()[-_LOG_CHARACTERS:]}
    return outcome | ({"result": json.loads(result.read_text())} if result and result.exists() else {})


def checks(folder: Path, deadline: float, at_once: bool) -> dict[str, Outcome]:
    """Runs the parity tests and both demos, and returns the outcome of each by name.

    With `at_once` they run concurrently. On a GPU they mostly wait for the compiler, so they can share the device.
    """

    def demo(name: str) -> Outcome:
        fields = [f"--config=configs/{name}.py", f"--config.encoder.name={_ENCODER.value}"]
        return run(["launch.train", *fields, f"--workdir={folder / name}"], deadline, folder / name / "metrics.json")

    with ThreadPoolExecutor(3 if at_once else 1) as threads:
        tests = ["pytest", "-q", "--tb=short", "-k", "pytorch or accelerator or selective", *_PARITY]
        started = {"parity": threads.submit(run, tests, deadline, JAX_DEFAULT_MATMUL_PRECISION="highest")}
        started |= {name: threads.submit(demo, name) for name in ("phq8", "mmh")}
    return {name: future.result() for name, future in started.items()}


def main(_: list[str]) -> None:
    deadline = time.monotonic() + 60 * _MINUTES.value
    from benchmarks.worker import find_machine  # It imports JAX, which `--help` should not wait for.

    output = Output(_OUTPUT.value, "benchmarks")
    machine = find_machine()
    if machine.backend == "cpu" and not _ALLOW_CPU.value:
        sys.exit("Error: JAX finds no accelerator. Install the cuda or the tpu extra, or pass --allow_cpu.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.update({ENVIRONMENT_VARIABLE: f"{folder}/cache", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
        outcomes = checks(folder, deadline, at_once=machine.backend == "gpu")
        timings = folder / "timings.json"
        outcomes["benchmark"] = run(["benchmarks.run", "--quick", f"--output={timings}"], deadline, timings)
    output.write(json.dumps({"machine": vars(machine)} | outcomes, indent=2).encode())
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome['status']} after {outcome['seconds']} s")
    print(f"Wrote {_OUTPUT.value}.")
    sys.exit(any(outcome["status"] != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
