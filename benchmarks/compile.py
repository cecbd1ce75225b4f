"""Compiles the real programs for 1 and for 8 H100s, on a Linux machine that needs none. Nothing is run.

python -m benchmarks.compile [--output=FILE.json] [--workloads=encode,pmlf_step] [--devices=1,8]
"""

import importlib.metadata
import json
import os
import subprocess
import sys

import pandas as pd
from absl import app, flags

from psych_core.files.outputs import Output
from psych_core.runtime.cache import cache_folder
from psych_core.runtime.usage import asks_for_help, usage

_ENCODERS = ["encode", "encode_roberta", "encode_mpnet", "encode_clip", "encode_decoder"]
_ALL = [*_ENCODERS, "encode_speech", "encode_wav2vec2", "mtsp_step", "mtsp_cohort", "pmlf_step"]
_OUTPUT = flags.DEFINE_string("output", None, "A JSON file to write the results to.")
_WORKLOADS = flags.DEFINE_list("workloads", _ALL, "What to compile.")
_DEVICES = flags.DEFINE_list("devices", ["1", "8"], "The numbers of GPUs to compile for.")
flags.register_validator("workloads", lambda names: set(names) <= set(_ALL), f"Choose from {', '.join(_ALL)}.")
flags.register_validator("devices", lambda counts: set(counts) <= {"1", "2", "4", "8"}, "Choose from 1, 2, 4, 8.")

# The printed table's column heads, by the rows' keys in the JSON file.
_HEADS = {
    "workload": "Workload",
    "devices": "GPUs",
    "compile_s": "Compiling (s)",
    "temp_bytes": "Temporary bytes per GPU",
    "estimated_bytes": "Estimated bytes per GPU",
    "fusions": "Fusions",
    "all_gathers": "All-gathers",
    "all_reduces": "All-reduces",
    "conditionals": "Conditionals",
    "host_ms": "Host time per step (ms)",
}


def use_gpu_compiler() -> None:
    """Makes JAX's GPU compiler available on a machine without a GPU. Call it before importing JAX.

    The first call installs JAX's CUDA plugin and `ptxas` into the cache.
    """
    version = importlib.metadata.version("jaxlib")
    folder = cache_folder("compiler") / version
    if not (folder / "installed").exists():
        print(f"Installing the GPU compiler into {folder}.", file=sys.stderr)
        wheels = [f"jax-cuda12-plugin=={version}", f"jax-cuda12-pjrt=={version}", "nvidia-cuda-nvcc-cu12"]
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", f"--target={folder}"]
        subprocess.run([*install, *wheels], check=True)
        (folder / "installed").touch()
    sys.path.insert(0, str(folder))
    os.environ["PATH"] = f"{folder}/nvidia/cuda_nvcc/bin{os.pathsep}{os.environ['PATH']}"
    os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1", JAX_ENABLE_COMPILATION_CACHE="false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def main(_: list[str]) -> None:
    use_gpu_compiler()
    from benchmarks.for_h100 import compiled_row

    output = Output(_OUTPUT.value, "benchmarks") if _OUTPUT.value else None
    rows = []
    for workload in _WORKLOADS.value:
        for devices in _DEVICES.value:
            rows.append(compiled_row(workload, int(devices)))
            if output:
                output.write(json.dumps(rows, indent=2).encode())
    print(pd.DataFrame(rows).rename(columns=_HEADS).to_string(index=False))


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
