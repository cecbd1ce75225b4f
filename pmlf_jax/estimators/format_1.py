"""PMLF's models as run folders of format 1 store them."""

import numpy as np

from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.estimators.logistic import LinearModel
from pmlf_jax.estimators.readout import ReadoutModel
from pmlf_jax.estimators.stage_2 import Constants, LossWeights
from pmlf_jax.estimators.two_stages import Diagnostics, PmlfModel
from pmlf_jax.model.network import Switches
from psych_core.layers import Standardiser
from psych_core.runs import format_1
from psych_core.runs.fitted import Fitted


def upgrade(stored: format_1.Model) -> Fitted:
    """Only stage 2 has extras, which are its readout."""
    old, extras = stored.knobs, stored.extras
    if not extras:
        return Fitted(stored.params)
    constants = Constants(
        {name: Standardiser(**old[name]) for name in (*MODALITIES, "descriptions") if name in old},
        Switches(old["keeps"], old["task_as_known"], old["cross_attention"]),
        LossWeights(old["contrastive"], old.get("guidance", np.float32(0)), old["class_weights"]),
    )
    readout = ReadoutModel(extras["temperature"])
    if "linear" in extras:
        readout = readout._replace(linear=LinearModel(**extras["linear"]), linear_share=1 - extras["network_share"])
    diagnostics = Diagnostics(stored.outputs["features"], extras["views"], readout.linear_share)
    return Fitted(PmlfModel(stored.params, constants, readout), extras["views"][:, 0], diagnostics)
