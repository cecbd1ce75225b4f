"""The store that an estimator is given, which holds each run's `Fitted`."""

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
        """Yields every run's model. One that the folder lacks comes from `fit`, and is then stored."""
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
        arrays = vars(fitted).copy()
        record = {field: arrays.pop(field) for field in _IN_THE_RECORD}
        self.save_finished(name, Entry(as_tree(arrays), record))

    def find_model(self, name: str) -> Fitted | None:
        """Returns a finished run, if it is there and whole."""
        entry = self.find_finished(name)
        if entry is None:
            return None
        arrays, record = entry
        return Fitted(arrays.pop("model", None), **arrays, **{field: record[field] for field in _IN_THE_RECORD})

    def model(self, name: str) -> Fitted:
        """Returns a finished run that must be there."""
        fitted = self.find_model(name)
        if fitted is None:
            raise InputError(
                f"{self.path_of_model(name)} is missing or damaged. Run the training command again to mend it."
            )
        return fitted
