"""Explains in words why a variant gives no score for some items."""

import numpy as np

from psych_core.data.scales.labels import Labelled
from psych_core.data.scales.scale import Scale


def why_unscored(variant: str, scored: np.ndarray, labelled: Labelled, scale: Scale) -> str:
    """Returns a note on why a variant leaves some items unscored, or an empty string if every item is `scored`.

    `labelled` says which items had labels in any of the variant's training examples.
    """
    if scored.all():
        return ""
    names = np.array(scale.names)
    if not labelled.scored.any():
        note = f"{variant} gives no item scores, since its training interviews have only totals."
    elif not scored.any():
        note = f"{variant} gives no item scores, since it is trained on the total alone."
    else:
        note = f"{variant} gives no score for {', '.join(names[~scored])}, which no training interview has."
    if not labelled.in_total.all():
        note += f" Its total leaves out {', '.join(names[~labelled.in_total])}."
    return note
