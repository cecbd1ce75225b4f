"""Stores trees of arrays in a run folder: finished models, checkpoints, and their TensorBoard events."""

import contextlib
import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath, epy

from psych_core.files.writing import make_private, make_private_folder
from psych_core.runtime import hosts
from psych_core.runtime.cache import digest
from psych_core.runtime.folders import read_locally, written_locally
from psych_core.runtime.progress import say

with epy.lazy_imports():
    import jax
    import orbax.checkpoint as ocp

# The format of run folders. Each entry records it too, since a resumed folder may hold several formats.
FORMAT_VERSION = 3
_CHECKPOINTS_KEPT = 2

History = Sequence[dict[str, Any]]  # A history holds the logs of each epoch.


class Entry(NamedTuple):
    """A stored tree of arrays, and the JSON record that goes with it."""

    arrays: Any
    record: dict[str, Any]


class Upgrades(NamedTuple):
    """Functions that convert entries of any released format to the current one.

    Attributes:
        model: Converts a finished model.
        checkpoint: Converts a checkpoint. It is also given the run's initial training state.
    """

    model: Callable[[Entry], Entry] = lambda entry: entry
    checkpoint: Callable[[Entry, Any], Entry] = lambda entry, start: entry


class TreeStore:
    """Saves and loads the finished models and the checkpoints of a run folder.

    Each entry is an Orbax tree and a `record.json` with its checksum, which is written last. Arrays are stored whole,
    so a run resumes on any number of devices.
    """

    def __init__(self, folder: epath.Path, checkpoint_seconds: float = 60.0, upgrades: Upgrades | None = None) -> None:
        self._folder = folder
        self._upgrades = upgrades or Upgrades()
        self.checkpoint_seconds = checkpoint_seconds

    def save_finished(self, name: str, entry: Entry) -> None:
        """Stores a finished run and deletes its checkpoints."""
        if not hosts.is_writer():
            return
        if entry.record["history"]:
            self._write_events(name, entry.record["history"])
        _save(self.path_of_model(name), *entry)
        self._path("checkpoints", name).rmtree(missing_ok=True)

    def find_finished(self, name: str) -> Entry | None:
        """Returns a finished run in the current format, or None if it is missing or damaged."""
        entry = _load(self.path_of_model(name))
        return self._upgrades.model(entry) if entry else None

    def path_of_model(self, name: str) -> epath.Path:
        """Returns the folder of a finished run."""
        return self._path("models", name)

    def save_checkpoint(self, name: str, state: Any, history: History) -> None:
        """Stores a run's training state between two epochs, and deletes all but the latest checkpoints."""
        if hosts.is_writer():
            _save(self._path("checkpoints", name) / f"{len(history):06}", leaves_by_name(state), {"history": history})
            self._write_events(name, history)
            for old in self._checkpoints(name)[_CHECKPOINTS_KEPT:]:
                old.rmtree()

    def resume(self, name: str, start: Any) -> tuple[Any, list[dict[str, Any]]]:
        """Returns a run's latest undamaged training state and its history, or `start` and no history."""
        for path in self._checkpoints(name):
            entry = _load(path)
            if entry:
                arrays, record = self._upgrades.checkpoint(entry, start)
                leaves = [arrays[leaf] for leaf in leaves_by_name(start)]
                return jax.tree.unflatten(jax.tree.structure(start), leaves), record["history"]
        return start, []

    def _checkpoints(self, name: str) -> list[epath.Path]:
        """Returns the folders of a run's checkpoints, with the latest first."""
        return sorted(self._path("checkpoints", name).glob("[0-9]*"), reverse=True)

    def _path(self, kind: str, name: str) -> epath.Path:
        """Returns a run's folder under `kind`, which is `models`, `checkpoints` or `tensorboard`.

        A variant's name may hold a user's words. Unsafe characters are replaced, and a hash keeps such names apart.
        """
        variant, fold = name.rsplit("/", 1)
        safe = re.sub(r"[^a-z0-9_]+", "-", variant).strip("-")[:80]
        if safe != variant:
            safe = f"{safe}-{digest(variant)[:8]}"
        return self._folder / kind / safe / fold

    def _write_events(self, name: str, history: History) -> None:
        """Replaces a run's TensorBoard events with its whole history, so that a resumed run shows each epoch once."""
        folder = self._path("tensorboard", name)
        make_private_folder(folder)
        with tempfile.TemporaryDirectory() as scratch:
            # tensorboardX names its file after the time and the host. A fixed name replaces the earlier events.
            event_file = _write_event_file(epath.Path(scratch), history)
            event_file.copy(folder / "events.out.tfevents.0", overwrite=True)
        make_private(folder)


def leaves_by_name(state: Any) -> dict[str, np.ndarray]:
    """Returns a tree's arrays by their paths, which is how a checkpoint stores them."""
    named = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in named}


def _write_event_file(empty_folder: epath.Path, history: History) -> epath.Path:
    """Writes each epoch's logs as TensorBoard scalars into an empty local folder, and returns the event file."""
    import tensorboardX  # It imports PyTorch if that is installed, which takes seconds.
    from tensorboardX.proto.summary_pb2 import Summary

    # `SummaryWriter.add_scalar` would log a warning for every NaN, each time that the history is written.
    with contextlib.closing(tensorboardX.FileWriter(empty_folder)) as writer:
        for epoch, logs in enumerate(history, 1):
            summary = Summary()
            for tag, values in logs.items():
                for index, value in np.ndenumerate(values):
                    summary.value.add(tag="/".join(map(str, (tag, *index))), simple_value=float(value))
            writer.add_summary(summary, epoch)
    return next(empty_folder.iterdir())


def _checkpointer() -> "ocp.Checkpointer":
    """Returns an Orbax checkpointer that works in this process alone, without waiting for other hosts."""
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=process, active_processes={process}, barrier_sync_key_prefix=f"{process}"
    )
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(tree: Any, record: dict[str, Any]) -> str:
    """Hashes a stored entry's arrays and record, so that damage can be noticed."""
    checksum = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for leaf in jax.tree.leaves(tree):
        checksum.update(np.asarray(leaf).tobytes())
    return checksum.hexdigest()


def _save(path: epath.Path, tree: Any, record: dict[str, Any]) -> None:
    """Writes a tree of arrays and its record into the private folder `path`, replacing what was there."""
    record = record | {"format_version": FORMAT_VERSION}
    path.rmtree(missing_ok=True)
    make_private_folder(path)
    with written_locally(path / "arrays") as arrays:
        # Orbax refuses a tree without arrays, which is what a failed run has.
        _checkpointer().save(arrays, {"tree": jax.tree.map(np.asarray, tree), "saved": np.ones(1)})
        (arrays / "commit_success.txt").write_text("")  # Orbax writes the folder's path into it.
    (path / "record.json").write_text(json.dumps(record | {"checksum": _checksum(tree, record)}))
    make_private(path)


def _load(path: epath.Path) -> Entry | None:
    """Reads the entry at `path`. Returns None if there is none, and also, with a warning, if it is damaged."""
    if not (path / "record.json").exists():
        return None
    try:
        record = json.loads((path / "record.json").read_text())
        with read_locally(path / "arrays") as arrays:
            tree = _checkpointer().restore(arrays)["tree"]
        if record.pop("checksum") == _checksum(tree, record):
            return Entry(tree, record)
    except Exception:  # Orbax and TensorStore raise many kinds of error for a damaged file.
        pass
    say(f"Warning: {path} is damaged and is not used.")
    return None
