"""What a model leaves for the report."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mtsp_jax.estimators.objective import Switches
from mtsp_jax.model.network import Scored


class Diagnostics(NamedTuple):
    """The report shows whichever of these a model has. `rows` are the fold's held-out ones."""

    features: Float[np.ndarray, "rows features"] | None = None
    attention: Float[np.ndarray, "rows edges"] | None = None  # In the task graph.
    self_paced: Bool[Any, ""] = np.False_
    bias: Float[np.ndarray, "targets"] | None = None  # Ratings less labels, for each item and the total.
    error_by_people: Float[np.ndarray, "sizes 2"] | None = None
    shares: Float[np.ndarray, "2"] | None = None  # The factors of the rating and of `evidence` in a score.

    @classmethod
    def of(cls, held_out: Scored, switches: Switches) -> "Diagnostics":
        """Leaves out what the variant has switched off."""
        return cls(held_out.features, held_out.attention if switches.graph else None, switches.self_paced)
