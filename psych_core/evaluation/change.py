"""Pairs each later visit with the same person's baseline visit, to measure change within people."""

import dataclasses

import numpy as np
import pandas as pd

from psych_core.config import SMALLEST_GROUP
from psych_core.data.visits import VISIT
from psych_core.evaluation.estimates import Pooled, Sample

TOO_FEW = f"Fewer than {SMALLEST_GROUP} people have a labelled baseline and a later visit, so change is not shown."


def pairs(sample: Sample, examples: pd.DataFrame) -> Sample:
    """Returns a sample with a row for each visit after a baseline visit, in the order of the visits.

    The first half of a row's columns is from the baseline visit, and the second half from the later visit.
    """

    def paired(pooled: Pooled) -> Pooled:
        visits = _visits(pooled.ids, examples)
        baselines = visits[visits.order == 1].drop_duplicates("person").set_index("person").row
        later = visits[(visits.order > 1) & visits.person.isin(baselines.index)].sort_values("order", kind="stable")
        before, after = pooled.rows(baselines[later.person].to_numpy()), pooled.rows(later.row.to_numpy())
        truth, prediction = np.hstack([before.truth, after.truth]), np.hstack([before.prediction, after.prediction])
        return dataclasses.replace(after, truth=truth, prediction=prediction)

    return sample.mapped(paired)


def last_visits(paired: Sample) -> Sample:
    """Returns only each person's last visit from the result of `pairs`."""
    return paired.mapped(lambda pooled: pooled.rows(~paired.person[pooled.ids].duplicated(keep="last").to_numpy()))


def left_out(sample: Sample, paired: Sample, examples: pd.DataFrame) -> list[str]:
    """Returns a sentence that counts the people who have a later visit but are in no pair, if there are any."""
    visits = _visits(np.array(sorted(sample.ids), object), examples)
    count = len(set(visits.person[visits.order > 1]) - set(paired.people))
    if not count:
        return []
    return [f"{count:,} people with a later visit are left out, because they have no baseline visit to compare with."]


def _visits(ids: np.ndarray, examples: pd.DataFrame) -> pd.DataFrame:
    """Returns a table of each id's position in `ids`, its person, and its visit number."""
    order = pd.to_numeric(examples[VISIT][ids], errors="coerce").to_numpy()
    return pd.DataFrame({"row": np.arange(len(ids)), "person": examples.person[ids].to_numpy(), "order": order})
