"""Reads the JSON files of a run folder or an exported model."""

import json
import math
from pathlib import Path
from typing import Any

from etils import epath

from psych_core.errors import InputError, require
from psych_core.files.store import FORMAT_VERSION
from psych_core.files.writing import absolute
from psych_core.runs.old_formats.tables import upgraded_manifest

EXPORT_VERSION = 2


def read_manifest(workdir: str | Path | epath.Path) -> dict[str, Any]:
    """Returns a folder's manifest in the current format.

    Raises `InputError` if the folder is not a run folder or an export, or if its format is newer than this release.
    """
    path = absolute(workdir) / "manifest.json"
    require(path.exists(), f"workdir: {workdir} is not a run folder; it has no manifest.json.")
    manifest = read_json(path)
    is_ours = isinstance(manifest.get("format_version"), int)
    require(is_ours, f"workdir: {workdir} is not a run folder; another program wrote its manifest.json.")
    for kind, latest in (("format", FORMAT_VERSION), ("export", EXPORT_VERSION)):
        version = manifest.get(f"{kind}_version", 0)
        require(
            version <= latest,
            f"{workdir} has {kind} version {version}, newer than the {latest} read here. Upgrade mtsp-pmlf-jax.",
        )
    return upgraded_manifest(manifest)


def read_json(path: epath.Path) -> dict[str, Any]:
    """Reads a JSON object from a file. Raises `InputError` if the file is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        raise InputError(f"{path} is missing or damaged.") from None


def with_nan(value: Any) -> Any:
    """Replaces every None in nested JSON with NaN, which `write_json` stored as `null`."""
    if isinstance(value, dict):
        return {key: with_nan(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(with_nan, value))
    return math.nan if value is None else value
