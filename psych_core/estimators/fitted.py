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
    """What an estimator made of one run.

    Attributes:
        model: All that predicting needs, as named tuples and dicts of arrays; None if the run failed. Read back
            from a run folder, it has dicts for its named tuples, which `as_record` restores.
        held_out: Item scores or class probabilities for `fold.held_out`. Without them, `predict` is asked. A model
            that was fitted on the dev rows gives them, with each dev row predicted without its own label.
        diagnostics: What the report shows of the model's insides, as its method's record of that name.
        history: Each epoch's logs.
        total_only: Whether it learned a scale's total alone, so that its item scores mean nothing but their sum.
        labelled: A `Labelled`, for a scale. An item without training labels gets no score. The experiment fills it in.
    """

    model: Any
    held_out: Float[np.ndarray, "rows outputs"] | None = None
    diagnostics: Any = None
    history: Sequence[dict[str, Any]] = ()
    best_epoch: int = 0
    total_only: bool = False
    labelled: Any = None

    @property
    def failed(self) -> bool:
        """Whether training gave no model."""
        return self.model is None


def as_tree(record: Any) -> Any:
    """A record as nested dicts of arrays. Fields that are None are left out."""
    if hasattr(record, "_asdict"):
        record = record._asdict()
    if isinstance(record, dict):
        return {name: as_tree(value) for name, value in record.items() if value is not None}
    return np.asarray(record)


def as_record(kind: type[R], tree: Any) -> R:
    """The named tuple of type `kind` that `as_tree` was given. None counts as having no fields."""
    return _typed(kind, as_tree(tree or {}))


def _typed(kind: Any, tree: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _typed(arguments[0], tree)
    if origin is dict:
        return {name: _typed(arguments[1], value) for name, value in tree.items()}
    if hasattr(kind, "_fields"):
        fields = typing.get_type_hints(kind)
        return kind(**{name: _typed(fields[name], value) for name, value in tree.items()})
    return tree
