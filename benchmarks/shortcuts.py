"""Counts how often a run's checks find a planted shortcut, and how often they warn of an honest corpus.

python -m benchmarks.shortcuts [--corpora=20] [--shortcuts=age,hum,none]

Each corpus is written to disk, and is read, trained on and checked as a user's would be, with five folds. The model
is a linear one from scikit-learn.
"""

import sys
import tempfile
from pathlib import Path

from absl import app, flags, logging

from psych_core.runtime.usage import asks_for_help, usage

_CORPORA = flags.DEFINE_integer("corpora", 20, "Corpora of each kind.")
_SHORTCUTS = flags.DEFINE_list(
    "shortcuts", [], "The shortcuts to plant, with `none` for honest corpora. By default, all."
)


def warnings_of(shortcut: str | None, seed: int, folder: Path) -> list[str]:
    """Trains on one invented corpus in `folder`, and returns the names of the checks that warn."""
    # These import JAX, which `--help` should not wait for.
    from sklearn.linear_model import LogisticRegression, Ridge

    import mtsp_jax
    import pmlf_jax
    from benchmarks.planted import write_corpus

    corpus = write_corpus(folder, seed, shortcut)
    method = mtsp_jax if corpus.has_interviews else pmlf_jax
    method.ESTIMATORS["linear"] = method.from_sklearn(Ridge(100) if corpus.has_interviews else LogisticRegression())
    config = method.Config().replace({"data.path": corpus.path, "variants": "linear", "folds": 5, "seeds": 0})
    return [check["name"] for check in method.train(config, folder / "run").checks if check["status"] == "warning"]


def main(_: list[str]) -> None:
    from benchmarks.planted import SHORTCUTS

    logging.set_verbosity(logging.ERROR)
    for name in _SHORTCUTS.value or [*SHORTCUTS, "none"]:
        warnings = []
        for seed in range(_CORPORA.value):
            with tempfile.TemporaryDirectory() as folder:
                warnings.append(warnings_of(None if name == "none" else name, seed, Path(folder)))
        found = sum(SHORTCUTS.get(name) in names for names in warnings)
        others = [sorted(set(names) - {SHORTCUTS.get(name)}) for names in warnings]
        right_check = f"{SHORTCUTS[name]} warned in {found}" if name in SHORTCUTS else "nothing was planted"
        print(f"{name}: {right_check}; other warnings: {list(filter(None, others))}", flush=True)


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
