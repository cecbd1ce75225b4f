"""Combines the network's logits with the linear model's, and calibrates the result."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from jaxtyping import Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.clip_statistics import ClipStatistics, LinearFit
from pmlf_jax.estimators.logistic import LinearModel
from pmlf_jax.estimators.stage_2 import Constants, views
from pmlf_jax.estimators.targets import targets_of
from psych_core.data.splits import Fold, Rows

# The dev rows chose the network's epoch, so they overrate it. Its share of the logits is therefore penalised by these
# amounts, in units of log likelihood.
_BLEND_PENALTY, _PATH_PENALTY = 20.0, 2.0
_LOG_TEMPERATURES = (np.log(0.5), np.log(20))  # A dev set without an error would drive the temperature to 0.

Logits = Float[np.ndarray, "rows views outputs"]
Keeps = Bool[np.ndarray, "modalities tasks"]


class ReadoutModel(NamedTuple):
    """The fitted values that turn a run's logits into probabilities or scores.

    Attributes:
        temperature: The divisor of the combined logits.
        linear: The linear model, if the network has a linear path or is blended with one.
        linear_share: The linear model's share of the result. The network's logits are multiplied by 1 minus this.
        start: What is added to the network's logits when it has no linear path.
    """

    temperature: Float[Any, ""]
    linear: LinearModel | None = None
    linear_share: Float[Any, ""] | None = None
    start: Float[Any, "*outputs"] | float = 0.0


class Readout:
    """Fits and applies a `ReadoutModel` on one corpus."""

    def __init__(self, recordings: Recordings, corpus: Corpus, config: Config) -> None:
        self._recordings = recordings
        self._corpus = corpus
        self._config = config
        self._targets = targets_of(corpus, config)
        self._views = views(len(recordings.moments), recordings.tasks)
        self._fits: dict[Any, LinearFit] = {}

    def offsets(self, keeps: Keeps, fold: Fold, balanced: bool) -> Float[np.ndarray, "examples outputs"]:
        """Returns the logits to which the network's output is added while it trains, for every example.

        With a linear path, each row gets the logits of a linear model that did not see its person. The network thus
        learns from errors like those that it will meet on new people.
        """
        offsets = np.tile(self._targets.start(fold.train), (self._recordings.examples, 1))
        if self._config.model.linear_path:
            linear = self._linear(keeps, fold, balanced)
            offsets[fold.train], offsets[fold.held_out] = linear.train, linear.held_out[:, 0]
        return offsets

    def fit(self, logits: Logits, keeps: Keeps, fold: Fold, balanced: bool) -> tuple[ReadoutModel, Logits]:
        """Fits the linear model's share and the temperature on the dev rows.

        Args:
            logits: The network's logits for `fold.held_out`, whose first rows are the dev rows.
            keeps: The modalities and tasks that the variant sees.
            fold: The run's fold.
            balanced: Whether the linear model weights the classes by their rarity.

        Returns:
            The readout, and its probabilities or scores for `fold.held_out`.
        """
        dev, config = slice(len(fold.dev)), self._config
        model, linear_logits = ReadoutModel(np.float64(1), start=self._targets.start(fold.train)), None
        if config.model.linear_path or config.model.linear_blend:
            linear, linear_logits, _ = self._linear(keeps, fold, balanced)
            model = model._replace(linear=linear)

        def loss(model: ReadoutModel) -> float:
            return self._targets.log_loss(self._combined_logits(model, logits, linear_logits)[dev, 0], fold.dev)

        def with_share(share: float) -> ReadoutModel:
            return model._replace(linear_share=np.float64(1 - share))

        def with_temperature(logarithm: float) -> ReadoutModel:
            return model._replace(temperature=np.exp(logarithm))

        def penalised_loss(share: float) -> float:
            penalty = _BLEND_PENALTY * share**2 if config.model.linear_blend else _PATH_PENALTY * share
            return len(fold.dev) * loss(with_share(share)) + penalty

        if model.linear is not None:
            model = with_share(scipy.optimize.minimize_scalar(penalised_loss, bounds=(0, 1)).x)
        if config.uncertainty.level and not config.scale:  # Temperature scaling (Guo et al., 2017).
            optimum = scipy.optimize.minimize_scalar(lambda x: loss(with_temperature(x)), bounds=_LOG_TEMPERATURES)
            model = with_temperature(optimum.x)
        return model, self._targets.values(self._combined_logits(model, logits, linear_logits))

    def __call__(self, model: ReadoutModel, logits: Logits, rows: Rows) -> Logits:
        """Turns the network's logits for `rows` into probabilities or scores, with a fitted readout."""
        linear_logits = None if model.linear is None else self._statistics.logits(model.linear, rows, self._views)
        return self._targets.values(self._combined_logits(model, logits, linear_logits))

    def _combined_logits(self, model: ReadoutModel, logits: Logits, linear: Logits | None) -> Logits:
        """Combines the network's logits with the linear model's, if any, and divides by the temperature."""
        logits = logits + (linear if self._config.model.linear_path else np.reshape(model.start, (1, 1, -1)))
        if linear is not None and model.linear_share is not None:
            logits = (1 - model.linear_share) * logits + model.linear_share * linear
        return np.asarray(logits / model.temperature)

    def _linear(self, keeps: Keeps, fold: Fold, balanced: bool) -> LinearFit:
        """Returns the linear model of a fold. It is fitted once for all variants that see the same clips."""
        key = keeps.tobytes(), fold.seed, fold.index, len(fold.held_out), balanced
        if key not in self._fits:
            self._fits[key] = self._statistics.fit(self._corpus, fold, self._views, keeps, balanced)
        return self._fits[key]

    @functools.cached_property
    def _statistics(self) -> ClipStatistics:
        return ClipStatistics(self._recordings)


class PmlfModel(NamedTuple):
    """What is stored of a run's stage 2."""

    params: Any
    constants: Constants
    readout: ReadoutModel
