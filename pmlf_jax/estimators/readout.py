"""What lies beside and after the network: its linear path, the blend with the linear model, and calibration."""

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
from pmlf_jax.estimators.stage_2 import views
from pmlf_jax.estimators.targets import targets_of
from psych_core.data.splits import Fold, Rows

# The dev rows chose the network's epoch and flatter it, so it has to earn its share, at these prices in log likelihood.
_BLEND_PENALTY, _PATH_PENALTY = 20.0, 2.0
_LOG_TEMPERATURES = (np.log(0.5), np.log(20))  # A dev set without an error would drive the temperature to 0.

Logits = Float[np.ndarray, "rows views outputs"]
Keeps = Bool[np.ndarray, "modalities tasks"]


class ReadoutModel(NamedTuple):
    """What turns a run's logits into probabilities or scores. Without a linear path, `start` is added to them."""

    temperature: Float[Any, ""]
    linear: LinearModel | None = None
    linear_share: Float[Any, ""] | None = None  # Beside a linear path, the network's logits count 1 less this.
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
        """What the network's logits are added to while it trains.

        On the linear path each row has the logits of a model that did not see its person, so the network learns
        from errors like those that it will meet.
        """
        offsets = np.tile(self._targets.start(fold.train), (self._recordings.examples, 1))
        if self._config.model.linear_path:
            linear = self._linear(keeps, fold, balanced)
            offsets[fold.train], offsets[fold.held_out] = linear.train, linear.held_out[:, 0]
        return offsets

    def fit(self, logits: Logits, keeps: Keeps, fold: Fold, balanced: bool) -> tuple[ReadoutModel, Logits]:
        """Learns from the dev rows of the network's logits for `fold.held_out`, and gives those rows' values."""
        dev, config = slice(len(fold.dev)), self._config
        model, linear_logits = ReadoutModel(np.float64(1), start=self._targets.start(fold.train)), None
        if config.model.linear_path or config.model.linear_blend:
            linear, linear_logits, _ = self._linear(keeps, fold, balanced)
            model = model._replace(linear=linear)

        def loss(model: ReadoutModel) -> float:
            return self._targets.log_loss(self._joined(model, logits, linear_logits)[dev, 0], fold.dev)

        def with_share(share: float) -> ReadoutModel:
            return model._replace(linear_share=np.float64(1 - share))

        def with_temperature(logarithm: float) -> ReadoutModel:
            return model._replace(temperature=np.exp(logarithm))

        def priced(share: float) -> float:
            price = _BLEND_PENALTY * share**2 if config.model.linear_blend else _PATH_PENALTY * share
            return len(fold.dev) * loss(with_share(share)) + price

        if model.linear is not None:
            model = with_share(scipy.optimize.minimize_scalar(priced, bounds=(0, 1)).x)
        if config.uncertainty.level and not config.scale:  # Temperature scaling (Guo et al., 2017).
            found = scipy.optimize.minimize_scalar(lambda x: loss(with_temperature(x)), bounds=_LOG_TEMPERATURES)
            model = with_temperature(found.x)
        return model, self._targets.values(self._joined(model, logits, linear_logits))

    def __call__(self, model: ReadoutModel, logits: Logits, rows: Rows) -> Logits:
        linear_logits = None if model.linear is None else self._statistics.logits(model.linear, rows, self._views)
        return self._targets.values(self._joined(model, logits, linear_logits))

    def _joined(self, model: ReadoutModel, logits: Logits, linear: Logits | None) -> Logits:
        logits = logits + (linear if self._config.model.linear_path else np.reshape(model.start, (1, 1, -1)))
        if linear is not None and model.linear_share is not None:
            logits = (1 - model.linear_share) * logits + model.linear_share * linear
        return np.asarray(logits / model.temperature)

    def _linear(self, keeps: Keeps, fold: Fold, balanced: bool) -> LinearFit:
        """Variants that see the same clips share one."""
        key = keeps.tobytes(), fold.seed, fold.index, len(fold.held_out), balanced
        if key not in self._fits:
            self._fits[key] = self._statistics.fit(self._corpus, fold, self._views, keeps, balanced)
        return self._fits[key]

    @functools.cached_property
    def _statistics(self) -> ClipStatistics:
        return ClipStatistics(self._recordings)
