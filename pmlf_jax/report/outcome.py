"""Classes as the outcome of an experiment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special
from jaxtyping import Bool, Float

from pmlf_jax.data.corpus import Facts
from pmlf_jax.report import validity
from pmlf_jax.report.metrics import ClassScorer, best_thresholds, decide, log_loss, probabilities
from pmlf_jax.report.uncertainty import least_probabilities
from psych_core.evaluation.estimates import Sample, Statistic
from psych_core.evaluation.results import Predictions, Results, ratio
from psych_core.evaluation.statistics import Resampled, Weights
from psych_core.report.page import Section
from psych_core.runs.outcome import Served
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

    def margins(self, held_out: Iterable[Predictions], level: float) -> list[float]:
        """Each class is covered by itself."""
        return list(least_probabilities(held_out, level).tolist())

    def thresholds(self, dev: Iterable[Predictions]) -> list[float]:
        """The mean of the runs' own."""
        return list(np.mean([best_thresholds(own) for own in dev], 0).tolist()) if self._multi_label else []

    def columns(self, predicted: Float[np.ndarray, "rows targets"], served: Served) -> pd.DataFrame:
        """Each class's probability, the label, and the set of classes."""
        table = pd.DataFrame(predicted, columns=list(self._classes))
        table["label"] = self._named(decide(predicted, np.array(served.thresholds) if served.thresholds else None))
        if served.level:
            table["label_set"] = self._named(predicted >= np.array([served.margins]))
            for name in np.array(self._classes)[np.array(served.margins) == 0]:
                say(f"Too few people have {name} for {served.level:.0%} coverage, so it is in every set.")
        return table

    def coverage(self, served: Served) -> Statistic:
        """Overall and for each class."""

        def statistic(found: Predictions, weights: Weights) -> dict[str, Resampled]:
            sets = found.prediction >= np.array([served.margins])
            held, true = weights @ (sets * found.truth), weights @ found.truth
            overall = {
                "coverage": ratio(held.sum(1), true.sum(1)),
                "set size": ratio(weights @ sets.sum(1), weights.sum(1)),
            }
            return overall | {
                f"coverage {name}": own for name, own in zip(self._classes, ratio(held, true).T, strict=True)
            }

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
        yield Section("Change over time", list(validity.change(Sample.of(results, variant), results.examples, variant)))

    def _named(self, chosen: Bool[np.ndarray, "rows classes"]) -> list[str]:
        return [";".join(np.array(self._classes)[row]) for row in chosen]
