"""MTSP: the items of a rating scale from an interview's transcript. Only the names exported here are public."""

import importlib
from typing import TYPE_CHECKING, Any

from mtsp_jax.config import Config

if TYPE_CHECKING:
    from mtsp_jax.api import from_flax, from_sklearn, load, measure, prepare, train
    from mtsp_jax.estimators.registry import ESTIMATORS
    from psych_core.study.experiment import Experiment

__all__ = ["ESTIMATORS", "Config", "Experiment", "from_flax", "from_sklearn", "load", "measure", "prepare", "train"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that the model imports on a machine without TFDS."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("mtsp_jax.api"), name)
