"""The functions that each method's package exports, written once."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import flax.linen as nn
import pandas as pd
from ml_collections import ConfigDict

from psych_core.config import ExperimentConfig
from psych_core.estimators.from_flax import FromFlax
from psych_core.estimators.from_sklearn import FromSklearn
from psych_core.estimators.interface import Estimator
from psych_core.files.tables import FRAME
from psych_core.study import train as training
from psych_core.study.experiment import Experiment
from psych_core.study.method import MethodSpec
from psych_core.study.study import Study

AnyConfig: TypeAlias = ExperimentConfig | ConfigDict | Mapping[str, Any]


class Api:
    """A method's functions. `mtsp_jax.train` and `pmlf_jax.train` are this class's `train`, and so on."""

    def __init__(self, method: MethodSpec) -> None:
        self._method = method

    def prepare(self, config: AnyConfig, embed: bool = False) -> str:
        """Reads and checks the corpus, and returns its summary. `embed` also fills the caches."""
        return training.prepare(self._method, self._method.config_type.of(config), embed)

    def train(
        self,
        config: AnyConfig,
        workdir: str | Path | None = None,
        profile: bool = False,
        *,
        data: pd.DataFrame | None = None,
    ) -> Experiment:
        """Trains, evaluates and reports into `workdir`, resuming what is there. `data` replaces `data.path`."""
        typed = self._method.config_type.of(config).replace({} if data is None else {"data.path": FRAME})
        return Experiment(training.train(self._method, typed, data, workdir, profile))

    def load(self, workdir: str | Path) -> Experiment:
        """Opens a run folder or an exported model."""
        return Experiment(Study(self._method, self._method.open_folder(workdir)))

    def from_sklearn(self, estimator: Any) -> Callable[[Any], Estimator]:
        """Turns a scikit-learn regressor or classifier into an entry for `ESTIMATORS`."""
        return lambda config: FromSklearn(estimator, self._method.tabular(config))

    def from_flax(self, module: nn.Module) -> Callable[[Any], Estimator]:
        """Turns a Flax module from features to a logit for each item or class into an entry for `ESTIMATORS`."""
        return lambda config: FromFlax(module, self._method.tabular(config), config)
