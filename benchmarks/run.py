"""Times our training and encoding beside PyTorch twins, after checking that they compute the same thing.

python -m benchmarks.run [--quick] [--output=FILE.json] [--workloads=encode,sweep] [--scaling]
"""

import json
import os
import sys
from pathlib import Path

import pandas as pd
from absl import app, flags

from psych_core.files.outputs import Output
from psych_core.runtime.usage import asks_for_help, usage

_QUICK = flags.DEFINE_bool("quick", False, "Less data, and no best PyTorch.")
_OUTPUT = flags.DEFINE_string("output", None, "A JSON file for the rows.")
_WORKLOADS = flags.DEFINE_list(
    "workloads", ["encode", "encode_speech", "mtsp_step", "pmlf_step", "sweep"], "What to time."
)
_PRECISION = flags.DEFINE_enum("precision", "auto", ["auto", "float32", "bfloat16"], "Ours.")
_SCALING = flags.DEFINE_bool("scaling", False, "Measure throughput over devices, width and corpus size instead.")
_TOKENS = flags.DEFINE_string("tokens", "", "For encode: a JSON list of interviews, each a list of turns' token ids.")
_SEEDS = flags.DEFINE_integer("sweep_seeds", 0, "Seeds in the sweep, if not the usual number.")
_EPOCHS = flags.DEFINE_integer("sweep_epochs", 0, "Epochs in the sweep, if not the usual number.")
_BEST = flags.DEFINE_bool("sweep_best", True, "Time the best PyTorch in the sweep too.")


def main(_: list[str]) -> None:
    from benchmarks import scaling  # These import JAX, which `--help` should not wait for.
    from benchmarks.measure import measure
    from benchmarks.worker import find_machine
    from benchmarks.workload import Settings

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    settings = Settings(_QUICK.value, _PRECISION.value, _TOKENS.value, _SEEDS.value, _EPOCHS.value, find_machine())
    output = Output(_OUTPUT.value, "benchmarks") if _OUTPUT.value else None
    rows = []
    plot = Path(_OUTPUT.value or "scaling").with_suffix(".svg")
    for found in (
        scaling.measure(settings, plot) if _SCALING.value else measure(settings, _WORKLOADS.value, _BEST.value)
    ):
        rows.append(found)
        if output:
            output.write(json.dumps(rows, indent=2).encode())
    print(
        pd.DataFrame(rows)
        .drop(columns=["spread_s", "peak_memory_gb", "versions", "machine"], errors="ignore")
        .to_string(index=False)
    )


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
