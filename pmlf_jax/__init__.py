"""PMLF: a differential diagnosis from face, voice and text. Only the names exported here are public."""

import importlib
from typing import TYPE_CHECKING, Any

from pmlf_jax.config import Config

if TYPE_CHECKING:
    from pmlf_jax.api import from_flax, from_sklearn, load, measure, prepare, train
    from pmlf_jax.estimators.registry import ESTIMATORS
    from psych_core.study.experiment import Experiment

__all__ = ["ESTIMATORS", "Config", "Experiment", "from_flax", "from_sklearn", "load", "measure", "prepare", "train"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that the model imports on a machine without TFDS."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("pmlf_jax.api"), name)
