"""Takes a workdir for one experiment, and refuses one that belongs to another."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Iterator
from typing import Any

import filelock
import jax
import numpy as np
from etils import epath

from psych_core import __version__
from psych_core.config import ExperimentConfig
from psych_core.data.examples import DEMO, Examples
from psych_core.errors import InputError, require
from psych_core.fields import dotted
from psych_core.runs.folder import RunFolder, read_manifest
from psych_core.runs.outputs import write_json
from psych_core.runs.store import FORMAT_VERSION
from psych_core.runtime import hosts
from psych_core.runtime.devices import compute_dtype

OUTPUTS = ("splits.csv", "examples.csv", "labels.csv", "predictions.csv", "report.html", "metrics.json")
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "jraph", "orbax-checkpoint", "transformers", "numpy", "scikit-learn")
# These change where or how fast an experiment runs, and not its result. The corpus counts by its hash.
_INCIDENTAL = ("data.path", "data.memory_gb", "lanes", "checkpoint_seconds")


def essentials(config: ExperimentConfig) -> dict[str, Any]:
    """The fields that decide the result."""
    return {name: value for name, value in dotted(config).items() if name not in _INCIDENTAL}


def new_manifest(
    config: ExperimentConfig, examples: Examples, facts: dict[str, Any], encoders: dict[str, str]
) -> dict[str, Any]:
    """`manifest.json` before any run has ended."""
    return {
        "format_version": FORMAT_VERSION,
        "method": config.method,
        "synthetic": examples.source == DEMO,
        "source": examples.source,
        "data_hash": examples.fingerprint,
        "encoder_hashes": encoders,
        "counts": dict(examples.counts),
        "versions": {"mtsp-pmlf-jax": __version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in jax.devices()],
        "precision": np.dtype(compute_dtype(config.precision)).name,
        "facts": {suffix: dataclasses.asdict(own) for suffix, own in facts.items()},
        "failed": [],
    }


def check_same(kind: type[RunFolder], path: epath.Path, config: ExperimentConfig, manifest: dict[str, Any]) -> bool:
    """Whether the experiment has started in `path`. Raises `InputError` if something else has."""
    require(not path.exists() or path.is_dir(), f"workdir: {path} is a file.")
    if not (path / "manifest.json").exists():
        taken = [name for name in ("config.json", "models", *OUTPUTS) if (path / name).exists()]
        require(not taken, f"workdir: {path} is not a run folder but has {', '.join(taken)}. Choose another.")
        return False
    stored = read_manifest(path)
    if not (path / "config.json").exists() and not (path / "models").exists():
        return False
    require(stored["method"] == config.method, f"workdir: {path} holds a run of {stored['method']}. Choose another.")
    before, now = essentials(kind(path).config), essentials(config)
    changes = [f"{name} was {before[name]!r} and is now {now[name]!r}" for name in now if before[name] != now[name]]
    if not changes and stored["data_hash"] != manifest["data_hash"]:
        changes += [
            f"the corpus or its labels changed (hash {stored['data_hash'][:8]}, now {manifest['data_hash'][:8]})"
        ]
    if not changes and stored["encoder_hashes"] != manifest["encoder_hashes"]:
        changes += ["the encoder's files changed"]
    require(not changes, f"workdir: {path} holds another experiment: {'; '.join(changes)}. Choose another workdir.")
    return True


def start(path: epath.Path, config: ExperimentConfig, manifest: dict[str, Any]) -> None:
    """Marks a folder as this experiment's."""
    write_json(path / "manifest.json", manifest)
    write_json(path / "config.json", dataclasses.asdict(config))


@contextlib.contextmanager
def locked(path: epath.Path) -> Iterator[None]:
    """Keeps a second process out of a local folder. The lock ends with the process, however that ends."""
    with contextlib.ExitStack() as stack:
        if hosts.is_writer() and "://" not in str(path):
            try:
                stack.enter_context(filelock.FileLock(f"{path}/.lock", timeout=0))
            except filelock.Timeout:
                raise InputError(f"workdir: another process is using {path}.") from None
        yield
