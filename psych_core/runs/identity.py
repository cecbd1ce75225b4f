"""Checks that a run folder holds the same experiment as the one being run, so that two are never mixed."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import filelock
import numpy as np
from etils import epath, epy

from psych_core import __version__
from psych_core.config import ExperimentConfig
from psych_core.data.examples import DEMO, Examples
from psych_core.errors import InputError, require
from psych_core.files.store import FORMAT_VERSION
from psych_core.files.writing import absolute, make_private, make_private_folder, write_json
from psych_core.runs.checksums import OUTPUTS
from psych_core.runs.folder import RunFolder
from psych_core.runs.manifest import read_json, read_manifest
from psych_core.runs.old_formats.defaults import without_later_fields
from psych_core.runs.old_formats.tables import data_hashes
from psych_core.runtime import hosts
from psych_core.runtime.cache import Fingerprint, digest
from psych_core.runtime.devices import compute_dtype
from psych_core.runtime.folders import is_local

with epy.lazy_imports():
    import jax

_NAMES_IN_A_RUN = (
    *("config.json", "manifest.json", "checksums.json", "contents.csv", "checks.json", "thresholds.csv", *OUTPUTS),
    *("measures.csv", "models", "checkpoints", "tensorboard", "profile", "tables", "figures"),
)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "jraph", "orbax-checkpoint", "transformers", "numpy", "scikit-learn")

OpenFolder = Callable[[epath.Path], RunFolder]


@dataclass(frozen=True)
class RunIdentity:
    """Everything that determines an experiment's result.

    Attributes:
        config: The experiment's config.
        fingerprints: The fingerprint of the corpus for each arm of a sweep, by the arm's suffix.
        facts: What is recorded of the corpus for each arm, by the arm's suffix.
        encoders: Each frozen encoder's hash, by its name.
    """

    config: ExperimentConfig
    fingerprints: dict[str, Fingerprint]
    facts: dict[str, Any]
    encoders: dict[str, str]

    @property
    def precision(self) -> str:
        """The name of the dtype that activations have on the current devices."""
        return np.dtype(compute_dtype(self.config.precision)).name

    def default_workdir(self, open_folder: OpenFolder) -> epath.Path:
        """Returns the folder under `runs/` that holds this experiment, or else a new path named by its hash."""
        method = self.config.method
        for path in sorted(absolute("runs").glob(f"{method}-*")):
            with contextlib.suppress(InputError):
                if not self.differences(open_folder(path)):
                    return path
        defaults = type(self.config)().essentials()
        changed = {name: value for name, value in self.config.essentials().items() if value != defaults[name]}
        hashes = [fingerprint.content for fingerprint in self.fingerprints.values()]
        return absolute(f"runs/{method}-{digest([changed, hashes, self.facts, self.encoders, self.precision])[:8]}")

    def has_started(self, open_folder: OpenFolder, path: epath.Path) -> bool:
        """Returns whether this experiment has started in `path`. Raises `InputError` if `path` holds something else."""
        require(not path.exists() or path.is_dir(), f"workdir: {path} is a file.")
        if not (path / "manifest.json").exists():
            taken = [name for name in _NAMES_IN_A_RUN if (path / name).exists()]
            require(not taken, f"workdir: {path} is not a run folder but has {', '.join(taken)}. Choose another.")
            return False
        manifest = read_manifest(path)
        method = manifest["method"]
        require("export_version" not in manifest, f"workdir: {path} holds an exported model. Choose another.")
        if not (path / "config.json").exists() and not (path / "models").exists():
            return False
        require(method == self.config.method, f"workdir: {path} holds a run of {method}. Choose another.")
        changes = "; ".join(self.differences(open_folder(path)))
        require(not changes, f"workdir: {path} holds another experiment: {changes}. Choose another workdir.")
        return True

    def differences(self, folder: RunFolder) -> list[str]:
        """Returns phrases that say how a folder's experiment differs from this one, or none if it is the same.

        The config, the data, the corpus facts and the encoders are compared in that order. Only the first kind of
        difference is reported, since it may cause the others.
        """
        manifest = folder.manifest
        before = folder.config.essentials() | {"precision": manifest["precision"]}
        now = self.config.essentials() | {"precision": self.precision}
        changed = [name for name in now if before[name] != now[name]]
        if changed:
            return [f"{name} was {before[name]!r} and is now {now[name]!r}" for name in changed]

        for stored, current in data_hashes(manifest, self.fingerprints):
            if stored != current:
                return [f"the corpus or its labels changed (hash {stored[:8]}, now {current[:8]})"]
        for arm, facts in self.facts.items():
            before = vars(folder.facts[arm])  # None is a fact that an earlier release did not record.
            changed = [name for name, value in vars(facts).items() if before[name] not in (None, value)]
            if changed:
                return [f"the {name} changed" for name in changed]
        return ["the encoder's files or pooling changed"] if manifest["encoder_hashes"] != self.encoders else []

    def start(self, path: epath.Path, examples: Examples, languages: list[str]) -> None:
        """Writes `manifest.json` and `config.json` in the current format, which claims a folder for this experiment."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "method": self.config.method,
            "synthetic": examples.source == DEMO,
            "source": examples.source,
            "data_hash": examples.fingerprint.content,
            "data_hashes": {arm: fingerprint.content for arm, fingerprint in self.fingerprints.items()},
            "encoder_hashes": self.encoders,
            "languages": languages,
            "ids_are_rows": examples.is_numbered,
            "counts": dict(examples.all_counts),
            "layouts": examples.account.layouts,
            "versions": {"mtsp-pmlf-jax": __version__, "python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "devices": [device.device_kind for device in jax.devices()],
            "precision": self.precision,
            "facts": {arm: dataclasses.asdict(facts) for arm, facts in self.facts.items()},
            "failed": [],
        }
        if is_local(path) and all(
            entry.name in _NAMES_IN_A_RUN or entry.name.startswith(".") for entry in path.iterdir()
        ):
            make_private(path)  # A folder that also holds the user's own files keeps its permissions.
        write_json(path / "manifest.json", manifest)
        fields, stored = dataclasses.asdict(self.config), stored_fields(path)
        write_json(path / "config.json", without_later_fields(fields, stored) if stored else fields)


def stored_fields(path: epath.Path) -> dict[str, Any]:
    """Returns the config fields that a folder was started with, or an empty dict if it has no readable config."""
    with contextlib.suppress(InputError):
        return read_json(path / "config.json")
    return {}


@contextlib.contextmanager
def locked(path: epath.Path) -> Iterator[None]:
    """Locks a local run folder against a second process. The lock ends with the process, however that ends."""
    with contextlib.ExitStack() as stack:
        if hosts.is_writer() and is_local(path):
            make_private_folder(path)
            try:
                stack.enter_context(filelock.FileLock(f"{path}/.lock", timeout=0, mode=0o600))
            except filelock.Timeout:
                raise InputError(f"workdir: another process is using {path}.") from None
        yield
