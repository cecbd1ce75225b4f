"""Stores trees of arrays in a run folder: finished models, checkpoints, and their TensorBoard events."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from psych_core.files.writing import make_private, make_private_folder
from psych_core.runtime import hosts
from psych_core.runtime.cache import digest
from psych_core.runtime.folders import read_locally, written_locally
from psych_core.runtime.progress import say

FORMAT_VERSION = 3  # Of run folders, and of each entry in them, since a resumed folder may hold several formats.
_CHECKPOINTS_KEPT = 2

History = Sequence[dict[str, Any]]  # Each epoch's logs.


class Entry(NamedTuple):
    """A stored tree of arrays, and the JSON record that goes with it."""

    arrays: Any
    record: dict[str, Any]


class Upgrades(NamedTuple):
    """Turns entries of any released format into today's. A checkpoint's upgrade is also given the run's start."""

    model: Callable[[Entry], Entry] = lambda entry: entry
    checkpoint: Callable[[Entry, Any], Entry] = lambda entry, start: entry


class TreeStore:
    """Each entry is an Orbax tree and a `record.json` with its checksum, which is written last.

    Arrays are stored whole, so a run resumes on any number of devices.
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
        """Returns a finished run, if it is there and whole."""
        entry = _load(self.path_of_model(name))
        return self._upgrades.model(entry) if entry else None

    def path_of_model(self, name: str) -> epath.Path:
        """Returns the folder of a finished run."""
        return self._path("models", name)

    def save_checkpoint(self, name: str, state: PyTree, history: History) -> None:
        """Stores a run between two epochs."""
        if hosts.is_writer():
            _save(self._path("checkpoints", name) / f"{len(history):06}", leaves_by_name(state), {"history": history})
            self._write_events(name, history)
            for old in self._checkpoints(name)[_CHECKPOINTS_KEPT:]:
                old.rmtree()

    def resume(self, name: str, start: Any) -> tuple[Any, list[dict[str, Any]]]:
        """Returns a run's latest whole checkpoint and its history, or `start` if it has none."""
        for path in self._checkpoints(name):
            if entry := _load(path):
                arrays, record = self._upgrades.checkpoint(entry, start)
                leaves = [arrays[leaf] for leaf in leaves_by_name(start)]
                return jax.tree.unflatten(jax.tree.structure(start), leaves), record["history"]
        return start, []

    def _checkpoints(self, name: str) -> list[epath.Path]:
        return sorted(self._path("checkpoints", name).glob("[0-9]*"), reverse=True)

    def _path(self, kind: str, name: str) -> epath.Path:
        """A variant's name may hold a user's words; a hash then keeps two folders apart."""
        variant, fold = name.rsplit("/", 1)
        safe = re.sub(r"[^a-z0-9_]+", "-", variant).strip("-")[:80]
        return self._folder / kind / (safe if safe == variant else f"{safe}-{digest(variant)[:8]}") / fold

    def _write_events(self, name: str, history: History) -> None:
        """Writes the whole history anew, so that a resumed run shows each epoch once."""
        folder = self._path("tensorboard", name)
        make_private_folder(folder)
        with (folder / "events.out.tfevents.0").open("wb") as file:
            for epoch, logs in enumerate(history, 1):
                scalars = [
                    Summary.Value(tag="/".join(map(str, (tag, *index))), simple_value=float(value))
                    for tag, values in logs.items()
                    for index, value in np.ndenumerate(values)
                ]
                event = Event(wall_time=time.time(), step=epoch, summary=Summary(value=scalars))
                RecordWriter(file).write(event.SerializeToString())
        make_private(folder)


def leaves_by_name(state: PyTree) -> dict[str, np.ndarray]:
    """Returns a tree's arrays by their paths, which is how a checkpoint stores them."""
    named = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in named}


def _checkpointer() -> ocp.Checkpointer:
    """One that involves no other process."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"{me}")
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(tree: PyTree, record: dict[str, Any]) -> str:
    checksum = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for leaf in jax.tree.leaves(tree):
        checksum.update(np.asarray(leaf).tobytes())
    return checksum.hexdigest()


def _save(path: epath.Path, tree: PyTree, record: dict[str, Any]) -> None:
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
