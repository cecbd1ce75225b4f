"""Runs a module as a program, and writes the time and the phase of its main thread 50 times a second.

python -m benchmarks.phases SAMPLES.json launch.train --config=configs/phq8.py

It needs nothing but the standard library, so it can time any checkout.
"""

import json
import runpy
import signal
import sys
import time
import traceback
from pathlib import Path
from types import FrameType

# A moment belongs to the first phase that has one of its marks in the path of any file on the stack.
PHASES = {
    "imports": ("<frozen importlib",),
    "compiling": ("jax/_src/compiler.py",),
    "tracing": ("jax/_src/interpreters/partial_eval.py", "jax/_src/interpreters/mlir.py"),
    "drawing": ("/matplotlib/",),
    "encoding": ("psych_core/encoders/",),
    "storing": ("psych_core/files/store.py",),
    "training": ("psych_core/training/", "/estimators/"),
    "statistics": ("psych_core/evaluation/", "/report/"),
    "reading": ("_core/data/", "_jax/data/", "psych_core/media/"),
    "other": ("",),
}
_INTERVAL = 0.02


def phase_of(frame: FrameType | None) -> str:
    """Returns the phase that a thread is in, given its innermost frame."""
    files = " ".join(step.f_code.co_filename for step, _ in traceback.walk_stack(frame))
    return next(phase for phase, marks in PHASES.items() if any(mark in files for mark in marks))


def main(output: str, module: str, *arguments: str) -> None:
    samples: list[tuple[float, str]] = []

    def sample(_: int, frame: FrameType | None) -> None:
        """Notes the phase. Python calls this only once a long call into a library has returned."""
        samples.append((time.time(), phase_of(frame)))
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)

    signal.signal(signal.SIGALRM, sample)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        Path(output).write_text(json.dumps(samples))


if __name__ == "__main__":
    main(*sys.argv[1:])
