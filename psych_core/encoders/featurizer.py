"""The interface of a source of features."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float


class Featurizer(Protocol):
    """Turns inputs into arrays. It is frozen, so its results are cached."""

    key: str  # A hash of all that decides the arrays, besides the inputs.

    def __call__(self, inputs: Sequence[Any], /) -> Float[np.ndarray, "inputs features"]:
        """A row for each input."""
