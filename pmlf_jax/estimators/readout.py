"""From the network's logits to probabilities: the optional blend with the linear model, and calibration."""

import functools
from typing import Any

import numpy as np
import scipy.optimize
from jaxtyping import Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.linear import ClipStatistics
from pmlf_jax.estimators.stage_2 import views
from pmlf_jax.report.metrics import log_loss, probabilities
from psych_core.data.splits import Rows
from psych_core.training.method import Outputs, Run

_SHARE_PENALTY = 20.0
_LOG_TEMPERATURES = (np.log(0.5), np.log(20))  # A dev set without an error would drive the temperature to 0.


class Readout:
    """What it learns from a run's training and dev rows is stored as that run's extras."""

    def __init__(self, recordings: Recordings, multi_label: bool, config: Config) -> None:
        self._recordings, self._multi_label, self._config = recordings, multi_label, config
        self._views = views(len(recordings.moments), recordings.tasks)

    @functools.cached_property
    def statistics(self) -> ClipStatistics:
        """The linear model's features."""
        return ClipStatistics(self._recordings)

    def fit(self, labels: Bool[np.ndarray, "examples classes"], outputs: Outputs, run: Run) -> dict[str, Any]:
        """A run's extras, with the probabilities of every view of its held-out rows for the report."""
        fold, extras = run.fold, dict[str, Any](temperature=np.float64(1))
        if self._config.model.linear_blend:
            extras["linear"] = self.statistics.fit(labels, self._multi_label, run.constants["keeps"], fold)
            linear = self.statistics.logits(extras["linear"], fold.dev, self._views[:1])[:, 0]
            network = outputs["logits"][: len(fold.dev), 0]
            extras["network_share"] = fit_share(network, linear, labels[fold.dev], self._multi_label)
        if self._config.uncertainty.level:
            dev = self._logits(outputs, fold.held_out, extras)[: len(fold.dev), 0]
            extras["temperature"] = fit_temperature(dev, labels[fold.dev], self._multi_label)
        return extras | {"views": self(outputs, fold.held_out, extras)}

    def __call__(self, outputs: Outputs, rows: Rows, extras: dict[str, Any]) -> Float[np.ndarray, "rows views classes"]:
        return probabilities(self._logits(outputs, rows, extras) / extras["temperature"], self._multi_label)

    def _logits(self, outputs: Outputs, rows: Rows, extras: dict[str, Any]) -> Float[np.ndarray, "rows views classes"]:
        if "linear" not in extras:
            return outputs["logits"]
        share = extras["network_share"]
        return share * outputs["logits"] + (1 - share) * self.statistics.logits(extras["linear"], rows, self._views)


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
