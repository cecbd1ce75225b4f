"""From the network's logits to probabilities: the optional blend with the linear model, and calibration."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from jaxtyping import Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.clip_statistics import ClipStatistics
from pmlf_jax.estimators.logistic import LinearModel
from pmlf_jax.estimators.stage_2 import views
from pmlf_jax.report.metrics import log_loss, probabilities
from psych_core.data.splits import Fold, Rows

_SHARE_PENALTY = 20.0
_LOG_TEMPERATURES = (np.log(0.5), np.log(20))  # A dev set without an error would drive the temperature to 0.


Logits = Float[np.ndarray, "rows views classes"]


class ReadoutModel(NamedTuple):
    """What turns a run's logits into probabilities. Only a blended model has the last two."""

    temperature: Float[Any, ""]
    linear: LinearModel | None = None
    linear_share: Float[Any, ""] | None = None


class Readout:
    """Fits and applies a `ReadoutModel` on one corpus."""

    def __init__(self, recordings: Recordings, corpus: Corpus, config: Config) -> None:
        self._recordings = recordings
        self._corpus = corpus
        self._config = config
        self._views = views(len(recordings.moments), recordings.tasks)

    @functools.cached_property
    def _statistics(self) -> ClipStatistics:
        return ClipStatistics(self._recordings)

    def fit(
        self, logits: Logits, keeps: Bool[np.ndarray, "modalities tasks"], fold: Fold
    ) -> tuple[ReadoutModel, Logits]:
        """Learns from the dev rows of the network's logits for `fold.held_out`, and gives those rows' probabilities."""
        multi_label = self._corpus.multi_label
        dev, truth = slice(len(fold.dev)), self._corpus.labels[fold.dev]
        model = ReadoutModel(temperature=np.float64(1))
        if self._config.model.linear_blend:
            balanced = self._config.loss.class_weights
            linear, linear_logits = self._statistics.fit(self._corpus, fold, self._views, keeps, balanced)
            share = 1 - fit_share(logits[dev, 0], linear_logits[dev, 0], truth, multi_label)
            model = model._replace(linear=linear, linear_share=share)
            logits = (1 - share) * logits + share * linear_logits
        if self._config.uncertainty.level:
            model = model._replace(temperature=fit_temperature(logits[dev, 0], truth, multi_label))
        return model, probabilities(logits / model.temperature, multi_label)

    def __call__(self, model: ReadoutModel, logits: Logits, rows: Rows) -> Logits:
        if model.linear is not None and model.linear_share is not None:
            linear_logits = self._statistics.logits(model.linear, rows, self._views)
            logits = (1 - model.linear_share) * logits + model.linear_share * linear_logits
        return probabilities(logits / model.temperature, self._corpus.multi_label)


def fit_share(
    network: Float[np.ndarray, "rows classes"],
    linear: Float[np.ndarray, "rows classes"],
    truth: np.ndarray,
    multi_label: bool,
) -> np.float64:
    """The network's share of the logits. The dev rows chose its epoch and flatter it, so it has to earn its share."""

    def loss(share: float) -> float:
        blend = probabilities(share * network + (1 - share) * linear, multi_label)
        return len(truth) * log_loss(blend, truth, multi_label) + _SHARE_PENALTY * share**2

    return np.float64(scipy.optimize.minimize_scalar(loss, bounds=(0, 1)).x)


def fit_temperature(logits: Float[np.ndarray, "rows classes"], truth: np.ndarray, multi_label: bool) -> np.float64:
    """Temperature scaling (Guo et al., 2017): the divisor of the logits with the least log loss."""

    def loss(log_temperature: float) -> float:
        return log_loss(probabilities(logits / np.exp(log_temperature), multi_label), truth, multi_label)

    return np.exp(scipy.optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x)
