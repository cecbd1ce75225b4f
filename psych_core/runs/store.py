"""Checkpoints, finished models and TensorBoard events in a run folder."""

import dataclasses
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from psych_core.data.splits import Run
from psych_core.errors import InputError
from psych_core.files.writing import make_private, make_private_folder
from psych_core.runs import format_1
from psych_core.runs.fitted import Fitted, as_tree
from psych_core.runtime import hosts
from psych_core.runtime.cache import digest
from psych_core.runtime.folders import read_locally, written_locally
from psych_core.runtime.progress import say
from psych_core.training.method import Logs
from psych_core.training.steps import TrainState

FORMAT_VERSION = 3
_CHECKPOINTS_KEPT = 2

Fit = Callable[[Sequence[Run]], Iterator[tuple[Run, Fitted]]]
Upgrade = Callable[[format_1.Model], Fitted]


class ModelStore:
    """Each entry is an Orbax tree and a `record.json` with its checksum, which is written last.

    Arrays are stored whole, so a run resumes on any number of devices. An entry has its own format version, since
    a resumed folder may hold both. `upgrade` reads a model of format 1.
    """

    def __init__(self, folder: epath.Path, checkpoint_seconds: float = 60.0, upgrade: Upgrade | None = None) -> None:
        self._folder = folder
        self._upgrade = upgrade
        self.checkpoint_seconds = checkpoint_seconds

    def fitted(self, runs: Sequence[Run], fit: Fit) -> Iterator[tuple[Run, Fitted]]:
        """Every run's model: from the folder if it is there, and else from `fit`, and then stored."""
        missing = []
        for run in runs:
            if fitted := self.find_model(run.name):
                yield run, fitted
            else:
                missing.append(run)
        hosts.wait_for_all()  # Every process has to find the same runs missing.
        if missing:
            for run, fitted in fit(missing):
                self.save_model(run.name, fitted)
                yield run, fitted
        hosts.wait_for_all()

    def save_model(self, name: str, fitted: Fitted) -> None:
        """Stores a finished run and deletes its checkpoints."""
        if not hosts.is_writer():
            return
        arrays = vars(fitted).copy()
        record = {name: arrays.pop(name) for name in ("history", "best_epoch", "total_only")}
        if fitted.history:
            self._write_events(name, fitted.history)
        _save(self._path("models", name), as_tree(arrays), record)
        self._path("checkpoints", name).rmtree(missing_ok=True)

    def find_model(self, name: str) -> Fitted | None:
        """A finished run, if it is there and whole."""
        found = _load(self._path("models", name))
        if found is None:
            return None
        tree, record = found
        if record.pop("format_version", 1) > 1:
            return Fitted(tree.pop("model", None), **tree, **record)
        if not tree["params"] or self._upgrade is None:
            return Fitted(None, **record)
        return dataclasses.replace(self._upgrade(format_1.Model(**tree)), **record)

    def model(self, name: str) -> Fitted:
        """A finished run that must be there."""
        fitted = self.find_model(name)
        if fitted is None:
            raise InputError(
                f"{self._path('models', name)} is missing or damaged. Run the training command again to mend it."
            )
        return fitted

    def save_checkpoint(self, name: str, state: TrainState, history: list[Logs]) -> None:
        """Stores a run between two epochs."""
        if hosts.is_writer():
            _save(self._path("checkpoints", name) / f"{len(history):06}", _by_name(state), {"history": history})
            self._write_events(name, history)
            for old in self._checkpoints(name)[_CHECKPOINTS_KEPT:]:
                old.rmtree()

    def resume(self, name: str, start: TrainState) -> tuple[TrainState, list[Logs]]:
        """A run's latest whole checkpoint, or `start`."""
        for path in self._checkpoints(name):
            if found := _load(path):
                arrays, record = found
                if record.get("format_version", 1) == 1:
                    return format_1.checkpoint(jax.tree.leaves(arrays), start), record["history"]
                leaves = [arrays[leaf] for leaf in _by_name(start)]
                return jax.tree.unflatten(jax.tree.structure(start), leaves), record["history"]
        return start, []

    def _checkpoints(self, name: str) -> list[epath.Path]:
        return sorted(self._path("checkpoints", name).glob("[0-9]*"), reverse=True)

    def _path(self, kind: str, name: str) -> epath.Path:
        """A variant's name may hold a user's words; a hash then keeps two folders apart."""
        variant, fold = name.rsplit("/", 1)
        safe = re.sub(r"[^a-z0-9_]+", "-", variant).strip("-")[:80]
        return self._folder / kind / (safe if safe == variant else f"{safe}-{digest(variant)[:8]}") / fold

    def _write_events(self, name: str, history: Sequence[Logs]) -> None:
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


def _by_name(state: TrainState) -> dict[str, np.ndarray]:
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


def _load(path: epath.Path) -> tuple[PyTree, dict[str, Any]] | None:
    if not (path / "record.json").exists():
        return None
    try:
        record = json.loads((path / "record.json").read_text())
        with read_locally(path / "arrays") as arrays:
            tree = _checkpointer().restore(arrays)["tree"]
        if record.pop("checksum") == _checksum(tree, record):
            return tree, record
    except Exception:  # Orbax and TensorStore raise many kinds of error for a damaged file.
        pass
    say(f"Warning: {path} is damaged and is not used.")
    return None
