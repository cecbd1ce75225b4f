"""The interface of a source of features."""

from collections.abc import Sequence
from typing import Any, Protocol


class Featurizer(Protocol):
    """Turns inputs into arrays. It is frozen, so its results are cached."""

    key: str  # This is a hash of everything besides the inputs that determines the arrays.

    def __call__(self, inputs: Sequence[Any], /) -> Any:
        """Returns an array for each input, in order: a vector for a text, and frames for a recording."""
