"""Clips that are labelled with a scale's scores."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from pmlf_jax.data.corpus import Corpus, Facts
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.errors import NoLabels
from psych_core.estimators.scored import Scored


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredCorpus(Scored, Corpus):  # type: ignore[misc]
    """It has no classes."""

    scale: Scale
    scores: Float[np.ndarray, "examples items"]
    totals: Float[np.ndarray, "examples"]

    @classmethod
    def of(cls, corpus: Corpus, scale: Scale, scores: Sequence[Scores]) -> "ScoredCorpus":
        """A corpus without classes, with each example's scores; without any, all are unknown."""
        scores = scores or [Scores.unknown(scale)] * len(corpus.examples.ids)
        totals = np.array([own.total for own in scores])
        fields = {field.name: getattr(corpus, field.name) for field in dataclasses.fields(Corpus) if field.init}
        fields["examples"] = dataclasses.replace(
            corpus.examples, labelled=(np.isfinite(totals) & corpus.usable).tolist()
        )
        return cls(**fields, scale=scale, scores=np.array([own.items for own in scores], float), totals=totals)

    def check(self, folds: int) -> None:
        """Raises `InputError` if there is no label."""
        if not any(self.examples.labelled):
            raise NoLabels(f"{self.name}: no example has a score of {self.scale.name}.")

    def facts(self) -> Facts:
        """With the scale itself, so that a run folder does not need its file."""
        return dataclasses.replace(super().facts(), scale=self.scale)
