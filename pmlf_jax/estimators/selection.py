"""The score by which a classifier's best epoch is chosen."""

import numpy as np
from jaxtyping import Float

from psych_core.estimators.predictions import ratio
from psych_core.estimators.probabilities import decide, log_loss, probabilities


def selection_score(logits: Float[np.ndarray, "rows classes"], truth: np.ndarray, multi_label: bool) -> float:
    """Returns 1 minus the macro-F1, with a small term for the log loss that breaks ties. Lower is better.

    Epochs often tie on a small dev set, and a clearly lower loss then decides. Unlike in a report, a class that the dev
    rows lack counts if it is predicted, because the model will meet that class.
    """
    predicted = probabilities(logits, multi_label)
    chosen, has_class = decide(predicted, 0.5 if multi_label else None), truth.astype(float)
    true_or_chosen = has_class.sum(0) + chosen.sum(0)
    macro_f1 = ratio(2 * (has_class * chosen).sum(0), true_or_chosen)[true_or_chosen > 0].mean()
    return float(1 - macro_f1 + 1e-4 * np.round(log_loss(predicted, truth, multi_label), 1))
