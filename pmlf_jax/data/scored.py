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
    """A corpus of clips that has each example's item scores and total on a rating scale, and no classes."""

    scale: Scale
    scores: Float[np.ndarray, "examples items"]
    totals: Float[np.ndarray, "examples"]

    @classmethod
    def of(cls, corpus: Corpus, scale: Scale, scores: Sequence[Scores]) -> "ScoredCorpus":
        """Returns a corpus with each example's scores attached. If `scores` is empty, all scores are unknown."""
        scores = scores or [Scores.unknown(scale)] * len(corpus.examples.ids)
        totals = np.array([example.total for example in scores])
        fields = {field.name: getattr(corpus, field.name) for field in dataclasses.fields(Corpus) if field.init}
        fields["examples"] = dataclasses.replace(
            corpus.examples, labelled=(np.isfinite(totals) & corpus.usable).tolist()
        )
        return cls(**fields, scale=scale, scores=np.array([example.items for example in scores], float), totals=totals)

    def check(self, folds: int) -> None:
        """Raises NoLabels, which is an InputError, if no example has a score."""
        if not any(self.examples.labelled):
            raise NoLabels(f"{self.name}: no example has a score of {self.scale.name}.")

    def facts(self) -> Facts:
        """Returns the corpus's facts including the scale itself, so that a run folder does not need the scale file."""
        return dataclasses.replace(super().facts(), scale=self.scale)
