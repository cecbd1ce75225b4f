"""Runs a module as a program, and writes how long its main thread spent in each phase.

python -m benchmarks.phases SECONDS.json launch.train --config=configs/phq8.py

It needs nothing but the standard library, so it can time any checkout.
"""

import json
import runpy
import sys
import threading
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


def phase_of(frame: FrameType) -> str:
    """Returns the phase that a thread is in, given its innermost frame."""
    files = " ".join(step.f_code.co_filename for step, _ in traceback.walk_stack(frame))
    return next(phase for phase, marks in PHASES.items() if any(mark in files for mark in marks))


def main(output: str, module: str, *arguments: str) -> None:
    seconds, main_thread = dict.fromkeys(PHASES, 0.0), threading.get_ident()

    def sample() -> None:
        last = time.perf_counter()
        while True:
            time.sleep(_INTERVAL)
            now = time.perf_counter()
            frame = sys._current_frames()[main_thread]  # noqa: SLF001
            seconds[phase_of(frame)] += now - last
            last = now

    threading.Thread(target=sample, daemon=True).start()
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        Path(output).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
