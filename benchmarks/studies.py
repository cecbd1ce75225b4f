"""Invented studies whose true figures are known, for `benchmarks.coverage`."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from mtsp_jax import Config
from psych_core.data.scales.scale import TOTAL, load_scale
from psych_core.data.splits import make_folds
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.class_outcome import ClassOutcome
from psych_core.evaluation.comparison import paired_difference
from psych_core.evaluation.estimates import Pooled, only, values_of
from psych_core.evaluation.outcome import Outcome
from psych_core.evaluation.results import CHOSEN, Results
from psych_core.evaluation.scale_outcome import ScaleOutcome

_FEATURES = 12
_FRESH_PEOPLE = 5_000
_PHQ8 = load_scale("phq8")
_PENALTIES = np.logspace(-1, 4, 11)

Features = Float[np.ndarray, "people features"]
Truth = Float[np.ndarray, "people targets"]


@dataclass(frozen=True)
class Design:
    """A population, and the variants that a study of it fits. Each variant is a model and the features that it sees."""

    draw: Callable[[np.random.Generator, int], tuple[Features, Truth]]
    targets: tuple[str, ...]
    outcome: Outcome
    models: dict[str, tuple[Callable[[], Any], slice]]
    baselines: dict[str, tuple[Callable[[], Any], slice]]


def _scale_design(signal: float, variants: int = 2) -> Design:
    """Returns a design that predicts PHQ-8 scores from noisy features, which carry severity times `signal`."""

    def draw(random: np.random.Generator, people: int) -> tuple[Features, Truth]:
        severity = random.normal(size=(people, 1))
        items = random.binomial(3, scipy.special.expit(1.2 * severity - 0.8), (people, len(_PHQ8.items)))
        features = signal * severity + random.normal(size=(people, _FEATURES))
        return features, np.c_[items, items.sum(1)].astype(float)

    models = {
        f"model {number + 1}": (lambda: RidgeCV(_PENALTIES), slice(number % 8, number % 8 + 4 - number // 8))
        for number in range(variants)
    }
    baselines: dict[str, tuple[Callable[[], Any], slice]] = {
        "mean": (DummyRegressor, slice(None)),
        "median": (lambda: DummyRegressor(strategy="median"), slice(None)),
        "linear": (lambda: RidgeCV(_PENALTIES), slice(-2, None)),
    }
    return Design(draw, (*_PHQ8.names, TOTAL), ScaleOutcome(_PHQ8), models, baselines)


def _class_design(shares: tuple[float, ...], distance: float) -> Design:
    """Returns a design whose classes have the sizes in `shares`, and mean features that differ by `distance`."""

    def draw(random: np.random.Generator, people: int) -> tuple[Features, Truth]:
        # Clinical studies recruit a set number of each group.
        label = np.searchsorted(np.cumsum(shares), (random.permutation(people) + 0.5) / people)
        centres = distance * np.tile(np.eye(len(shares)), _FEATURES // len(shares))
        return centres[label] + random.normal(size=(people, _FEATURES)), np.eye(len(shares))[label]

    models = {"model 1": (LogisticRegression, slice(8)), "model 2": (LogisticRegression, slice(4, None))}
    baselines = {"majority": (DummyClassifier, slice(None)), "linear": (LogisticRegression, slice(-4, None))}
    classes = tuple("ABCD"[: len(shares)])
    return Design(draw, classes, ClassOutcome(classes), models, baselines)


DESIGNS = {
    "scale": _scale_design(signal=0.7),
    "noise": _scale_design(signal=0.0),
    "two_classes": _class_design((0.5, 0.5), distance=1.0),
    "four_classes": _class_design((0.4, 0.3, 0.15, 0.15), distance=1.5),
}


def simulate(design: Design, number: int, people: int, seeds: int = 1) -> tuple[Results, dict[str, float]]:
    """Runs one cross-validated study. Returns its results, and each variant's main metric on fresh people."""
    random = np.random.default_rng(number)
    features, truth = design.draw(random, people)
    fresh_features, fresh_truth = design.draw(random, _FRESH_PEOPLE)
    ids, has_classes = np.arange(people).astype(str), isinstance(design.outcome, ClassOutcome)
    labels = truth.argmax(1) if has_classes else truth
    table = pd.DataFrame({"person": ids, "split": "", "labelled": True, "stratum": labels if has_classes else 0})
    folds = make_folds(table, Config().replace({"folds": 5, "seeds": range(seeds)}))

    rows, on_fresh = [], {}
    for name, (make, columns) in (design.models | design.baselines).items():
        for fold in folds:
            # As with the toolkit's baselines, the dev rows are predicted without themselves and then learned from.
            for split, known, held_out in (("dev", fold.train, fold.dev), ("test", fold.train_and_dev, fold.test)):
                model = make().fit(features[known, columns], labels[known])
                predict = model.predict_proba if has_classes else model.predict
                predictions = Predictions(
                    ids[held_out], design.targets, truth[held_out], predict(features[held_out, columns])
                )
                rows.append(predictions.long().assign(variant=name, seed=fold.seed, fold=fold.index, split=split))
            fresh = Predictions(
                np.arange(_FRESH_PEOPLE), design.targets, fresh_truth, predict(fresh_features[:, columns])
            )
            pooled = Pooled.of(fresh, design.outcome.decisions(fresh, None))
            on_fresh[name, fold.seed, fold.index] = dataclasses.replace(pooled, weight=len(fold.test) * pooled.weight)

    results = Results(pd.concat(rows), pd.DataFrame({"id": ids, "person": ids}), design.outcome, design.baselines)
    metric, true_figures = next(iter(design.outcome.headline)), {}
    for name in (CHOSEN, *results.by_variant):
        runs = [on_fresh[choice if name == CHOSEN else name, *run] for run, choice in results.choices.items()]
        pooled = Pooled.joined(runs)
        true_figures[name] = float(values_of(design.outcome.metrics, pooled, pooled.weight[None])[metric][0])
    return results, true_figures


def coverage(name: str, numbers: Iterable[int], people: int, seeds: int = 1) -> dict[str, float]:
    """Returns, for each interval of a report's first section, the share of the studies in which it holds the truth."""
    design, studies = DESIGNS[name], []
    metric = next(iter(design.outcome.headline))
    statistic = only(design.outcome.metrics, metric)
    for number in numbers:
        results, truth = simulate(design, number, people, seeds)
        holds = {}
        for title, variant in {"headline": results.reported, **{name: name for name in results.by_variant}}.items():
            _, low, high = results.sample(variant).estimates(statistic, design.outcome.means_of_shares)[metric]
            # A figure that no resample changes, such as that of `majority`, is given without an interval.
            holds[title] = low <= truth[variant] <= high if np.isfinite(low) else np.nan
        baseline = results.best_baseline(results.reported)
        difference = paired_difference(results, results.reported, baseline)
        holds["difference"] = difference.low <= truth[results.reported] - truth[baseline] <= difference.high
        studies.append(holds)
    return dict(pd.DataFrame(studies, dtype=float).mean())


def gains_on_noise(numbers: Iterable[int], people: int, seeds: int = 1) -> pd.DataFrame:
    """Returns how far each way of reporting falls below `mean`'s MAE, in studies of 20 variants with random labels."""
    studies = []
    for number in numbers:
        results, _ = simulate(_scale_design(signal=0.0, variants=20), number, people, seeds)
        constant = results.main_metric("mean")
        difference = paired_difference(results, results.reported, results.best_baseline(results.reported))
        studies.append(
            {
                "headline": constant - results.main_metric(results.reported),
                "best on all dev rows": constant - results.main_metric(results.described),
                "called better": difference.verdict(higher_is_better=False) == "better",
            }
        )
    return pd.DataFrame(studies, dtype=float)
