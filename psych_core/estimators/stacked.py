"""The variant `stacked`, which fits a linear model to each source and weighs their predictions. It is in no paper."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from psych_core.config import SMALLEST_GROUP, EncoderConfig, SpeechConfig
from psych_core.data.scales.labels import filled_fractions
from psych_core.data.splits import Rows, Run
from psych_core.errors import import_extra, require
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions, ratio
from psych_core.estimators.scored import Scored
from psych_core.estimators.sources import MEASURES, Outputs, Source, Training, names_in
from psych_core.estimators.stacking import Blend, ClassLink, Deviations, ScoreLink
from psych_core.estimators.store import ModelStore
from psych_core.runtime.progress import bar

Present = Bool[np.ndarray, "sources rows"]


class StackedModel(NamedTuple):
    """The stored model of one run. Arrays by source are in the alphabetical order of the sources' names.

    Attributes:
        sources: Each source's model, by its name.
        means: The mean target of the training rows that had each source, from which its predictions deviate.
        blend: How the sources are weighted.
        to_scores: For a scale, how the weighted sum becomes item scores.
        to_classes: For classes, how it becomes probabilities.
    """

    sources: dict[str, Any]
    means: dict[str, Float[np.ndarray, "outputs"]]
    blend: Blend
    to_scores: ScoreLink | None = None
    to_classes: ClassLink | None = None

    @property
    def weights(self) -> dict[str, float]:
        """Each source's weight for an example that has them all."""
        weights = self.blend.weights(np.ones(len(self.sources), bool))
        return dict(zip(sorted(self.sources), weights.tolist(), strict=True))

    def deviations(self, sources: Mapping[str, Source], examples: int) -> tuple[Deviations, Present]:
        """Returns each source's deviation for every example, and which sources each example has."""
        if MEASURES in self.sources and "f0_median_hz" in names_in(self.sources[MEASURES]):
            import_extra("parselmouth", "measures")
        deviations = np.zeros((len(self.sources), examples, len(next(iter(self.means.values())))))
        present = np.zeros(deviations.shape[:2], bool)
        for number, name in enumerate(sorted(self.sources)):
            if name in sources and sources[name].has.any():
                predicted = sources[name].predict(self.sources[name])
                has = present[number] = sources[name].has & np.isfinite(predicted[:, 0])
                deviations[number, has] = predicted[has] - self.means[name][None]
        return deviations, present

    def values(self, deviations: Deviations, present: Present, corpus: Any) -> Outputs:
        """Returns the item scores in the scale's units, or the class probabilities."""
        combined = self.blend(deviations, present)
        if self.to_classes:
            return self.to_classes(combined)
        assert self.to_scores
        return np.asarray(corpus.scale.scores(self.to_scores(combined)))


class Stacked:
    """Fits a linear model to each of a corpus's sources, and combines them. A method's subclass gives the sources.

    Like a baseline, it learns from the training and the dev rows. A dev row is predicted with its person left out of
    each source's model, and with weights that are fitted to the training rows alone.
    """

    def __init__(self) -> None:
        self.sources = functools.lru_cache(maxsize=1)(self.embed)

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Returns the settings of the pretrained encoders that the sources need."""
        raise NotImplementedError

    def embed(self, corpus: Any) -> dict[str, Source]:
        """Computes a corpus's sources, by name."""
        raise NotImplementedError

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with its model, and with each source's own predictions for the report."""
        sources = self.sources(corpus)
        for run in bar(runs[0].variant, "fold", runs, delay=2):
            fold, training = run.fold, _training(corpus, run.fold.train_and_dev)
            models, means, left_out, had = _fit_sources(sources, training)
            require(models, f"variants: {run.variant} finds nothing to learn from that enough people have.")
            model = StackedModel(models, means, *_fit_weights(left_out, had, training, corpus))
            is_dev = np.arange(len(training.rows)) >= len(fold.train)
            without_dev = _fit_weights(left_out[:, ~is_dev], had[:, ~is_dev], training.among(~is_dev), corpus)

            deviations, present = model.deviations(sources, len(corpus.examples.ids))
            deviations[:, fold.dev] = left_out[:, is_dev]
            deviations, present = deviations[:, fold.held_out], present[:, fold.held_out]
            held_out = model.values(deviations, present, corpus)
            dev = left_out[:, is_dev], had[:, is_dev]
            held_out[: len(fold.dev)] = StackedModel(models, means, *without_dev).values(*dev, corpus)
            fitted = Fitted(model, held_out, labelled=corpus.labelled(fold.train))
            by_source = {}
            for name, alone in zip(sorted(models), np.eye(len(models), dtype=bool), strict=True):
                values = model.values(deviations, present & alone[:, None], corpus)
                by_source[name] = corpus.predictions(fitted, fold.held_out, values).prediction
            of_train = model.values(left_out[:, ~is_dev], had[:, ~is_dev], corpus) if model.to_classes else None
            yield run, dataclasses.replace(fitted, left_out=of_train, by_source=by_source)

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Returns one run's predictions. An example that lacks a source gets the weights for those that it has."""
        model = as_record(StackedModel, fitted.model)
        deviations, present = model.deviations(self.sources(corpus), len(corpus.examples.ids))
        return corpus.predictions(fitted, rows, model.values(deviations[:, rows], present[:, rows], corpus))

    def kept_shares(self, fitted: Fitted, corpus: Any) -> Float[np.ndarray, "examples"]:
        """Returns for each example how much of the model's gain over guessing is left with the sources that it has."""
        model = as_record(StackedModel, fitted.model)
        _, present = model.deviations(self.sources(corpus), len(corpus.examples.ids))
        patterns, pattern_of_row = np.unique(present, axis=1, return_inverse=True)
        gains = np.array([model.blend.gain(pattern) for pattern in patterns.T])[pattern_of_row]
        return ratio(gains, np.array(model.blend.gain(np.ones(len(present), bool))), 1) * present.any(0)


def _training(corpus: Any, rows: Rows) -> Training:
    people = corpus.examples.people[rows]
    if isinstance(corpus, Scored):
        return Training(rows, filled_fractions(corpus.fractions, rows).astype(float), people, corpus.scale.span)
    return Training(rows, corpus.labels[rows].astype(float), people, np.ones(len(corpus.classes)))


def _fit_sources(
    sources: Mapping[str, Source], training: Training
) -> tuple[dict[str, Any], dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """Fits each source that enough people have.

    Returns:
        The models and the mean targets by name, each row's deviations with its person left out, and which sources
        each row has.
    """
    models, means, deviations, present = {}, {}, [], []
    fewest_people = max(min(SMALLEST_GROUP, len(set(training.people))), 2)
    for name, source in sorted(sources.items()):
        has = source.has[training.rows]
        part = training.among(has)
        if len(set(part.people)) < fewest_people or len(part.rows) > getattr(source, "most_rows", np.inf):
            continue
        models[name], left_out = source.fit(part)
        means[name] = part.targets.mean(0)
        deviations.append(np.zeros(training.targets.shape))
        # A left-out prediction has the mean of the other people, which is lower where the person's target is higher.
        deviations[-1][has] = left_out - _means_of_others(part)
        present.append(has)
    return models, means, np.array(deviations), np.array(present)


def _means_of_others(training: Training) -> Outputs:
    by_person = pd.DataFrame(training.targets).groupby(training.people)
    sums, counts = by_person.transform("sum").to_numpy(), by_person.transform("count").to_numpy()
    return np.asarray((training.targets.sum(0)[None] - sums) / (len(training.rows) - counts))


def _fit_weights(
    left_out: Deviations, present: Present, training: Training, corpus: Any
) -> tuple[Blend, ScoreLink | None, ClassLink | None]:
    """Fits the sources' weights, and the link that suits the corpus's labels."""
    blend = Blend.of(left_out, training)
    combined = blend(left_out, present)
    if isinstance(corpus, Scored):
        return blend, ScoreLink.of(combined, training, corpus.labelled(training.rows).in_total), None
    return blend, None, ClassLink.of(combined, training.targets, corpus.multi_label)
