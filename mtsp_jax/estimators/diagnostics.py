"""The values that a fitted model stores for the report's figures."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float


class Diagnostics(NamedTuple):
    """Optional by-products of fitting a model. The report shows whichever of them a model has.

    Attributes:
        features: The network's features for each of the fold's held-out interviews.
        attention: The attention along each edge of the task graph, for the same interviews.
        self_paced: Whether the model was trained with self-paced learning.
        bias: The mean of a language model's rating minus the true score, for each item and for the total.
        error_by_people: Pairs of a number of labelled people and the total's MAE after calibrating on that many.
        shares: The weights of the rating and of the `evidence` model in a calibrated score.
    """

    features: Float[np.ndarray, "rows features"] | None = None
    attention: Float[np.ndarray, "rows edges"] | None = None
    self_paced: Bool[Any, ""] = np.False_
    bias: Float[np.ndarray, "targets"] | None = None
    error_by_people: Float[np.ndarray, "sizes 2"] | None = None
    shares: Float[np.ndarray, "2"] | None = None

    @classmethod
    def of(cls, held_out: Any, switches: Any) -> "Diagnostics":
        """Returns the diagnostics of a network's `Scored` outputs, without the parts that its `Switches` turn off."""
        return cls(held_out.features, held_out.attention if switches.graph else None, switches.self_paced)
