"""A fitted model, and how its typed records are stored as plain trees of arrays."""

import types
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

R = TypeVar("R")


@dataclass(frozen=True)
class Fitted:
    """The model that an estimator fitted for one run, which its `fit` yields and its `predict` is given.

    Attributes:
        model: All that predicting needs, as dicts and named tuples of arrays, or None if the run failed. When it is
            read back from a run folder, its named tuples have become dicts.
        held_out: The item scores or class probabilities of the rows `run.fold.held_out`. Without them, `predict` is
            asked. A model that was fitted on the dev rows must give them, each dev row without its own label.
        diagnostics: What the report shows of the model's insides.
        history: The logged values of each epoch.
        best_epoch: The epoch whose parameters were kept.
        total_only: Whether the model learned a scale's total alone, so that only the sum of its item scores has a
            meaning.
        labelled: Which of a scale's items the training rows had. The experiment fills this in, and gives no score for
            the other items.
        left_out: The class probabilities of the rows `run.fold.train`, each from a fit without its person. If a model
            can give them, its decision thresholds are chosen on these people as well as on the dev people.
        by_source: For a model that combines sources, each source's own predictions for the rows `run.fold.held_out`.

    Example:
        >>> import numpy
        >>> from psych_core import Fitted
        >>> Fitted({"means": numpy.zeros(8)}).failed
        False
    """

    model: Any
    held_out: Float[np.ndarray, "rows outputs"] | None = None
    diagnostics: Any = None
    history: Sequence[dict[str, Any]] = ()
    best_epoch: int = 0
    total_only: bool = False
    labelled: Any = None
    left_out: Float[np.ndarray, "train outputs"] | None = None
    by_source: dict[str, Float[np.ndarray, "rows targets"]] | None = None

    @property
    def failed(self) -> bool:
        """Whether training gave no model."""
        return self.model is None


def as_tree(record: Any) -> Any:
    """Returns a record as nested dicts of arrays. Fields that are None are left out."""
    if hasattr(record, "_asdict"):
        record = record._asdict()
    if isinstance(record, dict):
        return {name: as_tree(value) for name, value in record.items() if value is not None}
    return np.asarray(record)


def as_record(kind: type[R], tree: Any) -> R:
    """Turns the nested dicts of `as_tree` back into a named tuple of type `kind`. None counts as having no fields."""
    return _typed(kind, as_tree(tree or {}))


def _typed(kind: Any, tree: Any) -> Any:
    """Rebuilds the named tuples in a tree of dicts, following the type annotation `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _typed(arguments[0], tree)
    if origin is dict:
        return {name: _typed(arguments[1], value) for name, value in tree.items()}
    if hasattr(kind, "_fields"):
        fields = typing.get_type_hints(kind)
        return kind(**{name: _typed(fields[name], value) for name, value in tree.items()})
    return tree
