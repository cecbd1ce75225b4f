"""Runs each side of a workload in a separate process, so that the sides share no memory and no in-memory caches."""

import contextlib
import importlib
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import jax

from benchmarks.workload import Machine, Settings
from psych_core.runtime.allocator import reuse_freed_memory
from psych_core.runtime.cache import ENVIRONMENT_VARIABLE, keep_compiled_programs

_PREPARE = {
    "encode": "encode.prepare",
    "encode_speech": "encode_speech.prepare",
    "mtsp_step": "mtsp.prepare_step",
    "pmlf_step": "pmlf.prepare",
    "sweep": "mtsp.prepare_sweep",
    "scaling": "scaling.prepare",
}


def find_machine() -> Machine:
    """Returns JAX's backend and devices, as a short-lived process finds them.

    A TPU serves one process at a time, so asking in this process would lock the workers out.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_machine).result()


def _machine() -> Machine:
    return Machine(jax.default_backend(), jax.devices()[0].device_kind, jax.device_count())


class Worker:
    """A process that runs one side of a workload.

    Call it with `time` for the job's seconds per unit and its seconds of compiling, with `check` for the outputs to
    compare, or with `memory` for its peak gigabytes.
    """

    def __init__(self, workload: str, side: str, settings: Settings, cache: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, worker_end = context.Pipe()
        caches = {ENVIRONMENT_VARIABLE: cache, "TORCHINDUCTOR_CACHE_DIR": f"{cache}/torch"}
        variables = caches | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        self._process = context.Process(
            target=_serve, args=(workload, side, settings, variables, worker_end), daemon=True
        )
        self._process.start()
        worker_end.close()
        self.turns: int = self._pipe.recv()

    def __call__(self, request: str) -> Any:
        self._pipe.send(request)
        return self._pipe.recv()

    def close(self) -> None:
        """Ends the process, by force if it is still busy."""
        with contextlib.suppress(BrokenPipeError):
            self._pipe.send(None)
        self._process.join(timeout=10)
        self._process.kill()
        self._process.join()


@contextlib.contextmanager
def started(workload: str, sides: Sequence[str], settings: Settings, cache: str) -> Iterator[list[Worker]]:
    """Starts a worker for each side, all at the same time, and closes them when the block ends."""
    with ThreadPoolExecutor() as threads:
        workers = list(threads.map(lambda side: Worker(workload, side, settings, cache), sides))
    try:
        yield workers
    finally:
        for worker in workers:
            worker.close()


def _serve(workload: str, side: str, settings: Settings, variables: dict[str, str], pipe: Connection) -> None:
    """Prepares a workload in the worker's process, and answers requests on `pipe` until it receives None."""
    os.environ.update(variables)
    if side != "ours":
        jax.config.update("jax_platforms", "cpu")  # A PyTorch side uses JAX only for initial values.
    if side != "torch_usual":
        reuse_freed_memory()
    keep_compiled_programs()
    compiling = [0.0]

    def count(event: str, duration_secs: float, **_: Any) -> None:
        compiling[0] += duration_secs * event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    module, function = _PREPARE[workload].split(".")
    prepared = getattr(importlib.import_module(f"benchmarks.{module}"), function)(side, settings)
    pipe.send(prepared.turns)
    for request in iter(pipe.recv, None):
        if request == "time":
            start, compiling[0] = time.perf_counter(), 0.0
            prepared.job()
            pipe.send(((time.perf_counter() - start) / prepared.units, compiling[0]))
        elif request == "check":
            pipe.send(prepared.check())
        else:
            pipe.send(_peak_gigabytes(side))


def _peak_gigabytes(side: str) -> float:
    """Returns the peak memory in GB of the accelerator, or of the whole process if there is none."""
    if side != "ours" and sys.modules["torch"].cuda.is_available():
        return sys.modules["torch"].cuda.max_memory_allocated() / 1e9
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident) / 1e9
