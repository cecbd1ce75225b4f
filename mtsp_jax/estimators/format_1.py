"""MTSP's models as run folders of format 1 store them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from mtsp_jax.estimators import evidence, paper
from mtsp_jax.estimators.attention_ridge import RidgeModel
from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.objective import Switches
from mtsp_jax.model.network import Scored
from mtsp_jax.model.ordinal import OrdinalSteps
from psych_core.layers import Standardiser
from psych_core.runs import format_1
from psych_core.runs.fitted import Fitted, Labelled
from psych_core.runs.sweeps import split_name
from psych_core.scales.scale import TOTAL, Scale


def upgrade(stored: format_1.Model, scale: Scale) -> Fitted:
    """Only `evidence` has extras, which are its ridge."""
    old = stored.knobs
    switches = Switches(*(old[name] for name in Switches._fields))
    model: evidence.EvidenceModel | paper.PaperModel
    if stored.extras:
        weights = dict(stored.extras)
        intercept, idf = weights.pop("intercept"), weights.pop("idf")
        constants = evidence.Constants(switches, old["mean"], OrdinalSteps(**old["steps"]))
        model = evidence.EvidenceModel(RidgeModel(weights, intercept, idf), stored.params, constants)
    else:
        model = paper.PaperModel(stored.params, paper.Constants(switches, Standardiser(old["mean"], old["deviation"])))
    held_out = Scored(**stored.outputs)
    return Fitted(
        model, scale.scores(held_out.fraction), Diagnostics.of(held_out, switches), total_only=not switches.items
    )


def without_unlearned(
    predictions: pd.DataFrame, labelled: Callable[[tuple[int, int]], Labelled], scale: Scale
) -> pd.DataFrame:
    """Format 1 has a prediction for every item, learned or not. `labelled` takes a seed and a fold."""
    unlearned = predictions.variant.map(lambda variant: split_name(variant)[0]) == "total"
    for run, rows in predictions.groupby(["seed", "fold"]):
        unlearned[rows.index] |= ~rows.target.isin(np.array(scale.names)[labelled(run).scored])
    return predictions.assign(prediction=predictions.prediction.mask(unlearned & (predictions.target != TOTAL)))
