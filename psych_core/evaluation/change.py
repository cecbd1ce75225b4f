"""Change within people: each later visit against the person's first."""

import numpy as np
import pandas as pd

from psych_core.data.visits import VISIT
from psych_core.evaluation.estimates import Sample
from psych_core.evaluation.results import Predictions


def pairs(sample: Sample, examples: pd.DataFrame) -> Sample:
    """A row for each later visit, whose targets are those of the first visit and then its own."""
    order = pd.to_numeric(examples[VISIT], errors="coerce")
    paired = []
    for own in sample.seeds:
        visits = pd.DataFrame(
            {"person": sample.person[own.ids].to_numpy(), "order": order[own.ids].to_numpy()}
        ).dropna()
        first = visits.groupby("person").order.transform("idxmin").astype(int)
        later = first.index[first != first.index]
        before, after = own.rows(first[later].to_numpy()), own.rows(later.to_numpy())
        truth, prediction = np.hstack([before.truth, after.truth]), np.hstack([before.prediction, after.prediction])
        paired.append(Predictions(after.ids, own.targets * 2, truth, prediction))
    return sample._replace(seeds=paired)


def change(paired: Predictions, target: int) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted change of one target."""
    truth, predicted = (
        np.diff(values.reshape(len(values), 2, len(paired.targets) // 2)[:, :, target]) for values in paired[2:]
    )
    return truth[:, 0], predicted[:, 0]
