"""Split conformal prediction (Papadopoulos et al., 2002), on people used for nothing else."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from psych_core.data.splits import Fold
from psych_core.errors import require


def people_needed(level: float) -> int:
    """The fewest calibration scores with which `threshold` is finite."""
    return math.ceil(round(level / (1 - level), 9))


def threshold(scores: Float[np.ndarray, "examples"], level: float) -> float:
    """What a new score stays within, with probability `level` or more; infinite if there are too few scores."""
    known = np.sort(scores[~np.isnan(scores)])
    rank = math.ceil(round((len(known) + 1) * level, 9))
    return float(known[rank - 1]) if rank <= len(known) else math.inf


def check_calibration_size(folds: Sequence[Fold], level: float) -> None:
    """Refuses a level that the calibration examples are too few for."""
    fewest = min(len(fold.calibration) for fold in folds)
    require(
        fewest >= people_needed(level),
        f"uncertainty.level: too few people for {level:g}. It needs {people_needed(level)} calibration examples and a "
        f"fold has {fewest}. Lower the level or raise uncertainty.calibration_fraction.",
    )
