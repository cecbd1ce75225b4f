"""The functions that each method's package exports, written once."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from etils import epy
from ml_collections import ConfigDict

from psych_core.config import ExperimentConfig
from psych_core.estimators.from_sklearn import FromSklearn
from psych_core.estimators.interface import Estimator
from psych_core.files.tables import FRAME
from psych_core.study import train as training
from psych_core.study.experiment import Experiment
from psych_core.study.measure import measure
from psych_core.study.method import MethodSpec
from psych_core.study.study import Study

with epy.lazy_imports():
    import flax.linen as nn

    from psych_core.estimators import from_flax

AnyConfig: TypeAlias = ExperimentConfig | ConfigDict | Mapping[str, Any]


class Api:
    """A method's functions. `mtsp_jax.train` and `pmlf_jax.train` are this class's `train`, and so on."""

    def __init__(self, method: MethodSpec) -> None:
        self._method = method

    def prepare(self, config: AnyConfig, embed: bool = False, output: str | Path | None = None) -> str:
        """Reads and checks a config's corpus, and downloads its encoders. Nothing is trained.

        Args:
            config: The experiment, usually from `load_config`.
            embed: Whether to fill the caches of embeddings and ratings too, so that training can then run offline.
            output: A folder for `files.csv`, which says what became of each file and row, and `turns.csv`, which has
                the words as they were read.

        Returns:
            A summary of what was read, what was left out, and how the models will be tested.

        Raises:
            InputError: If the corpus cannot be read or split.

        Example:
            >>> import mtsp_jax, psych_core
            >>> config = psych_core.load_config("configs/phq8.py")
            >>> config.data.demo_size = 40
            >>> mtsp_jax.prepare(config).splitlines()[0]
            'Read 40 interviews of 40 people (synthetic demo).'
        """
        return training.prepare(self._method, self._method.config_type.of(config), embed, output)

    def measure(self, config: AnyConfig, output: str | Path | None = None) -> pd.DataFrame:
        """Takes named clinical measures, such as pitch, pauses and response time. It needs no labels.

        Args:
            config: Names the corpus, and says how it is read.
            output: A CSV file for the table. Its data dictionary is written beside it, as `NAME_dictionary.csv`.

        Returns:
            A row for each example, with its `id` and its measures. What cannot be measured is NaN.

        Raises:
            InputError: If the corpus cannot be read.

        Example:
            >>> import mtsp_jax, psych_core
            >>> config = psych_core.load_config("configs/phq8.py")
            >>> config.data.demo_size = 40
            >>> mtsp_jax.measure(config)[["id", "talk_share"]].shape
            (40, 2)
        """
        return measure(self._method, self._method.config_type.of(config), output)

    def train(
        self,
        config: AnyConfig,
        workdir: str | Path | None = None,
        profile: bool = False,
        *,
        data: pd.DataFrame | None = None,
    ) -> Experiment:
        """Trains a config's variants and the baselines, tests them on held-out people, and writes the report.

        With a `workdir` that was used before, an interrupted run continues and a finished one is only opened.

        Args:
            config: The experiment, usually from `load_config`.
            workdir: The run folder. Without it, a folder under `runs/` is named after the experiment.
            profile: Whether to record a trace of JAX's profiler in the run folder.
            data: A table to read in place of the file `config.data.path`. It has the same columns.

        Returns:
            The finished experiment.

        Raises:
            InputError: If the corpus cannot be read, or `workdir` holds another experiment.

        Example:
            >>> import mtsp_jax, psych_core
            >>> config = psych_core.load_config("configs/phq8.py")
            >>> config.variants, config.data.demo_size, config.train.epochs = ("evidence",), 40, 1
            >>> mtsp_jax.train(config, "runs/demo").variants
            ['evidence']
        """
        typed = self._method.config_type.of(config).replace({} if data is None else {"data.path": FRAME})
        return Experiment(training.train(self._method, typed, data, workdir, profile))

    def load(self, workdir: str | Path) -> Experiment:
        """Opens a finished run folder or an exported model, whichever release wrote it.

        Args:
            workdir: The folder.

        Returns:
            The experiment, ready to predict.

        Raises:
            InputError: If the folder is missing or unfinished, or belongs to the other method.

        Example:
            >>> import mtsp_jax
            >>> mtsp_jax.load("runs/demo").config.scale
            'phq8'
        """
        return Experiment(Study(self._method, self._method.open_folder(workdir)))

    def from_sklearn(self, estimator: Any) -> Callable[[Any], Estimator]:
        """Turns a scikit-learn model into a variant, which then gets the same folds and report as any other.

        The model is given a row of features for each example: an interview's mean embeddings for MTSP, and the clips'
        statistics for PMLF.

        Args:
            estimator: An unfitted regressor for a scale, or a classifier for classes. It is cloned for each run.

        Returns:
            An entry for `ESTIMATORS`.

        Example:
            >>> import mtsp_jax
            >>> from sklearn.linear_model import Ridge
            >>> mtsp_jax.ESTIMATORS["my_ridge"] = mtsp_jax.from_sklearn(Ridge())
            >>> config = mtsp_jax.load("runs/demo").config.replace({"variants": "my_ridge"})
            >>> mtsp_jax.train(config, "runs/my-ridge").variants
            ['my_ridge']
        """
        return lambda config: FromSklearn(estimator, self._method.tabular(config))

    def from_flax(self, module: "nn.Module") -> Callable[[Any], Estimator]:
        """Turns a Flax module into a variant, which is trained under the settings of `config.train`.

        Args:
            module: A module from the features that `from_sklearn` describes to a logit for each item or class.

        Returns:
            An entry for `ESTIMATORS`.

        Example:
            >>> import flax.linen, mtsp_jax
            >>> mtsp_jax.ESTIMATORS["my_layer"] = mtsp_jax.from_flax(flax.linen.Dense(8))
            >>> config = mtsp_jax.load("runs/demo").config.replace({"variants": "my_layer"})
            >>> mtsp_jax.train(config, "runs/my-layer").variants
            ['my_layer']
        """
        return lambda config: from_flax.FromFlax(module, self._method.tabular(config), config)
