"""Classes as the outcome of an experiment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special
from jaxtyping import Bool

from pmlf_jax.data.corpus import Facts
from pmlf_jax.report import validity
from pmlf_jax.report.metrics import ClassScorer, best_thresholds, decide, log_loss, probabilities
from pmlf_jax.report.uncertainty import class_sets, least_probabilities
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.estimates import Pooled, Resampled, Share, Statistic, Weights
from psych_core.evaluation.predictions import Predictions, ratio
from psych_core.evaluation.results import Results
from psych_core.report.page import Section
from psych_core.runs.outcome import ByModel, Served, averaged
from psych_core.runtime.progress import say


class ClassOutcome:
    """The `Outcome` whose targets are classes. It is `comorbid` if anybody in any arm has several."""

    def __init__(self, facts: Facts, comorbid: bool) -> None:
        self._classes = facts.classes
        self._multi_label = facts.multi_label
        self._comorbid = comorbid
        self.description = f"the classes {', '.join(facts.classes)}"

    def scorer(self, thresholds: Sequence[float] = ()) -> ClassScorer:
        """Macro-F1 and its relatives."""
        return ClassScorer(self._comorbid, thresholds)

    def margins(self, held_out: Iterable[Predictions], conformal: Conformal) -> list[float]:
        """Each class is covered by itself."""
        return list(least_probabilities(held_out, conformal).tolist())

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """The mean of the runs' own."""
        return list(np.mean([best_thresholds(own) for own in dev], 0).tolist()) if self._multi_label else []

    def columns(self, by_model: ByModel, served: Served) -> pd.DataFrame:
        """Each class's probability, the label, and the set of classes. A row without probabilities gets neither."""
        predicted = averaged(by_model)
        is_predicted = np.isfinite(predicted).all(1, keepdims=True)
        table = pd.DataFrame(predicted, columns=list(self._classes))
        chosen = decide(predicted, np.array(served.thresholds) if served.thresholds else None)
        table["label"] = self._named(chosen & is_predicted)
        if served.level:
            table["label_set"] = self._named(class_sets(by_model, served))
            is_in_every_set = class_sets(np.zeros_like(by_model[:, :1]), served)[0]
            for name in np.array(self._classes)[is_in_every_set]:
                say(f"Too few people have {name} for {served.level:.0%} coverage, so it is in every set.")
        return table

    def coverage(self, by_model: ByModel, served: Served) -> Statistic:
        """Overall and for each class."""
        sets = class_sets(by_model, served)

        def statistic(pooled: Pooled, weights: Weights) -> dict[str, Resampled | Share]:
            held = sets * pooled.truth
            values: dict[str, Resampled | Share] = {
                "coverage": Share(held.sum(1), pooled.truth.sum(1)),
                "set size": ratio(weights @ sets.sum(1), weights.sum(1)),
            }
            for k, name in enumerate(self._classes):
                values[f"coverage {name}"] = Share(held[:, k], pooled.truth[:, k])
            return values

        return statistic

    def recalibrated(self, known: Predictions, others: Predictions) -> dict[str, Any]:
        """A shift of each class's logit, and a factor on all. A weak penalty keeps them finite."""

        def corrected(predicted: np.ndarray, change: np.ndarray, scales: bool) -> np.ndarray:
            logits = (scipy.special.logit if self._multi_label else np.log)(predicted.clip(1e-6, 1 - 1e-6))
            return probabilities(logits * np.exp(change[0] * scales) + change[None, 1:], self._multi_label)

        def fitted(scales: bool) -> np.ndarray:
            def loss(change: np.ndarray) -> float:
                fit = log_loss(corrected(known.prediction, change, scales), known.truth, self._multi_label)
                return len(known.ids) * fit + 0.1 * float(change @ change)

            change = scipy.optimize.minimize(loss, np.zeros(1 + len(self._classes))).x
            return corrected(others.prediction, change, scales)

        return {"a shift": fitted(scales=False), "a shift and a slope": fitted(scales=True)}

    def sections(self, results: Results, variant: str) -> Iterator[Section]:
        """Each class against the rest."""
        yield Section("Screening and calibration", list(validity.screening(results, variant)))
        yield Section("Change over time", list(validity.change(results.sample(variant), results.examples, variant)))

    def _named(self, chosen: Bool[np.ndarray, "rows classes"]) -> list[str]:
        return [";".join(np.array(self._classes)[row]) for row in chosen]
