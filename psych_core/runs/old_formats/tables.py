"""Reads the manifests and the tables of earlier formats."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data.scales.labels import Labelled
from psych_core.data.scales.scale import TOTAL
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.sweeps import split_name
from psych_core.files.writing import read_csv
from psych_core.runs import checksums
from psych_core.runtime.cache import Fingerprint, digest, file_digest

_LARGE_FILE = 64 * 2**20
_ADDED_TO_THE_MANIFEST = {
    "tuned": {},
    "visits": [],
    "languages": [],
    "ids_are_rows": False,
    "analysed": None,
    "layouts": [],
    "blind": [],
    "checks": [],
    "familiar": {"summaries": {}, "of_variant": {}},
    "usual_quality": {"flaws": {}, "bandwidth_hz": 0},
}


def upgraded_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a manifest with the entries that later releases added."""
    upgraded = _ADDED_TO_THE_MANIFEST | dict(manifest)
    if manifest.get("export_version") == 1:
        upgraded["profile"] = manifest["profile"] | {"counts_untrained_examples": True}
    return upgraded


def data_hashes(manifest: Mapping[str, Any], fingerprints: Mapping[str, Fingerprint]) -> Iterator[tuple[str, str]]:
    """Yields pairs of a stored hash of the corpus and the current corpus's hash, computed in the same way.

    Format 1 has the first arm's hash alone, in which a large file counted by its size and date.
    """
    if manifest["format_version"] == 1:
        yield manifest["data_hash"], digest(next(iter(fingerprints.values())).describe(_by_date_if_large))
        return
    for arm, stored in manifest["data_hashes"].items():
        yield stored, fingerprints[arm].content


def has_models_of_baselines(manifest: Mapping[str, Any]) -> bool:
    """Returns whether a folder stores the baselines' models. Format 1 kept only their predictions."""
    return bool(manifest["format_version"] > 1)


def upgraded_predictions(
    manifest: Mapping[str, Any], table: pd.DataFrame, labelled: Callable[[tuple[int, int]], Labelled]
) -> pd.DataFrame:
    """Returns `predictions.csv` with NaN for the items that a model did not learn, which format 1 also predicted.

    `labelled` takes a (seed, fold) pair, and returns which items had training labels.
    """
    if manifest["format_version"] > 1 or manifest["method"] != "mtsp":
        return table
    items = table.target[table.target != TOTAL].unique()
    unlearned = table.variant.map(lambda variant: split_name(variant)[0]) == "total"
    for run, rows in table.groupby(["seed", "fold"]):
        unlearned[rows.index] |= ~rows.target.isin(np.asarray(items)[labelled(run).scored])
    return table.assign(prediction=table.prediction.mask(unlearned & (table.target != TOTAL)))


def with_labelled(fitted: Fitted, name: str, labelled: Callable[[tuple[int, int]], Labelled]) -> Fitted:
    """Returns the model with a record of which items had training labels, which format 1 did not store."""
    if fitted.labelled or fitted.failed:
        return fitted
    seed, fold = map(int, re.findall(r"\d+", name.rpartition("/")[2]))
    return dataclasses.replace(fitted, labelled=labelled((seed, fold)))


def outputs_are_whole(path: epath.Path, manifest: Mapping[str, Any], rows_by_table: Mapping[str, int]) -> bool:
    """Returns whether all of a folder's outputs exist and are complete.

    Format 1 has no checksums, so the files' endings are checked, and their lengths against `rows_by_table`.
    """
    if manifest["format_version"] > 1:
        return checksums.all_intact(path)
    files = {name: path / name for name in checksums.OUTPUTS}
    if not all(file.exists() and file.read_bytes().endswith((b"\n", b"</html>")) for file in files.values()):
        return False
    try:
        # The last two variants are baselines, which have the same rows unless the table was cut off.
        *_, last_but_one, last = json.loads(files["metrics.json"].read_bytes())["variants"]
        sizes = read_csv(files["predictions.csv"].read_bytes(), {}).variant.value_counts()
        same_rows = all(len(read_csv(files[name].read_bytes(), {})) == rows for name, rows in rows_by_table.items())
    except (KeyError, ValueError):
        return False
    has_report = files["report.html"].read_bytes().rstrip().endswith(b"</html>")
    return has_report and same_rows and sizes.get(last, 0) == sizes.get(last_but_one)


def _by_date_if_large(path: Path) -> str:
    """Returns a file's fingerprint as in format 1: its hash, or its size and date if it is large."""
    status = path.stat()
    return file_digest(path) if status.st_size <= _LARGE_FILE else f"{status.st_size} {status.st_mtime_ns}"
