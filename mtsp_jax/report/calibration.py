"""The report's section on calibrating a language model's ratings to a clinic's scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mtsp_jax.estimators.diagnostics import Diagnostics
from psych_core.data.scales.scale import TOTAL, Scale
from psych_core.report import charts
from psych_core.report.page import Element, Figure, Table


def calibration(runs: Sequence[Diagnostics], scale: Scale, variant: str) -> Iterator[Element]:
    """Yields the calibration's weights, the ratings' bias, and the error against the number of labelled people.

    All are means over the variant's runs, and come only from each run's training and dev people.
    """
    rating, evidence = np.array([run.shares for run in runs]).mean(0)
    yield (
        f"The scores of {variant} give the language model's rating a weight of {rating:.2f}, and the prediction of the "
        f"model named evidence a weight of {evidence:.2f}."
    )

    bias = pd.DataFrame([run.bias for run in runs], columns=[*scale.names, TOTAL]).mean().dropna()
    caption = (
        "Mean difference between the language model's ratings and the true scores. A negative value means that the "
        "language model rates lower than the clinic."
    )
    yield Table("rater_bias", caption, bias.rename_axis("item").reset_index(name="bias"))

    points = pd.concat(pd.DataFrame(run.error_by_people) for run in runs)
    by_people = points.groupby(0)[1]
    curve = by_people.mean()[by_people.size() == len(runs)]
    if len(curve) < 2:
        return
    frame = pd.DataFrame({"labelled people": curve.index.astype(int), "total MAE": curve.to_numpy()})
    caption = (
        "Error against the number of labelled people used for calibration, as the mean absolute error (MAE) of the "
        "total score. These people are drawn at random from the training and development sets, and the error is "
        "measured on the rest of those sets. At 0 the ratings are uncalibrated. No other model is blended in here."
    )
    figure, (axes,) = charts.panels(1, width=5)
    axes.plot(frame["labelled people"], frame["total MAE"], "o-")
    axes.set(xlabel="labelled people", ylabel="total MAE", xticks=frame["labelled people"])
    yield Figure("rater_people", caption, figure)
    caption = "Mean absolute error (MAE) of the total score, by the number of labelled people used for calibration."
    yield Table("rater_people", caption, frame)
