"""Stores and reads each run's fitted model in a run folder."""

from collections.abc import Callable, Iterator, Sequence

from psych_core.data.splits import Run
from psych_core.errors import InputError
from psych_core.estimators.fitted import Fitted, as_tree
from psych_core.files.store import Entry, TreeStore
from psych_core.runtime import hosts

_IN_THE_RECORD = ("history", "best_epoch", "total_only")  # The fields of `Fitted` that are not arrays.

Fit = Callable[[Sequence[Run]], Iterator[tuple[Run, Fitted]]]


class ModelStore(TreeStore):
    """The models and checkpoints of one run folder, by the names of their runs."""

    def fitted(self, runs: Sequence[Run], fit: Fit) -> Iterator[tuple[Run, Fitted]]:
        """Yields every run with its model. A model that the folder lacks is trained by `fit` and then stored."""
        missing = []
        for run in runs:
            fitted = self.find_model(run.name)
            if fitted:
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
        arrays = vars(fitted).copy()
        record = {field: arrays.pop(field) for field in _IN_THE_RECORD}
        self.save_finished(name, Entry(as_tree(arrays), record))

    def find_model(self, name: str) -> Fitted | None:
        """Returns the model of a finished run, or None if it is missing or damaged."""
        entry = self.find_finished(name)
        if entry is None:
            return None
        arrays, record = entry
        return Fitted(arrays.pop("model", None), **arrays, **{field: record[field] for field in _IN_THE_RECORD})

    def model(self, name: str) -> Fitted:
        """Returns the model of a finished run. Raises `InputError` if it is missing or damaged."""
        fitted = self.find_model(name)
        if fitted is None:
            raise InputError(
                f"{self.path_of_model(name)} is missing or damaged. Run the training command again to restore it."
            )
        return fitted
