"""Times our training and encoding beside PyTorch twins, after checking that they compute the same thing.

python -m benchmarks.run [--quick] [--output=FILE.json] [--workloads=encode,sweep] [--scaling]
"""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags

from psych_core.files.outputs import Output
from psych_core.runtime.usage import asks_for_help, usage

_QUICK = flags.DEFINE_bool("quick", False, "Use less data, and skip tuned PyTorch.")
_OUTPUT = flags.DEFINE_string("output", None, "A JSON file to write the results to.")
_WORKLOADS = flags.DEFINE_list(
    "workloads", ["encode", "encode_speech", "mtsp_step", "pmlf_step", "sweep"], "What to time."
)
_PRECISION = flags.DEFINE_enum("precision", "auto", ["auto", "float32", "bfloat16"], "The precision of our side.")
_SCALING = flags.DEFINE_bool("scaling", False, "Measure throughput over devices, width and corpus size instead.")
_TOKENS = flags.DEFINE_string("tokens", "", "For encode: a JSON list of interviews, each a list of turns' token ids.")
_SEEDS = flags.DEFINE_integer("sweep_seeds", 0, "Seeds in the sweep, if not the usual number.")
_EPOCHS = flags.DEFINE_integer("sweep_epochs", 0, "Epochs in the sweep, if not the usual number.")
_BEST = flags.DEFINE_bool("sweep_best", True, "Time tuned PyTorch in the sweep too.")

# The printed table's column heads, by the rows' keys in the JSON file.
_HEADS = {
    "workload": "Workload",
    "ours_s": "Ours (s)",
    "torch_usual_s": "Eager PyTorch (s)",
    "torch_best_s": "Tuned PyTorch (s)",
    "over_torch_usual": "Speed-up over eager PyTorch",
    "over_torch_best": "Speed-up over tuned PyTorch",
    "compile_s": "Compiling (s)",
    "largest_difference": "Largest difference in outputs",
    "precision": "Precision",
    "quick": "Quick run",
    "device": "Device",
    # The rest are the columns of `--scaling`.
    "axis": "Size varied",
    "corpus": "Token file",
    "seeds": "Seeds",
    "epochs": "Epochs",
    "devices": "Devices",
    "width": "Model width",
    "interviews": "Interviews",
    "runs_per_minute": "Runs per minute",
    "examples_per_second": "Examples per second",
}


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
    if _SCALING.value:
        results: Iterable[dict[str, Any]] = scaling.measure(settings, plot)
    else:
        results = measure(settings, _WORKLOADS.value, _BEST.value)
    for row in results:
        rows.append(row)
        if output:
            output.write(json.dumps(rows, indent=2).encode())
    table = pd.DataFrame(rows).drop(columns=["spread_s", "peak_memory_gb", "versions", "machine"], errors="ignore")
    print(table.rename(columns=_HEADS).to_string(index=False))


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
