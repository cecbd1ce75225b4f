"""The pretrained architectures that are read, by the `model_type` in a checkpoint's `config.json`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
from jax.typing import DTypeLike

from psych_core.encoders import bert


class Architecture(NamedTuple):
    """A Flax module, and the map from a checkpoint's names to its own."""

    shape: Callable[[dict[str, Any]], Any]  # From `config.json` to sizes; None for a form that is not supported.
    module: Callable[[Any, str, DTypeLike], nn.Module]  # From sizes, the pooling and the activations' type.
    params: Callable[[Any, dict[str, np.ndarray]], dict[str, Any]]  # From sizes and the checkpoint's arrays.


ARCHITECTURES = {"bert": Architecture(bert.shape_of, bert.Bert, bert.params_of)}
