"""The interface of a source of features."""

from collections.abc import Sequence
from typing import Any, Protocol


class Featurizer(Protocol):
    """Turns inputs into arrays. It is frozen, so its results are cached."""

    key: str  # A hash of all that decides the arrays, besides the inputs.

    def __call__(self, inputs: Sequence[Any], /) -> Any:
        """An array for each input, by its place: a vector for a text, and frames for a recording."""
