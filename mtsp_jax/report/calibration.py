"""What calibrating a language model's ratings found."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mtsp_jax.estimators.diagnostics import Diagnostics
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.report import charts
from psych_core.report.page import Element, Figure, Table


def calibration(runs: Sequence[Diagnostics], scale: Scale, variant: str) -> Iterator[Element]:
    """Means over a variant's runs, from their training and dev people alone."""
    rating, evidence = np.array([run.shares for run in runs]).mean(0)
    yield f"In {variant}'s scores, a rating has the factor {rating:.2f}, and the model evidence {evidence:.2f}."

    bias = pd.DataFrame([run.bias for run in runs], columns=[*scale.names, TOTAL]).mean().dropna()
    caption = "The language model's ratings less the labels. Below 0, it rates lower than the clinic."
    yield Table("rater_bias", caption, bias.rename_axis("item").reset_index(name="bias"))

    points = pd.concat(pd.DataFrame(run.error_by_people) for run in runs)
    by_people = points.groupby(0)[1]
    curve = by_people.mean()[by_people.size() == len(runs)]
    if len(curve) < 2:
        return
    frame = pd.DataFrame({"labelled people": curve.index.astype(int), "total MAE": curve.to_numpy()})
    caption = (
        "Error against the number of labelled people. They are drawn at random from the training people, and the "
        "others are scored. 0 is the ratings as they are. There is no blend here."
    )
    figure, (axes,) = charts.panels(1, width=5)
    axes.plot(frame["labelled people"], frame["total MAE"], "o-")
    axes.set(xlabel="labelled people", ylabel="total MAE", xticks=frame["labelled people"])
    yield Figure("rater_people", caption, figure)
    yield Table("rater_people", "The same, as numbers.", frame)
