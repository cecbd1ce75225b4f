"""Standardises features, on the host or on a device."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float


class Standardiser(NamedTuple):
    """Standardises features with their mean and standard deviation in the training data."""

    mean: Float[Any, "features"]
    deviation: Float[Any, "features"]

    @classmethod
    def of(cls, mean: Float[np.ndarray, "features"], deviation: Float[np.ndarray, "features"]) -> "Standardiser":
        """Returns a standardiser for these statistics. A feature that does not vary is only centred."""
        return cls(mean.astype(np.float32), np.where(deviation > 1e-6, deviation, 1).astype(np.float32))

    def __call__(self, x: Float[Any, "*batch features"]) -> Float[Any, "*batch features"]:
        leading = (None,) * (x.ndim - 1)
        return (x - self.mean[leading]) / self.deviation[leading]
