"""Chooses the thresholds at which probabilities become classes, from people outside a fold's test set.

With one class for each example, the thresholds add up to 1, and the predicted class is the one whose probability is the
highest multiple of its threshold. With two classes, that is the class that reaches its threshold.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from psych_core.config import DecisionConfig
from psych_core.data.splits import FINAL, run_name
from psych_core.estimators.predictions import Predictions, ratio
from psych_core.estimators.probabilities import best_thresholds, decide, is_single_label
from psych_core.files.cells import plain

Thresholds = Float[np.ndarray, "classes"]

THRESHOLDS = "thresholds.csv"
_POWERS = np.linspace(0, 1.3, 131)
_HEALTHY = (
    "hc",
    "healthy",
    "control",
    "controls",
    "healthycontrol",
    "notdepressed",
    "normal",
    "none",
    "no",
    "0",
    "健康",
)
_JUST_BELOW = 1 - 1e-3  # A threshold lies this far below a case's probability, so that rounding cannot lose the case.


def choose_thresholds(known: Predictions, shares: Thresholds, people: int, config: DecisionConfig) -> Thresholds:
    """Returns a run's thresholds.

    Args:
        known: Predictions for labelled examples, each from a model that did not have its label.
        shares: Each class's share of the labels in the fold's training and dev examples.
        people: The number of people in `known`.
        config: The rule.
    """
    classes, is_single = len(shares), is_single_label(known.prediction)
    is_constant = np.ptp(known.prediction, axis=0).max() < 1e-9
    if is_single and (config.rule == "most_probable" or is_constant):
        return np.full(classes, 1 / classes)
    if config.rule == "sensitivity":
        return _for_sensitivity(known, config.sensitivity, healthy_class(known.targets, shares))
    return _for_macro_f1(known, shares, people) if is_single else best_thresholds(known)


def by_run(table: pd.DataFrame) -> dict[str, list[float]]:
    """Returns the thresholds in `thresholds.csv` by the name of their run. The fold of a final model is -1 there."""
    runs = table.groupby(["variant", "seed", "fold"], sort=False).threshold
    return {run_name(name, seed, FINAL if fold < 0 else fold): values.tolist() for (name, seed, fold), values in runs}


def healthy_class(classes: Sequence[str], shares: Thresholds) -> int:
    """Returns the position of the class that is no diagnosis: the one named like `healthy`, or else the commonest."""
    return next((place for place, name in enumerate(classes) if plain(name) in _HEALTHY), int(shares.argmax()))


def _for_macro_f1(known: Predictions, shares: Thresholds, people: int) -> Thresholds:
    """Returns thresholds in proportion to a power of the classes' shares, chosen for macro-F1.

    The power 0 gives the most probable class, and 1 treats the classes as equally common. With few people the best
    power is mostly chance, so each distinct outcome is weighted by its F1, and the weighted median is taken.
    """
    candidates = np.maximum(shares, 1e-3)[None] ** _POWERS[:, None]
    candidates /= candidates.sum(1, keepdims=True)
    outcomes: dict[bytes, list[int]] = {}
    for number, thresholds in enumerate(candidates):
        outcomes.setdefault(decide(known.prediction, thresholds).tobytes(), []).append(number)
    middles = [numbers[len(numbers) // 2] for numbers in outcomes.values()]
    scores = np.array([_macro_f1(known.truth, decide(known.prediction, candidates[number])) for number in middles])
    weights = np.exp(people * (scores - scores.max()))
    return np.asarray(candidates[middles[np.searchsorted(weights.cumsum(), weights.sum() / 2)]])


def _macro_f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    f1 = ratio(2 * (truth * chosen).sum(0), truth.sum(0) + chosen.sum(0), 0)
    return float(f1[truth.any(0)].mean())


def _for_sensitivity(known: Predictions, sensitivity: float, healthy: int) -> Thresholds:
    """Returns thresholds under which at least that share of each diagnosis is expected not to be called healthy.

    A new case is as likely to fall into any gap between the known cases, which gives the rank to use. With too few
    cases for that rank, the threshold is that of the least likely one.
    """
    is_single, probability = is_single_label(known.prediction), known.prediction.clip(1e-9)
    scores = probability / probability[:, [healthy]] if is_single else probability
    thresholds = np.ones(len(known.targets)) if is_single else best_thresholds(known)
    for target in (target for target in range(len(thresholds)) if target != healthy):
        cases = np.sort(scores[known.truth[:, target] == 1, target])
        if len(cases):
            rank = max(math.floor((1 - sensitivity) * (len(cases) + 1) + 1e-9), 1)
            thresholds[target] = _JUST_BELOW * cases[rank - 1]
    return thresholds / thresholds.sum() if is_single else thresholds
